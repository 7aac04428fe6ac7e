"""NumPy's functions in StableHLO, with NumPy's broadcasting and type promotion.

Each takes the function being written, then NumPy's arguments with `Value`s for the traced arrays.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from hotloop.bench.frontends.base import LONGEST_SUM, SUM_BLOCK
from hotloop.bench.frontends.numpy.stablehlo import Function, Value, integers

Rule = Callable[..., Value]
_ELEMENTWISE = {
    np.add: "add", np.subtract: "subtract", np.multiply: "multiply", np.divide: "divide",
    np.maximum: "maximum", np.minimum: "minimum", np.absolute: "abs", np.sign: "sign", np.exp: "exponential",
    np.expm1: "exponential_minus_one", np.log: "log", np.log1p: "log_plus_one", np.sqrt: "sqrt",
    np.sin: "sine", np.cos: "cosine", np.tanh: "tanh", np.floor: "floor", np.ceil: "ceil",
    np.negative: "negate",
    np.bitwise_and: "and", np.bitwise_or: "or", np.bitwise_xor: "xor", np.invert: "not",
}  # fmt: skip
_COMPARISONS = {
    np.equal: "EQ", np.not_equal: "NE", np.less: "LT", np.less_equal: "LE", np.greater: "GT",
    np.greater_equal: "GE",
}  # fmt: skip
_LOGICAL = {np.logical_and: "and", np.logical_or: "or", np.logical_xor: "xor", np.logical_not: "not"}
_ON_BOOLEANS = {"add": "or", "maximum": "or", "multiply": "and", "minimum": "and"}
"""Backends take a boolean for an integer of one bit, which wraps around and may have a sign."""


def _name(operation: str, dtype: np.dtype) -> str:
    return _ON_BOOLEANS.get(operation, operation) if dtype.kind == "b" else operation


def _hollow(x: Any) -> Any:
    """An array without memory, from which NumPy works out a result's shape or type."""
    return np.broadcast_to(np.zeros((), x.dtype), x.shape) if isinstance(x, Value) else x


def _as(f: Function, x: Any, dtype: Any, shape: tuple[int, ...] | None = None) -> Value:
    value = f.convert(x, dtype) if isinstance(x, Value) else f.constant(np.asarray(x, dtype))
    return value if shape is None else f.broadcast(value, shape)


def _shape(*given: Any) -> tuple[int, ...]:
    return np.broadcast_shapes(*(np.shape(_hollow(x)) for x in given))


def _operands(f: Function, ufunc: Any, given: tuple[Any, ...]) -> tuple[list[Value], np.dtype]:
    kinds = [type(x) if type(x) in (int, float) else np.asarray(_hollow(x)).dtype for x in given]
    *types, result = ufunc.resolve_dtypes((*kinds, None))
    return [_as(f, x, dtype, _shape(*given)) for x, dtype in zip(given, types, strict=True)], result


def _elementwise(ufunc: Any, f: Function, *given: Any) -> Value:
    values, dtype = _operands(f, ufunc, given)
    if ufunc in _COMPARISONS:
        values = [f.convert(x, np.int8) if x.dtype.kind == "b" else x for x in values]
        if values[0].dtype != values[1].dtype:  # An int64 and a uint64, which no type holds both of.
            return _mixed_comparison(ufunc, f, *values)
        direction = f"#stablehlo<comparison_direction {_COMPARISONS[ufunc]}>"
        return f.op("compare", values, values[0].shape, bool, comparison_direction=direction)
    if ufunc in _LOGICAL:
        return f.op(_LOGICAL[ufunc], [f.convert(x, dtype) for x in values], values[0].shape, dtype)
    if (ufunc in (np.floor, np.ceil) and dtype.kind != "f") or (ufunc is np.absolute and dtype.kind in "ub"):
        return values[0]
    if ufunc is np.sign and dtype.kind == "u":
        return _elementwise(np.minimum, f, values[0], 1)
    result = f.op(_name(_ELEMENTWISE[ufunc], dtype), values, values[0].shape, dtype)
    if ufunc is np.sign and dtype.kind == "f":  # StableHLO's keeps the sign of zero.
        return _where(f, _elementwise(np.equal, f, values[0], 0), 0, result)
    return result


