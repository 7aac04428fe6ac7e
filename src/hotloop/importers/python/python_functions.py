"""Python's built-in functions, and the attributes of arrays and numbers."""

import ast
import math
import operator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from hotloop.importers.python.arithmetic import real_number
from hotloop.importers.python.arrays import as_array, compute, item, moved
from hotloop.importers.python.builder import Builder
from hotloop.importers.python.frames import Raised
from hotloop.importers.python.iterables import length, listed
from hotloop.importers.python.joins import Joiner, joined
from hotloop.importers.python.mixed import rank_of
from hotloop.importers.python.operators import OPERATORS, operate, truth
from hotloop.importers.python.registry import PRIMITIVES, intrinsic, is_registered, primitive
from hotloop.importers.python.scalars import (
    BOOL,
    FLOAT,
    INT,
    cast,
    derived,
    expr_of,
    integer,
    scalar,
    truncated,
)
from hotloop.importers.python.shapes import axis_of, permuted, ravel
from hotloop.importers.python.sizes import product
from hotloop.importers.python.ufuncs import apply
from hotloop.importers.python.values import (
    PYTHON_TYPES,
    Bound,
    LocalDict,
    LocalList,
    NotCompiled,
    NumberType,
    Scalar,
    Steps,
    Unsupported,
    View,
    describe,
    is_known,
    is_number,
    type_of,
)
from hotloop.tree.affine import simplify
from hotloop.tree.dtypes import component, itemsize, kind
from hotloop.tree.expr import ONE, ZERO, Const, loads, op
from hotloop.tree.types import number


@primitive(len)
def _len(b: Builder, value: Any) -> Any:
    if isinstance(value, View):
        return integer(b, value.shape[0]) if value.shape else b.raises("TypeError: len() of unsized object")
    return integer(b, length(b, value)) if isinstance(value, Steps) else len(value)


def _folded(b: Builder, function: Any, *values: Any) -> Any:
    """The result of a built-in function, if no array is needed for it."""
    if is_known(values):
        return function(*values)
    return derived(b, f"{function.__name__}({', '.join(['{}'] * len(values))})", *values)


@primitive(int)
def _int(b: Builder, value: Any = 0) -> Any:
    value = value if isinstance(value, str) else real_number(b, value)
    if isinstance(value, Scalar) and value.dtype == "int64":
        return Scalar(value.expr, INT, value.source if value.type.weak else None)
    if (found := _folded(b, int, value)) is not None:
        return found
    if value.dtype == "uint64":
        b.fail_if(
            op("<", op("int64", value.expr), number(0, "int64")),
            OverflowError,
            "an integer needs more than 64 bits",
        )
    return scalar(
        b, truncated(b, value.expr) if kind(value.dtype) == "f" else cast(b, value.expr, "int64"), INT
    )


@primitive(float)
def _float(b: Builder, value: Any = 0.0) -> Any:
    value = value if isinstance(value, str) else real_number(b, value)
    found = _folded(b, float, value)
    return scalar(b, cast(b, value.expr, "float64"), FLOAT) if found is None else found


@primitive(complex)
def _complex(b: Builder, real: Any = 0, imag: Any = None) -> Any:
    parts = [real] if imag is None else [real_number(b, real), real_number(b, imag)]
    if (found := _folded(b, complex, *parts)) is not None:
        return found
    value = (
        cast(b, expr_of(real), "complex128")
        if imag is None
        else op("complex", *(cast(b, expr_of(p), "float64") for p in parts))
    )
    return scalar(b, value, NumberType("complex128", weak=True))


@primitive(bool)
def to_bool(b: Builder, value: Any = False) -> Any:
    return test if isinstance(test := truth(b, value), bool) else Scalar(test, BOOL)


@primitive(round)
def _round(b: Builder, value: Any, digits: Any = None) -> Any:
    if (found := _folded(b, round, value, *[digits] * (digits is not None))) is not None:
        return found
    if digits is not None:
        raise NotCompiled("`round` to a number of digits is not compiled")
    value = real_number(b, value)
    return _int(b, scalar(b, op("rint", value.expr)) if kind(value.dtype) == "f" else value)


