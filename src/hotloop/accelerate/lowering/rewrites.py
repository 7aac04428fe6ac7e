"""Operators in terms of simpler ones, where PyTorch's own decomposition does not get there."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from hotloop.accelerate.lowering.index import Unsupported


def axes_of(x: Tensor, dim: Any) -> tuple[int, ...]:
    """None and an empty list both mean all."""
    given = [dim] if isinstance(dim, int) else dim or range(x.dim())
    return tuple(sorted(axis % x.dim() for axis in given)) if x.dim() else ()


def _count(x: Tensor, dim: Any) -> int:
    return math.prod(x.shape[axis] for axis in axes_of(x, dim))


def _mean(x: Tensor, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Tensor:
    return x.sum(axes_of(x, dim), keepdim, dtype=dtype) / _count(x, dim)


def _var_mean(x: Tensor, dim: Any = None, *, correction: Any = None, keepdim: bool = False) -> Any:
    axes, mean = axes_of(x, dim), _mean(x, dim, True)
    centred, freedom = x - mean, _count(x, dim) - (1 if correction is None else correction)
    return (centred * centred).sum(axes, keepdim) / max(freedom, 0), mean if keepdim else mean.squeeze(axes)


def _any(x: Tensor, dim: Any = None, keepdim: bool = False) -> Tensor:
    if dim is not None and not isinstance(dim, int) and not dim:
        return x != 0
    return (x != 0).sum(axes_of(x, dim), keepdim, dtype=torch.int32) != 0


def _slice_scatter(
    x: Tensor, part: Tensor, dim: int = 0, start: Any = None, end: Any = None, step: int = 1
) -> Tensor:
    if step != 1:
        raise Unsupported("a slice skips elements")
    first = slice(start, end).indices(x.shape[dim])[0]
    last = first + part.shape[dim]
    pieces = [(0, first), None, (last, x.shape[dim] - last)]
    return torch.cat([x.narrow(dim, *each) if each else part for each in pieces if not each or each[1]], dim)


def _select_scatter(x: Tensor, part: Tensor, dim: int, index: int) -> Tensor:
    return _slice_scatter(x, part.unsqueeze(dim), dim, index % x.shape[dim])


def _threshold_backward(gradient: Tensor, x: Tensor, threshold: float) -> Tensor:
    """With a plain zero, g++ would load the gradient in a branch, and leave the loop scalar."""
    return torch.where(x <= threshold, torch.zeros_like(gradient).copysign(gradient), gradient)


aten = torch.ops.aten
REWRITES: dict[Any, Callable[..., Any]] = {
    **dict.fromkeys((aten.mean.default, aten.mean.dim), _mean),
    **dict.fromkeys((aten.any.default, aten.any.dim, aten.any.dims), _any),
    aten.var_mean.correction: _var_mean,
    aten.var.correction: lambda *args, **kwargs: _var_mean(*args, **kwargs)[0],
    torch.ops.prims.var.default: lambda x, dims, correction=1: _var_mean(x, dims, correction=correction)[0],
    aten.max.default: lambda x: x.amax(),
    aten.min.default: lambda x: x.amin(),
    aten.amin.default: lambda x, *args, **kwargs: -(-x).amax(*args, **kwargs),
    aten.rsub.Scalar: lambda x, other, alpha=1: aten.add.Scalar(-x * alpha, other),
    aten.threshold_backward.default: _threshold_backward,
    aten.slice_scatter.default: _slice_scatter,
    aten.select_scatter.default: _select_scatter,
}
