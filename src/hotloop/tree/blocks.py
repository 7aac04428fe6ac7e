"""Blocks of arrays: their elements, their addresses and the loops that visit them."""

from collections.abc import Sequence
from functools import lru_cache, reduce

from hotloop.tree.affine import add, mul, simplify
from hotloop.tree.expr import ONE, REMEMBERED, ZERO, Expr, Load, Name, substitute
from hotloop.tree.nodes import Array, Body, Loop
from hotloop.tree.sizes import strides


def position(rank: int) -> tuple[Expr, ...]:
    """The names that stand for a position in a block of this rank."""
    return tuple(Name(f"_d{axis}") for axis in range(rank))


def element_at(element: Load, index: Sequence[Expr]) -> Load:
    """A block's element, with `index` in the place of `_d0`, `_d1`, ..."""
    values = {f"_d{axis}": value for axis, value in enumerate(index)}
    return Load(element.array, tuple(simplify(substitute(part, values)) for part in element.index))


def offset(index: Sequence[Expr], array: Array) -> Expr:
    return _offset(tuple(index), array)


@lru_cache(maxsize=REMEMBERED)
def _offset(index: tuple[Expr, ...], array: Array) -> Expr:
    total: Expr = ZERO
    for part, stride in zip(index, strides(array), strict=True):
        total = add(total, mul(part, stride))
    return total


def nest(variables: Sequence[str], extents: Sequence[Expr], body: Body) -> Body:
    for variable, extent in reversed(list(zip(variables, extents, strict=True))):
        body = (Loop(variable, ZERO, extent, body),)
    return body


def span(array: Array) -> Expr:
    """How many elements its memory holds, with any gaps between rows."""
    if array.strides is None:
        return reduce(mul, (ONE, *array.shape))
    return add(offset([add(size, -1) for size in array.shape], array), 1)
