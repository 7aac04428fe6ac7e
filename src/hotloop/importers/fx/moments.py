"""Means and variances. PyTorch's come from Welford's method, which is exact on constant data."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only


def axes_of(x: Tensor, dim: Any) -> tuple[int, ...]:
    """None and an empty list both mean all."""
    given = [dim] if isinstance(dim, int) else dim or range(x.dim())
    return tuple(sorted(axis % x.dim() for axis in given)) if x.dim() else ()


def _count(x: Tensor, dim: Any) -> int:
    return math.prod(x.shape[axis] for axis in axes_of(x, dim))


def mean(x: Tensor, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Tensor:
    return x.sum(axes_of(x, dim), keepdim, dtype=dtype) / _count(x, dim)


def _centre(x: Tensor, dim: Any) -> Tensor:
    """The mean in float64. That of equal values is their value, and that of finite values is finite."""
    if x.dtype != torch.float64:
        return mean(x, dim, True, torch.float64)
    rough = (x * (1 / _count(x, dim))).sum(axes_of(x, dim), True)
    rest = mean(x - rough, dim, True)
    return torch.where(rest.abs() < math.inf, rough + rest, rough)


def var_mean(x: Tensor, dim: Any = None, *, correction: Any = None, keepdim: bool = False) -> Any:
    """In float64, since the squares of float32 values can overflow or vanish."""
    axes, centre = axes_of(x, dim), _centre(x, dim)
    centred, freedom = x.double() - centre, _count(x, dim) - (1 if correction is None else correction)
    variance = (centred * centred).sum(axes, keepdim) / max(freedom, 0)
    return variance, centre if keepdim else centre.squeeze(axes)


def std_mean(x: Tensor, *args: Any, **kwargs: Any) -> Any:
    variance, centre = var_mean(x, *args, **kwargs)
    return variance.sqrt(), centre


def widened(args: Any) -> Any:
    """Within one operator, PyTorch computes bfloat16 in float32."""
    return tree_map_only(Tensor, lambda x: x.float() if x.dtype == torch.bfloat16 else x, args)
