"""Python's own arithmetic on its numbers, which raises where NumPy would give an infinity or wrap around."""

import cmath
import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from hotloop.importers.python.arrays import item
from hotloop.importers.python.builder import Builder
from hotloop.importers.python.formulas import COMPARISONS, formula
from hotloop.importers.python.mixed import NUMPY, RANKS, rank_of, widest
from hotloop.importers.python.registry import PRIMITIVES
from hotloop.importers.python.scalars import (
    FLOAT,
    INT,
    cast,
    derived,
    expr_of,
    integer,
    scalar,
    truncated,
)
from hotloop.importers.python.sizes import at_most, below
from hotloop.importers.python.ufuncs import apply, exponent
from hotloop.importers.python.values import NumberType, Scalar, Unsupported, View, is_known, type_of
from hotloop.tree.affine import add, constant, mul, simplify, sub
from hotloop.tree.dtypes import kind
from hotloop.tree.expr import ZERO, Const, Expr, loads, op
from hotloop.tree.types import dtype_of, number, value_of

_OVERFLOW = "a Python integer needs more than 64 bits, which compiled code does not have"
_LARGEST = 9.2e18
_EXACT: dict[str, Callable[..., Expr]] = {
    "add": add,
    "subtract": sub,
    "multiply": mul,
    "negative": partial(sub, 0),
}
_SHIFTS = {"left_shift": 1, "right_shift": -1}


def on_sizes(b: Builder, name: str, values: list[Any]) -> Any:
    """The result as an expression of sizes and loop variables, if it is one. Otherwise None."""
    types = [type_of(each) for each in values]
    if any(own.dtype != "int64" or own.maybe for own in types) or any(
        is_known(n) and abs(n) >= 2**62 for n in values
    ):
        return None
    args, sizes, weak = [expr_of(each) for each in values], b.sizes, all(own.weak for own in types)
    if any(map(loads, args)):
        return None
    if name in COMPARISONS:
        test = op(COMPARISONS[name], *map(sizes.normal, args))
        if constant(difference := sizes.normal(sub(*args))) is not None:
            test = op(test.op, difference, ZERO)
        if sizes.is_fixed(test):
            return (bool if weak else np.bool)(sizes.decide(test))
        return Scalar(test, NumberType("bool", weak))
    if name in _EXACT:
        result = _EXACT[name](*args)
    elif name in ("floor_divide", "remainder") and sizes.holds(at_most(1, args[1])):
        result = simplify(op("//", *args)) if name == "floor_divide" else modulo(b, *args)
    elif name == "absolute":
        result = simplify(op("max", args[0], sub(0, args[0])))
    else:
        return None
    if not sizes.fits(result):
        return None
    found = integer(b, result)
    return (
        found
        if weak
        else np.int64(found)
        if isinstance(found, int)
        else Scalar(found.expr, NumberType("int64"))
    )


def modulo(b: Builder, index: Expr, size: Expr) -> Expr:
    """For a positive size. A neighbour across a periodic boundary needs no division."""
    if not b.sizes.is_fixed(index) and not 0 < (constant(size) or 0) <= 8:
        inside = [b.sizes.holds(claim) for claim in (at_most(0, index), below(index, size))]
        if all(inside):
            return index
        if inside[0] and b.sizes.holds(below(index, mul(size, 2))):
            return op("if", below(index, size), index, sub(index, size))
        if inside[1] and b.sizes.holds(at_most(sub(0, size), index)):
            return op("if", at_most(0, index), index, add(index, size))
    return op("mod", index, size)


def on_python_numbers(b: Builder, name: str, values: list[Any], is_count: bool = False) -> Scalar:
    """With `is_count` it is an update by a small constant, which cannot reach 64 bits in any run."""
    dtype = max((type_of(each).dtype for each in values), key=RANKS.index)
    if dtype == "bool" and name not in ("bitwise_and", "bitwise_or", "bitwise_xor"):
        dtype = "int64"
    if name == "power":
        values = [values[0], exponent(b, values[1])]
    if dtype == "int64" and (name == "divide" or (name == "power" and is_known(values[1]) and values[1] < 0)):
        dtype = "float64"
    if name in ("divide", "floor_divide", "remainder"):
        own = cast(b, expr_of(values[1]), max(type_of(values[1]).dtype, "int64", key=RANKS.index))
        if dtype_of(own, b) == "int64":
            b.require(op("!=", own, ZERO), ZeroDivisionError, "division by zero")
        elif not (is_known(values[1]) and values[1]) and not _is_nonzero(b, values[1]):
            b.fail_if(op("==", own, number(0, dtype_of(own, b))), ZeroDivisionError, "division by zero")
    args = [cast(b, expr_of(each), dtype) for each in values]
    result = formula("python_divide" if (name, dtype) == ("divide", "complex128") else name, dtype)(*args)
    if dtype == "int64" and not is_count:
        _check_integers(b, name, args)
    elif name == "power":
        result = b.snapshot(result)
        _check_power(b, args[0], args[1], result)
    return scalar(b, result, NumberType(dtype_of(result, b), weak=True))