@primitive(divmod, np.divmod)
def _divmod(b: Builder, x: Any, y: Any) -> tuple:
    return operate(b, ast.FloorDiv, x, y), operate(b, ast.Mod, x, y)


def _operator(key: type | str, b: Builder, *values: Any) -> Any:
    return operate(b, key, *values)


PRIMITIVES.update({each.function: partial(_operator, key) for key, each in OPERATORS.items()})
PRIMITIVES[pow] = PRIMITIVES[operator.pow]


@intrinsic
def extreme(b: Builder, name: str, first: Any, second: Any) -> Any:
    """Python's `min` or `max` of two numbers: the first, unless the second beats it."""
    values = [real_number(b, first), real_number(b, second)]
    types = [type_of(each) for each in values]
    if is_known(values):
        return {"min": min, "max": max}[name](*values)
    if types == [INT, INT] and not any(loads(expr_of(each)) for each in values):
        return integer(b, simplify(op(name, *map(expr_of, values))))
    if (found := derived(b, f"{name}({{}}, {{}})", *values)) is not None:
        return found
    own = Joiner(b, is_loop=False)(*types)
    x, y = (joined(b, each, own) for each in values)
    rank = b.snapshot(op("if", op("<" if name == "min" else ">", y, x), *map(rank_of, values[::-1])))
    python = [each for each, one in zip(values, types, strict=True) if one.weak or one.maybe]
    if kind(own.dtype) == "f":
        # In this form, a loop of them is a reduction.
        worst = number(math.inf if name == "min" else -math.inf, own.dtype)
        y = y if is_known(second) and second == second else op("if", op("!=", y, y), worst, y)
    value = op(f"{name}imum", y, x) if kind(own.dtype) == "f" else op(name, x, y)
    return Scalar(b.snapshot(value), own, rank=rank, if_python=python[0] if len(python) == 1 else None)


def _sequence(kind: type, b: Builder, items: Any = ()) -> Any:
    if kind is list and isinstance(items, Steps) and items.array is not None:
        return items
    return kind(listed(b, items))


PRIMITIVES.update({kind: partial(_sequence, kind) for kind in (tuple, list)})
PRIMITIVES[slice] = lambda b, *ends: slice(*ends)
PRIMITIVES[dict] = lambda b, **entries: entries


def python_type(value: Any) -> type:
    if isinstance(value, Scalar):
        if value.type.maybe:
            raise Unsupported("the type of a number depends on the path that the program takes")
        return PYTHON_TYPES[value.dtype] if value.type.weak else np.dtype(value.dtype).type
    if isinstance(value, View | list | tuple | dict) or is_known(value):
        return {View: np.ndarray, LocalList: list, LocalDict: dict}.get(type(value), type(value))
    raise Unsupported(f"the type of {describe(value)} is asked for")


PRIMITIVES[type] = lambda b, value: python_type(value)
PRIMITIVES[np.isscalar] = lambda b, value: is_number(value) or isinstance(value, str)


def _example(value: Any) -> Any:
    """A value of the same type."""
    if isinstance(value, Scalar):
        return python_type(value)(0)
    return np.zeros(1, value.dtype) if isinstance(value, View) else value


def _of_types(function: Any, b: Builder, *values: Any) -> Any:
    if not is_known(examples := [_example(each) for each in values]):
        raise Unsupported(f"the arguments of {describe(function)} are not known")
    return function(*examples)


PRIMITIVES.update(
    {
        each: partial(_of_types, each)
        for each in (
            np.result_type,
            np.iscomplexobj,
            np.isrealobj,
            np.issubdtype,
            np.promote_types,
            np.dtype,
            np.finfo,
            np.iinfo,
        )
    }
)


