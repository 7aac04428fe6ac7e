"""Elementwise operators by name, each as a function of scalars that have the type it computes in."""

import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

from hotloop.importers.fx.body import Scalar
from hotloop.importers.fx.functions import erf, exp, fmod, hypot
from hotloop.importers.fx.sizes import Unsupported
from hotloop.tree.types import value_of

COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_FUNCTIONS = (
    "log log1p log2 log10 expm1 exp2 sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh erfc"
)
_CHEAP_FUNCTIONS = "sqrt floor ceil trunc"
_ROOTS, _PRODUCTS = (0.5, -0.5), (-2, -1, 1, 2, 3, 4)
"""The exponents that need no call of `pow`."""


def _divide(x: Scalar, y: Scalar, rounding_mode: str | None = None) -> Scalar:
    if rounding_mode:
        return _by_a_count({"floor": "//", "trunc": "/"}[rounding_mode], x, y)
    return x / y


def _by_a_count(name: str, x: Scalar, y: Scalar) -> Scalar:
    """Any other integer division could end the process."""
    if not ((value_of(y.expr) or 0) > 0):
        raise Unsupported("a divisor is no positive number")
    return x.combine("", name, y)


def _remainder(x: Scalar, y: Scalar) -> Scalar:
    if not x.is_float:
        return _by_a_count("mod", x, y)
    rest = fmod(x, y)
    return (rest + y).where(rest.compare("<", 0), rest)


def _sign(x: Scalar) -> Scalar:
    return x.like(x.compare(">", 0)) - x.like(x.compare("<", 0))


def _reciprocal_root(x: Scalar) -> Scalar:
    return x.like(1) / x.call("sqrt")


def _is_among(exponent: Any, numbers: tuple[float, ...]) -> bool:
    return isinstance(exponent, int | float) and exponent in numbers


def power(x: Scalar, exponent: Any) -> Scalar:
    """The exponent stays a number where it is one."""
    if _is_among(exponent, _ROOTS):
        return x.call("sqrt") if exponent > 0 else _reciprocal_root(x)
    if _is_among(exponent, _PRODUCTS):
        product = reduce(operator.mul, [x] * abs(int(exponent)))
        return product if exponent > 0 else x.like(1) / product
    return x.combine("pow", "", exponent)


def _add(x: Scalar, y: Scalar, alpha: Any = 1) -> Scalar:
    """PyTorch's operators that multiply and add round once, so their product cannot overflow alone."""
    return x + y if alpha == 1 else y.fma(alpha, x)


def _subtract(x: Scalar, y: Scalar, alpha: Any = 1) -> Scalar:
    return x - y if alpha == 1 else y.fma(-alpha, x)


def _lerp(start: Scalar, end: Scalar, weight: Scalar) -> Scalar:
    near = weight.call("abs").compare("<", 0.5)
    return weight.where(near, weight - 1).fma(end - start, start.where(near, end))


def _extreme(order: str) -> Callable[[Scalar, Scalar], Scalar]:
    """Of two zeros it gives the second, as PyTorch's SIMD code does."""
    return lambda x, y: x.where(x.compare(order, y) + x.compare("!=", x), y)


def _call(op: str) -> Callable[[Scalar], Scalar]:
    return lambda x: x.call(op)


def _combine(floats: str, integers: str) -> Callable[[Scalar, Scalar], Scalar]:
    return lambda x, y: x.combine(floats, integers, y)


def _compare(order: str) -> Callable[[Scalar, Scalar], Scalar]:
    return lambda x, y: x.compare(order, y)


RULES: dict[str, Callable[..., Scalar]] = {
    "add": _add,
    "sub": _subtract,
    "rsub": lambda x, y, alpha=1: _subtract(y, x, alpha),
    "addcmul": lambda x, y, z, value=1: (y * value).fma(z, x),
    "lerp": _lerp,
    "mul": operator.mul,
    "div": _divide,
    "neg": lambda x: x.call("neg") if x.is_float else x.like(0) - x,
    "floor_divide": partial(_by_a_count, "//"),
    "remainder": _remainder,
    "fmod": lambda x, y: fmod(x, y) if x.is_float else _by_a_count("%", x, y),
    "abs": lambda x: x.call("abs") if x.is_float else (x.like(0) - x).where(x.compare("<", 0), x),
    **dict.fromkeys(("sign", "sgn"), _sign),
    "round": _call("rint"),
    "hypot": hypot,
    "atan2": _combine("atan2", ""),
    "reciprocal": lambda x: x.like(1) / x,
    "rsqrt": _reciprocal_root,
    "exp": exp,
    "erf": erf,
    "pow": power,
    "copysign": _combine("copysign", ""),
    "maximum": _extreme(">"),
    "minimum": _extreme("<"),
    "where": lambda condition, x, y: x.where(condition, y),
    "bitwise_not": lambda x: x.combine("", "^", -1),
    "logical_not": lambda x: x.combine("", "^", -1),
    **{
        f"{kind}_{op}": _combine("", sign)
        for kind in ("bitwise", "logical")
        for op, sign in {"and": "&", "or": "|", "xor": "^"}.items()
    },
    **{name: _call(name) for name in f"{_FUNCTIONS} {_CHEAP_FUNCTIONS}".split()},
    **{name: _compare(order) for name, order in COMPARISONS.items()},
}
OPERANDS = {"pow": 1, "where": 3, "addcmul": 3, "lerp": 3}
"""How many arguments become scalars, where it is not two."""
_COSTS = dict.fromkeys(f"exp erf pow atan2 hypot fmod remainder {_FUNCTIONS}".split(), 20) | dict.fromkeys(
    ("div", "sqrt", "rsqrt"), 4
)


def cost(name: str, args: Sequence[Any]) -> int:
    """In additions."""
    return 1 if name == "pow" and _is_among(args[1], _ROOTS + _PRODUCTS) else _COSTS.get(name, 1)
