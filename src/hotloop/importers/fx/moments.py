"""Means and variances. PyTorch's come from Welford's method, which is exact on constant data."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

_SHORT = 32


def axes_of(x: Tensor, dim: Any) -> tuple[int, ...]:
    """None and an empty list both mean all."""
    given = [dim] if isinstance(dim, int) else dim or range(x.dim())
    return tuple(sorted(axis % x.dim() for axis in given)) if x.dim() else ()


def _count(x: Tensor, dim: Any) -> int:
    return math.prod(x.shape[axis] for axis in axes_of(x, dim))


def _short_axis(x: Tensor, axes: Sequence[int]) -> int | None:
    """The innermost, if it is short and alternates with one that is kept, as a group's channels do."""
    fixed = {
        axis: (size, step)
        for axis, (size, step) in enumerate(zip(x.shape, x.stride(), strict=True))
        if type(size) is type(step) is int and size > 1
    }
    kept = [step for axis, (_, step) in fixed.items() if axis not in axes]
    found = (
        axis
        for axis, (size, step) in fixed.items()
        if axis in axes and step == 1 and size in kept and size < _SHORT
    )
    return next(found, None) if len(axes) > 1 else None


def _sum(x: Tensor, axes: Sequence[int], keepdim: bool, dtype: Any = None) -> Tensor:
    """A short axis is summed last, so that the loop over memory is long enough for vectors."""
    if (short := _short_axis(x, axes)) is not None:
        x = x.sum([axis for axis in axes if axis != short], True, dtype=dtype)
    return x.sum(tuple(axes), keepdim, dtype=dtype)


def spread(moment: Tensor, x: Tensor, dim: Any) -> Tensor:
    """For the same reason, it is repeated along a short axis."""
    if (short := _short_axis(x, axes_of(x, dim))) is None:
        return moment
    return moment.expand([x.shape[short] if axis == short else -1 for axis in range(x.dim())]).contiguous()


def mean(x: Tensor, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Tensor:
    return _sum(x, axes_of(x, dim), keepdim, dtype) / _count(x, dim)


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
    centred, freedom = (
        x.double() - spread(centre, x, dim),
        _count(x, dim) - (1 if correction is None else correction),
    )
    variance = _sum(centred * centred, axes, keepdim) / max(freedom, 0)
    return variance, centre if keepdim else centre.squeeze(axes)


def std_mean(x: Tensor, *args: Any, **kwargs: Any) -> Any:
    variance, centre = var_mean(x, *args, **kwargs)
    return variance.sqrt(), centre


def widened(args: Any) -> Any:
    """Within one operator, PyTorch computes bfloat16 in float32."""
    return tree_map_only(Tensor, lambda x: x.float() if x.dtype == torch.bfloat16 else x, args)
