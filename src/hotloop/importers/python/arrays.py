"""Allocating, reading, computing and storing whole arrays.

Every operation fills a temporary at once, as NumPy does. `forwarding` later removes most of them.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from hotloop.importers.python.builder import Builder
from hotloop.importers.python.mixed import settled
from hotloop.importers.python.scalars import cast, expr_of, scalar, stored
from hotloop.importers.python.sizes import at_most, equal
from hotloop.importers.python.values import (
    MAX_ITEMS,
    Scalar,
    Steps,
    Unsupported,
    View,
    describe,
    is_number,
    type_of,
)
from hotloop.tree.affine import bound, sub
from hotloop.tree.blocks import element_at, nest, position
from hotloop.tree.dtypes import kind
from hotloop.tree.expr import ONE, ZERO, Const, Expr, Load, Name, loads, names, op
from hotloop.tree.nodes import Array
from hotloop.tree.types import dtype_of

Index = Sequence[Expr]
Shape = tuple[Expr, ...]
MISMATCH = "operands could not be broadcast together"


def allocate(
    b: Builder,
    dtype: str,
    shape: Index,
    order: Sequence[int] | None = None,
    *,
    exact: bool = False,
    stem: str = "t",
) -> View:
    """`order` lists the axes from the slowest. Unless it is `exact`, a size that varies gets its largest."""
    shape, order = tuple(map(b.sizes.normal, shape)), range(len(shape)) if order is None else order
    room = [n if exact else b.sizes.extreme(n, True) or n for n in shape]
    name = b.declare(stem, Array(dtype, tuple(room[axis] for axis in order)))
    return View(Load(name, tuple(position(len(shape))[axis] for axis in order)), shape, dtype)


def at(b: Builder, view: View, index: Index) -> Expr:
    b.twins.read(view.element.array)
    element = element_at(view.element, index)
    return op(view.part, element) if view.part else element


def put(b: Builder, view: View, index: Index, value: Expr) -> None:
    """For an array that nothing has seen yet, or after `modify`."""
    target = element_at(view.element, index)
    if view.part:
        parts = {"real": op("real", target), "imag": op("imag", target), view.part: value}
        value = op("complex", *parts.values())
    b.assign(target, value)


def modify(b: Builder, view: View) -> None:
    if not view.writable:
        b.raises("ValueError: the array is read-only")
    b.twins.write(view.element.array)
    b.changed()


def moved(view: View, index: Index, shape: Index) -> View:
    """The view whose element at (`_d0`, `_d1`, ...) is this one's at `index`."""
    return View(element_at(view.element, index), tuple(shape), view.dtype, view.part, view.writable)


def _ranks(view: View) -> list[int]:
    """The axes that move through memory, from the slowest."""
    found = (
        int(name[2:]) for part in view.element.index for name in sorted(names(part)) if name.startswith("_d")
    )
    return [axis for axis in dict.fromkeys(found) if view.shape[axis] != ONE]


def order_of(views: Sequence[View], rank: int) -> list[int]:
    """The order in memory of a result. As in NumPy, it follows the operands where they agree."""
    own = [_ranks(view) for view in views if not any(map(loads, view.element.index))]
    longest = max(own, key=len, default=[])
    if any(each != [axis for axis in longest if axis in each] for each in own):
        return list(range(rank))
    places = iter(longest)
    return [next(places) if axis in longest else axis for axis in range(rank)]


@contextmanager
def loops(b: Builder, shape: Index, order: Sequence[int] | None = None) -> Iterator[list[Expr]]:
    """A nest over all positions. The statements of the block become its body."""
    variables = [b.fresh("i") for _ in shape]
    with b.nested() as body:
        yield [Name(each) for each in variables]
    order = range(len(shape)) if order is None else order
    b.emit(*nest([variables[axis] for axis in order], [shape[axis] for axis in order], tuple(body)))


def compute(
    b: Builder, shape: Index, value: Expr, order: Sequence[int] | None = None, exact: bool = False
) -> View:
    """A new array. `value` is its element at (`_d0`, `_d1`, ...)."""
    result = allocate(b, dtype_of(value, b), shape, order, exact=exact)
    with loops(b, result.shape, order) as index:
        put(b, result, index, at_position(value, index))
    b.define(result.element.array, value, result.shape, result.element.index)
    if any(load.array in b.odd_layouts for load in loads(value)):
        b.odd_layouts.add(result.element.array)
    return result


def at_position(value: Expr, index: Index) -> Expr:
    return bound(value, {f"_d{axis}": each for axis, each in enumerate(index)})


def every(b: Builder, view: View) -> Expr:
    return at(b, view, position(view.ndim))


def copy(b: Builder, view: View, dtype: str | None = None, order: Sequence[int] | None = None) -> View:
    return compute(b, view.shape, cast(b, every(b, view), dtype or view.dtype), order)


def elementwise(b: Builder, operands: Sequence[Any], formula: Callable[..., Expr]) -> View:
    """`operands` are arrays, which are broadcast, or expressions. `formula` takes an element of each."""
    arrays = [each for each in operands if isinstance(each, View)]
    shape = common_shape(b, [view.shape for view in arrays])
    spread = [broadcast(b, each, shape) if isinstance(each, View) else each for each in operands]
    views = [each for each in spread if isinstance(each, View)]
    value = formula(*(every(b, one) if isinstance(one, View) else one for one in spread))
    result = compute(b, shape, value, order_of(views, len(shape)))
    if len(shape) > 2 and any(_ranks(view) != sorted(_ranks(view)) for view in views):
        b.odd_layouts.add(result.element.array)
    chosen = [view.selection for view in arrays if view.selection and view.selection.epoch == b.epoch]
    if chosen and len(chosen) == len(arrays) and len({each.key for each in chosen}) == 1:
        wholes = [one.selection.whole if isinstance(one, View) and one.selection else one for one in operands]
        result.selection = replace(chosen[0], whole=elementwise(b, wholes, formula))
    return result


