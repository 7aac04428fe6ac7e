"""Every operator of the loop tree, and what it means.

Operands have one type, which is also the result's unless the table says otherwise. Each operation on floats
rounds once, and integers wrap around. `compute` takes and gives NumPy values of those types.

These have no meaning: an integer division by zero, a shift by a negative count or by the whole width, a
negative power of an integer, and the cast of a float that does not fit its integer type.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import partial, reduce
from typing import Any, Literal

import numpy as np

from hotloop.tree.dtypes import DTYPES, kind, scalar_type

INTEGERS, REALS, NUMBERS, ANY = "iu", "iuf", "iufc", "biufcV"


@dataclass(frozen=True)
class Operator:
    operands: str
    """A letter for each: `T` has the common type, `b` is a bool and `n` an int64. `+` repeats the last."""
    kinds: str
    """The kinds of type that `T` can be, as in `dtypes.kind`."""
    compute: Callable[..., Any]
    result: Literal["same", "bool", "component", "complex", "cast"] = "same"
    traps: bool = False
    """On integers, some operands end the process."""

    def roles(self, count: int) -> str | None:
        """The letter of each of `count` operands, or None if it takes another number."""
        fixed = self.operands.removesuffix("+")
        if count == len(fixed) or (count > len(fixed) and fixed != self.operands):
            return fixed.ljust(count, fixed[-1])
        return None


def _divide(a: Any, b: Any) -> Any:
    return (a - np.fmod(a, b)) // b if a.dtype.kind in INTEGERS else a / b


def _floor_divide(a: Any, b: Any) -> Any:
    return a // b if a.dtype.kind in INTEGERS else np.floor(a / b)


def _power(base: Any, count: Any) -> Any:
    one = np.ones_like(base)[()]
    # Not 1 * base, which gives a NaN for an infinite complex number.
    product = reduce(np.multiply, [base] * abs(int(count)) or [one])
    return product if count >= 0 else one / product


def _choose(test: Any, then: Any, otherwise: Any) -> Any:
    return np.asarray(np.where(test, then, otherwise))[()]


def _last_if_unordered(wins: np.ufunc, *values: Any) -> Any:
    return reduce(lambda b, a: _choose(wins(a, b), a, b), reversed(values))


def _keeping_nan(wins: np.ufunc, a: Any, b: Any) -> Any:
    return np.where((a != a) | wins(a, b), a, b)[()]


def _fma(a: float, b: float, c: float) -> float:
    if not (all(map(math.isfinite, (a, b, c))) and a and b):
        return c if math.isfinite(a) and math.isfinite(b) and math.isinf(c) else a * b + c
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    return float(exact) if abs(exact) <= np.finfo(float).max else math.inf if exact > 0 else -math.inf


def _each(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function of Python numbers, for each lane."""

    def safe(*values: Any) -> Any:
        try:
            return function(*(value.item() if isinstance(value, np.generic) else value for value in values))
        except OverflowError:
            return math.inf
        except ValueError:
            return math.nan

    return lambda *args: np.vectorize(safe, otypes=[args[0].dtype])(*args)[()]


def _bits(count: Callable[[int], int]) -> Operator:
    """Of the value as a 64-bit word."""
    return Operator("T", "u", _each(count))


def _cast(dtype: str, value: Any) -> Any:
    real = value.real if value.dtype.kind == "c" and kind(dtype) not in "bc" else value
    return np.asarray(real).astype(scalar_type(dtype))[()]


def _complex(real: Any, imaginary: Any) -> Any:
    result = np.array(real, np.result_type(real, np.complex64))
    result.imag = imaginary
    return result[()]


_ANALYTIC = {
    "sqrt": np.sqrt, "exp": np.exp, "log": np.log, "sin": np.sin, "cos": np.cos, "tan": np.tan,
    "sinh": np.sinh, "cosh": np.cosh, "tanh": np.tanh, "asin": np.arcsin, "acos": np.arccos,
    "atan": np.arctan, "asinh": np.arcsinh, "acosh": np.arccosh, "atanh": np.arctanh,
}  # fmt: skip
_OF_ONE_REAL: dict[str, Callable[..., Any]] = {
    "cbrt": np.cbrt, "exp2": np.exp2, "expm1": np.expm1, "log2": np.log2, "log10": np.log10,
    "log1p": np.log1p, "floor": np.floor, "ceil": np.ceil, "trunc": np.trunc, "rint": np.rint,
    "round": lambda x: np.copysign(np.trunc(x) + np.trunc(2 * np.modf(x)[0]), x),
    "erf": _each(math.erf), "erfc": _each(math.erfc), "tgamma": _each(math.gamma),
    "lgamma": _each(math.lgamma),
}  # fmt: skip
_OF_TWO_REALS = {
    "atan2": np.arctan2, "hypot": np.hypot, "fmod": np.fmod, "fmin": np.fmin, "fmax": np.fmax,
    "copysign": np.copysign, "nextafter": np.nextafter,
}  # fmt: skip

