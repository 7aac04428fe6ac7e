"""The dtype of an expression, and casts from one dtype to another."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from hotloop.tree.dtypes import complex_of, component, holds, itemsize, kind, scalar_type
from hotloop.tree.expr import Const, Expr, Load, Name, is_cast, op
from hotloop.tree.nodes import Array
from hotloop.tree.operators import MIXED, OPERATORS

_OF_CONSTANTS = {bool: "bool", int: "int64", float: "float64", complex: "complex128"}


class Declarations(Protocol):
    @property
    def arrays(self) -> Mapping[str, Array]: ...
    @property
    def symbols(self) -> Mapping[str, str]: ...


@dataclass(frozen=True)
class Declared:
    arrays: Mapping[str, Array]
    symbols: Mapping[str, str]


def read_as(dtype: str) -> str:
    """The type of a symbol in expressions. Sizes of every integer type compute in 64 bits."""
    return "int64" if kind(dtype) in "iu" else dtype


def dtype_of(expr: Expr, tables: Declarations) -> str:
    match expr:
        case Const(value):
            return _OF_CONSTANTS[type(value)]
        case Name(name):
            return read_as(tables.symbols.get(name, "int64"))
        case Load(array):
            return tables.arrays[array].dtype
    result = OPERATORS[expr.op].result
    if result in ("cast", "bool"):
        return expr.op if result == "cast" else "bool"
    dtype = dtype_of(expr.args[-1 if expr.op in ("if", "where") else 0], tables)
    if expr.op in MIXED and kind(dtype) == "f":
        return dtype_of(expr.args[1], tables)
    return dtype if result == "same" else component(dtype) if result == "component" else complex_of(dtype)


def is_integer(expr: Expr, tables: Declarations) -> bool:
    return kind(dtype_of(expr, tables)) in "iu"


def value_of(expr: Expr) -> Any:
    """A constant of any type as a NumPy scalar, or None for another expression."""
    if isinstance(expr, Const):
        return scalar_type(_OF_CONSTANTS[type(expr.value)])(expr.value)
    return _cast_value(expr.op, value_of(expr.args[0])) if is_cast(expr) else None


def _cast_value(dtype: str, value: Any) -> Any:
    if value is None:
        return None
    if kind(dtype) in "iu" and value.dtype.kind not in "biu":
        limits = np.iinfo(dtype)
        if not limits.min - 1 < float(value.real) < limits.max + 1:
            return None
    with np.errstate(all="ignore"):
        return OPERATORS[dtype].compute(value)


def number(value: complex, dtype: str) -> Expr:
    """The constant of a type that is nearest to `value`. Integers wrap around."""
    if kind(dtype) in "iu":
        value = (int(value.real) + 2**63) % 2**64 - 2**63
    return _literal(_cast_value(dtype, value_of(Const(value))), dtype)


def _literal(value: Any, dtype: str) -> Expr:
    plain = value.astype("int64").item() if dtype == "uint64" else value.item()
    if dtype == "float32" and math.isfinite(plain) and np.float32(short := float(str(value))) == value:
        plain = short
    return Const(plain) if dtype in _OF_CONSTANTS.values() else op(dtype, Const(plain))


def converted(value: Expr, dtype: str, tables: Declarations) -> Expr:
    """`value` as a `dtype`, with no cast that changes nothing."""
    while is_cast(value):
        inner = dtype_of(value.args[0], tables)
        is_wrapped = {kind(inner), kind(value.op), kind(dtype)} <= {"i", "u"}
        if not (holds(value.op, inner) or (is_wrapped and itemsize(dtype) <= itemsize(value.op))):
            break
        value = value.args[0]
    if (known := _cast_value(dtype, value_of(value))) is not None:
        return _literal(known, dtype)
    return value if dtype_of(value, tables) == dtype else op(dtype, value)


def narrowest(expr: Expr, tables: Declarations) -> Expr:
    """`expr` without the casts around it that keep every value."""
    while is_cast(expr) and holds(expr.op, dtype_of(expr.args[0], tables)):
        expr = expr.args[0]
    return expr


def truth(value: Expr, tables: Declarations) -> Expr:
    """Whether `value` is not zero."""
    value = narrowest(value, tables)
    dtype = dtype_of(value, tables)
    if dtype == "bool" or dtype == "bfloat16" or value_of(value) is not None:
        return converted(value, "bool", tables)
    return op("!=", value, number(0, dtype))
