"""Ranges of expressions, from the ranges of the names and loads in them."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from hotloop.tree.affine import add, constant, mul, sub, terms
from hotloop.tree.dtypes import DTYPES
from hotloop.tree.expr import Const, Expr, Load, Name, Op, op

Facts = tuple[Expr, ...]
"""Integer expressions that are known to be zero or more."""

_TESTS = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}
"""Each comparison and its opposite."""


@dataclass(frozen=True)
class Interval:
    low: float = -math.inf
    high: float = math.inf
    integer: bool = False

    @classmethod
    def of_dtype(cls, dtype: str) -> "Interval":
        if dtype.startswith(("int", "uint")):
            return cls(np.iinfo(dtype).min, np.iinfo(dtype).max, True)
        return cls(0, 1, True) if dtype.startswith("bool") else cls()

    def join(self, other: "Interval") -> "Interval":
        """An empty interval, from a branch that is never taken, adds nothing."""
        ends = [end for part in (self, other) if part.low <= part.high for end in (part.low, part.high)]
        return _hull(ends, self.integer and other.integer) if ends else self

    def within(self, other: "Interval") -> bool:
        return other.low <= self.low and self.high <= other.high

    def rounded(self, how: Callable[[float], int], integer: bool) -> "Interval":
        return _hull([how(end) if math.isfinite(end) else end for end in (self.low, self.high)], integer)

    def converted(self, dtype: str) -> "Interval":
        limits = Interval.of_dtype(dtype)
        if not limits.integer:
            return Interval(self.low, self.high)
        whole = self.rounded(math.trunc, True)
        return whole if whole.within(limits) and not dtype.startswith("bool") else limits


def _hull(ends: Iterable[float], integer: bool) -> Interval:
    ends = list(ends)
    return (
        Interval(integer=integer) if any(map(math.isnan, ends)) else Interval(min(ends), max(ends), integer)
    )


@dataclass
class Ranges:
    """What is known about names and about arrays that never change."""

    known: dict[str, Interval]
    ascending: frozenset[str]
    """Arrays that are sorted along their last axis."""
    counters: dict[str, tuple[Expr, Expr]] = field(default_factory=dict)
    """The first and last value of each enclosing loop's variable, outermost first."""

    def of(self, expr: Expr, facts: Facts = ()) -> Interval:
        plain = self._structural(expr, facts)
        if not plain.integer or isinstance(expr, Const):
            return plain
        low, high = self._least(expr, facts), -self._least(mul(expr, -1), facts)
        return Interval(max(low, plain.low), min(high, plain.high), True)

    def facts(self, condition: Expr, holds: bool) -> Facts:
        match condition:
            case Op("not", (inner,)):
                return self.facts(inner, not holds)
            case Op("and" | "or" as name, parts) if holds == (name == "and"):
                return tuple(fact for part in parts for fact in self.facts(part, holds))
            case Op(name, (a, b)) if name in _TESTS and self._structural(op("+", a, b), ()).integer:
                found: Mapping[str, Facts] = {
                    "<": (sub(sub(b, a), 1),), "<=": (sub(b, a),), "==": (sub(a, b), sub(b, a)),
                    ">": (sub(sub(a, b), 1),), ">=": (sub(a, b),), "!=": (),
                }  # fmt: skip
                return found[name if holds else _TESTS[name]]
        return ()

    def _least(self, expr: Expr, facts: Facts) -> float:
        atoms = set(terms(expr)) - {Const(1)}
        useful = [sub(expr, fact) for fact in facts if atoms & set(terms(fact))]
        return max(self._least_sum(candidate, facts) for candidate in (expr, *useful))

    def _least_sum(self, expr: Expr, facts: Facts) -> float:
        # Symbolic bounds keep relations: with k < stop - start, start + k stays below stop.
        for name, (first, last) in reversed(self.counters.items()):
            if factor := terms(expr).get(Name(name)):
                expr = add(expr, mul(sub(first if factor > 0 else last, Name(name)), factor))
        summands = terms(expr)
        for later in list(summands):
            for earlier in list(summands):
                if summands[later] > 0 > summands[earlier] and self._follows(later, earlier):
                    common = min(summands[later], -summands[earlier])
                    summands[later] -= common
                    summands[earlier] += common
        ranges = [(factor, self._structural(atom, facts)) for atom, factor in summands.items() if factor]
        return sum(factor * (found.low if factor > 0 else found.high) for factor, found in ranges)

    def _follows(self, a: Expr, b: Expr) -> bool:
        if not (
            isinstance(a, Load) and isinstance(b, Load) and a.array == b.array and a.array in self.ascending
        ):
            return False
        return a.index[:-1] == b.index[:-1] and (constant(sub(a.index[-1], b.index[-1])) or 0) > 0

    def _structural(self, expr: Expr, facts: Facts) -> Interval:
        match expr:
            case Const(value):
                return Interval() if isinstance(value, complex) else _hull([value], isinstance(value, int))
            case Name(name) | Load(name):
                return self.known.get(name, Interval())
            case Op("if", (test, then, orelse)):
                first = self.of(then, facts + self.facts(test, True))
                return first.join(self.of(orelse, facts + self.facts(test, False)))
            case Op(name) if name in _TESTS or name in ("and", "or", "not"):
                return Interval(0, 1, True)
        assert isinstance(expr, Op)
        return _apply(expr.op, [self._structural(arg, facts) for arg in expr.args])