def on_mixed_numbers(b: Builder, ufunc: np.ufunc, values: list[Any], is_count: bool) -> Scalar:
    """For operands that are all Python's on some path, and have other types on another."""
    name, types, wide = ufunc.__name__, [type_of(each) for each in values], list(map(widest, values))
    rank = b.snapshot(reduce(partial(op, "max"), map(rank_of, values)))
    if is_weak := all(own.weak for own in types):
        found = on_python_numbers(b, name, wide, is_count)
    else:
        found = apply(b, ufunc, *wide)
        _check_as_python(b, name, values, found, op("<", rank, NUMPY))
    lowest = max(RANKS.index(own.maybe or own.dtype) for own in types)
    if name in COMPARISONS:
        rank, lowest = op("if", op("<", rank, NUMPY), ZERO, NUMPY), 0
    elif name == "absolute":
        rank, lowest = op("if", op("==", rank, Const(3)), Const(2), rank), min(lowest, 2)
    is_real = name == "divide" or (name == "power" and type(values[1]) is int and values[1] < 0)
    least = 2 if is_real else 0 if name in COMPARISONS or name.startswith("bitwise") else 1
    if least > lowest:
        rank, lowest = op("max", rank, Const(least)), least
    if is_weak and RANKS[lowest] == found.dtype:
        return found
    return Scalar(found.expr, NumberType(found.dtype, is_weak, RANKS[lowest]), rank=b.snapshot(rank))


def _check_as_python(b: Builder, name: str, values: list[Any], found: Scalar, is_python: Expr) -> None:
    """Stops where Python's operator would not give what NumPy's has found."""
    if name in COMPARISONS or name.startswith("bitwise"):
        return
    if name in ("divide", "floor_divide", "remainder"):
        divisor = values[1].if_python if type_of(values[1]).maybe else values[1]
        if not (divisor if is_known(divisor) else _is_nonzero(b, divisor)):
            is_zero = op("==", expr_of(values[1]), number(0, type_of(values[1]).dtype))
            b.fail_if(op("and", is_python, is_zero), ZeroDivisionError, "division by zero")
    if kind(found.dtype) in "fc":
        if name == "power" and not (type(values[1]) is int and values[1] >= 0):
            _check_power(b, *(cast(b, expr_of(each), found.dtype) for each in values), found.expr, is_python)
    elif found.dtype == "bool":
        raise Unsupported("arithmetic on a truth value that may be Python's or NumPy's")
    elif found.dtype != "int64":
        reals = [cast(b, expr_of(each), "float64") for each in values]
        exact = (
            op("floor", op("ldexp", reals[0], op("*", cast(b, reals[1], "int64"), Const(_SHIFTS[name]))))
            if name in _SHIFTS
            else op("neg", op("+", reals[0], Const(1.0)))
            if name == "invert"
            else formula(name, "float64")(*reals)
        )
        has_wrapped = op("and", is_python, op("!=", exact, cast(b, found.expr, "float64")))
        if found.dtype == "int32":
            b.fail_if(has_wrapped, OverflowError, "a Python integer does not fit the int32 in its variable")
        else:
            b.give_up_if(has_wrapped)


def _is_nonzero(b: Builder, value: Any) -> bool:
    return isinstance(value, Scalar) and value.source is not None and b.entry.decide(value.source)


def _check_integers(b: Builder, name: str, args: list[Expr]) -> None:
    if name in ("left_shift", "right_shift", "power"):
        b.require(op(">=", args[1], ZERO), ValueError, "negative shift count or exponent")
    reals = [cast(b, arg, "float64") for arg in args]
    if name == "left_shift":
        estimate: Expr = op("ldexp", reals[0], args[1])
    elif name in ("add", "subtract", "multiply", "power", "negative", "absolute"):
        estimate = formula(name, "float64")(*reals)
    else:
        return
    b.fail_if(op(">", op("abs", estimate), Const(_LARGEST)), OverflowError, _OVERFLOW)


