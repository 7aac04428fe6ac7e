"""Calls of ufuncs. NumPy itself says which types they compute in."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from hotloop.importers.python.arrays import as_array, at, elementwise, item, loops, store
from hotloop.importers.python.builder import Builder
from hotloop.importers.python.divisions import divided, has_shortcut
from hotloop.importers.python.formulas import COMPARISONS, choose, formula
from hotloop.importers.python.mixed import cases, settled
from hotloop.importers.python.registry import primitive
from hotloop.importers.python.scalars import (
    INT,
    adopted,
    cast,
    derived,
    expr_of,
    known,
    nonzero,
    scalar,
    source_of,
)
from hotloop.importers.python.values import (
    PYTHON_TYPES,
    NumberType,
    Scalar,
    Unsupported,
    View,
    dtype_name,
    is_known,
    is_number,
    type_of,
)
from hotloop.tree.dtypes import kind
from hotloop.tree.expr import ZERO, Const, Expr, Op, op
from hotloop.tree.types import number

_AMBIGUOUS = "the type of the result depends on the path that the program takes"


def is_ufunc(function: Any) -> bool:
    """One of NumPy's or of SciPy's, whose name tells what it computes."""
    homes = (np, sys.modules.get("scipy.special"))
    return isinstance(function, np.ufunc) and any(
        getattr(home, function.__name__, None) is function for home in homes
    )


def operand(b: Builder, value: Any) -> Any:
    return value if is_number(value) else item(b, as_array(b, value))


def _spelled(own: NumberType) -> Any:
    return PYTHON_TYPES[own.dtype] if own.weak and own.dtype != "bool" else np.dtype(own.dtype)


def loop_types(b: Builder, ufunc: np.ufunc, types: Sequence[NumberType], dtype: Any = None) -> list[str]:
    """Those of the operands and of the result."""
    if all(own.weak for own in types):
        types = [NumberType(own.dtype) for own in types]
    signature = (*[None] * ufunc.nin, None if dtype is None else np.dtype(dtype_name(dtype)))
    try:
        return [
            dtype_name(each)
            for each in ufunc.resolve_dtypes((*map(_spelled, types), None), signature=signature)
        ]
    except TypeError:
        b.raises(f"TypeError: `{ufunc.__name__}` does not take these types")


def is_python_on_some_path(b: Builder, ufunc: np.ufunc, types: list[NumberType]) -> bool:
    """Whether all operands may be Python's numbers. Any other doubt about the type is unsupported."""
    if not any(own.maybe for own in types):
        return False
    result = loop_types(b, ufunc, types)[-1]
    with_numpy = [case for case in cases(types) if not all(own.weak for own in case)]
    if any(loop_types(b, ufunc, case)[-1] != result for case in with_numpy):
        raise Unsupported(_AMBIGUOUS)
    return len(with_numpy) < len(cases(types))


def apply(
    b: Builder, ufunc: np.ufunc, *args: Any, out: Any = None, where: Any = True, dtype: Any = None
) -> Any:
    if ufunc.nout != 1 or ufunc.signature or not ufunc.nin <= len(args) <= ufunc.nin + (out is None):
        raise Unsupported(f"this call of `{ufunc.__name__}` is not compiled")
    out = args[ufunc.nin] if len(args) > ufunc.nin else out[0] if isinstance(out, tuple) else out
    result = _computed(b, ufunc, [operand(b, each) for each in args[: ufunc.nin]], dtype)
    if out is None and where is True:
        return result
    if not isinstance(out, View):
        raise Unsupported("`where` needs an array as `out`")
    require_cast(b, type_of(result).dtype, out.dtype)
    if not isinstance(result, View) or where is not True:
        result = as_array(b, result)
    if result.ndim > out.ndim:
        b.raises("ValueError: non-broadcastable output operand")
    store(b, out, result if where is True else select(b, where, as_array(b, result, out.dtype), out))
    return out


def require_cast(b: Builder, old: str, new: str) -> None:
    if not np.can_cast(old, new, "same_kind"):
        b.raises(f"TypeError: cannot cast {old} to {new}")


def _computed(b: Builder, ufunc: np.ufunc, values: list[Any], dtype: Any) -> Any:
    name = ufunc.__name__
    if dtype is None and not any(isinstance(each, View) for each in values):
        if is_known(values):
            with np.errstate(all="ignore"):
                return ufunc(*values)
        form = f"np.{name}({', '.join(['{}'] * len(values))})"
        if getattr(np, name, None) is ufunc and (found := derived(b, form, *values)) is not None:
            return found
    if name == "power":
        values[1] = exponent(b, values[1])
    types = [type_of(each) for each in values]
    *inputs, result = loop_types(b, ufunc, types, dtype)
    is_in_doubt = dtype is None and is_python_on_some_path(b, ufunc, types)
    if is_in_doubt and any(loop_types(b, ufunc, case)[-1] != result for case in cases(types)):
        values = [settled(b, each) for each in values]
    compute = formula(name, inputs[0])
    if name in COMPARISONS and all(kind(own.dtype) in "iu" for own in types):
        inputs, compute = _integer_comparison(name, values, inputs)
    elif name == "power" and kind(inputs[0]) == "i":
        _require_positive(b, values[1])
    elif name == "power" and isinstance(values[0], View) and is_known(values[1]) and values[1] == 0.5:
        compute = lambda x, _: op("sqrt", x)  # noqa: E731
    found = combine(b, values, inputs, compute, name)
    return Scalar(found.expr, NumberType(result)) if isinstance(found, Scalar) else found


