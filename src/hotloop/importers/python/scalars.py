"""Numbers as expressions, and their conversions."""

import math
from typing import Any

import numpy as np

from hotloop.importers.python.builder import Builder
from hotloop.importers.python.sizes import SMALL
from hotloop.importers.python.values import (
    NumberType,
    Scalar,
    Unsupported,
    View,
    describe,
    dtype_name,
    type_of,
)
from hotloop.tree.affine import constant
from hotloop.tree.dtypes import component, kind
from hotloop.tree.expr import Const, Expr, Name, loads, op, uncast
from hotloop.tree.types import converted, dtype_of, number

INT, FLOAT, BOOL = (NumberType(dtype, weak=True) for dtype in ("int64", "float64", "bool"))


def expr_of(value: Any) -> Expr:
    """Of the value's own type."""
    if isinstance(value, Scalar):
        return value.expr
    own = type_of(value)
    if type(value) is int and not -(2**63) <= value < 2**63:
        raise Unsupported("an integer does not fit 64 bits")
    return number(value.item() if isinstance(value, np.generic) else value, own.dtype)


def scalar(b: Builder, expr: Expr, own: NumberType | None = None) -> Scalar:
    return Scalar(b.snapshot(expr), own or NumberType(dtype_of(expr, b)))


def integer(b: Builder, size: Expr) -> Scalar | int:
    """A size as a Python integer."""
    size = b.sizes.normal(size)
    return Scalar(size, INT) if (known := constant(size)) is None else known


def cast(b: Builder, expr: Expr, dtype: str) -> Expr:
    """As `astype` does."""
    old = dtype_of(expr, b)
    if kind(old) not in "fc" or kind(dtype) not in "iu" or dtype in ("int32", "int64"):
        return converted(expr, dtype, b)
    signed = op(dtype, converted(expr, "int64", b))  # A negative number then wraps around.
    if dtype != "uint64":
        return signed
    return op("if", op("<", converted(expr, "float64", b), Const(0.0)), signed, converted(expr, dtype, b))


def adopted(b: Builder, value: Any, dtype: str) -> Expr:
    """A number as an operand of this type. A Python integer has to fit."""
    own = type_of(value)
    if own == INT and not isinstance(value, Scalar) and (kind(dtype) not in "iu" or dtype == "uint64"):
        try:
            with np.errstate(all="ignore"):
                return expr_of(np.dtype(dtype).type(value))
        except OverflowError:
            b.raises("OverflowError")
    if own == INT and kind(dtype) in "iu" and dtype != "int64":
        limits, expr = np.iinfo(dtype), expr_of(value)
        claim = op(
            "and", op(">=", expr, Const(int(limits.min))), op("<=", expr, Const(min(limits.max, 2**63 - 1)))
        )
        b.require(claim, OverflowError, f"Python integer out of bounds for {dtype}")
    return cast(b, expr_of(value), dtype)


def truncated(b: Builder, value: Expr, dtype: str = "int64") -> Expr:
    """A float as `int` converts it."""
    limits, wide = np.iinfo(dtype), converted(value, "float64", b)
    b.fail_if(op("!=", wide, wide), ValueError, "cannot convert float NaN to integer")
    outside = op("or", op("<=", wide, Const(limits.min - 1.0)), op(">=", wide, Const(limits.max + 1.0)))
    b.fail_if(outside, OverflowError, f"a float does not fit {dtype}")
    return converted(value, dtype, b)


def stored(b: Builder, value: Any, dtype: str) -> Expr:
    """A number as an assignment to an array of this type converts it."""
    own = type_of(value)
    if kind(own.dtype) == "c" and kind(dtype) not in "cb":
        raise Unsupported("a complex number is stored in a real array")
    if not isinstance(value, Scalar):
        try:
            with np.errstate(all="ignore"):
                (cell := np.empty(1, dtype))[0] = value
        except (OverflowError, ValueError) as error:
            b.raises(type(error).__name__)
        return expr_of(cell[0])
    if kind(own.dtype) == "f" and (kind(dtype) == "i" or (own.weak and kind(dtype) == "u")):
        return truncated(b, value.expr, dtype)
    if kind(own.dtype) in "iu" and kind(dtype) == "i" and not np.can_cast(own.dtype, dtype):
        if own.dtype == "uint64":
            b.fail_if(
                op(">", value.expr, number(2**63 - 1, "uint64")), OverflowError, "int too big to convert"
            )
        value = Scalar(converted(value.expr, "int64", b), INT)
    return adopted(b, value, dtype)


