"""What an expression in DaCe's Python means, once DaCe has turned it into C++."""

import math
import operator
from collections.abc import Callable, Sequence

from hotloop.tree.dtypes import DTYPES, component, kind
from hotloop.tree.expr import Const, Expr, Op, UnsupportedError, op
from hotloop.tree.operators import FUNCTIONS
from hotloop.tree.promotion import Promotion, Typed
from hotloop.tree.types import number, value_of

OWN_NAMES = frozenset(("mod", "ceil_div", "muladd", "minimum", "maximum", "complex")) | {
    "popcount",
    "leading_zeros",
    "trailing_zeros",
}
"""Operators that DaCe knows under other names, if at all. A function of this name is the user's."""

_NAMES = {
    "int": "int32", "float": "float32", "double": "float64", "bool_": "bool",
    "py_floor": "//", "sign_numpy_2": "sign", "nearbyint": "rint", "IfExpr": "if", "ipow": "**",
    "bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^", "bitwise_invert": "~",
    "left_shift": "<<", "right_shift": ">>", "And": "and", "AND": "and", "Or": "or", "OR": "or",
    "Eq": "==", "Ne": "!=", "Lt": "<", "Le": "<=", "Gt": ">", "Ge": ">=",
    "hotloop_abs": "abs", "hotloop_min": "minimum", "hotloop_max": "maximum", "hotloop_fma": "muladd",
}  # fmt: skip
BUILTINS = {
    "popcount": "__builtin_popcountll", "leading_zeros": "__builtin_clzll",
    "trailing_zeros": "__builtin_ctzll",
}  # fmt: skip
_FROM_BUILTINS = {builtin: name for name, builtin in BUILTINS.items()}
_OF_LIBM = {*FUNCTIONS, "fabs", "nearbyint"}
_FOLDED: dict[str, Callable[..., complex]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "neg": operator.neg,
}  # fmt: skip


def _folded(expr: Expr) -> complex | None:
    """An exponent that DaCe computes itself, as Python does."""
    if not isinstance(expr, Op):
        return expr.value if isinstance(expr, Const) else None
    args = [_folded(arg) for arg in expr.args]
    if None in args or (expr.op == "/" and not args[1]):
        return None
    if (dtype := expr.op.removeprefix("dace.")) in DTYPES and len(args) == 1:
        known = value_of(op(dtype, Const(args[0] or 0)))
        return None if known is None else known.item()
    return _FOLDED[expr.op](*args) if expr.op in _FOLDED else None


class Dialect(Promotion):
    def constant(self, expr: Const) -> Typed:
        if type(expr.value) is int and 2**31 <= expr.value < 2**32:
            return Typed(number(expr.value, "uint32"), "uint32")
        if type(expr.value) is float and not math.isfinite(expr.value):
            return Typed(number(expr.value, "float32"), "float32")
        return super().constant(expr)

    def value(self, expr: Expr) -> Typed:
        if not (isinstance(expr, Op) and expr.op == "**"):
            return super().value(expr)
        base, exponent = self.value(expr.args[0]), _folded(expr.args[1])
        if exponent is None or exponent.imag or not math.isfinite(power := exponent.real):
            return self.apply("math.pow", [base, self.value(expr.args[1])])
        if (power >= 0 or isinstance(expr.args[1], Const)) and (power % 1 == 0 or abs(power) == 0.5):
            if power == 0:
                return self.constant(Const(1))
            count = self.constant(Const(int(abs(power))))
            result = self.apply("math.sqrt", [base]) if power % 1 else self.apply("ipow", [base, count])
            return result if power > 0 else self.apply("reciprocal", [result])
        given = self.value(expr.args[1])
        return self.apply(
            "math.pow", [base, given if kind(given.ctype) != "i" or power < 0 else self._real(power)]
        )

    def _real(self, value: float) -> Typed:
        return Typed(Const(float(value)), "float64")

    def apply(self, name: str, args: Sequence[Typed]) -> Typed:
        module, _, name = name.rpartition(".")
        if module not in ("", "dace", "math", "cmath", "dace.math", "dace.cmath") or not args:
            raise UnsupportedError(f"function {module}.{name}")
        name, first = name.removeprefix("simd_"), args[0]
        is_complex = any(kind(arg.ctype) == "c" for arg in args)
        if name == "pow" and module and len(args) == 2:
            is_whole = kind(first.ctype) in "biu" and kind(args[1].ctype) == "i"
            return super().apply("**", [self.cast(first, "float64") if is_whole else first, args[1]])
        if name in _OF_LIBM or name.removesuffix("f") in _OF_LIBM:
            # A bare name is C's function, which computes in double. DaCe's own keeps the operand's type.
            dtype = "float64" if name in _OF_LIBM else "float32"
            name = name if name in _OF_LIBM else name[:-1]
            if not (module or is_complex):
                args = [arg if name == "ldexp" and n else self.cast(arg, dtype) for n, arg in enumerate(args)]
            result = super().apply("abs" if name == "fabs" else _NAMES.get(name, name), args)
            return self.cast(result, first.ctype) if module else result
        return self._special(name, args) or super().apply(_NAMES.get(name, name), args)

    def _special(self, name: str, args: Sequence[Typed]) -> Typed | None:
        def like(value: float) -> Typed:
            return Typed(number(value, component(args[0].ctype)), component(args[0].ctype))

        match name, args:
            case "complex64" | "complex128", [_, _]:
                parts = [self.cast(arg, component(name)) for arg in args]
                real, imaginary = (value_of(part.expr) for part in parts)
                if real is not None and imaginary is not None:
                    return Typed(number(complex(real, imaginary), name), name)
                return super().apply("complex", parts)
            case "%", [a, b] if "f" in (kind(a.ctype), kind(b.ctype)):
                return super().apply("fmod", args)
            case "hotloop_rounded", [a]:
                return a
            case "reciprocal", [a]:
                return self.cast(super().apply("/", [like(1), a]), a.ctype)
            case "deg2rad" | "rad2deg", [a]:
                above, below = (self._real(math.pi), like(180))[:: 1 if name == "deg2rad" else -1]
                return self.cast(super().apply("/", [super().apply("*", [a, above]), below]), a.ctype)
            case "np_float_pow", [a, _]:
                dtype = "complex128" if kind(a.ctype) == "c" else "float64"
                return super().apply("pow", [self.cast(arg, dtype) for arg in args])
            case "conj" | "real", [a] if kind(a.ctype) != "c":
                return a
            case "sgn" | "iround" | "ifloor", [a]:
                inner = {"sgn": "sign", "iround": "round", "ifloor": "floor"}[name]
                return self.cast(super().apply(inner, args), "int32")
            case _, [a] if name in _FROM_BUILTINS:
                return self.cast(super().apply(_FROM_BUILTINS[name], [self.cast(a, "uint64")]), "int32")
        return None
