"""`exp` and `erf`, where glibc's SIMD versions are slow.

Clamps go through `copysign`. With a constant, g++ would move the code that follows into the branches.
"""

import math
from collections.abc import Sequence
from functools import reduce

from hotloop.importers.fx.body import Scalar

_EXP_LIMIT = 708.0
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


def _signed(size: float, x: Scalar) -> Scalar:
    return x.like(size).combine("copysign", "", x)


def _clamped(x: Scalar, limit: float) -> Scalar:
    return _signed(limit, x).where(x.call("abs").compare(">", limit), x)


def _polynomial(x: Scalar, coefficients: Sequence[float]) -> Scalar:
    return reduce(lambda total, each: total.fma(x, each), coefficients[-2::-1], x.like(coefficients[-1]))
