"""The C++ type of an expression, where it is certain."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np

from hotloop.tree.expr import Const, Expr, Load, Name, cast
from hotloop.tree.nodes import Array

_TESTS = frozenset(("<", "<=", ">", ">=", "==", "!=", "and", "or", "not"))
_PROMOTING = frozenset(
    ("+", "-", "*", "/", "%", "//", "PyMod", "int_ceil", "&", "|", "^", "neg", "min", "max")
)
_FLOAT_FUNCTIONS = frozenset(("exp", "log", "sqrt", "sin", "cos", "tan", "tanh"))


class Declarations(Protocol):
    @property
    def arrays(self) -> Mapping[str, Array]: ...
    @property
    def symbols(self) -> Mapping[str, str]: ...


def dtype_of(expr: Expr, tables: Declarations) -> str | None:
    match expr:
        case Const(bool()):
            return "bool"
        case Const(int(value)):
            return "int32" if abs(value) < 2**31 else "int64" if 2**32 <= abs(value) < 2**63 else None
        case Const(value):
            return "float64" if isinstance(value, float) else "complex128"
        case Name(name):
            return tables.symbols.get(name, "int64")
        case Load(array):
            return tables.arrays[array].dtype
    if expr.op in _TESTS:
        return "bool"
    if expr.op.startswith("dace.") and hasattr(np, expr.op[5:]):
        return np.dtype(getattr(np, expr.op[5:])).name
    found = {dtype_of(arg, tables) for arg in (expr.args[1:] if expr.op == "if" else expr.args)}
    if found in ({"float32"}, {"float64"}):
        if expr.op in ("abs", "hotloop_abs"):
            return found.pop()
        # A bare name is C's function, which computes in double; one that ends in `f` is its float twin.
        if (name := expr.op.removeprefix("simd_")).removesuffix("f") in _FLOAT_FUNCTIONS:
            return "float64" if name in _FLOAT_FUNCTIONS else "float32"
    if (
        expr.op == "**"
        and dtype_of(expr.args[0], tables) in found & {"float32", "float64"}
        and len(found) == 1
    ):
        return found.pop()
    if expr.op.removeprefix("hotloop_") in _PROMOTING or expr.op == "if":
        ranks = ("int32", "int64", "float32", "float64")
        if found <= set(ranks):
            return next(dtype for dtype in reversed(ranks) if dtype in found)
        return found.pop() if found in ({"complex64"}, {"complex128"}) else None
    return None


def converted(value: Expr, dtype: str, tables: Declarations) -> Expr:
    """`value` as it is after being stored in a variable of `dtype`."""
    return value if dtype_of(value, tables) == dtype else cast(dtype, value)


def is_integer(expr: Expr, tables: Declarations) -> bool:
    dtype = dtype_of(expr, tables)
    if dtype is None and not isinstance(expr, Const | Name | Load):
        arithmetic = expr.op in _PROMOTING or expr.op in ("**", "<<", ">>")
        return arithmetic and all(is_integer(arg, tables) for arg in expr.args)
    return dtype is not None and "int" in dtype
