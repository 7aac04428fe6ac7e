"""Reductions and scans, and the other methods of ufuncs."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import takewhile
from typing import Any

import numpy as np

from hotloop.importers.python.arrays import (
    Index,
    allocate,
    as_array,
    at,
    broadcast,
    copy,
    item,
    loops,
    modify,
    order_of,
    put,
    store,
)
from hotloop.importers.python.builder import Builder
from hotloop.importers.python.formulas import formula
from hotloop.importers.python.indexing import locate
from hotloop.importers.python.registry import PRIMITIVES
from hotloop.importers.python.scalars import cast, stored
from hotloop.importers.python.shapes import axes_of, expand_dims, flat
from hotloop.importers.python.sizes import at_most
from hotloop.importers.python.ufuncs import apply, loop_types, require_cast
from hotloop.importers.python.values import Unsupported, View, dtype_name, type_of
from hotloop.tree.affine import add, sub
from hotloop.tree.blocks import element_at
from hotloop.tree.dtypes import kind
from hotloop.tree.expr import ONE, ZERO, Expr, op
from hotloop.tree.nodes import If
from hotloop.tree.types import dtype_of, number

WIDER = {"float16": "float64", "float32": "float64", "complex64": "complex128"}
"""NumPy adds in pairs along the fastest axis. A running total needs more digits to be as accurate."""
_OF_BOOLS = {
    **dict.fromkeys(("logical_or", "bitwise_or", "maximum", "add"), ("|", 0)),
    **dict.fromkeys(("logical_and", "bitwise_and", "minimum", "multiply"), ("&", 1)),
    **dict.fromkeys(("logical_xor", "bitwise_xor"), ("^", 0)),
}


def fold(
    b: Builder,
    shape: Index,
    order: Sequence[int],
    reduced: Sequence[int],
    start: Expr,
    update: Callable[[Expr, list[Expr]], Expr],
) -> View:
    """`update` takes the total so far and a position. The result has the axes that are not `reduced`."""
    kept = [axis for axis in range(len(shape)) if axis not in reduced]
    own_order = [kept.index(axis) for axis in order if axis in kept]
    result = allocate(b, dtype_of(start, b), [shape[axis] for axis in kept], own_order, stem="total")
    # The total starts just outside the first reduced axis, where its neighbours can fuse with it.
    outer = list(takewhile(lambda axis: axis in kept, order))
    with loops(b, [shape[axis] for axis in outer]) as outside:
        for inner in ([axis for axis in order[len(outer) :] if axis in kept], None):
            axes = order[len(outer) :] if inner is None else inner
            with loops(b, [shape[axis] for axis in axes]) as inside:
                index = dict(zip((*outer, *axes), (*outside, *inside), strict=True))
                total = element_at(result.element, [index[axis] for axis in kept])
                b.assign(
                    total, update(total, [index[n] for n in range(len(shape))]) if inner is None else start
                )
    return result


def _result_type(b: Builder, ufunc: np.ufunc, own: str, dtype: Any) -> str:
    try:
        return dtype_name(
            ufunc.reduce(np.ones(1, own), dtype=None if dtype is None else dtype_name(dtype)).dtype
        )
    except TypeError:
        b.raises("TypeError")


def _identity(ufunc: np.ufunc, dtype: str) -> Expr:
    if ufunc.identity is not None:
        return number(ufunc.identity, dtype)
    if ufunc in (np.fmax, np.fmin) and kind(dtype) == "f":
        return number(math.nan, dtype)
    if ufunc not in (np.maximum, np.minimum, np.fmax, np.fmin) or kind(dtype) == "c":
        raise Unsupported(f"`{ufunc.__name__}.reduce` of {dtype} is not compiled")
    low, high = (-math.inf, math.inf) if kind(dtype) == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return number(low if "max" in ufunc.__name__ else high, dtype)


def reduce(
    b: Builder,
    ufunc: np.ufunc,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    a, name = as_array(b, array), ufunc.__name__
    axes, dtype = (
        axes_of(b, axis, a.ndim),
        _result_type(b, ufunc, a.dtype, out.dtype if dtype is None and out is not None else dtype),
    )
    if ufunc.identity is None and initial is None:
        if where is not True:
            b.raises("ValueError: `where` needs `initial`")
        for n in axes:
            b.require(
                at_most(1, a.shape[n]),
                ValueError,
                f"zero-size array to reduction operation {name} which has no identity",
            )
    source, reduced, mask = a, axes, None if where is True else broadcast(b, as_array(b, where), a.shape)
    if a.selection and a.selection.epoch == b.epoch and mask is None and axes:
        source, mask, reduced = a.selection.whole, a.selection.mask, list(range(a.selection.mask.ndim))
    order = order_of([source], source.ndim)
    moving = [n for n in order if b.sizes.normal(source.shape[n]) != ONE]
    combine: Callable[..., Expr]
    if dtype == "bool":
        if name not in _OF_BOOLS:
            raise Unsupported(f"`{name}.reduce` of bool is not compiled")
        wide, combine, neutral = "uint8", partial(op, _OF_BOOLS[name][0]), number(_OF_BOOLS[name][1], "uint8")
    else:
        wide = WIDER.get(dtype, dtype) if ufunc is np.add and set(moving[-1:]) & set(reduced) else dtype
        combine, neutral = formula(name, wide), _identity(ufunc, wide)

    def update(total: Expr, index: list[Expr]) -> Expr:
        term = cast(b, cast(b, at(b, source, index), dtype), wide)
        return combine(
            total, term if mask is None else op("where", cast(b, at(b, mask, index), "bool"), term, neutral)
        )

    start = neutral if initial is None else cast(b, stored(b, initial, dtype), wide)
    result = fold(b, source.shape, order, reduced, start, update)
    result = result if wide == dtype else copy(b, result, dtype, order_of([result], result.ndim))
    if a.element.array in b.odd_layouts:
        b.odd_layouts.add(result.element.array)
    return finished(b, expand_dims(b, result, axes) if keepdims else result, out)


def finished(b: Builder, result: View, out: Any) -> Any:
    if out is None:
        return item(b, result)
    if out.ndim != result.ndim or not all(map(b.sizes.same, out.shape, result.shape)):
        raise Unsupported("`out` may have another shape")
    require_cast(b, result.dtype, out.dtype)
    store(b, out, result)
    return out


def _with_dtype(ufunc: np.ufunc, b: Builder, a: Any, axis: Any = None, *args: Any, **options: Any) -> Any:
    return reduce(b, ufunc, a, axis, *args, **options)


def _without_dtype(ufunc: np.ufunc, b: Builder, a: Any, axis: Any = None, *args: Any, **options: Any) -> Any:
    return reduce(b, ufunc, a, axis, None, *args, **options)


def _position_of(
    ufunc: np.ufunc, b: Builder, a: Any, axis: Any = None, out: Any = None, *, keepdims: bool = False
) -> Any:
    """Two passes that both run in SIMD: the extreme, and then the first position that has it."""
    rank = as_array(b, a).ndim
    source, own = flat(b, a, axis)
    best = broadcast(b, reduce(b, ufunc, source, own, keepdims=True), source.shape)
    last = sub(source.shape[own], 1)

    def update(total: Expr, index: list[Expr]) -> Expr:
        value = at(b, source, index)
        hit: Expr = op("==", value, at(b, best, index))
        hit = op("|", hit, op("!=", value, value)) if kind(source.dtype) == "f" else hit
        return op("min", total, op("where", hit, index[own], last))

    result = fold(b, source.shape, order_of([source], source.ndim), [own], last, update)
    b.odd_layouts.add(result.element.array)
    return finished(
        b, expand_dims(b, result, tuple(range(rank)) if axis is None else own) if keepdims else result, out
    )


def accumulate(
    b: Builder, ufunc: np.ufunc, array: Any, axis: Any = 0, dtype: Any = None, out: Any = None
) -> Any:
    a, axis = flat(b, array, axis)
    dtype = _result_type(b, ufunc, a.dtype, out.dtype if dtype is None and out is not None else dtype)
    combine, order = formula(ufunc.__name__, dtype), order_of([a], a.ndim)
    if ufunc is np.power:
        raise Unsupported("`power.accumulate` is not compiled")
    result, depth = allocate(b, dtype, a.shape, order), order.index(axis)
    outer, inner = order[:depth], order[depth + 1 :]
    running = None if inner else b.variable("running", dtype)

    def step(outside: list[Expr], place: Expr, is_first: bool) -> None:
        with loops(b, [a.shape[n] for n in inner]) as inside:
            named = dict(zip(order, (*outside, place, *inside), strict=True))
            index = [named[n] for n in range(a.ndim)]
            before = running or at(b, result, [sub(each, int(n == axis)) for n, each in enumerate(index)])
            value = cast(b, at(b, a, index), dtype)
            value = value if is_first else combine(before, value)
            if running:
                b.assign(running, value)
            put(b, result, index, running or value)

    is_filled = b.sizes.holds(filled := at_most(1, a.shape[axis]))
    with b.nested() as body, loops(b, [a.shape[n] for n in outer]) as outside:
        step(outside, ZERO, is_first=True)
        with loops(b, [sub(a.shape[axis], 1)]) as (place,):
            step(outside, add(place, 1), is_first=False)
    b.emit(*(body if is_filled else [If(filled, tuple(body))]))
    return finished(b, result, out)


def _scan(ufunc: np.ufunc, b: Builder, a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return accumulate(b, ufunc, a, axis, dtype, out)


def outer(b: Builder, ufunc: np.ufunc, first: Any, second: Any, **options: Any) -> Any:
    first, second = as_array(b, first), as_array(b, second)
    return apply(b, ufunc, expand_dims(b, first, tuple(range(-second.ndim, 0))), second, **options)


def unbuffered(b: Builder, ufunc: np.ufunc, a: View, indices: Any, values: Any) -> None:
    """`ufunc.at`, which takes every occurrence of an index."""
    target, source = locate(b, a, indices)[0], copy(b, as_array(b, values))
    first, second, _ = loop_types(b, ufunc, [type_of(a), type_of(source)])
    if (
        ufunc is np.power
        or first != second
        or (kind(first) in "fc") != (kind(a.dtype) in "fc")
        or source.ndim > target.ndim
    ):
        raise Unsupported(f"this call of `{ufunc.__name__}.at` is not compiled")
    source, combine = broadcast(b, source, target.shape), formula(ufunc.__name__, first)
    modify(b, a)
    with loops(b, target.shape) as index:
        put(
            b,
            target,
            index,
            cast(b, combine(*(cast(b, at(b, each, index), first) for each in (target, source))), a.dtype),
        )


METHODS: dict[str, Callable[..., Any]] = {
    "reduce": reduce,
    "accumulate": accumulate,
    "outer": outer,
    "at": unbuffered,
}

for _name, _own in {
    "sum": partial(_with_dtype, np.add),
    "prod": partial(_with_dtype, np.multiply),
    "max": partial(_without_dtype, np.maximum),
    "min": partial(_without_dtype, np.minimum),
    "any": partial(_without_dtype, np.logical_or),
    "all": partial(_without_dtype, np.logical_and),
    "argmax": partial(_position_of, np.maximum),
    "argmin": partial(_position_of, np.minimum),
    "cumsum": partial(_scan, np.add),
    "cumprod": partial(_scan, np.multiply),
}.items():
    PRIMITIVES[getattr(np, _name)] = PRIMITIVES[getattr(np.ndarray, _name)] = _own
PRIMITIVES[np.amax], PRIMITIVES[np.amin] = PRIMITIVES[np.max], PRIMITIVES[np.min]