def is_integer(value: Any) -> bool:
    if isinstance(value, Scalar):
        return kind(value.dtype) in "iu"
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def index_of(b: Builder, value: Any) -> Expr:
    """An integer as an index or a size."""
    if isinstance(value, View) and not value.shape:
        b.twins.read(value.element.array)
        value = scalar(b, value.element)
    if not is_integer(value):
        raise Unsupported(f"{describe(value)} is used as an integer")
    if not isinstance(value, Scalar):
        return expr_of(int(value))
    if value.source and b.sizes.is_fixed(uncast(value.expr)):
        return b.sizes.normal(uncast(value.expr))
    if value.dtype == "uint64":
        return b.symbol(op("int64", op("min", b.snapshot(value.expr), number(2**63 - 1, "uint64"))))
    return b.sizes.normal(b.symbol(converted(value.expr, "int64", b)))


def known(b: Builder, value: Any) -> Any:
    """The value of an option such as an axis. The kernel is then only for calls with that value."""
    if isinstance(value, tuple | list):
        return (tuple if isinstance(value, tuple) else list)(known(b, item) for item in value)
    if not isinstance(value, Scalar | View):
        return value
    if is_integer(value) and (found := b.sizes.constant(index_of(b, value))) is not None:
        return found
    if (
        isinstance(value, Scalar)
        and value.source
        and math.isfinite(abs(found := b.entry.value(value.source)))
    ):
        b.entry.guard(f"{value.source} == {source_of(b, found)}")
        return found
    raise Unsupported("an option, such as an axis or a step, depends on the data")


def source_of(b: Builder, value: Any) -> str | None:
    """The Python that gives a number before the kernel runs."""
    if isinstance(value, Scalar):
        if (
            not value.source
            and value.dtype == "int64"
            and not loads(value.expr)
            and b.sizes.is_fixed(value.expr)
        ):
            return f"{'np.int64' * (not value.type.weak)}({b.sizes.text(value.expr)})"
        return value.source
    if isinstance(value, np.number | np.bool):
        return f"np.{dtype_name(value.dtype)}({source_of(b, value.item())})"
    if type(value) is complex:
        return f"complex({source_of(b, value.real)}, {source_of(b, value.imag)})"
    if type(value) is float and not math.isfinite(value):
        return f"float('{value}')"
    return f"({value!r})" if type(value) in (bool, int, float) else None


def derived(b: Builder, form: str, *operands: Any) -> Any:
    """The launcher computes what needs no array, exactly as the function would. None if it cannot."""
    sources = [source_of(b, each) for each in operands]
    if None in sources:
        return None
    try:
        name = b.entry.define(form.format(*sources))
    except (ArithmeticError, ValueError, TypeError):
        return None
    return passed_number(b, name, "c")


def passed_number(b: Builder, name: str, stem: str) -> Any:
    """The number in one of the launcher's variables."""
    value = b.entry.value(name)
    exact = f"np.{value.dtype.type.__name__}" if isinstance(value, np.generic) else type(value).__name__
    b.entry.guard(f"type({name}) is {exact}")
    own = type_of(value)
    if own.dtype == "bool":
        return type(value)(b.entry.decide(name))

    def symbol(text: str, dtype: str) -> Name:
        variable = name if text == name else b.entry.define(text)
        found = next((key for key, each in b.passed.items() if each == variable), None) or b.fresh(stem)
        b.symbols[found], b.passed[found] = dtype, variable
        return Name(found)

    if kind(own.dtype) == "c":
        parts = (
            converted(symbol(f"{name}.{part}", "float64"), component(own.dtype), b)
            for part in ("real", "imag")
        )
        return Scalar(op("complex", *parts), own, name)
    if kind(own.dtype) == "f":
        return Scalar(converted(symbol(name, "float64"), own.dtype, b), own, name)
    if own.weak and abs(value) >= SMALL and not b.entry.decide(f"{-(2**63)} <= {name} < {2**63}"):
        raise Unsupported("an integer does not fit 64 bits")
    whole = symbol(name if own.weak else f"int({name})", "int64")
    if b.entry.decide(f"{-SMALL} < {b.passed[whole.id]} < {SMALL}"):
        b.sizes.fixed[whole.id] = b.passed[whole.id]
    return Scalar(converted(whole, own.dtype, b), own, name)


def nonzero(b: Builder, expr: Expr) -> Expr:
    dtype = dtype_of(expr, b)
    return expr if dtype == "bool" else op("!=", expr, number(0, dtype))
