"""Copies that join, repeat, shift or pad arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hotloop.importers.python.arrays import (
    allocate,
    as_array,
    at,
    broadcast,
    compute,
    every,
    matched,
    moved,
    order_of,
    store,
)
from hotloop.importers.python.builder import Builder
from hotloop.importers.python.registry import primitive
from hotloop.importers.python.scalars import index_of, stored
from hotloop.importers.python.shapes import axis_of, expand_dims, extent, flat, packed, reshaped, shape_of
from hotloop.importers.python.sizes import at_most, below, within
from hotloop.importers.python.values import Unsupported, View, dtype_name, is_number
from hotloop.tree.affine import add, mul, sub
from hotloop.tree.blocks import position
from hotloop.tree.expr import ONE, ZERO, Expr, op
from hotloop.tree.types import number


def along(view: View, axis: int, start: Expr, size: Expr) -> View:
    index = [add(place, start) if n == axis else place for n, place in enumerate(position(view.ndim))]
    return moved(view, index, [size if n == axis else each for n, each in enumerate(view.shape)])


@primitive(np.concatenate)
def _concatenate(b: Builder, arrays: Any, axis: Any = 0, *, dtype: Any = None) -> View:
    if not isinstance(arrays, tuple | list) or not arrays:
        raise Unsupported("the number of arrays to join is not known")
    views, axes = zip(*(flat(b, each, axis) for each in arrays), strict=True)
    axis, shape = axes[0], list(views[0].shape)
    for view in views[1:]:
        if view.ndim != len(shape):
            b.raises("ValueError: the arrays differ in their number of axes")
        for n, size in enumerate(view.shape):
            shape[n] = (
                add(shape[n], size)
                if n == axis
                else matched(b, shape[n], size, ValueError, "the shapes differ")
            )
    dtype = dtype_name(np.result_type(*(view.dtype for view in views)) if dtype is None else dtype)
    result, start = allocate(b, dtype, shape, order_of(views, len(shape))), ZERO
    for view in views:
        piece = along(result, axis, start, view.shape[axis])
        store(b, piece, moved(view, position(view.ndim), piece.shape))
        start = add(start, view.shape[axis])  # type: ignore[assignment]
    if len(shape) > 2:
        b.odd_layouts.add(result.element.array)
    return result


@primitive(np.roll)
def _roll(b: Builder, a: Any, shift: Any, axis: Any = None) -> View:
    if axis is None and (a := as_array(b, a)).ndim != 1:
        return reshaped(b, _roll(b, flat(b, a, None)[0], shift, 0), a.shape)
    a = as_array(b, a)
    shifts, axes = (
        list(each) if isinstance(each, tuple | list) else [each]
        for each in (shift, 0 if axis is None else axis)
    )
    shifts, axes = (
        shifts * (len(axes) if len(shifts) == 1 else 1),
        axes * (len(shifts) if len(axes) == 1 else 1),
    )
    totals: dict[int, Expr] = {}
    for amount, each in zip(shifts, axes, strict=True):
        n = axis_of(b, each, a.ndim)
        totals[n] = add(totals.get(n, ZERO), index_of(b, amount))
    index = list(position(a.ndim))
    for n, amount in totals.items():
        size, moved_by = a.shape[n], sub(index[n], amount)
        if b.sizes.holds(within(amount, sub(0, size), 0)):
            index[n] = op("if", below(moved_by, size), moved_by, sub(moved_by, size))
            continue
        if not b.sizes.holds(within(amount, 0, add(size, 1))):
            moved_by = sub(index[n], b.let(op("mod", amount, op("max", size, ONE))))
        index[n] = op("if", at_most(0, moved_by), moved_by, add(moved_by, size))
    return compute(b, a.shape, at(b, a, index), order_of([a], a.ndim))


@primitive(np.pad)
def _pad(b: Builder, array: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> View:
    a = as_array(b, array)
    widths = pad_width if isinstance(pad_width, tuple | list) else [pad_width]
    pairs = list(widths) if isinstance(widths[0], tuple | list) else [widths]
    pairs = pairs * a.ndim if len(pairs) == 1 else pairs
    index, shape, inside = [], [], []
    for place, size, pair in zip(position(a.ndim), a.shape, pairs, strict=True):
        before, after = (extent(b, each) for each in (list(pair) * 2 if len(pair) == 1 else pair))
        own, last = sub(place, before), sub(size, 1)
        reach = {"reflect": last, "wrap": size, "symmetric": size}.get(mode)
        if not b.sizes.holds(at_most(1, size)) or (
            reach and not all(b.sizes.holds(at_most(n, reach)) for n in (before, after))
        ):
            raise Unsupported("the padding may be wider than the array")
        ends = {
            "constant": (ZERO, last),
            "edge": (ZERO, last),
            "wrap": (add(own, size), sub(own, size)),
            "reflect": (sub(0, own), sub(mul(last, 2), own)),
            "symmetric": (sub(-1, own), sub(add(last, size), own)),
        }
        if mode not in ends:
            raise Unsupported(f"the padding mode {mode!r} is not compiled")
        tests = [
            (test, end)
            for test, end, n in zip(
                (at_most(0, own), below(own, size)), ends[mode], (before, after), strict=True
            )
            if n != ZERO
        ]
        for test, end in tests:
            own = op("if", test, own, end)
        index.append(own)
        shape.append(add(add(size, before), after))
        inside += [test for test, _ in tests]
    value = at(b, a, index)
    if mode == "constant" and inside:
        if not is_number(constant_values):
            raise Unsupported("several values to pad with")
        value = op(
            "if", op("and", *inside) if inside[1:] else inside[0], value, stored(b, constant_values, a.dtype)
        )
    order = order_of([a], a.ndim)
    return compute(b, shape, value, order if order == sorted(order, reverse=True) else None)


def _stretched(b: Builder, a: View, counts: Sequence[Expr], is_inner: bool) -> View:
    """Each element is repeated along its axis, or else the whole axis is."""
    index, split = list[Expr](), list[Expr]()
    for size, times in zip(a.shape, counts, strict=True):
        parts = [(size, True), (times, False)][:: 1 if is_inner else -1]
        parts = [part for part in parts if b.sizes.normal(part[0]) != ONE] or [(ONE, True)]
        own = [len(split) + n for n, (_, is_own) in enumerate(parts) if is_own]
        index.append(position(own[0] + 1)[-1] if own else ZERO)
        split += [length for length, _ in parts]
    return reshaped(b, packed(b, moved(a, index, split)), tuple(map(mul, a.shape, counts)))


@primitive(np.repeat, np.ndarray.repeat)
def _repeat(b: Builder, a: Any, repeats: Any, axis: Any = None) -> View:
    (a, axis), times = flat(b, a, axis), extent(b, repeats)
    return _stretched(b, a, [times if n == axis else ONE for n in range(a.ndim)], is_inner=True)


@primitive(np.tile)
def _tile(b: Builder, A: Any, reps: Any) -> View:
    a, counts = as_array(b, A), shape_of(b, reps)
    a = expand_dims(b, a, tuple(range(len(counts) - a.ndim)))
    return _stretched(b, a, [ONE] * (a.ndim - len(counts)) + list(counts), is_inner=False)


def _triangle(b: Builder, m: Any, k: Any, relation: str) -> View:
    m = as_array(b, m)
    m = broadcast(b, m, m.shape * 2) if m.ndim == 1 else m
    *_, row, column = position(m.ndim)
    kept = op(relation, sub(column, add(row, index_of(b, k))), ZERO)
    return compute(b, m.shape, op("if", kept, every(b, m), number(0, m.dtype)))


@primitive(np.triu)
def _triu(b: Builder, m: Any, k: Any = 0) -> View:
    return _triangle(b, m, k, ">=")


@primitive(np.tril)
def _tril(b: Builder, m: Any, k: Any = 0) -> View:
    return _triangle(b, m, k, "<=")
