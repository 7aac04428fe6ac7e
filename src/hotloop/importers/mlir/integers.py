"""MLIR's signless, wrapping integer arithmetic in C++ terms.

Where the operands' spans show that nothing wraps and no sign matters, the result is the plain expression,
which dependence analysis can read.
"""

import operator
from collections.abc import Callable

from hotloop.importers.mlir.values import INDEX_RANGE, Scalar, bits, constant, limits
from hotloop.tree.affine import simplify
from hotloop.tree.expr import ONE, ZERO, Const, Expr, Load, cast, loads, op

_PYTHON: dict[str, Callable[[int, int], int]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "min": min, "max": max,
}  # fmt: skip
_ON_BITS = {"+": "!=", "-": "!=", "*": "and", "&": "and", "|": "or", "^": "!="}


def signed(a: Scalar) -> Scalar:
    """A true i1 is -1."""
    return Scalar(op("-", ZERO, cast("int32", a.expr)), "int32", (-1, 0)) if a.dtype == "bool" else a


def unsigned(a: Scalar) -> Expr:
    """The value read as unsigned, in a C++ type of at least 32 bits that does not turn into an int."""
    width = bits(a.dtype)
    return cast(f"uint{max(width, 32)}", cast(f"uint{width}", a.expr) if 1 < width < 32 else a.expr)


def wrapped(expr: Expr, dtype: str) -> Scalar:
    """The low bits of a C++ integer."""
    return Scalar(op("!=", op("&", expr, ONE), ZERO) if dtype == "bool" else cast(dtype, expr), dtype)


def _wrapped_constant(value: int, dtype: str) -> Scalar:
    low, high = limits(dtype)
    return constant((value - low) % (high - low + 1) + low, dtype)


def arithmetic(symbol: str, a: Scalar, b: Scalar, exact: bool = True) -> Scalar:
    """`+`, `-` or `*`. `exact` is the promise that it does not overflow."""
    if a.dtype == "bool":
        return Scalar(op(_ON_BITS[symbol], a.expr, b.expr), "bool")
    corners = [_PYTHON[symbol](x, y) for x in a.span for y in b.span]
    low, high = min(corners), max(corners)
    if a.span[0] == a.span[1] and b.span[0] == b.span[1]:
        return _wrapped_constant(low, a.dtype)
    least, greatest = limits(a.dtype)
    if not exact and not least <= low <= high <= greatest:
        return wrapped(op(symbol, unsigned(a), unsigned(b)), a.dtype)
    expr: Expr = op(symbol, a.expr, b.expr)
    if a.dtype == "int64" and not loads(expr):
        if a.known and b.known and not -(2**31) <= low <= high < 2**31 and max(-low, high) < 2**40:
            # DaCe may declare a loop variable as an int.
            expr = op(symbol, cast("int64", a.expr), b.expr)
        else:
            expr = simplify(expr)
    return Scalar(expr, a.dtype, (max(low, least), min(high, greatest)))


def bitwise(symbol: str, a: Scalar, b: Scalar) -> Scalar:
    if a.dtype == "bool":
        negation = symbol == "^" and b.expr == Const(True)
        return Scalar(op("not", a.expr) if negation else op(_ON_BITS[symbol], a.expr, b.expr), "bool")
    masks = [x.span[1] for x in (a, b) if x.natural]
    known = (0, min(masks)) if symbol == "&" and masks else None
    return Scalar(op(symbol, full_width(a) if _literals(a, b) else a.expr, b.expr), a.dtype, known)


def _literals(*values: Scalar) -> bool:
    return all(isinstance(value.expr, Const) for value in values)


def full_width(a: Scalar) -> Expr:
    """For an i64, an expression that has 64 bits in C++ too: a small literal has 32."""
    return cast("int64", a.expr) if a.dtype == "int64" and not isinstance(a.expr, Load) else a.expr


def extreme(name: str, a: Scalar, b: Scalar, is_signed: bool = True) -> Scalar:
    """`min` or `max`."""
    if a.dtype == "bool":
        return Scalar(op("or" if (name == "max") != is_signed else "and", a.expr, b.expr), "bool")
    if not is_signed and not (a.natural and b.natural):
        return wrapped(op(name, unsigned(a), unsigned(b)), a.dtype)
    low, high = (_PYTHON[name](x, y) for x, y in zip(a.span, b.span, strict=True))
    return constant(low, a.dtype) if low == high else Scalar(op(name, a.expr, b.expr), a.dtype, (low, high))


