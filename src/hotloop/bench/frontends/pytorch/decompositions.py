"""Operators that MLIR's torch dialect lowers wrongly at special or large values, in terms of others.

A rule that returns `NotImplemented` leaves its operator as it is.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from hotloop.bench.frontends.base import LONGEST_SUM, SUM_BLOCK
from hotloop.bench.frontends.pytorch.pools import POOL_GRADIENTS
from hotloop.bench.frontends.pytorch.resizes import RESIZES

aten = torch.ops.aten


def _promoted(x: Any, y: Any) -> tuple[Tensor, Tensor]:
    dtype = torch.result_type(x, y)
    x, y = (v.to(dtype) if isinstance(v, Tensor) else torch.full((), v, dtype=dtype) for v in (x, y))
    return x, y


def _extreme(wins: Callable[..., Tensor], x: Tensor, y: Any) -> Tensor:
    x, y = _promoted(x, y)
    if x.dtype == torch.bool:
        return x | y if wins is torch.ge else x & y
    return torch.where(wins(x, y) | x.isnan() if x.is_floating_point() else wins(x, y), x, y)


def _clamp(x: Tensor, min: Any = None, max: Any = None) -> Tensor:
    for bound, inside, outside in ((min, torch.ge, torch.lt), (max, torch.le, torch.gt)):
        if isinstance(bound, Tensor) or bound != bound:
            x = _extreme(inside, x, bound)
        elif bound is not None:
            x, limit = _promoted(x, bound)
            x = torch.where(outside(x, limit), limit, x)
    return x


def _hardtanh(x: Tensor, min_val: float = -1, max_val: float = 1) -> Tensor:
    return _clamp(x, min_val, max_val).to(x.dtype)


def _elu(x: Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Tensor:
    return torch.where(x > 0, x * scale, torch.expm1(x * input_scale) * (alpha * scale))


def _best(reduce: Callable[..., Tensor], x: Tensor, dim: int, keepdim: bool = False) -> Any:
    """The extreme values and their first places. NaN wins."""
    if not (x.dim() and (x.is_floating_point() or x.dtype == torch.uint8)):
        return NotImplemented
    size, values = x.shape[dim], reduce(x, dim, keepdim=True)
    places = torch.arange(size).view([size if axis == dim % x.dim() else 1 for axis in range(x.dim())])
    first = torch.where((x == values) | (x != x), places, size).amin(dim, keepdim)
    return values if keepdim else values.squeeze(dim), first


def _place(reduce: Callable[..., Tensor], x: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    if not (x.is_floating_point() and x.dim()):
        return NotImplemented
    if dim is None:
        return _best(reduce, x.flatten(), 0)[1].reshape([1] * x.dim() * keepdim)
    return _best(reduce, x, dim, keepdim)[1]


def _trunc(x: Tensor) -> Tensor:
    return torch.where(x < 0, x.ceil(), x.floor()) if x.is_floating_point() else x.clone()


def _fmod(x: Tensor, y: Any) -> Tensor:
    """From `remainder`, which is exact."""
    x, y = _promoted(x, y)
    if not x.is_floating_point():
        rest = x.remainder(y)
        return torch.where((rest != 0) & ((x < 0) != (y < 0)), rest - y, rest)
    rest = x.abs().remainder(y.abs())
    return torch.where(x < 0, -rest, torch.where(x == 0, x * rest, rest))


def _divide(x: Tensor, y: Any, *, rounding_mode: str | None = None) -> Any:
    if rounding_mode is None:
        return x / y
    x, y = _promoted(x, y)
    if rounding_mode == "trunc":
        return _trunc(x / y) if x.is_floating_point() else NotImplemented
    rest = _fmod(x, y)
    below = ((rest != 0) & ((rest < 0) != (y < 0))).to(x.dtype)
    if not x.is_floating_point():
        return torch.div(x, y, rounding_mode="trunc") - below
    # As in Python: 1 // 0.1 is 9, although the quotient rounds to 10.
    near = (x - rest) / y - below
    whole = near.floor()
    whole = torch.where(near - whole > 0.5, whole + 1, whole)
    return torch.where(y == 0, x / y, torch.where(near == 0, x / y * 0, whole))


def _power(x: Tensor, exponent: float) -> Any:
    if exponent in (0.5, -0.5) and x.dtype != torch.float16:
        return x.sqrt() if exponent > 0 else x.rsqrt()
    if x.is_floating_point():
        return NotImplemented
    x = x.to(torch.result_type(x, exponent))
    if x.is_floating_point():
        return x**exponent
    result = x.clone() if exponent else (x == x).to(x.dtype)
    for bit in f"{exponent:b}"[1:]:
        result = result * result * x if bit == "1" else result * result
    return result


def _std(x: Tensor, dim: Any = None, *, correction: Any = None, keepdim: bool = False) -> Tensor:
    """The variance overflows long before its root does."""
    return aten.var.correction(x.double(), dim, correction=correction, keepdim=keepdim).sqrt().to(x.dtype)


def _squeeze(x: Tensor, axes: list[int]) -> Tensor:
    gone = {axis % max(x.dim(), 1) for axis in axes}
    return x.reshape([size for axis, size in enumerate(x.shape) if size != 1 or axis not in gone])


def _equal(x: Tensor, y: Tensor) -> Any:
    """The dialect takes `x == x` for true."""
    return ~(x != y) if x.is_floating_point() else NotImplemented


def _compare(operator: Any, x: Tensor, number: float) -> Any:
    """The dialect miscalculates the comparison of a constant float with an integer: 0.1 < 0."""
    return operator(x, float(number)) if x.is_floating_point() and isinstance(number, int) else NotImplemented


def _negative(x: Tensor) -> Any:
    """The dialect negates integers as floats."""
    return NotImplemented if x.is_floating_point() else x * -1


def _long_sum(
    x: Tensor, dim: Any = None, keepdim: bool = False, *, dtype: Any = None, mean: bool = False
) -> Any:
    """In blocks, as PyTorch sums."""
    if (dtype or x.dtype) != torch.float32 or x.numel() <= LONGEST_SUM:
        return NotImplemented
    axes = sorted(axis % x.dim() for axis in dim or range(x.dim()))
    if (count := math.prod(x.shape[axis] for axis in axes)) <= LONGEST_SUM:
        return NotImplemented
    total = x.float()
    for axis in reversed(axes):
        if (size := total.shape[axis]) <= LONGEST_SUM:
            total = total.sum(axis, keepdim)
            continue
        whole = size - size % SUM_BLOCK
        blocks = (
            total.narrow(axis, 0, whole).unflatten(axis, (-1, SUM_BLOCK)).sum(axis + 1).sum(axis, keepdim)
        )
        total = (
            blocks + total.narrow(axis, whole, size - whole).sum(axis, keepdim) if whole < size else blocks
        )
    return total / count if mean else total


def _normalised(x: Tensor, axes: list[int], eps: float) -> tuple[Tensor, Tensor, Tensor]:
    """Written with `mean`, so that a long one is summed in blocks."""
    mean = x.mean(axes, keepdim=True)
    scale = ((x - mean).square().mean(axes, keepdim=True) + eps).rsqrt()
    return (x - mean) * scale, mean, scale


def _affine(x: Tensor, weight: Any, bias: Any, shape: list[int]) -> Tensor:
    x = x if weight is None else x * weight.view(shape)
    return x if bias is None else x + bias.view(shape)


def _layer_norm(x: Tensor, shape: list[int], weight: Any, bias: Any, eps: float) -> Any:
    if x.dtype != torch.float32 or math.prod(shape) <= LONGEST_SUM:
        return NotImplemented
    result, mean, scale = _normalised(x, list(range(-len(shape), 0)), eps)
    return _affine(result, weight, bias, shape), mean, scale


def _group_norm(
    x: Tensor, weight: Any, bias: Any, batch: int, channels: int, area: int, groups: int, eps: float
) -> Any:
    if x.dtype != torch.float32 or channels // groups * area <= LONGEST_SUM:
        return NotImplemented
    result, mean, scale = _normalised(x.reshape(batch, groups, -1), [2], eps)
    result = _affine(result.view(x.shape), weight, bias, [channels] + [1] * (x.dim() - 2))
    return result, mean.squeeze(2), scale.squeeze(2)


_RULES: dict[Any, Callable[..., Any]] = {
    aten.maximum.default: partial(_extreme, torch.ge),
    aten.minimum.default: partial(_extreme, torch.le),
    **dict.fromkeys((aten.clamp.default, aten.clamp.Tensor), _clamp),
    aten.hardtanh.default: _hardtanh,
    aten.relu.default: partial(_clamp, min=0),
    aten.elu.default: _elu,
    aten.max.dim: partial(_best, torch.amax),
    aten.min.dim: partial(_best, torch.amin),
    aten.argmax.default: partial(_place, torch.amax),
    aten.argmin.default: partial(_place, torch.amin),
    aten.trunc.default: _trunc,
    **dict.fromkeys((aten.fmod.Tensor, aten.fmod.Scalar), _fmod),
    **dict.fromkeys((aten.div.Tensor_mode, aten.div.Scalar_mode), _divide),
    aten.pow.Tensor_Scalar: _power,
    aten.eq.Tensor: _equal,
    **{
        each.Scalar: partial(_compare, each.Scalar)
        for each in (aten.eq, aten.ne, aten.lt, aten.le, aten.gt, aten.ge)
    },
    aten.neg.default: _negative,
    aten.std.correction: _std,
    aten.squeeze.dims: _squeeze,
    aten.native_layer_norm.default: _layer_norm,
    aten.native_group_norm.default: _group_norm,
    aten.sum.dim_IntList: _long_sum,
    **dict.fromkeys((aten.mean.default, aten.mean.dim), partial(_long_sum, mean=True)),
}
_SUMMED_IN_FLOAT32 = (
    aten.sum.dim_IntList, aten.mean.default, aten.mean.dim, aten.cumsum.default,
    aten.native_layer_norm.default, aten.native_group_norm.default, aten._softmax.default,
    aten._log_softmax.default, aten.avg_pool2d.default, aten._adaptive_avg_pool2d.default,
    aten.div.Tensor_mode, aten.round.decimals, aten.linalg_vector_norm.default,
)  # fmt: skip


def _in_float32(operator: Any, otherwise: Any, x: Tensor, *args: Any, **kwargs: Any) -> Any:
    """PyTorch rounds only the result of these to float16, whose intermediate values would overflow."""
    if kwargs.get("dtype") or any(
        each.dtype != torch.float16 for each in (x, *args) if isinstance(each, Tensor)
    ):
        return otherwise(x, *args, **kwargs) if otherwise else NotImplemented
    results = operator(x.float(), *tree_map_only(Tensor, Tensor.float, args), **kwargs)
    return tree_map_only(Tensor, Tensor.half, results)


def decompositions() -> dict[Any, Callable[..., Any]]:
    table = torch.export.default_decompositions().materialize() | RESIZES | POOL_GRADIENTS | _RULES
    return table | {op: partial(_in_float32, op, table.get(op)) for op in _SUMMED_IN_FLOAT32}