@primitive(np.size)
def _size(b: Builder, a: Any, axis: Any = None) -> Any:
    a = as_array(b, a)
    return integer(b, product(a.shape) if axis is None else a.shape[axis_of(b, axis, a.ndim)])


def _part(name: str, b: Builder, value: Any) -> Any:
    own = type_of(value)
    if is_known(value):
        return getattr(value, name)
    if kind(own.dtype) != "c" and name == "real":
        return value
    if isinstance(value, Scalar):
        part = op(name, value.expr) if kind(own.dtype) == "c" else number(0, own.dtype)
        if not own.maybe:
            return scalar(b, part, NumberType(component(own.dtype), own.weak))
        maybe = {"bool": "int64", "complex128": "float64"}.get(own.maybe, own.maybe)
        rank = op("if", op("==", rank_of(value), Const(3)), Const(2), op("max", rank_of(value), ONE))
        return Scalar(
            b.snapshot(part), NumberType(component(own.dtype), own.weak, maybe), rank=b.snapshot(rank)
        )
    if kind(own.dtype) != "c":
        return replace(compute(b, value.shape, number(0, own.dtype)), writable=False)
    return View(value.element, value.shape, component(own.dtype), name, value.writable)


PRIMITIVES[np.real], PRIMITIVES[np.imag] = partial(_part, "real"), partial(_part, "imag")
PRIMITIVES[np.shape] = lambda b, a: attribute(b, as_array(b, a), "shape")
PRIMITIVES[np.ndim] = lambda b, a: as_array(b, a).ndim


@primitive(np.ndarray.item)
def _item(b: Builder, a: Any) -> Any:
    a = ravel(b, a)
    if not b.sizes.same(a.shape[0], ONE):
        raise Unsupported("`item` of an array that may have several elements")
    value = item(b, moved(a, [ZERO], ()))
    conversions: dict[str, Any] = {"b": to_bool, "f": _float, "c": _complex}
    return conversions.get(kind(a.dtype), _int)(b, value)


def attribute(b: Builder, value: Any, name: str) -> Any:
    """Of an array or a number."""
    own, shape = type_of(value), value.shape if isinstance(value, View) else ()
    if name in ("real", "imag"):
        return _part(name, b, value)
    if name in ("conj", "conjugate") and (name == "conjugate" or not own.weak):
        return Bound(_conjugate, (value,))
    match "" if own.weak else name:
        case "shape":
            return tuple(integer(b, size) for size in shape)
        case "ndim":
            return len(shape)
        case "size":
            return integer(b, product(shape))
        case "dtype":
            return np.dtype(own.dtype)
        case "itemsize":
            return itemsize(own.dtype)
        case "T":
            return permuted(value, range(len(shape))[::-1]) if shape else value
        case "mT" if len(shape) > 1:
            return permuted(value, [*range(len(shape) - 2), len(shape) - 1, len(shape) - 2])
        case method if is_registered(found := getattr(np.ndarray, method, None)):
            return Bound(found, (value,))
    raise NotCompiled(f"`.{name}` of {describe(value)} is not compiled")


@intrinsic
def _conjugate(b: Builder, value: Any) -> Any:
    if kind((own := type_of(value)).dtype) != "c":
        return value
    return (
        apply(b, np.conjugate, value)
        if isinstance(value, View)
        else Scalar(b.snapshot(op("conj", expr_of(value))), own, rank=rank_of(value))
    )


@intrinsic
def unsupported(b: Builder, reason: str) -> None:
    """Leaves the call to NumPy, with this reason."""
    raise NotCompiled(reason)


@intrinsic
def give_up(b: Builder) -> None:
    """For rare data that only NumPy handles. It works while no argument has been written."""
    if b.block is b.top:
        raise NotCompiled("these values are not compiled")
    b.vague_errors.append((b.span, b.line))
    b.emit(b.abort("RuntimeError()"))
    raise Raised


@intrinsic
def is_written_out(b: Builder, value: Any) -> bool:
    return isinstance(value, tuple | list)
