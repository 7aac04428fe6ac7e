"""New arrays, and conversions between types."""

import ast
from functools import partial
from typing import Any

import numpy as np

from hotloop.importers.python.arrays import (
    allocate,
    as_array,
    broadcast,
    compute,
    copy,
    every,
    item,
    moved,
    order_of,
    store,
)
from hotloop.importers.python.builder import Builder
from hotloop.importers.python.indexing import count
from hotloop.importers.python.mixed import settled
from hotloop.importers.python.operators import operate
from hotloop.importers.python.registry import PRIMITIVES, primitive
from hotloop.importers.python.scalars import (
    cast,
    derived,
    expr_of,
    index_of,
    is_integer,
    known,
    stored,
)
from hotloop.importers.python.shapes import expand_dims, is_dense, shape_of
from hotloop.importers.python.sizes import equal
from hotloop.importers.python.values import (
    Unsupported,
    View,
    dtype_name,
    is_known,
    is_number,
    type_of,
)
from hotloop.tree.affine import add, mul
from hotloop.tree.blocks import position
from hotloop.tree.dtypes import DTYPES, kind
from hotloop.tree.expr import op


def _order(order: Any, rank: int, model: View | None = None) -> list[int]:
    if order == "K" and model is not None and model.ndim == rank:
        return order_of([model], rank)
    if order not in ("C", "F", "K", None):
        raise Unsupported(f"the order {order!r} is not compiled")
    return list(range(rank))[:: -1 if order == "F" else 1]


def _filled(b: Builder, fill: Any, shape: tuple, dtype: str, order: list[int]) -> View:
    if fill is None:
        b.unset.add((result := allocate(b, dtype, shape, order)).element.array)
        return result
    if is_number(fill):
        is_plain = type_of(fill).weak and kind(type_of(fill).dtype) == "i"
        return compute(b, shape, stored(b, fill, dtype) if is_plain else cast(b, expr_of(fill), dtype), order)
    return copy(b, broadcast(b, as_array(b, fill), shape), dtype, order)


@primitive(np.full)
def _full(b: Builder, shape: Any, fill_value: Any, dtype: Any = None, order: str = "C") -> View:
    if dtype is None:
        dtype = as_array(b, fill_value).dtype
    shape = shape_of(b, shape)
    return _filled(b, fill_value, shape, dtype_name(dtype), _order(order, len(shape)))


def _new(fill: Any, b: Builder, shape: Any, dtype: Any = None, order: str = "C") -> View:
    return _full(b, shape, fill, dtype_name(dtype), order)


@primitive(np.full_like)
def _full_like(
    b: Builder, a: Any, fill_value: Any, dtype: Any = None, order: str = "K", *, shape: Any = None
) -> View:
    a = as_array(b, a)
    shape = a.shape if shape is None else shape_of(b, shape)
    result = _filled(
        b, fill_value, shape, dtype_name(a.dtype if dtype is None else dtype), _order(order, len(shape), a)
    )
    if a.element.array in b.odd_layouts:
        b.odd_layouts.add(result.element.array)
    return result


def _new_like(
    fill: Any, b: Builder, a: Any, dtype: Any = None, order: str = "K", *, shape: Any = None
) -> View:
    return _full_like(b, a, fill, dtype, order, shape=shape)


for _name, _fill in {"empty": None, "zeros": 0, "ones": 1}.items():
    PRIMITIVES[getattr(np, _name)] = partial(_new, _fill)
    PRIMITIVES[getattr(np, f"{_name}_like")] = partial(_new_like, _fill)
PRIMITIVES[np.ndarray] = partial(_new, None)


@primitive(np.eye)
def _eye(b: Builder, N: Any, M: Any = None, k: Any = 0, dtype: Any = None) -> View:
    row, column = position(2)
    value = cast(b, equal(add(row, index_of(b, k)), column), dtype_name(dtype))
    return compute(b, shape_of(b, (N, N if M is None else M)), value)


