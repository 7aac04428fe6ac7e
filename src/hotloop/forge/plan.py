"""A program as the generator decides it, before it becomes MLIR.

Values are `hotloop.tree.expr` expressions whose operators are MLIR op names. Indices are affine, or `clamp`
of a load and an extent.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from hotloop.tree.affine import coefficient, evaluate
from hotloop.tree.expr import Expr, Load, Op, names, subexpressions


@dataclass
class Buffer:
    name: str
    dtype: str
    shape: tuple[int, ...]
    """`()` for a scalar argument."""
    low: float
    high: float
    """Every element lies between `low` and `high`, at the point that the plan has reached."""
    exact: bool = True
    """No schedule can change a bit of it."""
    computed: bool = False
    """The program writes every element before it reads any."""
    temporary: bool = False
    unread: bool = False
    """Nothing has read it since it was last written."""


@dataclass(frozen=True)
class Range:
    var: str
    start: Expr
    stop: Expr
    form: str
    """`scf.parallel`, `scf.for` or `affine.for`."""


@dataclass(frozen=True)
class For:
    range: Range
    body: "Block"


@dataclass(frozen=True)
class Fold:
    """Gives `name` the result of combining `initial` with `term` at every point of `ranges`."""

    name: str
    ranges: tuple[Range, ...]
    combiner: str
    initial: Expr
    term: Expr
    wide: bool = False
    """Accumulates f32 terms in f64."""


@dataclass(frozen=True)
class Store:
    target: Load
    value: Expr


@dataclass(frozen=True)
class Branch:
    condition: Expr
    body: "Block"
    orelse: "Block"


Block = tuple[For | Fold | Store | Branch, ...]


@dataclass(frozen=True)
class Plan:
    dtype: str
    buffers: tuple[Buffer, ...]
    body: Block

    @property
    def bytes(self) -> int:
        return sum(math.prod(buffer.shape) * int(buffer.dtype[1:]) // 8 for buffer in self.buffers)


def depth(block: Block) -> int:
    """The deepest nesting of loops and branches."""
    deepest = 0
    for node in block:
        if isinstance(node, Fold):
            deepest = max(deepest, len(node.ranges))
        elif not isinstance(node, Store):
            deepest = max(deepest, 1 + depth(node.body + (node.orelse if isinstance(node, Branch) else ())))
    return deepest


# Rough costs, in units of one vectorised add. They only have to keep run times within an order of magnitude.
_COSTS = {"arith.divf": 3, "math.sqrt": 4, "arith.divsi": 4, "arith.remsi": 5, "arith.maximumf": 3,
          "arith.minimumf": 3, "math.exp": 25, "math.log": 25, "math.sin": 40, "math.cos": 40,
          "math.tanh": 70, "math.powf": 70}  # fmt: skip
_STRIDED, _CHAINED, _ATOMIC, _LOOP, _FORK = 8, 6, 150, 10, 8000


def work(block: Block, point: Mapping[str, int] | None = None, threaded: bool = False) -> int:
    """The estimated cost of the block. `point` holds the loops around it, each at its middle iteration."""
    point = point or {}
    total = 0
    for node in block:
        match node:
            case For(loop, body):
                start, stop = evaluate(loop.start, point) or 0, evaluate(loop.stop, point) or 0
                forks = loop.form == "scf.parallel" and not threaded
                inner = work(body, {**point, loop.var: (start + stop) // 2}, threaded or forks)
                total += (_FORK if forks else _LOOP) + max(stop - start, 1) * inner
            case Fold(ranges=ranges):
                nest: Block = (Store(Load(node.name), node.term),)
                for loop in reversed(ranges):
                    nest = (For(loop, nest),)
                points = math.prod(evaluate(loop.stop, point) or 1 for loop in ranges)
                atomic = ranges[0].form == "scf.parallel"
                total += work(nest, point, threaded) + points * (_ATOMIC if atomic else _CHAINED)
            case Store(target, value):
                total += _cost(target, point) + _cost(value, point)
            case Branch(condition, body, orelse):
                total += _cost(condition, point) + _CHAINED + work(body + orelse, point, threaded)
    return total


def _cost(expr: Expr, point: Mapping[str, int]) -> int:
    innermost = next(reversed(list(point)), "")
    total = 0
    for part in subexpressions(expr):
        if isinstance(part, Load) and part.index:
            jumps = any(innermost in names(index) for index in part.index[:-1])
            total += _STRIDED if jumps or coefficient(part.index[-1], innermost) is None else 1
        elif isinstance(part, Op) and "." in part.op:
            total += _COSTS.get(part.op, 1)
    return total
