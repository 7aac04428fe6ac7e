"""Where in its loops a node sits: how often it runs, and how each index moves with each loop."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from hotloop.costmodel.samples import Samples, Values
from hotloop.tree.affine import evaluate
from hotloop.tree.expr import Const, Expr, Name, Op, loads, names
from hotloop.tree.nodes import Let, Loop
from hotloop.tree.sizes import UNKNOWN_EXTENT

Slopes = Mapping[int, float]
"""By how much a value grows per iteration of the loop at each depth; infinite where data decides it."""

IRREGULAR = float("inf")
_TYPICAL = 0.375
_NEVER_RUNS = 0.001


@dataclass(eq=False)
class Level:
    """One loop, and what its body has been seen to touch."""

    trips: float
    entries: float
    """How often the loop starts and is not empty, over the whole program."""
    parallel: bool = False
    """Threads share out this loop."""
    spread: float = 1.0
    """Its longest run over its mean one."""
    chunk: int = 0
    counts: np.ndarray | None = None
    """Its trip counts, where they vary."""
    weights: np.ndarray | None = None
    """How often it has each of them."""
    lines: dict[str, dict[int, float]] = field(default_factory=dict)
    """Cache lines that the whole loop touches, per array and per distinct part of it."""
    anchors: dict[str, float] = field(default_factory=dict)
    iteration_lines: dict[str, float] = field(default_factory=dict)
    """Cache lines that one iteration touches, per array."""

    def mean(self, function: Callable[[Any], Any]) -> float:
        """Of a function of the trip count."""
        if self.counts is None or self.weights is None:
            return float(function(self.trips))
        return float((function(self.counts) * self.weights).sum())


@dataclass(frozen=True)
class Position:
    typical: Mapping[str, int]
    """Values of symbols and loop variables at one iteration."""
    samples: Samples
    slopes: Mapping[str, Slopes] = field(default_factory=dict)
    levels: tuple[Level, ...] = ()
    runs: float = 1.0
    owners: np.ndarray | None = None
    """In a parallel loop, the thread of each sample."""

    @classmethod
    def start(cls, symbols: Mapping[str, int]) -> "Position":
        samples = Samples.start(symbols)
        return cls(samples.constants, samples)

    def enter(self, loop: Loop, threads: int) -> "Position":
        depth, samples = len(self.levels), self.samples
        start, counts = _range(samples.of(loop.start), samples.of(loop.stop), loop.step)
        entered = max(samples.mean(counts > 0), _NEVER_RUNS)
        trips = max(samples.mean(counts) / entered, 1.0)
        shared = loop.parallel and threads > 1 and not any(level.parallel for level in self.levels)
        level = Level(trips, self.runs * entered, shared, 1.0, loop.chunk)
        if isinstance(counts, np.ndarray) and (kept := (counts > 0) & (samples.weights > 0)).any():
            level.counts, level.weights = counts[kept], samples.weights[kept] / samples.weights[kept].sum()
            level.spread = max(level.counts.max() / trips, 1.0)
        numbers, owners = samples.iterations(counts, depth), self.owners
        if shared:
            owners = numbers // (loop.chunk or np.maximum(-(-counts // threads), 1)) % threads
        samples = samples.times(counts).bound(loop.var, start + numbers * loop.step)
        first, count = _range(
            evaluate(loop.start, self.typical), evaluate(loop.stop, self.typical), loop.step
        )
        typical = {**self.typical, loop.var: int(first + int(count * _TYPICAL) * loop.step)}
        # A loop inside a tile moves with the tile, although its own variable does not say so.
        slopes = {**self.slopes, loop.var: {**self.linear(loop.start)[1], depth: float(loop.step)}}
        return Position(typical, samples, slopes, (*self.levels, level), level.entries * trips, owners)

    def repeat(self) -> "Position":
        """Inside a while loop."""
        levels = (*self.levels, Level(UNKNOWN_EXTENT, self.runs))
        return replace(self, levels=levels, runs=self.runs * UNKNOWN_EXTENT)

    def branches(self, condition: Expr) -> tuple["Position", "Position"]:
        """Where a condition holds, and where it does not. One that data decides holds half the time."""
        if (holds := self.samples.of(condition)) is None:
            return (half := replace(self, runs=self.runs / 2)), half
        first, second = (
            replace(
                self,
                samples=self.samples.times(taken),
                runs=self.runs * max(self.samples.mean(taken), _NEVER_RUNS),
            )
            for taken in (holds != 0, holds == 0)
        )
        return first, second

    def busiest(self, threads: int) -> float:
        """The work here of the thread that has most of it, as a multiple of the mean."""
        if self.owners is None:
            return 1.0
        return float(np.bincount(self.owners, self.samples.weights).max() * threads)

    def sharing(self, threads: int) -> float:
        """By how much threads divide the time spent here."""
        for level in self.levels:
            if level.parallel:
                chunk = level.chunk or 1
                most = min(chunk * math.ceil(math.ceil(level.trips / chunk) / threads), level.trips)
                return max(level.trips / most, 1.0)
        return 1.0

    def after(self, let: Let) -> "Position":
        typical = {name: value for name, value in self.typical.items() if name != let.name}
        if (value := evaluate(let.value, self.typical)) is not None:
            typical[let.name] = value
        samples = self.samples.bound(let.name, self.samples.of(let.value))
        slopes = {**self.slopes, let.name: self.linear(let.value)[1]}
        return replace(self, typical=typical, samples=samples, slopes=slopes)

    def linear(self, expr: Expr) -> tuple[float, Slopes]:
        """The typical value of an integer expression, and its slopes."""
        if isinstance(expr, Name):
            return self.typical.get(expr.id, UNKNOWN_EXTENT), self.slopes.get(expr.id, {})
        if isinstance(expr, Const):
            return (expr.value if isinstance(expr.value, int) else 0), {}
        if isinstance(expr, Op) and expr.op in ("+", "-", "*") and len(expr.args) == 2:
            (a, left), (b, right) = map(self.linear, expr.args)
            if expr.op == "*":
                return a * b, combine(combine({}, left, b), right, a)
            sign = 1 if expr.op == "+" else -1
            return a + sign * b, combine(left, right, sign)
        moving = {name: self.slopes[name] for name in sorted(names(expr)) if name in self.slopes}
        value = None if loads(expr) else evaluate(expr, self.typical)
        if value is None:
            return 0, {depth: IRREGULAR for slopes in moving.values() for depth in slopes}
        result: Slopes = {}
        for name, slopes in moving.items():
            # Two steps, so that `i // 2` is seen to move.
            moved = evaluate(expr, {**self.typical, name: self.typical.get(name, 0) + 2})
            result = combine(result, slopes, IRREGULAR if moved is None else (moved - value) / 2)
        return value, result


def _range(start: Values | None, stop: Values | None, step: int) -> tuple[Values, Values]:
    """The first value and the trip count."""
    if start is None or stop is None:
        return (0 if start is None else start), UNKNOWN_EXTENT
    counts = -((start - stop) // step)
    return start, counts * (counts > 0)


def combine(left: Slopes, right: Slopes, factor: float) -> Slopes:
    """`left + factor * right`."""
    if not right or not factor:
        return left
    result = dict(left)
    for depth, slope in right.items():
        total = result.get(depth, 0.0) + factor * slope
        result[depth] = total if abs(total) < IRREGULAR else IRREGULAR
    return result
