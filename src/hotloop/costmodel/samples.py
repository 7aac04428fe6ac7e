"""A fixed sample of a loop nest's iterations, from which trip counts and the odds of branches are averaged.

Each loop takes one iteration for each point, and multiplies the point's weight by its trip count there. The
weighted mean is then right for triangles, skewed tiles and remainders at any depth.
"""

import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, reduce
from typing import Any

import numpy as np

from hotloop.tree.affine import evaluate
from hotloop.tree.expr import Expr, Load, Name, Op, is_cast, mentioned

POINTS = 256
_EVEN = np.full(POINTS, 1 / POINTS)

Values = np.ndarray | int


def _truncated(a: Values, b: Values) -> Values:
    return abs(a) // abs(b) * np.sign(a) * np.sign(b)


_OPERATORS: dict[str, Callable[..., Any]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "neg": operator.neg, "abs": abs,
    "min": lambda *args: reduce(np.minimum, args), "max": lambda *args: reduce(np.maximum, args),
    "/": _truncated, "%": np.fmod, "//": np.floor_divide, "mod": np.mod,
    "ceil_div": lambda a, b: _truncated(a + b - 1, b), "<<": np.left_shift, ">>": np.right_shift,
    "<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal, "==": np.equal,
    "!=": np.not_equal, "and": lambda *args: reduce(np.logical_and, args),
    "or": lambda *args: reduce(np.logical_or, args), "not": np.logical_not,
}  # fmt: skip


@cache
def _fractions(depth: int) -> np.ndarray:
    """Evenly spread between 0 and 1, in another order at each depth."""
    rng = np.random.RandomState(depth)  # Its numbers are the same in every release of NumPy.
    return (rng.permutation(POINTS) + rng.random_sample(POINTS)) / POINTS


@dataclass(frozen=True, eq=False)
class Samples:
    constants: Mapping[str, int]
    varying: Mapping[str, np.ndarray]
    weights: np.ndarray
    """They add up to 1."""

    @classmethod
    def start(cls, symbols: Mapping[str, int]) -> "Samples":
        return cls({name: int(value) for name, value in symbols.items()}, {}, _EVEN)

    def of(self, expr: Expr) -> Values | None:
        """An integer expression or a condition at each point. None where data decides it."""
        with np.errstate(all="ignore"):
            return self._of(expr)

    def _of(self, expr: Expr) -> Values | None:
        is_constant = self.varying.keys().isdisjoint(mentioned(expr))
        if is_constant and (value := evaluate(expr, self.constants)) is not None:
            return value if abs(value) < 2**62 else None
        if isinstance(expr, Name):
            return self.varying.get(expr.id)
        if isinstance(expr, Load) or not isinstance(expr, Op):
            return None
        if is_cast(expr):
            return self._of(expr.args[0]) if "int" in expr.op else None
        args = [self._of(arg) for arg in expr.args] if expr.op in _OPERATORS else [None]
        if any(arg is None for arg in args) or (expr.op in ("/", "ceil_div") and not np.any(args[1])):
            return None
        return _OPERATORS[expr.op](*args)

    def mean(self, values: Values) -> float:
        return float((self.weights * values).sum()) if isinstance(values, np.ndarray) else float(values)

    def bound(self, name: str, values: Values | None) -> "Samples":
        constants, varying = (
            {other: own for other, own in each.items() if other != name}
            for each in (self.constants, self.varying)
        )
        if isinstance(values, np.ndarray):
            varying[name] = values
        elif values is not None:
            constants[name] = int(values)
        return Samples(constants, varying, self.weights)  # type: ignore[arg-type]

    def times(self, counts: Values) -> "Samples":
        """Each point counts so many times. If none is left, they stay as they are."""
        if not isinstance(counts, np.ndarray) or not 0 < (total := self.mean(counts)) < math.inf:
            return self
        return replace(self, weights=self.weights * counts / total)

    def iterations(self, counts: Values, depth: int) -> np.ndarray:
        """For each point, the number of one of its loop's iterations."""
        return (counts * _fractions(depth)).astype("i8")