def _check_power(b: Builder, base: Expr, power: Expr, result: Expr, *only_if: Expr) -> None:
    if value_of(power) not in (0, 1):
        fault = op(
            "and", op("not", op("isfinite", result)), op("isfinite", base), op("isfinite", power), *only_if
        )
        b.fail_if(fault, OverflowError, "the power of a Python float is no finite real number")


def real_number(b: Builder, value: Any) -> Any:
    value = item(b, value) if isinstance(value, View) else value
    if isinstance(value, View) or kind(type_of(value).dtype) == "c":
        raise Unsupported("an array or a complex number is used as a real number")
    return value


def _register(function: Callable, compute: Callable[..., Any]) -> None:
    module = function.__module__

    def call(b: Builder, *values: Any) -> Any:
        values = tuple(each if module == "cmath" else real_number(b, each) for each in values)
        if is_known(values):
            return function(*values)
        found = derived(b, f"{module}.{function.__name__}({', '.join(['{}'] * len(values))})", *values)
        dtype = "complex128" if module == "cmath" else "float64"
        if found is None and function in (math.floor, math.ceil, math.trunc) and kind(values[0].dtype) != "f":
            return scalar(b, cast(b, values[0].expr, "int64"), INT)
        return compute(b, *(cast(b, expr_of(each), dtype) for each in values)) if found is None else found

    PRIMITIVES[function] = call


def _checked(operator: str, fault: Callable[..., Expr] | None, b: Builder, *args: Expr) -> Scalar:
    if operator == "log" and len(args) == 2:
        return on_python_numbers(b, "divide", [_checked(operator, fault, b, arg) for arg in args])
    if operator == "hypot" and len(args) > 2:
        args = _checked(operator, fault, b, *args[:-1]).expr, args[-1]
    if fault:
        b.fail_if(fault(*args), ValueError, "math domain error")
    result = b.snapshot(op(operator, *args))
    if operator in ("exp", "expm1", "sinh", "cosh", "pow"):
        overflow = op("and", op("isinf", result), *(op("isfinite", arg) for arg in args))
        b.fail_if(overflow, OverflowError, "math range error")
    return Scalar(result, NumberType(dtype_of(result, b), weak=True))


def _is(relation: str, value: float, magnitude: bool = False) -> Callable[..., Expr]:
    return lambda x: op(relation, op("abs", x) if magnitude else x, Const(float(value)))


def _has_no_power(x: Expr, y: Expr) -> Expr:
    is_root = op("and", op("<", x, Const(0.0)), op("isfinite", x), op("<", op("floor", y), y))
    return op("or", is_root, op("and", op("==", x, Const(0.0)), op("<", y, Const(0.0)), op("isfinite", y)))


_DOMAINS: dict[str, Callable[..., Expr] | None] = {
    **dict.fromkeys(("exp", "expm1", "sinh", "cosh", "tanh", "atan", "atan2", "asinh", "erf", "erfc")),
    **dict.fromkeys(("hypot", "copysign", "cbrt", "isnan", "isinf", "isfinite")),
    **dict.fromkeys(("sin", "cos", "tan"), _is("==", math.inf, magnitude=True)),
    **dict.fromkeys(("log", "log2", "log10"), _is("<=", 0)),
    **dict.fromkeys(("asin", "acos"), _is(">", 1, magnitude=True)),
    "sqrt": _is("<", 0), "log1p": _is("<=", -1), "acosh": _is("<", 1), "atanh": _is(">=", 1, magnitude=True),
    "pow": _has_no_power,
    "fmod": lambda x, y: op("and", op("isnan", op("fmod", x, y)), op("==", x, x), op("==", y, y)),
}  # fmt: skip
for _name, _fault in _DOMAINS.items():
    _register(getattr(math, _name), partial(_checked, _name, _fault))
for _name in ("exp", "sqrt"):
    _register(getattr(cmath, _name), partial(_checked, _name, None))
for _name in ("floor", "ceil", "trunc"):
    _register(
        getattr(math, _name), lambda b, x, name=_name: scalar(b, truncated(b, b.snapshot(op(name, x))), INT)
    )
for _name in ("fabs", "radians", "degrees"):
    _register(getattr(math, _name), lambda b, x, name=_name: scalar(b, formula(name, "float64")(x), FLOAT))
