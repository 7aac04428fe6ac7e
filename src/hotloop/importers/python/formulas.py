"""What each of NumPy's ufuncs computes for one element. The operands have the types of NumPy's own loop."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from hotloop.importers.python.complex_formulas import ComplexFormulas
from hotloop.importers.python.values import Unsupported
from hotloop.tree.dtypes import component, itemsize, kind
from hotloop.tree.expr import Const, Expr, Op, op
from hotloop.tree.operators import OPERATORS
from hotloop.tree.types import number, value_of

COMPARISONS = {
    "less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">=", "equal": "==", "not_equal": "!=",
}  # fmt: skip
_SAME = """sqrt exp log sin cos tan sinh cosh tanh cbrt exp2 expm1 log2 log10 log1p rint hypot copysign
    nextafter signbit gcd lcm erf erfc floor ceil trunc isnan isinf isfinite"""
_PLAIN = {
    **{name: name for name in _SAME.split()},
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")},
    **COMPARISONS,
    "add": "+", "subtract": "-", "multiply": "*", "divide": "/", "negative": "neg", "absolute": "abs",
    "fabs": "abs", "conjugate": "conj", "bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^",
    "invert": "~", "maximum": "maximum", "minimum": "minimum",
}  # fmt: skip
_OF_BOOLS = {
    "add": "or", "multiply": "and", "bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "!=",
    "invert": "not",
}  # fmt: skip
_OF_INTEGERS = {"maximum": "max", "minimum": "min", "fmax": "max", "fmin": "min"}
_UNCHANGED = ("positive", "conjugate", "absolute", "floor", "ceil", "trunc")


def formula(name: str, dtype: str) -> Callable[..., Expr]:
    letter = kind(dtype)
    if letter == "c" and hasattr(ComplexFormulas, name):
        return getattr(ComplexFormulas(component(dtype)), name)
    plain = _OF_BOOLS.get(name) if letter == "b" else None
    plain = plain or (_OF_INTEGERS.get(name) if letter in "biu" else None) or _PLAIN.get(name)
    if plain and letter in OPERATORS[plain].kinds:
        return lambda *args: op(plain, *args)
    if name in _UNCHANGED:
        return lambda x: x
    if name in ("isnan", "isinf", "isfinite"):
        return lambda _: Const(name == "isfinite")
    found = getattr(_Formulas(dtype), name, None)
    if found is None or (letter == "c" and name not in _Formulas.OF_COMPLEX):
        raise Unsupported(f"`{name}` of {dtype} is not compiled")
    return found


def choose(test: Expr, then: Expr, otherwise: Expr, operator: str = "if") -> Expr:
    known = value_of(test)
    if isinstance(test, Op) and test.op in COMPARISONS.values():
        values = [value_of(arg) for arg in test.args]
        known = None if any(each is None for each in values) else OPERATORS[test.op].compute(*values)
    return op(operator, test, then, otherwise) if known is None else then if known else otherwise


@dataclass(frozen=True)
class _Formulas:
    """Each method is named after its ufunc."""

    dtype: str
    OF_COMPLEX = ("square", "power", "float_power", "logical_and", "logical_or", "logical_xor", "logical_not")

    def _n(self, value: complex) -> Expr:
        return number(value, self.dtype)

    def _is(self, x: Expr, relation: str, value: float) -> Expr:
        return op(relation, x, self._n(value))

    def _true(self, x: Expr) -> Expr:
        return x if self.dtype == "bool" else self._is(x, "!=", 0)

    def logical_and(self, x: Expr, y: Expr) -> Expr:
        return op("and", self._true(x), self._true(y))

    def logical_or(self, x: Expr, y: Expr) -> Expr:
        return op("or", self._true(x), self._true(y))

    def logical_xor(self, x: Expr, y: Expr) -> Expr:
        return op("!=", self._true(x), self._true(y))

    def logical_not(self, x: Expr) -> Expr:
        return op("not", self._true(x))

    def square(self, x: Expr) -> Expr:
        return op("**", x, Const(2)) if kind(self.dtype) == "f" else op("*", x, x)

    def reciprocal(self, x: Expr) -> Expr:
        if kind(self.dtype) in "iu":
            raise Unsupported("`reciprocal` of integers is not compiled")
        return op("/", self._n(1), x)

    def sign(self, x: Expr) -> Expr:
        return choose(op("!=", x, x), x, op("sign", x)) if kind(self.dtype) == "f" else op("sign", x)

    def heaviside(self, x: Expr, zero: Expr) -> Expr:
        return choose(op("!=", x, x), x, op("heaviside", x, zero))

    def fmax(self, x: Expr, y: Expr) -> Expr:
        return choose(op("or", op(">=", x, y), op("!=", y, y)), x, y)

    def fmin(self, x: Expr, y: Expr) -> Expr:
        return choose(op("or", op("<=", x, y), op("!=", y, y)), x, y)

    def deg2rad(self, x: Expr) -> Expr:
        return op("*", x, self._n(math.pi / 180))

    def rad2deg(self, x: Expr) -> Expr:
        return op("*", x, self._n(180 / math.pi))

    radians, degrees = deg2rad, rad2deg

    def expit(self, x: Expr) -> Expr:
        return op("/", self._n(1), op("+", self._n(1), op("exp", op("neg", x))))

    def logaddexp(self, x: Expr, y: Expr) -> Expr:
        rest = op("log1p", op("exp", op("neg", op("abs", op("-", x, y)))))
        return op("+", op("maximum", x, y), choose(op("==", x, y), self._n(math.log(2)), rest))

    def logaddexp2(self, x: Expr, y: Expr) -> Expr:
        rest = op("*", op("log1p", op("exp2", op("neg", op("abs", op("-", x, y))))), self._n(1 / math.log(2)))
        return op("+", op("maximum", x, y), choose(op("==", x, y), self._n(1), rest))

    def ldexp(self, x: Expr, count: Expr) -> Expr:
        return op("ldexp", x, op("int64", count))

    def bitwise_count(self, x: Expr) -> Expr:
        return op("uint8", op("popcount", op(f"uint{8 * itemsize(self.dtype)}", op("abs", x))))

    def power(self, x: Expr, y: Expr) -> Expr:
        if kind(self.dtype) in "iu":
            return op("**", x, op("int64", y))
        exponent = value_of(y)
        if exponent is not None and exponent in (0, 1, 2, -1):
            inverse = formula("reciprocal", self.dtype)(x)
            return {0: self._n(1), 1: x, 2: self.square(x), -1: inverse}[int(exponent.real)]
        if kind(self.dtype) == "f":
            return op("pow", x, y)
        if exponent is not None and exponent in range(-99, 100):
            return op("**", x, Const(int(exponent.real)))
        at_zero = choose(
            op(">", op("real", y), op("real", self._n(0))), self._n(0), self._n(complex("nan+nanj"))
        )
        return choose(
            self._is(y, "==", 0), self._n(1), choose(self._is(x, "==", 0), at_zero, op("pow", x, y))
        )

    float_power = power

    def _divided(self, operator: str, x: Expr, y: Expr, by_minus_one: Expr) -> Expr:
        """The processor would end the process at a zero, and at the lowest integer over -1."""
        result: Expr = op(operator, x, y)
        if kind(self.dtype) == "i":
            result = choose(self._is(y, "==", -1), by_minus_one, result)
        return choose(self._is(y, "==", 0), self._n(0), result)

    def fmod(self, x: Expr, y: Expr) -> Expr:
        return op("fmod", x, y) if kind(self.dtype) == "f" else self._divided("%", x, y, self._n(0))

    def remainder(self, x: Expr, y: Expr) -> Expr:
        if kind(self.dtype) != "f":
            return self._divided("mod", x, y, self._n(0))
        rest = op("fmod", x, y)
        exact = choose(self._crosses(rest, y), op("+", rest, y), rest)
        exact = choose(self._is(rest, "==", 0), op("copysign", self._n(0), y), exact)
        # `fmod` is slow, and most values in a periodic box are inside it.
        return choose(op("and", self._is(x, ">", 0), op("<", x, y)), x, exact)

    def _crosses(self, rest: Expr, y: Expr) -> Expr:
        return op("and", self._is(rest, "!=", 0), op("!=", self._is(y, "<", 0), self._is(rest, "<", 0)))

    def floor_divide(self, x: Expr, y: Expr) -> Expr:
        if kind(self.dtype) != "f":
            return self._divided("//", x, y, op("neg", x))
        if self.dtype == "float16":
            return op("float16", _Formulas("float32").floor_divide(op("float32", x), op("float32", y)))
        rest = op("fmod", x, y)
        whole = op("-", op("/", op("-", x, rest), y), op(self.dtype, self._crosses(rest, y)))
        lower = op("floor", whole)
        rounded: Expr = op("+", lower, op(self.dtype, self._is(op("-", whole, lower), ">", 0.5)))
        rounded = choose(self._is(whole, "==", 0), op("copysign", self._n(0), op("/", x, y)), rounded)
        return choose(self._is(y, "==", 0), op("/", x, y), rounded)

    def _shifted(self, operator: str, x: Expr, count: Expr, beyond: Expr) -> Expr:
        inside = choose(self._is(count, "<", 8 * itemsize(self.dtype)), op(operator, x, count), beyond)
        return choose(self._is(count, "<", 0), beyond, inside) if kind(self.dtype) == "i" else inside

    def left_shift(self, x: Expr, count: Expr) -> Expr:
        return self._shifted("<<", x, count, self._n(0))

    def right_shift(self, x: Expr, count: Expr) -> Expr:
        sign = op(">>", x, self._n(8 * itemsize(self.dtype) - 1)) if kind(self.dtype) == "i" else self._n(0)
        return self._shifted(">>", x, count, sign)
