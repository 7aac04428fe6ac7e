"""Random arithmetic that is finite, free of overflow and well-conditioned for every made-up input.

Each value carries an interval. An operator is applied only where the interval keeps it away from its poles,
and a result that grows too large is scaled back.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

from hotloop.forge.random_choices import RandomChoices
from hotloop.tree.expr import Const, Expr, Load, op

FLOAT_INPUTS = (-1.0, 1.1)
INTEGER_INPUTS = (-1024, 1024)
_FLOAT_BOUND, _INTEGER_BOUND = 6, 2**15
_POLE_DISTANCE = 0.25


@dataclass(frozen=True)
class Value:
    expr: Expr
    low: float
    high: float
    exact: bool = False
    """Untouched by rounding, so that comparing it gives the same answer under every schedule."""

    @property
    def magnitude(self) -> float:
        return max(-self.low, self.high)


Operands = Callable[[], Value]


class Arithmetic:
    """The operations that floats and integers share."""

    def __init__(self, choices: RandomChoices, dtype: str) -> None:
        self.choices = choices
        self.integer = dtype.startswith("i")
        self.inputs: tuple[float, float] = INTEGER_INPUTS if self.integer else FLOAT_INPUTS

    def name(self, operation: str) -> str:
        """The MLIR op for `add`, `sub`, `mul`, `max` or `min`."""
        if operation in ("max", "min"):
            return f"arith.{operation}{'si' if self.integer else 'imumf'}"
        return f"arith.{operation}{'i' if self.integer else 'f'}"

    def number(self, value: float) -> Value:
        # Few digits, so that the last bit of a maths library never shows in the program's text.
        value = int(value) if self.integer else float(f"{value:.3g}")
        return Value(Const(value), value, value, exact=True)

    def constant(self) -> Value:
        """A random constant that neither wipes out nor swamps what it is combined with."""
        draw = self.choices.normal(
            self.choices.config["_gen.normalMean"], self.choices.config["_gen.normalStddev"]
        )
        size = min(max(abs(draw), 0.2), 2.5)
        if self.integer:
            return self.number(2 + 3 * size)
        return self.number(math.copysign(0.8 if 0.9 < size < 1.1 else size, draw))

    def apply(self, operation: str, a: Value, b: Value) -> Value:
        corners = {
            "add": (a.low + b.low, a.high + b.high),
            "sub": (a.low - b.high, a.high - b.low),
            "mul": (a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high),
            "max": (max(a.low, b.low), max(a.high, b.high)),
            "min": (min(a.low, b.low), min(a.high, b.high)),
        }[operation]
        low = 0 if operation == "mul" and a.expr == b.expr else min(corners)
        return Value(op(self.name(operation), a.expr, b.expr), low, max(corners), self.integer)

    def scaled(self, value: Value, factor: float) -> Value:
        return self.apply("mul", self.number(factor), value)

    def within(self, value: Value, bound: float) -> Value:
        """The value, brought down to a magnitude of at most `bound` if it might be larger."""
        if value.magnitude <= bound:
            return value
        if not self.integer:
            return self.scaled(value, 0.99 * bound / value.magnitude)
        mask = 2 ** min(int(bound + 1).bit_length() - 1, 10) - 1
        return Value(op("arith.andi", value.expr, Const(mask)), 0, mask, exact=True)

    def tamed(self, value: Value) -> Value:
        """The value, small enough to be an operand of anything."""
        if self.integer:
            return self.within(value, _INTEGER_BOUND)
        return value if value.magnitude <= _FLOAT_BOUND else self.within(value, 2)

    def condition(self, value: Value) -> Expr:
        """A test of an exact value that made-up inputs sometimes pass and sometimes fail."""
        threshold = self.number(
            self.choices.between(1, 3) if self.integer else self.choices.between(3, 7) / 10
        )
        return op("greater", value.expr, threshold.expr)

    def expression(self, first: Value, operands: Operands, share: float = 1.0) -> Value:
        """`first` under a random number of operators; `share` scales the configured mean."""
        mean = self.choices.config["expression.operators"] * share
        count = 1 + self.choices.geometric(1 / mean) if mean >= 1 else int(self.choices.chance(mean))
        value = self.tamed(first)
        for _ in range(min(count, 48)):
            step = self._integer_step if self.integer else self._float_step
            value = self.tamed(step(value, lambda: self._operand(operands)))
        return value

    def combined(self, a: Value, b: Value) -> Value:
        """A value that depends on both."""
        a, b = self.tamed(a), self.tamed(b)
        return self.tamed(self._binary(self.choices.choice(("add", "add", "sub", "mul")), a, b))

    def _operand(self, operands: Operands) -> Value:
        if self.choices.chance(0.25):
            return self.constant()
        value = self.tamed(operands())
        return self.tamed(self.apply("mul", self.constant(), value)) if self.choices.chance(0.2) else value

    def _binary(self, operation: str, a: Value, b: Value) -> Value:
        fresh = [isinstance(v.expr, Load | Const) and v.exact and not self.integer for v in (a, b)]
        if operation == "sub" and (a.expr == b.expr or not all(fresh)) and not isinstance(b.expr, Const):
            # A computed value may equal the other operand, and only rounding errors would be left.
            b = self.scaled(b, 3 if self.integer else 0.37)
        elif operation == "mul" and not any(fresh) and not self.integer:
            # Repeated products of small values would sink into the denormals.
            a = self.apply("add", a, self.number(1.5))
        return self.apply(operation, a, b)

    def _positive(self, value: Value) -> Value:
        if value.low >= _POLE_DISTANCE:
            return value
        if value.low < -1.5:
            value = self.apply("mul", value, value) if isinstance(value.expr, Load) else _absolute(value)
        return self.apply("add", value, self.number(0.5 - min(value.low, 0)))

    def _float_step(self, a: Value, operand: Operands) -> Value:
        name = self.choices.pick("float")
        match short := name.partition(".")[2]:
            case "addf" | "subf" | "mulf" | "maximumf" | "minimumf":
                return self._binary(short[:3], a, operand())
            case "divf":
                b = self._positive(operand())
                return Value(op(name, a.expr, b.expr), min(a.low / b.low, 0), max(a.high / b.low, 0))
            case "negf":
                return Value(op(name, a.expr), -a.high, -a.low)
            case "absf":
                return _absolute(a)
            case "select":
                return self._select(a, operand())
            case "exp":
                a = self.within(a, 2.5)
                return Value(op(name, a.expr), math.exp(a.low), math.exp(a.high))
            case "sqrt" | "log" | "powf":
                a = self._positive(a)
                function = {"sqrt": math.sqrt, "log": math.log, "powf": lambda x: x**1.5}[short]
                exponent = (Const(1.5),) if short == "powf" else ()
                return Value(op(name, a.expr, *exponent), function(a.low), function(a.high))
        return Value(op(name, a.expr), -1, 1)

    def _select(self, a: Value, b: Value) -> Value:
        if b.exact and isinstance(b.expr, Load):
            condition, other = self.condition(b), self.constant()
        elif a.exact:
            condition, other = self.condition(a), b
        else:
            # Both sides meet at zero, so a rounding error that flips the test changes next to nothing.
            a = a if isinstance(a.expr, Load) else self.apply("add", a, b)
            condition, other = op("greater", a.expr, Const(0.0)), self.scaled(a, 0.25)
        choice = op("arith.select", condition, a.expr, other.expr)
        return Value(choice, min(a.low, other.low), max(a.high, other.high))

    def _integer_step(self, a: Value, operand: Operands) -> Value:
        name = self.choices.pick("integer")
        short = name.partition(".")[2]
        if short[:3] in ("add", "sub", "mul", "max", "min"):
            return self._binary(short[:3], a, operand())
        # The offset keeps small inputs from all ending at zero.
        a = self.apply("add", a, self.number(self.choices.between(17, 40)))
        constants = {"divsi": (3, 5, 7), "remsi": (61, 97, 251), "shrsi": (1, 2), "andi": (63, 127, 255)}
        b = self.number(self.choices.choice(constants[short])) if short in constants else operand()
        bound = 2 ** int(max(a.magnitude, b.magnitude)).bit_length()
        return Value(op(name, a.expr, b.expr), -bound, bound, exact=True)


def _absolute(value: Value) -> Value:
    return Value(op("math.absf", value.expr), max(value.low, 0), value.magnitude)