def common_shape(b: Builder, shapes: Sequence[Shape]) -> Shape:
    result: list[Expr] = [ONE] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            result[axis] = _common_size(b, b.sizes.normal(result[axis]), b.sizes.normal(size))
    return tuple(result)


def _common_size(b: Builder, first: Expr, second: Expr) -> Expr:
    if ONE in (first, second):
        return second if first == ONE else first
    if b.sizes.same(first, second) or b.sizes.same(second, ONE):
        return first
    if b.sizes.same(first, ONE):
        return second
    b.require(op("or", equal(first, second), equal(first, 1), equal(second, 1)), ValueError, MISMATCH)
    size = op("if", equal(first, 1), second, op("if", equal(second, 1), first, op("min", first, second)))
    return b.let(size, "n", (ZERO, op("max", first, second)))


def broadcast(b: Builder, view: View, shape: Index) -> View:
    index: list[Expr] = []
    places = position(len(shape))
    for axis, size in enumerate(view.shape, len(shape) - view.ndim):
        wanted, size = shape[axis] if axis >= 0 else ONE, b.sizes.normal(size)
        if size != ONE and axis >= 0 and b.sizes.same(size, wanted):
            index.append(places[axis])
        elif b.sizes.same(size, ONE):
            index.append(ZERO)
        else:
            b.require(op("or", equal(size, wanted), equal(size, 1)), ValueError, MISMATCH)
            index.append(op("min", places[axis], sub(size, 1)) if axis >= 0 else ZERO)
    return moved(view, index, shape)


def store(b: Builder, target: View, value: Any) -> None:
    """`target[...] = value`."""
    if is_number(value):
        element = stored(b, value, target.dtype)
    else:
        source = as_array(b, value, target.dtype if isinstance(value, list | tuple) else None)
        if kind(source.dtype) == "c" and kind(target.dtype) not in "cb":
            raise Unsupported("complex numbers are stored in a real array")
        if b.twins.owner(source.element.array) == b.twins.owner(target.element.array):
            source = copy(b, source, order=order_of([source], source.ndim))
        element = cast(b, every(b, broadcast(b, source, target.shape)), target.dtype)
    modify(b, target)
    with loops(b, target.shape, order_of([target], target.ndim)) as index:
        put(b, target, index, at_position(element, index))


def item(b: Builder, view: View) -> View | Scalar:
    """NumPy gives a number in place of an array without axes."""
    return view if view.shape else scalar(b, at(b, view, ()))


def _require_items(b: Builder, count: Expr) -> None:
    """An empty list or range becomes a float64 vector, whatever its items would have been."""
    if (decided := b.sizes.decide(has_items := at_most(1, count))) is None:
        b.give_up_if(op("not", has_items))
    elif not decided:
        raise Unsupported("an array is made of an empty list")


def as_array(b: Builder, value: Any, dtype: str | None = None) -> View:
    """As `numpy.asarray`."""
    if isinstance(value, Steps) and value.bounds:
        if dtype is None:
            _require_items(b, value.count)
        start, _, step = value.bounds
        value = compute(b, (value.count,), op("+", start, op("*", Const(step), *position(1))))
    elif isinstance(value, Steps) and value.array is not None:
        if value.array.ndim > 1 or (dtype is None and value.array.dtype != "float64"):
            _require_items(b, value.count)
        value = copy(b, value.array)
    if isinstance(value, View):
        return value if dtype in (None, value.dtype) else copy(b, value, dtype, order_of([value], value.ndim))
    if is_number(value):
        value = value if dtype else settled(b, value)
        is_plain = dtype is None or not type_of(value).weak
        own = (
            cast(b, expr_of(value), dtype or type_of(value).dtype)
            if is_plain
            else stored(b, value, str(dtype))
        )
        return compute(b, (), own)
    if not isinstance(value, list | tuple | range) or len(value) > MAX_ITEMS:
        raise Unsupported(f"{describe(value)} is used as an array")
    leaves = [(place, leaf if dtype else settled(b, leaf)) for place, leaf in _leaves(value)]
    dtype = dtype or (
        np.result_type(*(type_of(leaf).dtype for _, leaf in leaves)).name if leaves else "float64"
    )
    result = allocate(b, dtype, _nested_shape(b, value))
    for place, leaf in leaves:
        rest = result.shape[len(place) :]
        store(b, moved(result, (*map(Const, place), *position(len(rest))), rest), leaf)
    return result


def _leaves(value: Any, place: tuple[int, ...] = ()) -> Iterator[tuple[tuple[int, ...], Any]]:
    if isinstance(value, list | tuple | range):
        for number, inner in enumerate(value):
            yield from _leaves(inner, (*place, number))
    else:
        yield place, value


def _nested_shape(b: Builder, value: Any) -> Shape:
    if not isinstance(value, list | tuple | range):
        return value.shape if isinstance(value, View) else ()
    first, *others = [_nested_shape(b, inner) for inner in value] or [()]
    if any(len(shape) != len(first) or not all(map(b.sizes.same, shape, first)) for shape in others):
        raise Unsupported("the items of a list may differ in shape")
    return Const(len(value)), *first


def matched(b: Builder, first: Expr, second: Expr, kind: type[Exception], message: str) -> Expr:
    """One size for two that have to be equal."""
    if b.sizes.same(first, second):
        return first
    b.require(equal(first, second), kind, message)
    return b.sizes.smaller(first, second)
