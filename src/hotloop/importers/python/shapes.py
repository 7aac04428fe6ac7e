"""Views of an array under other shapes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hotloop.importers.python.arrays import (
    Shape,
    as_array,
    broadcast,
    compute,
    every,
    moved,
)
from hotloop.importers.python.builder import Builder
from hotloop.importers.python.registry import primitive
from hotloop.importers.python.scalars import index_of, is_integer, known
from hotloop.importers.python.sizes import at_most, equal, product
from hotloop.importers.python.values import Unsupported, View
from hotloop.tree.affine import add, simplify, sub
from hotloop.tree.blocks import element_at, offset, position
from hotloop.tree.expr import ONE, ZERO, Const, Expr, Load, loads, op
from hotloop.tree.nodes import Array


def axis_of(b: Builder, axis: Any, rank: int) -> int:
    if not is_integer(axis := known(b, axis)) or not -rank <= axis < rank:
        b.raises("AxisError")
    return int(axis) % rank


def axes_of(b: Builder, axes: Any, rank: int) -> list[int]:
    if axes is None:
        return list(range(rank))
    found = [axis_of(b, each, rank) for each in (axes if isinstance(axes, tuple | list) else [axes])]
    if len(set(found)) < len(found):
        b.raises("ValueError: an axis is repeated")
    return found


def extent(b: Builder, value: Any) -> Expr:
    size = index_of(b, value)
    return (
        size
        if b.require(at_most(0, size), ValueError, "negative dimensions are not allowed")
        else op("max", size, ZERO)
    )


def shape_of(b: Builder, value: Any) -> Shape:
    return tuple(extent(b, each) for each in (value if isinstance(value, tuple | list) else [value]))


def permuted(view: View, axes: Sequence[int]) -> View:
    places = position(view.ndim)
    return moved(view, [places[list(axes).index(n)] for n in range(view.ndim)], [view.shape[n] for n in axes])


@primitive(np.transpose, np.ndarray.transpose)
def transpose(b: Builder, a: Any, *given: Any, axes: Any = None) -> View:
    a, axes = as_array(b, a), given[0] if len(given) == 1 else given or axes
    order = axes_of(b, axes, a.ndim)[:: -1 if axes is None else 1]
    if len(order) != a.ndim:
        b.raises("ValueError: axes don't match array")
    return permuted(a, order)


@primitive(np.swapaxes, np.ndarray.swapaxes)
def _swapaxes(b: Builder, a: Any, axis1: Any, axis2: Any) -> View:
    a = as_array(b, a)
    first, second = axis_of(b, axis1, a.ndim), axis_of(b, axis2, a.ndim)
    return permuted(a, [{first: second, second: first}.get(axis, axis) for axis in range(a.ndim)])


@primitive(np.moveaxis)
def _moveaxis(b: Builder, a: Any, source: Any, destination: Any) -> View:
    a = as_array(b, a)
    placed = dict(zip(axes_of(b, destination, a.ndim), axes_of(b, source, a.ndim), strict=True))
    rest = (axis for axis in range(a.ndim) if axis not in placed.values())
    return permuted(a, [placed[axis] if axis in placed else next(rest) for axis in range(a.ndim)])


@primitive(np.expand_dims)
def expand_dims(b: Builder, a: Any, axis: Any) -> View:
    a = as_array(b, a)
    rank = a.ndim + (len(axis) if isinstance(axis, tuple | list) else 1)
    new, sizes = axes_of(b, axis, rank), iter(a.shape)
    index = [place for n, place in enumerate(position(rank)) if n not in new]
    return moved(a, index, [ONE if n in new else next(sizes) for n in range(rank)])


@primitive(np.squeeze, np.ndarray.squeeze)
def _squeeze(b: Builder, a: Any, axis: Any = None) -> View:
    a = as_array(b, a)
    found = {n: b.sizes.decide(equal(a.shape[n], 1)) for n in axes_of(b, axis, a.ndim)}
    if None in found.values() or (axis is not None and not all(found.values())):
        raise Unsupported("an axis may not have the length 1")
    kept = [n for n in range(a.ndim) if not found.get(n)]
    places = iter(position(len(kept)))
    return moved(a, [next(places) if n in kept else ZERO for n in range(a.ndim)], [a.shape[n] for n in kept])


@primitive(np.flip)
def _flip(b: Builder, m: Any, axis: Any = None) -> View:
    m = as_array(b, m)
    axes = axes_of(b, axis, m.ndim)
    index = [
        sub(sub(m.shape[n], 1), place) if n in axes else place for n, place in enumerate(position(m.ndim))
    ]
    return moved(m, index, m.shape)


@primitive(np.broadcast_to)
def _broadcast_to(b: Builder, array: Any, shape: Any) -> View:
    array, shape = as_array(b, array), shape_of(b, shape)
    if array.ndim > len(shape):
        b.raises("ValueError: the shape has too few axes")
    return replace(broadcast(b, array, shape), writable=False)


@primitive(np.diagonal, np.ndarray.diagonal)
def _diagonal(b: Builder, a: Any, offset: Any = 0) -> View:
    a, shift = as_array(b, a), known(b, offset)
    if a.ndim != 2:
        raise Unsupported("the diagonal of an array that is no matrix")
    first = [max(-shift, 0), max(shift, 0)]
    size = b.sizes.larger(b.sizes.smaller(*map(sub, a.shape, first)), ZERO)
    return replace(moved(a, [add(position(1)[0], n) for n in first], [size]), writable=False)


@primitive(np.lib.stride_tricks.sliding_window_view)
def _windows(b: Builder, x: Any, window_shape: Any, axis: Any = None) -> View:
    x, window = as_array(b, x), shape_of(b, window_shape)
    places = position(x.ndim + len(window))
    index, shape = list(places[: x.ndim]), list(x.shape)
    for n, size, place in zip(axes_of(b, axis, x.ndim), window, places[x.ndim :], strict=True):
        if not b.require(at_most(size, shape[n]), ValueError, "the window is larger than the array"):
            raise Unsupported("the size of a window depends on the data")
        index[n], shape[n] = add(index[n], place), add(sub(shape[n], size), 1)
    return replace(moved(x, index, (*shape, *window)), writable=False)


@primitive(np.reshape, np.ndarray.reshape)
def reshape(b: Builder, a: Any, *sizes: Any, shape: Any = None) -> View:
    a, shape = as_array(b, a), sizes[0] if len(sizes) == 1 else sizes or shape
    wanted = [index_of(b, each) for each in (shape if isinstance(shape, tuple | list) else [shape])]
    unknown = [n for n, size in enumerate(wanted) if not b.sizes.holds(at_most(0, size))]
    message = "cannot reshape the array into this shape"
    if len(unknown) == 1 and b.sizes.same(wanted[unknown[0]], Const(-1)):
        wanted[unknown[0]] = _quotient(
            b, a.shape, [n for place, n in enumerate(wanted) if place != unknown[0]]
        )
    else:
        for axis in unknown:
            b.require(at_most(0, wanted[axis]), ValueError, message)
    if not b.sizes.same(product(a.shape), product(wanted)):
        b.require(equal(product(a.shape), product(wanted)), ValueError, message)
    return reshaped(b, a, tuple(wanted))


def _quotient(b: Builder, whole: Shape, divisors: list[Expr]) -> Expr:
    left, rest = [b.sizes.normal(size) for size in whole], []
    for size in map(b.sizes.normal, divisors):
        if not b.sizes.holds(at_most(1, size)):
            raise Unsupported("a shape with -1 may have an empty axis")
        left.remove(size) if size in left else rest.append(size)
    return simplify(op("//", product(left), product(rest)))


def reshaped(b: Builder, view: View, shape: Shape) -> View:
    """For a shape with as many elements."""
    old, new = (
        [n for n, size in enumerate(each) if b.sizes.normal(size) != ONE] for each in (view.shape, shape)
    )
    places, flat = position(len(shape)), offset(position(len(shape)), Array(view.dtype, shape))
    if len(old) == len(new) and all(
        b.sizes.same(view.shape[m], shape[n]) for m, n in zip(old, new, strict=True)
    ):
        return moved(view, [places[new[old.index(n)]] if n in old else ZERO for n in range(view.ndim)], shape)
    owner = b.twins.owner(view.element.array)
    array = b.arrays[view.element.array]
    start = element_at(view.element, [ZERO] * view.ndim).index
    if array.shape and (len(old) < 2 or owner not in b.odd_layouts) and is_dense(b, view):
        fixed = next((n for n, part in enumerate(view.element.index) if part != start[n]), 0)
        if all(part == ZERO for part in start[fixed:]) and (
            not fixed or _fills(b, view, array.shape[fixed:])
        ):
            sizes, index = (*array.shape[:fixed], *shape), (*start[:fixed], *places)
        else:
            sizes, index = (product(array.shape),), (add(offset(start, array), flat),)
        alias = b.declare(owner, Array(array.dtype, sizes, "alias", base=owner))
        return View(Load(alias, index), shape, view.dtype, view.part, view.writable)
    if len(old) < 2:
        return moved(view, [flat if n in old else ZERO for n in range(view.ndim)], shape)
    result = packed(b, view)
    b.twins.pair(result.element.array, b.twins.family(owner))
    return reshaped(b, result, shape)


def _fills(b: Builder, view: View, sizes: Shape) -> bool:
    return b.sizes.normal(product(view.shape)) == b.sizes.normal(product(sizes))


def is_dense(b: Builder, view: View) -> bool:
    """Whether its elements follow each other in memory, in the order of its axes."""
    array = b.arrays[view.element.array]
    if array.strides is not None or any(map(loads, view.element.index)):
        return False
    whole = [n for n, size in enumerate(view.shape) if b.sizes.normal(size) != ONE]
    start = element_at(view.element, [ZERO] * view.ndim).index
    for axis in whole:
        step = element_at(view.element, [ONE if n == axis else ZERO for n in range(view.ndim)]).index
        distance = offset([sub(*pair) for pair in zip(step, start, strict=True)], array)
        wanted = product(view.shape[axis + 1 :])
        is_equal = b.sizes.normal(distance) == b.sizes.normal(wanted)
        if not is_equal and not (b.sizes.is_fixed(sub(distance, wanted)) and b.sizes.same(distance, wanted)):
            return False
    return True


def packed(b: Builder, view: View) -> View:
    """A dense copy, in the order of its axes."""
    result = compute(b, view.shape, every(b, view), exact=not all(map(b.sizes.is_fixed, view.shape[1:])))
    b.odd_layouts.discard(result.element.array)
    return result


@primitive(np.ravel, np.ndarray.ravel)
def ravel(b: Builder, a: Any) -> View:
    a = as_array(b, a)
    if not is_dense(b, a) and a.ndim == 1 and b.sizes.holds(at_most(2, a.shape[0])):
        a = packed(b, a)
    return reshaped(b, a, (product(a.shape),))


@primitive(np.ndarray.flatten)
def _flatten(b: Builder, a: View) -> View:
    return ravel(b, packed(b, a))


def flat(b: Builder, a: Any, axis: Any) -> tuple[View, int]:
    """For the functions that work on the flattened array where no axis is given."""
    a = as_array(b, a)
    return (reshaped(b, a, (product(a.shape),)), 0) if axis is None else (a, axis_of(b, axis, a.ndim))
