"""The ops of `affine`. MLIR's own lowering would hide `floordiv` and `mod` behind comparisons and selects."""

import itertools
import math
import re
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

from iree.compiler import ir

from hotloop.importers.mlir import loops
from hotloop.importers.mlir.control import arms_of, branch
from hotloop.importers.mlir.integers import arithmetic, compare, divide, extreme
from hotloop.importers.mlir.memory import ATOMIC_KINDS, load, store
from hotloop.importers.mlir.scalars import binary
from hotloop.importers.mlir.translator import Handler, Translator, segments
from hotloop.importers.mlir.values import (
    Memref,
    Scalar,
    UnconvertibleError,
    Value,
    constant,
    dtype_of,
    limits,
)
from hotloop.tree.expr import Const, op

_BINARY = (
    (ir.AffineAddExpr, partial(arithmetic, "+")),
    (ir.AffineMulExpr, partial(arithmetic, "*")),
    (ir.AffineModExpr, partial(divide, "mod")),
    (ir.AffineFloorDivExpr, partial(divide, "floor")),
    (ir.AffineCeilDivExpr, partial(divide, "ceil")),
)


def _apply(t: Translator, attribute: Any, operands: Sequence[Scalar]) -> list[Scalar]:
    mapping = attribute.value

    def value(expr: Any) -> Scalar:
        expr = expr.maybe_downcast()
        if isinstance(expr, ir.AffineConstantExpr):
            return constant(expr.value)
        if isinstance(expr, ir.AffineDimExpr):
            return operands[expr.position]
        if isinstance(expr, ir.AffineSymbolExpr):
            return operands[mapping.n_dims + expr.position]
        operation = next(function for kind, function in _BINARY if isinstance(expr, kind))
        return t.bind(operation(value(expr.lhs), value(expr.rhs)))

    return [value(result) for result in mapping.results]


def _extreme(t: Translator, name: str, values: Sequence[Scalar]) -> Scalar:
    return reduce(lambda a, b: t.bind(extreme(name, a, b)), values)


def _for(t: Translator, source: Any, *operands: Any) -> list[Value]:
    below, above, initial = segments(source, operands)
    start = _extreme(t, "max", _apply(t, source.attributes["lowerBoundMap"], below))
    stop = _extreme(t, "min", _apply(t, source.attributes["upperBoundMap"], above))
    loop = loops.counter(t, start, stop, constant(source.attributes["step"].value))
    return loops.sequential(t, source, loop, initial)


def _parallel(t: Translator, source: Any, *operands: Scalar) -> list[Scalar]:
    attributes = source.attributes

    def bounds(side: str, name: str, values: Sequence[Scalar]) -> list[Scalar]:
        results = iter(_apply(t, attributes[f"{side}BoundsMap"], values))
        return [
            _extreme(t, name, list(itertools.islice(results, n))) for n in attributes[f"{side}BoundsGroups"]
        ]

    split = attributes["lowerBoundsMap"].value.n_inputs
    starts, stops = bounds("lower", "max", operands[:split]), bounds("upper", "min", operands[split:])
    steps = [constant(step.value) for step in attributes["steps"]]
    counters = [loops.counter(t, *each) for each in zip(starts, stops, steps, strict=True)]
    kinds = [ATOMIC_KINDS[kind.value] for kind in attributes["reductions"]]
    reductions = [
        loops.Reduction(_identity(kind, dtype_of(result.type)), kind, partial(binary, kind))
        for kind, result in zip(kinds, source.results, strict=True)
    ]
    return loops.parallel(t, source.regions[0], counters, reductions)


def _identity(kind: str, dtype: str) -> Scalar:
    if kind == "assign":
        raise UnconvertibleError("the reduction `assign` has no defined result")
    least, greatest = (-1, 0) if dtype == "bool" else limits(dtype)
    values = {"mulf": 1, "muli": 1, "andi": -1, "minui": -1, "maxsi": least, "minsi": greatest,
              "maximumf": -math.inf, "minimumf": math.inf,
              "maxnumf": math.nan, "minnumf": math.nan}  # fmt: skip
    return constant(values.get(kind, 0), dtype)


def _if(t: Translator, source: Any, *operands: Scalar) -> list[Value]:
    # The bindings cannot open an integer set, so its constraints are read back as the results of a map.
    header, _, constraints = str(source.attributes["condition"]).removeprefix("affine_set").partition(" : ")
    relation = re.compile(r" (>=|==) 0")
    sides = _apply(t, ir.Attribute.parse(f"affine_map{header} -> {relation.sub('', constraints)}"), operands)
    symbols = relation.findall(constraints)
    tests = [compare(symbol, side, constant(0)).expr for symbol, side in zip(symbols, sides, strict=True)]
    condition = op("and", *tests) if len(tests) > 1 else tests[0] if tests else Const(True)
    return branch(t, [condition], arms_of(t, list(source.regions)))


def _store(t: Translator, source: Any, value: Scalar, memref: Memref, *operands: Scalar) -> None:
    store(t, memref, _apply(t, source.attributes["map"], operands), value.expr)


HANDLERS: dict[str, Handler] = {
    "affine.for": _for,
    "affine.parallel": _parallel,
    "affine.if": _if,
    "affine.apply": lambda t, o, *operands: _apply(t, o.attributes["map"], operands),
    "affine.load": lambda t, o, memref, *operands: load(t, memref, _apply(t, o.attributes["map"], operands)),
    "affine.store": _store,
    **dict.fromkeys(
        ("affine.min", "affine.max"),
        lambda t, o, *operands: _extreme(t, o.name[7:], _apply(t, o.attributes["map"], operands)),
    ),
}
