"""Remainders and whole quotients of arrays, for which the processor has no SIMD instructions.

A division of floats gives them exactly, unless an operand is huge or not finite. Then a second pass follows.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from hotloop.importers.python.arrays import at, elementwise, loops, order_of, put
from hotloop.importers.python.builder import Builder
from hotloop.importers.python.values import View
from hotloop.tree.dtypes import kind
from hotloop.tree.expr import Const, Expr, op
from hotloop.tree.nodes import If
from hotloop.tree.types import number, value_of

_LARGEST_QUOTIENT = {"float64": 2.0**50, "float32": 2.0**21}
_LARGEST_INTEGER = 2.0**50


def has_shortcut(name: str, dtype: str, divisor: Any) -> bool:
    if dtype in _LARGEST_QUOTIENT:
        return name == "remainder"
    known = None if isinstance(divisor, View) else value_of(divisor)
    # The compiler divides by a constant without a division, though in SIMD only below 64 bits.
    is_cheap = known is not None and (dtype != "int64" or int(known).bit_count() == 1)
    return name in ("remainder", "floor_divide") and dtype in ("int32", "int64") and not is_cheap


def divided(b: Builder, name: str, dtype: str, operands: list[Any], exact: Callable[..., Expr]) -> View:
    """`operands` are arrays or expressions of this type."""
    quick = _of_floats if kind(dtype) == "f" else partial(_of_integers, name)
    result, is_usual = (elementwise(b, operands, partial(each, dtype)) for each in (quick, _is_usual))
    order, result.selection = order_of([result], result.ndim), None
    b.assign(count := b.variable("unusual", "int64"), Const(0))
    with loops(b, result.shape, order) as index:
        b.assign(count, op("+", count, op("int64", op("not", at(b, is_usual, index)))))
    with b.nested() as body:
        slow = elementwise(b, operands, exact)
        with loops(b, result.shape, order) as index:
            put(b, result, index, at(b, slow, index))
    b.emit(If(op(">", count, Const(0)), tuple(body)))
    return result


def _is_usual(dtype: str, x: Expr, y: Expr) -> Expr:
    if kind(dtype) == "f":
        is_small = op("<", op("abs", x), op("*", op("abs", y), number(_LARGEST_QUOTIENT[dtype], dtype)))
        return op("&", is_small, op("<", op("abs", y), number(1e30, dtype)))
    x, y = (op("abs", op("float64", each)) for each in (x, y))
    return op("&", op("<", op("+", x, y), Const(_LARGEST_INTEGER)), op(">", y, Const(0.0)))


def _of_floats(dtype: str, x: Expr, y: Expr) -> Expr:
    zero = number(0, dtype)
    rest = op("fma", op("neg", op("floor", op("/", x, y))), y, x)
    # The quotient may have been rounded up to a whole number.
    rest = op(
        "where", op("<", op("*", rest, op("copysign", number(1, dtype), y)), zero), op("+", rest, y), rest
    )
    return op("copysign", rest, y)


def _of_integers(name: str, dtype: str, x: Expr, y: Expr) -> Expr:
    quotient = op("floor", op("/", op("float64", x), op("float64", y)))
    whole = op("int64", op("where", _is_usual(dtype, x, y), quotient, Const(0.0)))
    whole = whole if dtype == "int64" else op(dtype, whole)
    return whole if name == "floor_divide" else op("-", x, op("*", whole, y))
