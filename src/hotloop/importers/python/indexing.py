"""Subscripts: integers, slices, arrays of integers and masks. No access can leave its array."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hotloop.importers.python.arrays import (
    allocate,
    as_array,
    at,
    at_position,
    broadcast,
    common_shape,
    compute,
    copy,
    every,
    item,
    loops,
    matched,
    moved,
    order_of,
    put,
    store,
)
from hotloop.importers.python.builder import Builder
from hotloop.importers.python.registry import primitive
from hotloop.importers.python.scalars import cast, index_of, is_integer, known, nonzero, stored
from hotloop.importers.python.sizes import at_most, product, within
from hotloop.importers.python.ufuncs import select
from hotloop.importers.python.values import (
    NumberType,
    Scalar,
    Selection,
    Steps,
    Unsupported,
    View,
    is_number,
)
from hotloop.tree.affine import add, mul, simplify, sub
from hotloop.tree.blocks import element_at, position
from hotloop.tree.dtypes import kind
from hotloop.tree.expr import ONE, ZERO, Const, Expr, op
from hotloop.tree.nodes import Assign, Let
from hotloop.tree.types import dtype_of

_OUTSIDE = "index is out of bounds"


def checked(b: Builder, index: Expr, size: Expr) -> Expr:
    """The position that an index means."""
    sizes, wrapped = b.sizes, op("if", at_most(0, index), index, add(index, size))
    if ("index", index, size) in b.cache:
        return b.cache["index", index, size]
    if sizes.holds(within(index, 0, size)):
        result = index
    elif sizes.holds(within(index, sub(0, size), 0)):
        result = add(index, size)
    elif sizes.holds(claim := within(index, sub(0, size), size)):
        result = wrapped
    elif sizes.is_fixed(claim):
        sizes.decide(claim)
        b.raises(f"IndexError: {_OUTSIDE}")
    else:
        result = b.let(index if sizes.holds(at_most(0, index)) else wrapped)
        b.fail_if(_is_outside(result, size), IndexError, _OUTSIDE, Let(result.id, ZERO, b.line))
        b.limit(result.id, ZERO, sub(size, 1))
    b.cache["index", index, size] = result
    return result


def _is_outside(index: Expr, size: Expr) -> Expr:
    return op(">=", op("uint64", index), op("uint64", size))


def _checked_array(b: Builder, indices: View, size: Expr) -> View:
    if kind(indices.dtype) not in "iu":
        b.raises("IndexError: arrays used as indices must be of integer or boolean type")
    result = allocate(b, "int64", indices.shape, stem="index")
    with loops(b, indices.shape) as index:
        own, target = cast(b, at(b, indices, index), "int64"), element_at(result.element, index)
        is_signed = kind(indices.dtype) == "i" or indices.dtype == "uint64"
        b.assign(target, op("if", op(">=", own, ZERO), own, op("+", own, size)) if is_signed else own)
        b.fail_if(_is_outside(target, size), IndexError, _OUTSIDE, Assign(target, ZERO, line=b.line))
    return result


def sliced(b: Builder, part: slice, size: Expr) -> tuple[Expr, int, Expr]:
    """The first position, the step and the length."""
    sizes, step = b.sizes, 1 if part.step is None else int(known(b, part.step))
    if not step:
        b.raises("ValueError: slice step cannot be zero")
    low, high = (ZERO, size) if step > 0 else (Const(-1), sub(size, 1))

    def end(value: Any, default: Expr) -> Expr:
        if value is None:
            return default
        index = index_of(b, value)
        if (is_positive := sizes.decide(at_most(0, index))) is not None:
            return sizes.smaller(index, high) if is_positive else sizes.larger(add(index, size), low)
        if ("end", index, size, low) not in b.cache:
            place = op("if", at_most(0, index), op("min", index, high), op("max", add(index, size), low))
            b.cache["end", index, size, low] = b.let(place, limits=(low, high))
        return b.cache["end", index, size, low]

    start, stop = end(part.start, low if step > 0 else high), end(part.stop, high if step > 0 else low)
    return start, step, count(b, start, stop, step)


def count(b: Builder, start: Expr, stop: Expr, step: int) -> Expr:
    """The length of a range."""
    distance = b.sizes.larger(sub(stop, start) if step > 0 else sub(start, stop), ZERO)
    return simplify(op("//", add(distance, abs(step) - 1), Const(abs(step))))


def _parts(b: Builder, view: View, key: Any) -> list[Any]:
    """With lists as arrays, and an ellipsis followed by the slices that it stands for."""
    parts = list(key) if isinstance(key, tuple) else [key]
    parts = [
        as_array(b, p, None if p != [] else "int64") if isinstance(p, list | tuple | range | Steps) else p
        for p in parts
    ]
    if any(is_number(part) and not is_integer(part) for part in parts):
        raise Unsupported("an index is no integer")
    taken = sum(p.ndim if _is_mask(p) else p is not None and p is not ... for p in parts)
    dots = [place for place, part in enumerate(parts) if part is ...]
    if taken > view.ndim or len(dots) > 1:
        b.raises("IndexError: too many indices")
    place = dots[0] + 1 if dots else len(parts)
    return [*parts[:place], *[slice(None)] * (view.ndim - taken), *parts[place:]]


def _is_mask(part: Any) -> bool:
    return isinstance(part, View) and part.dtype == "bool"


def locate(b: Builder, view: View, key: Any) -> tuple[View, bool]:
    """The elements that a subscript names, and whether NumPy copies them."""
    parts = _parts(b, view, key)
    is_advanced = any(isinstance(part, View) for part in parts)
    index: list[Any] = []
    shape: list[Expr] = []
    places, first = list[int](), 0
    for place, part in enumerate(parts):
        if part is None or isinstance(part, slice):
            start, step, length = (ZERO, 1, ONE) if part is None else sliced(b, part, view.shape[len(index)])
            index += [(start, step, len(shape))] * (part is not None)
            shape.append(length)
        elif part is not ...:
            first = first if places else len(shape)
            places.append(place)
            if _is_mask(part):
                index += positions(b, _fitted(b, part, view.shape[len(index) :]))
            elif isinstance(part, View):
                index.append(_checked_array(b, part, view.shape[len(index)]))
            else:
                index.append(checked(b, index_of(b, part), view.shape[len(index)]))
    common = common_shape(b, [each.shape for each in index if isinstance(each, View)])
    first = first if places and places[-1] - places[0] + 1 == len(places) else 0
    axes = position(len(shape) + len(common))

    def spelled(each: Any) -> Expr:
        if isinstance(each, View):
            return at(b, broadcast(b, each, common), axes[first : first + len(common)])
        if isinstance(each, tuple):
            start, step, axis = each
            return add(start, mul(axes[axis + len(common) * (axis >= first)], step))
        return each

    return moved(
        view, [spelled(each) for each in index], (*shape[:first], *common, *shape[first:])
    ), is_advanced


def _fitted(b: Builder, mask: View, shape: Sequence[Expr]) -> View:
    if not mask.shape:
        raise Unsupported("a mask has no axis")
    message = "boolean index did not match indexed array"
    sizes = [matched(b, *pair, IndexError, message) for pair in zip(mask.shape, shape, strict=False)]
    return moved(mask, position(mask.ndim), sizes)


def _key(b: Builder, mask: View) -> tuple:
    return b.canonical(every(b, mask)), tuple(map(b.sizes.normal, mask.shape)), b.epoch


def _packed(b: Builder, mask: View, values: Sequence[Expr]) -> list[View]:
    """The values, given at (`_d0`, `_d1`, ...), where the mask is true."""
    total = product(mask.shape)
    if (key := ("count", _key(b, mask))) not in b.cache:
        b.assign(counter := b.variable("count", "int64"), ZERO)
        with loops(b, mask.shape, order_of([mask], mask.ndim)) as index:
            b.assign(counter, op("+", counter, op("int64", at(b, mask, index))))
        b.cache[key] = b.let(counter, "n", (ZERO, total))
        b.estimates[b.cache[key].id] = op("//", total, Const(2))
    # Every element is stored, and the next one overwrites it unless it was chosen. That needs no branch.
    results = [allocate(b, dtype_of(value, b), (add(total, 1),)) for value in values]
    b.assign(cursor := b.variable("next", "int64"), ZERO)
    with loops(b, mask.shape) as index:
        for result, value in zip(results, values, strict=True):
            put(b, result, (cursor,), at_position(value, index))
        b.assign(cursor, op("+", cursor, op("int64", at(b, mask, index))))
    return [moved(result, position(1), (b.cache[key],)) for result in results]


def positions(b: Builder, mask: View) -> list[View]:
    return _packed(b, mask, position(mask.ndim))


@primitive(np.nonzero, np.ndarray.nonzero)
def _nonzero(b: Builder, a: Any) -> tuple[View, ...]:
    a = as_array(b, a)
    return tuple(positions(b, _fitted(b, compute(b, a.shape, nonzero(b, every(b, a))), a.shape)))


@primitive(np.where)
def _where(b: Builder, condition: Any, *arms: Any) -> Any:
    return select(b, condition, *arms) if arms else _nonzero(b, condition)


def _whole_mask(b: Builder, view: View, key: Any) -> View | None:
    key = key[0] if isinstance(key, tuple) and len(key) == 1 else key
    return _fitted(b, key, view.shape) if _is_mask(key) and key.ndim == view.ndim else None


def get(b: Builder, view: View, key: Any) -> Any:
    if (mask := _whole_mask(b, view, key)) is not None:
        (result,) = _packed(b, mask, [every(b, view)])
        result.selection = Selection(
            _key(b, mask), mask, moved(view, position(view.ndim), mask.shape), b.epoch
        )
        return result
    found, is_advanced = locate(b, view, key)
    if is_advanced:
        found = copy(b, found)
        b.odd_layouts.add(found.element.array)
    return (
        found if any(part is ... for part in (key if isinstance(key, tuple) else (key,))) else item(b, found)
    )


def set_(b: Builder, view: View, key: Any, value: Any) -> None:
    mask = _whole_mask(b, view, key)
    if mask is not None and is_number(value):
        value = Scalar(stored(b, value, view.dtype), NumberType(view.dtype))
    elif (
        mask is not None
        and isinstance(value, View)
        and value.selection
        and value.selection.key == _key(b, mask)
    ):
        value = as_array(b, value.selection.whole, view.dtype)
    else:
        target, _ = locate(b, view, key)
        if mask is not None and isinstance(value, View) and value.ndim > 1:
            b.raises("TypeError: the values for a mask have at most one axis")
        if not target.shape and isinstance(value, View) and value.shape:
            raise Unsupported("an array is stored in one element")
        store(b, target, value)
        return
    target = moved(view, position(view.ndim), mask.shape)
    store(b, target, select(b, mask, value, target))