def divide(kind: str, a: Scalar, b: Scalar, is_signed: bool = True) -> Scalar:
    """`kind` is `/` or `%`, which truncate, or `floor`, `ceil` or `mod`, whose result is not negative."""
    if a.dtype == "bool":
        return constant(0, "bool") if kind in ("%", "mod") else a
    if a.natural and b.natural:
        if kind == "ceil" and a.span[1] + b.span[1] <= min(limits(a.dtype)[1], INDEX_RANGE[1]):
            a, kind = arithmetic("+", a, arithmetic("-", b, constant(1, b.dtype))), "/"
        if kind != "ceil":
            return _divide_naturals("%" if kind in ("%", "mod") else "/", a, b)
    x, y = (full_width(a), b.expr) if is_signed else (unsigned(a), unsigned(b))
    if kind == "ceil":
        result = op("+", op("//", x, y), cast("int32", op("!=", op("%", x, y), ZERO)))
    else:
        result = op("//" if kind == "floor" else kind, x, y)
    known = None
    if b.span[0] > 0 and (kind == "mod" or (kind == "%" and not is_signed)):
        known = (0, b.span[1] - 1)
    elif b.span[0] > 0 and is_signed:
        known = (min(a.span[0], 0), max(a.span[1], 0))
    # The cast also keeps this division away from SymPy, whose rounding is not C's.
    return Scalar(cast(a.dtype, result), a.dtype, known)


def _divide_naturals(symbol: str, a: Scalar, b: Scalar) -> Scalar:
    (low, high), (least, greatest) = a.span, (max(b.span[0], 1), max(b.span[1], 1))
    if symbol == "%" and high < least:
        return a
    if symbol == "/" and greatest == 1:
        return a
    span = (low // greatest, high // least) if symbol == "/" else (0, min(high, greatest - 1))
    if _literals(a, b) and symbol == "%":
        span = (low % least, low % least)
    if span[0] == span[1]:
        return constant(span[0], a.dtype)
    return Scalar(op(symbol, a.expr, b.expr), a.dtype, span)


def shift(kind: str, a: Scalar, b: Scalar, exact: bool) -> Scalar:
    """`kind` is `shli`, `shrsi` or `shrui`."""
    if a.dtype == "bool":
        return a
    if isinstance(b.expr, Const) and 0 <= b.span[0] < 31 and not loads(a.expr) and bits(a.dtype) >= 32:
        power = constant(2 ** b.span[0], a.dtype)
        if kind == "shli":
            return arithmetic("*", a, power, exact)
        if a.natural:
            return divide("/", a, power)
    if kind == "shrsi":
        return Scalar(op(">>", full_width(a), b.expr), a.dtype)
    return wrapped(op("<<" if kind == "shli" else ">>", unsigned(a), b.expr), a.dtype)


def compare(symbol: str, a: Scalar, b: Scalar, is_signed: bool = True) -> Scalar:
    if symbol in ("==", "!=") or (a.natural and b.natural and a.dtype != "bool"):
        return Scalar(op(symbol, a.expr, b.expr), "bool")
    sides = (signed(a).expr, signed(b).expr) if is_signed else (unsigned(a), unsigned(b))
    return Scalar(op(symbol, *sides), "bool")


def resize(a: Scalar, dtype: str, is_signed: bool = True) -> Scalar:
    """Extends or truncates."""
    if not is_signed and bits(dtype) > bits(a.dtype) and (a.dtype == "bool" or not a.natural):
        return Scalar(cast(dtype, unsigned(a)), dtype, (0, 2 ** bits(a.dtype) - 1))
    narrow, a = bits(a.dtype) < bits(dtype), signed(a)
    if a.span[0] == a.span[1]:
        return _wrapped_constant(a.span[0], dtype)
    if dtype == "bool" or not limits(dtype)[0] <= a.span[0] <= a.span[1] <= limits(dtype)[1]:
        return wrapped(a.expr, dtype)
    widen = narrow and dtype == "int64" and loads(a.expr)
    return Scalar(cast(dtype, a.expr) if widen else a.expr, dtype, a.span)
