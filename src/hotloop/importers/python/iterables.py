"""What a `for` can run over. A sequence of known length is a tuple or a list, and any other is `Steps`."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from hotloop.importers.python.arrays import item, moved
from hotloop.importers.python.builder import Builder
from hotloop.importers.python.indexing import count
from hotloop.importers.python.registry import primitive
from hotloop.importers.python.scalars import index_of, integer, known
from hotloop.importers.python.shapes import extent
from hotloop.importers.python.sizes import at_most
from hotloop.importers.python.values import MAX_ITEMS, Grid, Steps, Unsupported, View, describe
from hotloop.tree.affine import add, constant, mul, sub
from hotloop.tree.blocks import position
from hotloop.tree.expr import ZERO, Const, Expr, op

_MOST_UNPACKED = 16


def _range(b: Builder, start: Expr, stop: Expr, step: int) -> Steps:
    # No guard is spent on the length, which a plain loop does not need.
    distance = sub(stop, start) if step > 0 else sub(start, stop)
    length = add(op("max", op("//", add(distance, abs(step) - 1), Const(abs(step))), ZERO), 0)
    return Steps(length, lambda at: integer(b, add(start, mul(at, step))), (start, stop, step))


@primitive(range)
def make_range(b: Builder, *given: Any) -> Steps:
    start, stop, step = (0, *given, 1) if len(given) == 1 else (*given, 1) if len(given) == 2 else given
    first, last, stride = (index_of(b, each) for each in (start, stop, step))
    if (fixed := b.sizes.constant(stride)) is not None:
        return _range(b, first, last, fixed) if fixed else b.raises("ValueError: the step of a range is zero")
    b.require(op("!=", stride, ZERO), ValueError, "range() arg 3 must not be zero")
    size = op("max", op("max", stride, sub(0, stride)), Const(1))
    distance = op("if", op(">", stride, ZERO), sub(last, first), sub(first, last))
    length = b.let(op("max", op("//", sub(add(distance, size), 1), size), ZERO), "n")
    return Steps(length, lambda at: integer(b, b.let(add(first, mul(at, stride)))))


def length(b: Builder, steps: Steps) -> Expr:
    return count(b, *steps.bounds) if steps.bounds else steps.count


def rows(b: Builder, view: View) -> Steps:
    if not view.shape:
        b.raises("TypeError: iteration over a 0-d array")
    return Steps(
        view.shape[0], lambda at: item(b, moved(view, (at, *position(view.ndim - 1)), view.shape[1:]))
    )


def iterable(b: Builder, value: Any) -> Sequence | Steps | Grid:
    if isinstance(value, View):
        return rows(b, value)
    if isinstance(value, tuple | list | Steps | Grid):
        return value
    if isinstance(value, dict | str):
        return tuple(value)
    raise Unsupported(f"{describe(value)} is used as a sequence")


def known_length(b: Builder, value: Sequence | Steps | Grid) -> int | None:
    """Without a new guard."""
    if isinstance(value, Grid):
        return None
    return constant(b.sizes.normal(value.count)) if isinstance(value, Steps) else len(value)


def listed(b: Builder, value: Any, most: int = MAX_ITEMS) -> list[Any]:
    """All items. The kernel is then only for calls in which there are so many."""
    found = iterable(b, value)
    if isinstance(found, Grid):
        return list(itertools.product(*(listed(b, axis, _MOST_UNPACKED) for axis in found.axes)))
    if not isinstance(found, Steps):
        return list(found)
    size = b.sizes.normal(length(b, found))
    if not b.sizes.holds(at_most(size, most)) or (number := b.sizes.constant(size)) is None:
        raise Unsupported("the length of a sequence is large, or depends on the data")
    return [found.item(Const(n)) for n in range(number)]


def steps_of(b: Builder, value: Any) -> Sequence | Steps:
    found = iterable(b, value)
    return listed(b, found) if isinstance(found, Grid) else found


@primitive(enumerate)
def _enumerate(b: Builder, iterable: Any, start: Any = 0) -> Any:
    found, first = steps_of(b, iterable), index_of(b, start)
    if isinstance(found, Steps):
        return Steps(length(b, found), lambda at: (integer(b, add(at, first)), found.item(at)))
    return tuple((integer(b, add(first, n)), each) for n, each in enumerate(found))


@primitive(zip)
def _zip(b: Builder, *iterables: Any, strict: bool = False) -> Any:
    found = [steps_of(b, each) for each in iterables]
    sizes = [length(b, each) if isinstance(each, Steps) else Const(len(each)) for each in found]
    if strict and not all(b.sizes.same(size, sizes[0]) for size in sizes):
        raise Unsupported("the sequences may differ in length")
    shortest = functools.reduce(lambda m, n: m if b.sizes.same(m, n) else b.sizes.smaller(m, n), sizes)
    if all(isinstance(each, Steps) for each in found):
        return Steps(shortest, lambda at: tuple(each.item(at) for each in found))  # type: ignore[union-attr]
    number = known(b, integer(b, shortest))
    return tuple(
        tuple(e.item(Const(n)) if isinstance(e, Steps) else e[n] for e in found) for n in range(number)
    )


@primitive(reversed)
def _reversed(b: Builder, sequence: Any) -> Any:
    found = steps_of(b, sequence)
    if not isinstance(found, Steps):
        return tuple(reversed(found))
    if found.bounds and abs(step := found.bounds[2]) == 1:
        return _range(b, sub(found.bounds[1], step), sub(found.bounds[0], step), -step)
    size = length(b, found)
    return Steps(size, lambda at: found.item(sub(sub(size, 1), at)))


@primitive(itertools.product)
def _product(b: Builder, *iterables: Any, repeat: Any = 1) -> Grid:
    return Grid(
        [listed(b, e) if isinstance(e, View) else steps_of(b, e) for e in iterables] * known(b, repeat)
    )


@primitive(np.ndindex)
def _ndindex(b: Builder, *shape: Any) -> Grid:
    sizes = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape
    return Grid([_range(b, ZERO, extent(b, size), 1) for size in sizes])