def _mixed_comparison(ufunc: Any, f: Function, x: Value, y: Value) -> Value:
    signed, if_negative = (x, ufunc(-1, 0)) if x.dtype.kind == "i" else (y, ufunc(0, -1))
    otherwise = _elementwise(ufunc, f, f.convert(x, np.uint64), f.convert(y, np.uint64))
    return _where(f, _elementwise(np.less, f, signed, 0), if_negative, otherwise)


def _power(f: Function, x: Any, exponent: Any) -> Value:
    (base, raised), dtype = _operands(f, np.power, (x, exponent))
    if np.isscalar(exponent) and exponent in (1, 2, 3, 4):
        result = base
        for _ in range(int(exponent) - 1):  # type: ignore[arg-type]
            result = _elementwise(np.multiply, f, result, base)
        return result
    if dtype.kind != "f":
        return _integer_power(f, base, raised, None if isinstance(exponent, Value) else int(np.max(exponent)))
    if np.isscalar(exponent) and exponent == 0.5:  # As NumPy does. `pow` differs at -0 and -infinity.
        return _elementwise(np.sqrt, f, base)
    return f.op("power", [base, raised], base.shape, dtype)


def _integer_power(f: Function, base: Value, exponent: Value, greatest: int | None) -> Value:
    """By squaring. IREE's own looks at only six bits of the exponent."""
    if greatest is None and exponent.dtype.kind == "i":
        negative = _reduce(np.any, f, _elementwise(np.less, f, exponent, 0))
        f.guards[negative] = "An integer is raised to a negative power. Give other inputs, or floats."
    result = _full_like(f, base, 1)
    for bit in range((np.iinfo(base.dtype).max if greatest is None else greatest).bit_length()):
        is_set = _elementwise(np.bitwise_and, f, exponent, 1 << bit)
        result = _where(f, is_set, _elementwise(np.multiply, f, result, base), result)
        base = _elementwise(np.multiply, f, base, base)
    return result


def _where(f: Function, condition: Any, x: Any, y: Any) -> Value:
    shape, dtype = _shape(condition, x, y), np.result_type(_hollow(x), _hollow(y))
    given = [_as(f, condition, bool, shape), _as(f, x, dtype, shape), _as(f, y, dtype, shape)]
    return f.op("select", given, shape, dtype)


def _clip(
    f: Function, x: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None
) -> Any:
    for ufunc, bound in ((np.maximum, a_min), (np.maximum, min), (np.minimum, a_max), (np.minimum, max)):
        x = x if bound is None else _elementwise(ufunc, f, x, bound)
    return x


def _matmul(f: Function, x: Any, y: Any) -> Value:
    dtype = np.result_type(_hollow(x), _hollow(y))
    if dtype.kind == "b":
        return _elementwise(np.greater, f, _matmul(f, _as(f, x, np.int32), _as(f, y, np.int32)), 0)
    if dtype == np.float16:  # NumPy rounds only the result to it.
        return f.convert(_matmul(f, _as(f, x, np.float32), _as(f, y, np.float32)), dtype)
    x, y = _as(f, x, dtype), _as(f, y, dtype)
    if dtype == np.float32 and len(x.shape) == len(y.shape) == 1 and x.shape[0] > LONGEST_SUM:
        return _sum_rows(f, _elementwise(np.multiply, f, x, y))
    batch = np.broadcast_shapes(x.shape[:-2], y.shape[:-2]) if len(y.shape) > 2 else ()
    shape = (*batch, *x.shape[-2:-1], y.shape[-1]) if batch else (*x.shape[:-1], *y.shape[1:])
    if batch:
        x, y = f.broadcast(x, (*batch, *x.shape[-2:])), f.broadcast(y, (*batch, *y.shape[-2:]))
    axes = f"lhs_contracting_dimensions = [{len(x.shape) - 1}], rhs_contracting_dimensions = [{len(batch)}]"
    if both := list(range(len(batch))):
        axes = f"lhs_batching_dimensions = {both}, rhs_batching_dimensions = {both}, {axes}"
    return f.op("dot_general", [x, y], shape, dtype, dot_dimension_numbers=f"#stablehlo.dot<{axes}>")


def _dot(f: Function, x: Any, y: Any) -> Value:
    if not (np.ndim(_hollow(x)) and np.ndim(_hollow(y)) in (1, 2)):
        raise NotImplementedError("only of vectors and matrices; use @ or *")
    return _matmul(f, x, y)