FUNCTIONS: dict[str, Operator] = {
    **{name: Operator("T", "fc", compute) for name, compute in _ANALYTIC.items()},
    **{name: Operator("T", "f", compute) for name, compute in _OF_ONE_REAL.items()},
    **{name: Operator("TT", "f", compute) for name, compute in _OF_TWO_REALS.items()},
    "pow": Operator("TT", "fc", np.power),
    "fma": Operator("TTT", "f", _each(_fma)),
    "ldexp": Operator("Tn", "f", lambda x, n: np.ldexp(x, np.clip(n, -9999, 9999).astype("int32"))),
}
"""Those of C's maths library, under their names there. They are as accurate as that library."""

COMPARISONS = {
    "<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal, "==": np.equal,
    "!=": np.not_equal,
}  # fmt: skip
MIXED = frozenset("+-*/")
"""These also take a complex number together with a real one of its component's type."""
LAZY = frozenset(("if", "and", "or"))
"""These read an operand only if the earlier ones leave the result open."""

OPERATORS: dict[str, Operator] = {
    "+": Operator("TT", NUMBERS, np.add),
    "-": Operator("TT", NUMBERS, np.subtract),
    "*": Operator("TT", NUMBERS, np.multiply),
    "neg": Operator("T", NUMBERS, np.negative),
    # On integers, `/` and `%` round towards zero, and `//` and `mod` round down.
    "/": Operator("TT", NUMBERS, _divide, traps=True),
    "%": Operator("TT", INTEGERS, np.fmod, traps=True),
    "//": Operator("TT", REALS, _floor_divide, traps=True),
    "mod": Operator("TT", REALS, lambda a, b: a - _floor_divide(a, b) * b, traps=True),
    "ceil_div": Operator("TT", INTEGERS, lambda a, b: _divide(a + b - 1, b), traps=True),
    "**": Operator("Tn", NUMBERS, _power, traps=True),
    # A product and a sum that may be rounded once or twice, whichever is faster.
    "muladd": Operator("TTT", "f", lambda a, b, c: a * b + c),
    "min": Operator("TT+", "biuf", partial(_last_if_unordered, np.less)),
    "max": Operator("TT+", "biuf", partial(_last_if_unordered, np.greater)),
    "minimum": Operator("TT", "f", partial(_keeping_nan, np.less)),
    "maximum": Operator("TT", "f", partial(_keeping_nan, np.greater)),
    "abs": Operator("T", NUMBERS, np.abs, "component"),
    "sign": Operator("T", REALS, lambda x: np.asarray(1 * (x > 0) - 1 * (x < 0)).astype(x.dtype)[()]),
    "heaviside": Operator("TT", REALS, lambda x, zero: np.where(x < 0, 0, np.where(x > 0, 1, zero))[()]),
    "gcd": Operator("TT", INTEGERS, np.gcd),
    "lcm": Operator("TT", INTEGERS, np.lcm),
    "&": Operator("TT", "biu", np.bitwise_and),
    "|": Operator("TT", "biu", np.bitwise_or),
    "^": Operator("TT", INTEGERS, np.bitwise_xor),
    "~": Operator("T", INTEGERS, np.invert),
    "<<": Operator("TT", INTEGERS, np.left_shift),
    ">>": Operator("TT", INTEGERS, np.right_shift),
    "popcount": _bits(int.bit_count),
    "leading_zeros": _bits(lambda x: 64 - x.bit_length()),
    "trailing_zeros": _bits(lambda x: (x & -x).bit_length() - 1 if x else 64),
    **{
        name: Operator("TT", "biufc" if name in ("==", "!=") else "biuf", compute, "bool")
        for name, compute in COMPARISONS.items()
    },
    **{name: Operator("T", "fc", getattr(np, name), "bool") for name in ("isnan", "isinf", "isfinite")},
    "signbit": Operator("T", "f", np.signbit, "bool"),
    "not": Operator("T", "b", np.logical_not),
    "and": Operator("TT+", "b", lambda *tests: reduce(np.logical_and, tests)),
    "or": Operator("TT+", "b", lambda *tests: reduce(np.logical_or, tests)),
    "if": Operator("bTT", ANY, _choose),
    # Unlike `if`, it reads all its operands.
    "where": Operator("bTT", ANY, _choose),
    "real": Operator("T", "c", np.real, "component"),
    "imag": Operator("T", "c", np.imag, "component"),
    "conj": Operator("T", "c", np.conj),
    "complex": Operator("TT", "f", _complex, "complex"),
    **FUNCTIONS,
    **{dtype: Operator("T", ANY, partial(_cast, dtype), "cast") for dtype in DTYPES},
}