def _apply(name: str, args: list[Interval]) -> Interval:
    integer = all(arg.integer for arg in args)
    match name, args:
        case "+", [a, b]:
            return _hull([a.low + b.low, a.high + b.high], integer)
        case "-", [a, b]:
            return _hull([a.low - b.high, a.high - b.low], integer)
        case "neg", [a]:
            return Interval(-a.high, -a.low, integer)
        case "*", [a, b]:
            return _hull((x * y for x in (a.low, a.high) for y in (b.low, b.high)), integer)
        case "/" | "//", [a, b] if b.low > 0 or b.high < 0:
            exact = _hull((x / y for x in (a.low, a.high) for y in (b.low, b.high)), False)
            if name == "//":
                return exact.rounded(math.floor, integer)
            return exact.rounded(math.trunc, True) if integer else exact
        case "%" | "mod", [a, b] if b.low > 0:
            top = b.high - integer
            return Interval(-top if name == "%" and a.low < 0 else 0, top, integer)
        case "&", [a, b] if integer and max(a.low, b.low) >= 0:
            return Interval(0, min(arg.high for arg in args if arg.low >= 0), True)
        case ">>" | "<<", [a, b] if 0 <= b.low <= b.high < 64:
            return _apply("//" if name == ">>" else "*", [a, Interval(2**b.low, 2**b.high, True)])
        case "min" | "max" | "fmin" | "fmax", [_, *_]:
            pick = min if name.endswith("in") else max
            return Interval(pick(arg.low for arg in args), pick(arg.high for arg in args), integer)
        case "abs", [a]:
            return Interval(max(a.low, -a.high, 0), max(-a.low, a.high), integer)
        case "floor" | "ceil" | "round" | "rint" | "trunc", [a]:
            how: dict[str, Callable[[float], int]] = {
                "floor": math.floor,
                "ceil": math.ceil,
                "trunc": math.trunc,
            }
            return a.rounded(how.get(name, math.floor), integer).join(
                a.rounded(how.get(name, math.ceil), integer)
            )
        case "sqrt", [a] if a.low >= 0:
            return Interval(math.sqrt(a.low), math.sqrt(a.high))
        case "sin" | "cos" | "tanh", [_]:
            return Interval(-1, 1)
        case _, [a] if name in DTYPES:
            return a.converted(name)
    return Interval(integer=integer and name in ("/", "//", "%", "mod", "&", "|", "^", "~", "<<", ">>"))