def _axes(x: Value, axis: Any) -> list[int]:
    return sorted(normalize_axis_tuple(range(len(x.shape)) if axis is None else axis, len(x.shape)))


def _sum_rows(f: Function, x: Value) -> Value:
    """Sums over the last axis, in blocks if it is long."""
    *outer, size = x.shape
    if size <= LONGEST_SUM:
        return f.reduce("add", x, 0, [len(outer)])
    whole = size - size % SUM_BLOCK
    blocks = f.reshape(subscript(f, x, np.s_[..., :whole]), (*outer, whole // SUM_BLOCK, SUM_BLOCK))
    total = _sum_rows(f, _sum_rows(f, blocks))
    if whole == size:
        return total
    return _elementwise(np.add, f, total, _sum_rows(f, subscript(f, x, np.s_[..., whole:])))


def _sum(f: Function, x: Value, axes: list[int]) -> Value:
    """NumPy sums the trailing axes pairwise and in at least float32, and the others in order."""
    kept = max((n + 1 for n, size in enumerate(x.shape) if n not in axes and size > 1), default=0)
    size = math.prod(x.shape[kept:])
    if size <= {"float16": 1, "float32": LONGEST_SUM}.get(x.dtype.name, size):
        return f.reduce("add", x, 0, axes)
    rows = f.reshape(f.convert(x, np.float32), (*x.shape[:kept], size))
    total = _reduce(np.sum, f, f.convert(_sum_rows(f, rows), x.dtype), [n for n in axes if n < kept])
    return f.reshape(total, [size for n, size in enumerate(x.shape) if n not in axes])


def _reduce(function: Any, f: Function, x: Value, axis: Any = None, *, keepdims: bool = False) -> Value:
    x, axes = f.convert(x, function(np.zeros(1, x.dtype)).dtype), _axes(x, axis)
    kind = x.dtype.kind
    low, high = (
        (-np.inf, np.inf)
        if kind == "f"
        else (0, 1)
        if kind == "b"
        else (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
    )
    name, start = {
        np.sum: ("add", 0), np.prod: ("multiply", 1), np.max: ("maximum", low), np.min: ("minimum", high),
        np.any: ("or", 0), np.all: ("and", 1),
    }[function]  # fmt: skip
    result = x
    if axes:
        result = _sum(f, x, axes) if name == "add" else f.reduce(_name(name, x.dtype), x, start, axes)
    return (
        f.reshape(result, [1 if n in axes else size for n, size in enumerate(x.shape)])
        if keepdims
        else result
    )


def _mean(f: Function, x: Value, axis: Any = None, *, keepdims: bool = False) -> Value:
    dtype = x.dtype if x.dtype.kind == "f" else np.dtype(float)
    total = _reduce(np.sum, f, f.convert(x, np.promote_types(dtype, "float32")), axis, keepdims=keepdims)
    return f.convert(_elementwise(np.divide, f, total, math.prod(x.shape[n] for n in _axes(x, axis))), dtype)


def _var(f: Function, x: Value, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Value:
    squares = _power(f, _elementwise(np.subtract, f, x, _mean(f, x, axis, keepdims=True)), 2)
    count = max(math.prod(x.shape[n] for n in _axes(x, axis)) - ddof, 0)
    return _elementwise(np.divide, f, _reduce(np.sum, f, squares, axis, keepdims=keepdims), count)


def _reshaped(function: Any, f: Function, x: Value, *settings: Any, **named: Any) -> Value:
    if any(isinstance(each, str) and each != "C" for each in (*settings, *named.values())):
        raise NotImplementedError("only in C order")
    return f.reshape(x, function(_hollow(x), *settings, **named).shape)


def _transpose(f: Function, x: Value, axes: Any = None) -> Value:
    order = range(len(x.shape))[::-1] if axes is None else normalize_axis_tuple(axes, len(x.shape))
    return f.op("transpose", [x], [x.shape[n] for n in order], x.dtype, permutation=integers(order))


def _swapaxes(f: Function, x: Value, axis1: int, axis2: int) -> Value:
    order = list(range(len(x.shape)))
    order[axis1], order[axis2] = order[axis2], order[axis1]
    return _transpose(f, x, order)


def _broadcast_to(f: Function, x: Value, shape: Any) -> Value:
    return f.broadcast(x, np.broadcast_to(_hollow(x), shape).shape)


def _concatenate(f: Function, arrays: Any, axis: int = 0) -> Value:
    dtype = np.result_type(*map(_hollow, arrays))
    values = [_as(f, x, dtype) for x in arrays]
    shape = list(values[0].shape)
    axis = normalize_axis_index(axis, len(shape))
    shape[axis] = sum(x.shape[axis] for x in values)
    return f.op("concatenate", values, shape, dtype, dimension=f"{axis} : i64")


def _stack(f: Function, arrays: Any, axis: int = 0) -> Value:
    values = [_as(f, x, np.asarray(_hollow(x)).dtype) for x in arrays]
    return _concatenate(f, [_reshaped(np.expand_dims, f, x, axis) for x in values], axis)


def _full_like(f: Function, x: Value, fill_value: Any, dtype: Any = None) -> Value:
    return _as(f, fill_value, np.dtype(dtype or x.dtype), x.shape)


def subscript(f: Function, x: Value, index: Any) -> Value:
    parts = list(index) if isinstance(index, tuple) else [index]
    if any(type(p) is bool or not isinstance(p, int | np.integer | slice | type(...) | None) for p in parts):
        raise NotImplementedError("only with integers, slices, None and ...")
    shape = np.shape(_hollow(x)[index])
    parts = [part for part in parts if part is not None]
    gap = parts.index(...) if ... in parts else len(parts)
    parts[gap : gap + 1] = [slice(None)] * (len(x.shape) - len(parts) + (... in parts))
    picked = [
        range(size)[part if isinstance(part, slice) else slice(part, part + 1 or None)]
        for size, part in zip(x.shape, parts, strict=True)
    ]
    if not all(picked):
        raise NotImplementedError("the slice is empty")
    picked = [r if len(r) > 1 else range(r[0], r[0] + 1) for r in picked]
    # IREE fails on a reversal of a strided slice, so the whole axis is reversed first.
    if backwards := [axis for axis, r in enumerate(picked) if r.step < 0]:
        x = f.op("reverse", [x], x.shape, x.dtype, dimensions=integers(backwards))
    picked = [
        r if r.step > 0 else range(size - 1 - r[0], size - r[-1], -r.step)
        for size, r in zip(x.shape, picked, strict=True)
    ]
    bounds = {
        "start_indices": integers(r[0] for r in picked),
        "limit_indices": integers(r[-1] + 1 for r in picked),
        "strides": integers(r.step for r in picked),
    }
    return f.reshape(f.op("slice", [x], [len(r) for r in picked], x.dtype, **bounds), shape)


UFUNCS: dict[Any, Rule] = {
    **{ufunc: partial(_elementwise, ufunc) for ufunc in (*_ELEMENTWISE, *_COMPARISONS, *_LOGICAL)},
    np.power: _power,
    np.square: lambda f, x: _power(f, x, np.int8(2) if x.dtype.kind == "b" else 2),
    np.positive: lambda f, x: x,
    np.matmul: _matmul,
}
_VIEWING: dict[Any, Rule] = {
    **{each: partial(_reshaped, each) for each in (np.reshape, np.ravel, np.squeeze, np.expand_dims)},
    np.transpose: _transpose,
    np.swapaxes: _swapaxes,
    np.broadcast_to: _broadcast_to,
}
VIEWS = {subscript, *_VIEWING.values()}
FUNCTIONS: dict[Any, Rule] = {
    **_VIEWING,
    **{each: partial(_reduce, each) for each in (np.sum, np.prod, np.max, np.min, np.any, np.all)},
    np.amax: partial(_reduce, np.max),
    np.amin: partial(_reduce, np.min),
    np.mean: _mean,
    np.var: _var,
    np.std: lambda f, *args, **kwargs: _elementwise(np.sqrt, f, _var(f, *args, **kwargs)),
    np.where: _where,
    np.clip: _clip,
    np.dot: _dot,
    np.concatenate: _concatenate,
    np.stack: _stack,
    np.full_like: _full_like,
    np.zeros_like: lambda f, x, dtype=None: _full_like(f, x, 0, dtype),
    np.ones_like: lambda f, x, dtype=None: _full_like(f, x, 1, dtype),
}
