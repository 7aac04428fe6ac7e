"""Where in its loops a node sits: how often it runs, and how each index moves with each loop."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from hotloop.tree.affine import evaluate
from hotloop.tree.expr import Const, Expr, Name, Op, loads, names
from hotloop.tree.nodes import Let, Loop
from hotloop.tree.pruning import truth
from hotloop.tree.sizes import UNKNOWN_EXTENT

Slopes = Mapping[int, float]
"""By how much a value grows per iteration of the loop at each depth; infinite where data decides it."""

IRREGULAR = float("inf")
# Trip counts are averaged over these points of the outer loops, which suits triangles and last tiles.
_QUANTILES = (0.375, 0.125, 0.625, 0.875)
_NEVER_RUNS = 0.01


@dataclass(eq=False)
class Level:
    """One loop, and what its body has been seen to touch."""

    trips: float
    entries: float
    """How often the loop starts, over the whole program."""
    parallel: bool = False
    """Threads share out this loop."""
    spread: float = 1.0
    """Its longest run over its mean one."""
    chunk: int = 0
    lines: dict[str, dict[int, float]] = field(default_factory=dict)
    """Cache lines that the whole loop touches, per array and per distinct part of it."""
    anchors: dict[str, float] = field(default_factory=dict)
    iteration_lines: dict[str, float] = field(default_factory=dict)
    """Cache lines that one iteration touches, per array."""


@dataclass(frozen=True)
class Position:
    samples: tuple[Mapping[str, int], ...]
    """Values of symbols and loop variables at a few typical iterations."""
    slopes: Mapping[str, Slopes] = field(default_factory=dict)
    levels: tuple[Level, ...] = ()
    runs: float = 1.0

    @classmethod
    def start(cls, symbols: Mapping[str, int]) -> "Position":
        return cls(tuple({name: int(value) for name, value in symbols.items()} for _ in _QUANTILES))

    def enter(self, loop: Loop, threads: int) -> "Position":
        samples: list[Mapping[str, int]] = []
        counts = []
        varies = not self.slopes.keys().isdisjoint(names(loop.start) | names(loop.stop))
        for values, quantile in zip(self.samples, _QUANTILES, strict=True):
            if varies or not samples:
                start, stop = evaluate(loop.start, values), evaluate(loop.stop, values)
            count = (
                UNKNOWN_EXTENT if start is None or stop is None else max(-((start - stop) // loop.step), 0)
            )
            counts.append(count)
            samples.append({**values, loop.var: (start or 0) + int(count * quantile) * loop.step})
        trips = max(sum(counts) / len(counts), _NEVER_RUNS)
        shared = loop.parallel and threads > 1 and not any(level.parallel for level in self.levels)
        # A loop inside a tile moves with the tile, although its own variable does not say so.
        slopes = {**self.linear(loop.start)[1], len(self.levels): float(loop.step)}
        levels = (*self.levels, Level(trips, self.runs, shared, max(max(counts) / trips, 1.0), loop.chunk))
        return Position(tuple(samples), {**self.slopes, loop.var: slopes}, levels, self.runs * trips)

    def repeat(self) -> "Position":
        """Inside a while loop."""
        levels = (*self.levels, Level(UNKNOWN_EXTENT, self.runs))
        return replace(self, levels=levels, runs=self.runs * UNKNOWN_EXTENT)

    def chance(self, condition: Expr) -> float | None:
        """How often a condition holds here; None where data decides it."""
        answers = [truth(condition, values) for values in self.samples]
        if None in answers:
            return None
        return min(max(sum(map(bool, answers)) / len(answers), _NEVER_RUNS), 1 - _NEVER_RUNS)

    def sharing(self, threads: int) -> float:
        """By how much threads divide the time spent here."""
        for level in self.levels:
            if level.parallel:
                chunk = level.chunk or 1
                most = min(chunk * math.ceil(math.ceil(level.trips / chunk) / threads), level.trips)
                return max(level.trips / most, 1.0)
        return 1.0

    def after(self, let: Let) -> "Position":
        samples = []
        for values in self.samples:
            others = {name: value for name, value in values.items() if name != let.name}
            value = evaluate(let.value, values)
            samples.append(others if value is None else {**others, let.name: value})
        return replace(
            self, samples=tuple(samples), slopes={**self.slopes, let.name: self.linear(let.value)[1]}
        )

    def linear(self, expr: Expr) -> tuple[float, Slopes]:
        """The typical value of an integer expression, and its slopes."""
        if isinstance(expr, Name):
            return self.samples[0].get(expr.id, UNKNOWN_EXTENT), self.slopes.get(expr.id, {})
        if isinstance(expr, Const):
            return (expr.value if isinstance(expr.value, int) else 0), {}
        if isinstance(expr, Op) and expr.op in ("+", "-", "*") and len(expr.args) == 2:
            (a, left), (b, right) = map(self.linear, expr.args)
            if expr.op == "*":
                return a * b, combine(combine({}, left, b), right, a)
            sign = 1 if expr.op == "+" else -1
            return a + sign * b, combine(left, right, sign)
        moving = {name: self.slopes[name] for name in sorted(names(expr)) if name in self.slopes}
        value = None if loads(expr) else evaluate(expr, self.samples[0])
        if value is None:
            return 0, {depth: IRREGULAR for slopes in moving.values() for depth in slopes}
        result: Slopes = {}
        for name, slopes in moving.items():
            # Two steps, so that `i // 2` is seen to move.
            moved = evaluate(expr, {**self.samples[0], name: self.samples[0].get(name, 0) + 2})
            result = combine(result, slopes, IRREGULAR if moved is None else (moved - value) / 2)
        return value, result


def combine(left: Slopes, right: Slopes, factor: float) -> Slopes:
    """`left + factor * right`."""
    if not right or not factor:
        return left
    result = dict(left)
    for depth, slope in right.items():
        total = result.get(depth, 0.0) + factor * slope
        result[depth] = total if abs(total) < IRREGULAR else IRREGULAR
    return result
