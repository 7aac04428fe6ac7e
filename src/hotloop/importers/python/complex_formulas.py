"""Functions of complex numbers in terms of real ones, which can run in SIMD where C's library cannot."""

import math
from dataclasses import dataclass

from hotloop.tree.expr import Expr, op
from hotloop.tree.types import number


@dataclass(frozen=True)
class ComplexFormulas:
    """The public methods are named after their ufuncs."""

    dtype: str
    """Of the real and the imaginary part."""

    def _n(self, value: float) -> Expr:
        return number(value, self.dtype)

    def _is(self, x: Expr, value: float) -> Expr:
        return op("==", x, self._n(value))

    def _smith(self, z: Expr) -> tuple[Expr, Expr, Expr]:
        """Whether the real part is the larger, the smaller over the larger, and `|z|**2` over the larger."""
        x, y = op("real", z), op("imag", z)
        is_wide = op(">=", op("abs", x), op("abs", y))
        large, small = op("where", is_wide, x, y), op("where", is_wide, y, x)
        ratio = op("/", small, large)
        return is_wide, ratio, op("+", large, op("*", small, ratio))

    def _numerators(self, top: Expr, bottom: Expr) -> tuple[Expr, Expr]:
        (is_wide, ratio, _), x, y = self._smith(bottom), op("real", top), op("imag", top)
        small_x, small_y = op("*", x, ratio), op("*", y, ratio)
        return (
            op("where", is_wide, op("+", x, small_y), op("+", small_x, y)),
            op("where", is_wide, op("-", y, small_x), op("-", small_y, x)),
        )

    def divide(self, top: Expr, bottom: Expr) -> Expr:
        """Smith's method, rounded as in NumPy. C's quotient has other zeros and infinities."""
        is_zero = op("&", self._is(op("real", bottom), 0), self._is(op("imag", bottom), 0))
        scale = op("where", is_zero, self._n(math.inf), op("/", self._n(1), self._smith(bottom)[2]))
        parts = zip(("real", "imag"), self._numerators(top, bottom), strict=True)
        return op("complex", *(op("*", op("where", is_zero, op(name, top), x), scale) for name, x in parts))

    def python_divide(self, top: Expr, bottom: Expr) -> Expr:
        """Of Python's own numbers, by one that is not zero."""
        return op("complex", *(op("/", x, self._smith(bottom)[2]) for x in self._numerators(top, bottom)))

    def reciprocal(self, z: Expr) -> Expr:
        is_wide, ratio, size = self._smith(z)
        x, y = op("where", is_wide, self._n(1), ratio), op("where", is_wide, ratio, self._n(1))
        return op("complex", op("/", x, size), op("/", op("neg", y), size))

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