@primitive(np.arange)
def _arange(b: Builder, start: Any = None, stop: Any = None, step: Any = 1, dtype: Any = None) -> View:
    start, stop = (0, start) if stop is None else (0 if start is None else start, stop)
    own = np.result_type("int64", *(type_of(settled(b, each)).dtype for each in (start, stop, step))).name
    dtype, (place,) = dtype_name(own if dtype is None else dtype), position(1)
    if all(map(is_integer, (start, stop, step))) and dtype not in ("bool", "float16"):
        first, step = index_of(b, start), int(known(b, step))
        if not step:
            b.raises("ZeroDivisionError")
        return compute(
            b, [count(b, first, index_of(b, stop), step)], cast(b, add(first, mul(place, step)), dtype)
        )
    size = derived(b, "max(math.ceil(({1} - {0}) / {2}), 0)", start, stop, step)
    if size is None or dtype not in ("float32", "float64"):
        raise Unsupported("the length of this `arange` depends on the data")
    first, second = (cast(b, expr_of(each), dtype) for each in (start, operate(b, ast.Add, start, step)))
    value = op("+", first, op("*", cast(b, place, dtype), b.snapshot(op("-", second, first))))
    return compute(b, [index_of(b, size)], value)


@primitive(np.array)
def array(b: Builder, object: Any, dtype: Any = None, *, copy: Any = True, order: Any = "K") -> View:
    found = as_array(b, object, None if dtype is None else dtype_name(dtype))
    wanted = _order(order or "K", found.ndim, found)
    if wanted == order_of([found], found.ndim) and (
        found is not object or (not copy and order in ("K", None))
    ):
        return found
    if copy is False:
        raise Unsupported("`copy=False` may need a copy")
    result = compute(b, found.shape, every(b, found), wanted)
    if not copy and found is object:
        b.twins.pair(result.element.array, b.twins.family(found.element.array))
    return result


@primitive(np.asarray, np.asanyarray)
def _asarray(b: Builder, a: Any, dtype: Any = None, order: Any = None) -> View:
    if (
        order == "C"
        and isinstance(a, View)
        and dtype_name(a.dtype if dtype is None else dtype) == a.dtype
        and is_dense(b, a)
    ):
        return a
    return array(b, a, dtype, copy=None, order=order)


@primitive(np.ascontiguousarray)
def _contiguous(b: Builder, a: Any, dtype: Any = None) -> View:
    found = _asarray(b, a, dtype, "C")
    return found if found.shape else expand_dims(b, found, 0)


@primitive(np.ndarray.astype, np.astype)
def _astype(b: Builder, a: Any, dtype: Any, *, copy: bool = True) -> Any:
    found = array(b, as_array(b, a), dtype_name(dtype), copy=copy or None)
    return item(b, found) if is_number(a) else found


@primitive(np.copy)
def _copy(b: Builder, a: Any, order: str = "K") -> View:
    return array(b, a, order=order)


@primitive(np.ndarray.copy)
def _copy_method(b: Builder, a: Any, order: str = "C") -> Any:
    return a if is_number(a) else array(b, a, order=order)


@primitive(np.ndarray.fill)
def _fill_method(b: Builder, a: View, value: Any) -> None:
    if not is_number(value):
        raise Unsupported("`fill` takes a number")
    store(b, a, value)


@primitive(np.fill_diagonal)
def _fill_diagonal(b: Builder, a: View, val: Any) -> None:
    if a.ndim != 2:
        raise Unsupported("the diagonal of an array that is no matrix")
    diagonal = moved(a, position(1) * 2, [b.sizes.smaller(*a.shape)])
    if not is_number(val) and not (
        (val := as_array(b, val)).ndim == 1 and b.sizes.same(*val.shape, *diagonal.shape)
    ):
        raise Unsupported("the values for a diagonal may have another length")
    store(b, diagonal, val)


def _converted(dtype: str, b: Builder, value: Any = 0) -> Any:
    if is_number(value) and is_known(value):
        return np.dtype(dtype).type(value)
    found = derived(b, f"np.{dtype}({{}})", value)
    return item(b, as_array(b, value, dtype)) if found is None else found


PRIMITIVES.update({np.dtype(name).type: partial(_converted, name) for name in DTYPES if name != "bfloat16"})
