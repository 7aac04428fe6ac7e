"""The nests of a sum or a maximum."""

import itertools
import math
from collections.abc import Callable
from functools import reduce

from hotloop.importers.fx.body import Body, Buffer, Scalar, working
from hotloop.importers.fx.elements import RULES
from hotloop.importers.fx.index import Index, Position, flat
from hotloop.importers.fx.nests import Nest, nests_over
from hotloop.importers.fx.sizes import product, rough
from hotloop.importers.fx.values import Value, View
from hotloop.tree.dtypes import itemsize

_LONG_SUM, _LONG_ROW = 32, 2048
"""More float32 terms are added up in float64, as PyTorch's cascades are more exact than a running sum.
A row is summed in SIMD lanes, so it can be longer."""
FEW_TERMS = 4


def written_out(
    operator: str, terms: View, axes: tuple[int, ...], kind: str, body: Body, position: Position
) -> Scalar:
    """An element of a reduction of so few terms that it needs no loop."""
    rank = len(terms.shape)
    kept = iter(at for axis, at in enumerate(position) if len(position) < rank or axis not in axes)
    places = (
        [Index(offset=n) for n in range(rough(size))] if axis in axes else [next(kept)]
        for axis, size in enumerate(terms.shape)
    )
    values = [body.convert(terms.at(body, at), working(kind)) for at in itertools.product(*places)]
    if operator == "sum":
        return sum(values, values[0].like(0))
    return reduce(RULES["maximum"], values)


def reduced(value: Value, temporary: Callable[[Value, str], Buffer], order: list[int]) -> list[Nest]:
    """Gives the value its buffer. The terms of a `dot` are the products of two operands."""
    assert value.reduction
    (operator, axes), terms = value.reduction, value.operands[-1]
    along_rows = [axis in axes for axis in order if terms.shape[axis] != 1][-1:] == [True]
    if along_rows:  # As for a batch norm: with the kept axes outermost, threads can share them.
        order.sort(key=lambda axis: axis in axes)
    long = rough(product(terms.shape[axis] for axis in axes)) > (_LONG_ROW if along_rows else _LONG_SUM)
    kind = "float64" if long and operator == "sum" and "float" in value.kind else working(value.kind)
    total, strides = temporary(value, kind), value.whole.broadcast(terms.shape).strides

    lowest = -(2 ** (8 * itemsize(kind) - 1)) if "int" in kind else -math.inf

    def over(shape: tuple, fill: Callable[[Body, Position], None]) -> list[Nest]:
        return nests_over(shape, order, fill)

    def begin(buffer: Buffer, first: float) -> list[Nest]:
        return over(
            value.shape, lambda body, at: body.store(body.convert(first, kind), buffer, flat(at, strides))
        )

    def update(body: Body, at: Position) -> None:
        given = [each.at(body, at) for each in value.operands]
        term, *factor = (body.convert(body.convert(each, working(value.kind)), kind) for each in given)
        if operator == "sum" and term.is_float:
            term += -0.0  # It changes no value, but keeps a product from being fused into the sum.
        old = body.load(total, place := flat(at, strides))
        new = old + (term * factor[0] if factor else term) if operator in ("sum", "dot") else None
        body.store(new or term.combine("max", "max", old), total, place)

    nests = begin(total, 0 if operator in ("sum", "dot") else lowest) + over(terms.shape, update)
    value.buffer = total
    if operator != "max" or "int" in kind:
        return nests
    # A maximum that passes NaN on is not vectorised, so any NaN is summed beside it.
    nans = temporary(value, kind)

    def find(body: Body, at: Position) -> None:
        term, place = body.convert(terms.at(body, at), kind), flat(at, strides)
        body.store(body.load(nans, place) + term.where(term.compare("!=", term), 0), nans, place)

    def end(body: Body, at: Position) -> None:
        nan = body.load(nans, place := flat(at, strides))
        body.store(nan.where(nan.compare("!=", nan), body.load(total, place)), total, place)

    return begin(nans, 0) + nests + over(terms.shape, find) + over(value.shape, end)
