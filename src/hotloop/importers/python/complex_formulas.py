"""Functions of complex numbers in terms of real ones, which can run in SIMD where C's library cannot."""

import math
from dataclasses import dataclass

from hotloop.tree.expr import Expr, op
from hotloop.tree.types import number


@dataclass(frozen=True)
class ComplexFormulas:
    """Each method is named after its ufunc."""

    dtype: str
    """Of the real and the imaginary part."""

    def _n(self, value: float) -> Expr:
        return number(value, self.dtype)

    def _is(self, x: Expr, value: float) -> Expr:
        return op("==", x, self._n(value))

    def exp(self, z: Expr) -> Expr:
        x, y = op("real", z), op("imag", z)
        # A part of the result may be finite where the modulus is not.
        is_large = op(">", x, self._n(80))
        size = op("exp", op("where", is_large, op("*", x, self._n(0.5)), x))
        rest = op("where", is_large, size, self._n(1))
        is_endless = op(
            "&", self._is(op("abs", x), math.inf), op("not", op("<", op("abs", y), self._n(math.inf)))
        )
        real, imaginary = (op("*", op("*", size, op(name, y)), rest) for name in ("cos", "sin"))
        imaginary = op("where", op("&", is_endless, self._is(size, 0)), size, imaginary)
        return op("complex", op("where", is_endless, size, real), op("where", self._is(y, 0), y, imaginary))

    def sqrt(self, z: Expr) -> Expr:
        x, y, half = op("real", z), op("imag", z), self._n(0.5)
        large = op("sqrt", op("+", op("*", op("abs", z), half), op("*", op("abs", x), half)))
        small = op("where", self._is(large, 0), large, op("/", op("*", op("abs", y), half), large))
        small = op("where", self._is(op("abs", y), math.inf), op("abs", y), small)
        large = op("where", self._is(op("abs", y), math.inf), op("abs", y), large)
        is_left = op("<", x, self._n(0))
        return op(
            "complex",
            op("where", is_left, small, large),
            op("copysign", op("where", is_left, large, small), y),
        )

    def _mixed(self, z: Expr, real: str, imaginary: str, sign: float) -> Expr:
        x, y = op("real", z), op("imag", z)
        second = op("*", op("*", op(imaginary, x), self._n(sign)), op("sinh", y))
        first = op("*", op(real, x), op("cosh", y))
        # Zero times an overflow stays zero.
        if real == "sin":
            return op(
                "complex", op("where", self._is(x, 0), x, first), op("where", self._is(y, 0), y, second)
            )
        return op("complex", first, op("where", op("|", self._is(x, 0), self._is(y, 0)), self._n(0), second))

    def sin(self, z: Expr) -> Expr:
        return self._mixed(z, "sin", "cos", 1)

    def cos(self, z: Expr) -> Expr:
        return self._mixed(z, "cos", "sin", -1)