def combine(
    b: Builder, values: Sequence[Any], dtypes: Sequence[str], compute: Callable[..., Expr], name: str = ""
) -> Any:
    """`compute` of each element, with the operands converted to `dtypes`. `name` is its ufunc's."""
    ready = [
        each if isinstance(each, View) else adopted(b, each, own)
        for each, own in zip(values, dtypes, strict=True)
    ]

    def converting(*args: Expr) -> Expr:
        value = compute(*(cast(b, arg, own) for arg, own in zip(args, dtypes, strict=True)))
        # Both arrays are there to be read, and a condition would hinder SIMD.
        if isinstance(value, Op) and value.op in ("and", "or") and len(value.args) == 2:
            return Op("&" if value.op == "and" else "|", value.args)
        return value

    if any(isinstance(each, View) for each in ready):
        if has_shortcut(name, dtypes[0], ready[-1]):
            ready = [as_array(b, each, dtypes[0]) if isinstance(each, View) else each for each in ready]
            return divided(b, name, dtypes[0], ready, compute)
        return elementwise(b, ready, converting)
    return scalar(b, compute(*ready))


def exponent(b: Builder, value: Any) -> Any:
    """Small powers are far faster when they are known."""
    source = source_of(b, value) if isinstance(value, Scalar) else None
    if source and abs(example := b.entry.value(source)) <= 4 and 2 * example == int(2 * example.real):
        return type(example)(known(b, value))
    return value


def _integer_comparison(
    name: str, values: list[Any], inputs: list[str]
) -> tuple[list[str], Callable[..., Expr]]:
    """NumPy compares integers by their values, whatever their types."""
    types, relation = [type_of(each) for each in values], COMPARISONS[name]

    def fits(value: Any, dtype: str) -> bool:
        return type_of(value) != INT or (
            is_known(value) and np.iinfo(dtype).min <= value <= np.iinfo(dtype).max
        )

    if inputs[0] == inputs[1] and all(map(fits, values, inputs)):
        return inputs, lambda x, y: op(relation, x, y)
    wide = ["uint64" if own.dtype == "uint64" else "int64" for own in types]
    if wide[0] == wide[1]:
        return wide, lambda x, y: op(relation, x, y)
    signed = wide.index("int64")
    if_negative = Const(bool(getattr(np, name)(*((-1, 0) if signed == 0 else (0, -1)))))
    return wide, lambda *args: choose(
        op("<", args[signed], ZERO), if_negative, op(relation, *(op("uint64", arg) for arg in args))
    )


def _require_positive(b: Builder, power: Any) -> None:
    message = "Integers to negative integer powers are not allowed."
    if kind(type_of(power).dtype) != "i":
        return
    if isinstance(power, View):
        with loops(b, power.shape) as index:
            b.fail_if(op("<", at(b, power, index), number(0, power.dtype)), ValueError, message)
    else:
        b.require(op(">=", cast(b, expr_of(power), "int64"), ZERO), ValueError, message)


def common_type(*values: Any) -> str:
    def resolved(types: Sequence[NumberType]) -> str:
        return dtype_name(
            np.result_type(*(PYTHON_TYPES[own.dtype]() if own.weak else own.dtype for own in types))
        )

    types = [type_of(each) for each in values]
    if len(set(map(resolved, cases(types)))) > 1:
        raise Unsupported(_AMBIGUOUS)
    return resolved(types)


def select(b: Builder, condition: Any, x: Any, y: Any) -> View:
    test, *arms = (operand(b, each) for each in (condition, x, y))
    dtype = common_type(*arms)
    # Unlike a ufunc, it lets a Python integer wrap around.
    arms = [
        each if isinstance(each, View) else Scalar(cast(b, expr_of(each), dtype), NumberType(dtype))
        for each in arms
    ]
    own = [type_of(test).dtype, dtype, dtype]
    return as_array(b, combine(b, [test, *arms], own, lambda c, x, y: choose(nonzero(b, c), x, y, "where")))


@primitive(np.clip, np.ndarray.clip)
def clip(
    b: Builder,
    a: Any,
    a_min: Any = None,
    a_max: Any = None,
    out: Any = None,
    *,
    min: Any = None,
    max: Any = None,
) -> Any:
    a = as_array(b, a)
    low, high = (own if other is None else other for own, other in ((a_min, min), (a_max, max)))
    if kind(a.dtype) in "iu":
        limits = np.iinfo(a.dtype)
        low = None if type(low) is int and low <= limits.min else low
        high = None if type(high) is int and high >= limits.max else high
    given = [operand(b, each) for each in (low, high) if each is not None]
    result = as_array(b, a, common_type(a, *given))
    if len(given) == 2 and not any(isinstance(each, View) and each.ndim for each in given):
        # Between two numbers, NumPy keeps a zero that equals a limit. These give their second operand then.
        return apply(b, np.minimum, high, apply(b, np.maximum, low, result), out=out)
    if low is not None:
        result = apply(b, np.maximum, result, low)
    return (
        apply(b, np.positive, result, out=out)
        if high is None
        else apply(b, np.minimum, result, high, out=out)
    )
