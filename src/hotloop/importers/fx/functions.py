"""The functions for which glibc has no SIMD version, or a slow one.

Clamps go through `copysign`. With a constant, g++ would move the code that follows into the branches.
"""

import math
from collections.abc import Sequence
from functools import reduce

from hotloop.importers.fx.body import Scalar
from hotloop.importers.fx.sizes import Unsupported
from hotloop.tree.types import value_of

_EXP_LIMIT = 708.0
_QUOTIENT_BITS = 50
_ERF_ABOVE = (1.1283791, 0.18966866, 0.052668307, 0.0037384205, 0.0002850631, 2.0664488e-06)
_ERF_BELOW = (1, 0.5014222, 0.1138197, 0.014914426, 0.0011573929, 3.8269816e-05)
"""A minimax fit of erf(x) / x in x², up to 3.9. There erf rounds to 1, and further out the fit passes 1."""


def exp(x: Scalar) -> Scalar:
    """glibc's turns scalar for very negative values, which fill a masked softmax. A square reaches them."""
    if x.kind != "float64":  # The code generator has its own for float32.
        return x.call("exp")
    limit, half = _EXP_LIMIT, x * 0.5
    root = _signed(limit, x).where(half.compare("<", -limit), half).call("exp")
    # A product that underflows is slow on some CPUs.
    return root * x.like(0).where(root.compare("<", math.exp(-0.7 * limit)), root)


def erf(x: Scalar) -> Scalar:
    if x.kind != "float32":
        return x.call("erf")
    near = _clamped(x, 4.5)
    return _clamped(near * _polynomial(near * near, _ERF_ABOVE) / _polynomial(near * near, _ERF_BELOW), 1)


def hypot(x: Scalar, y: Scalar) -> Scalar:
    """An infinity wins over a NaN."""
    a, b = _doubled(x), _doubled(y)
    is_infinite = x.call("abs").compare("==", math.inf) + y.call("abs").compare("==", math.inf)
    return x.like(math.inf).where(is_infinite, (a * a + b * b).call("sqrt"))


def fmod(x: Scalar, y: Scalar) -> Scalar:
    """It is exact. Each step takes a multiple of `y` away, and misses the right one by at most one."""
    if not 0 < (divisor := float(value_of(y.expr) or 0)) < math.inf:
        raise Unsupported("a divisor is no positive number")
    rest = _doubled(x).call("abs")
    for shift in reversed(range(0, max(129 - math.frexp(divisor)[1], 1), _QUOTIENT_BITS)):
        multiple = math.ldexp(divisor, shift)
        rest = (rest * (1 / multiple)).call("floor").fma(-multiple, rest)
    rest = (rest + divisor).where(rest.compare("<", 0), rest)
    rest = (rest - divisor).where(rest.compare(">=", divisor), rest)
    return x.like(rest).combine("copysign", "", x)


def _doubled(x: Scalar) -> Scalar:
    if x.kind != "float32":
        raise Unsupported(f"{x.kind} has no wider type")
    return x.body.convert(x, "float64")


def _signed(size: float, x: Scalar) -> Scalar:
    return x.like(size).combine("copysign", "", x)


def _clamped(x: Scalar, limit: float) -> Scalar:
    return _signed(limit, x).where(x.call("abs").compare(">", limit), x)


def _polynomial(x: Scalar, coefficients: Sequence[float]) -> Scalar:
    return reduce(lambda total, each: total.fma(x, each), coefficients[-2::-1], x.like(coefficients[-1]))
