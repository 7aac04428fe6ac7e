"""Matrix products and `einsum`."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from hotloop.importers.python.arrays import (
    allocate,
    as_array,
    at,
    broadcast,
    common_shape,
    copy,
    loops,
    matched,
    moved,
    order_of,
)
from hotloop.importers.python.builder import Builder
from hotloop.importers.python.formulas import formula
from hotloop.importers.python.reductions import WIDER, finished, fold
from hotloop.importers.python.registry import primitive
from hotloop.importers.python.scalars import cast, known
from hotloop.importers.python.shapes import axes_of, permuted, reshaped
from hotloop.importers.python.sizes import product
from hotloop.importers.python.ufuncs import apply
from hotloop.importers.python.values import Unsupported, View, dtype_name
from hotloop.tree.affine import coefficient
from hotloop.tree.blocks import element_at, position
from hotloop.tree.dtypes import kind
from hotloop.tree.expr import ONE, Expr, op
from hotloop.tree.nodes import Call, Operand
from hotloop.tree.reductions import neutral_sum
from hotloop.tree.routines import Contraction
from hotloop.tree.types import number

_MISALIGNED = "the shapes are not aligned"


def _contracted(
    b: Builder,
    operands: Sequence[tuple[View, Sequence]],
    kept: Sequence,
    extents: dict[Any, Expr],
    is_dot: bool = False,
) -> View:
    """The sum of products over every label that is not `kept`."""
    dtype = dtype_name(np.result_type(*(view.dtype for view, _ in operands)))
    labels = [*kept, *(label for label in extents if label not in kept)]
    shape, places = [extents[label] for label in labels], position(len(labels))
    views = [moved(view, [places[labels.index(label)] for label in own], shape) for view, own in operands]
    order = order_of(views, len(labels))
    wide = WIDER.get(dtype, dtype) if not kept or dtype == "float16" else dtype
    add, multiply = formula("add", wide), formula("multiply", wide)

    def update(total: Expr, index: list[Expr]) -> Expr:
        return add(
            total, reduce(multiply, (cast(b, cast(b, at(b, view, index), dtype), wide) for view in views))
        )

    start = number(0, wide)
    if is_dot and kind(wide) in "fc":
        # `np.dot` only multiplies single elements, where a sum from 0.0 would lose the sign of a zero.
        start = op("if", op("==", product(shape), ONE), neutral_sum(wide), start)
    result = fold(b, shape, order, range(len(kept), len(labels)), start, update)
    is_ready = wide == dtype and order_of([result], result.ndim) == list(range(result.ndim))
    return result if is_ready else copy(b, result, dtype)


def _matrix(b: Builder, view: View, dtype: str) -> View:
    slopes = (coefficient(part, f"_d{axis}") for part in view.element.index for axis in range(view.ndim))
    b.twins.read(view.element.array)
    is_plain = view.dtype == dtype and not view.part and None not in slopes
    return view if is_plain else copy(b, view, dtype, order_of([view], view.ndim))


@primitive(np.matmul)
def matmul(b: Builder, x1: Any, x2: Any, out: Any = None) -> Any:
    return _product(b, as_array(b, x1), as_array(b, x2), out)


def _product(b: Builder, left: View, right: View, out: Any, is_dot: bool = False) -> Any:
    if not left.ndim or not right.ndim:
        b.raises("ValueError: `matmul` takes no numbers")
    inner = matched(b, left.shape[-1], right.shape[-min(right.ndim, 2)], ValueError, _MISALIGNED)
    rows, columns = left.shape[-2:-1], right.shape[1:][-1:]
    batch = common_shape(b, [left.shape[:-2], right.shape[:-2]])
    dtype = dtype_name(np.result_type(left.dtype, right.dtype))
    if batch and right.ndim == 2 and not b.sizes.same(columns[0], ONE):
        tall = reshaped(b, left, (product(left.shape[:-1]), left.shape[-1]))
        return finished(b, reshaped(b, matmul(b, tall, right), (*batch, *rows, *columns)), out)
    left = broadcast(b, left, (*batch, *left.shape[-2:]))
    right = broadcast(b, right, (*batch, *right.shape[-2:]))
    is_thin = not (rows and columns) or any(b.sizes.same(size, ONE) for size in (*rows, *columns))
    if is_thin or dtype in ("bool", "float16"):
        outer, m, n = list(range(len(batch))), ["m"] * len(rows), ["n"] * len(columns)
        extents = dict(zip((*outer, *m, *n, "k"), (*batch, *rows, *columns, inner), strict=True))
        operands = [(left, [*outer, *m, "k"]), (right, [*outer, "k", *n])]
        return finished(b, _contracted(b, operands, [*outer, *m, *n], extents, is_dot), out)
    views = [_matrix(b, left, dtype), _matrix(b, right, dtype), allocate(b, dtype, (*batch, *rows, *columns))]
    shapes = [(*rows, inner), (inner, *columns), (*rows, *columns)]
    with loops(b, batch) as index:
        blocks = tuple(
            Operand(name, element_at(view.element, (*index, *position(2))), shape, name == "_c")
            for name, view, shape in zip(("_a", "_b", "_c"), views, shapes, strict=True)
        )
        b.emit(Call("MatMul", blocks, Contraction(), label=b.fresh("product"), line=b.line))
    return finished(b, views[2], out)


@primitive(np.dot, np.ndarray.dot)
def _dot(builder: Builder, a: Any, b: Any, out: Any = None) -> Any:
    left, right = as_array(builder, a), as_array(builder, b)
    if not left.ndim or not right.ndim:
        return apply(builder, np.multiply, left, right, out=out)
    if right.ndim > 2:
        return finished(builder, _tensordot(builder, left, right, (-1, -2)), out)
    return _product(builder, left, right, out, is_dot=True)


@primitive(np.tensordot)
def _tensordot(builder: Builder, a: Any, b: Any, axes: Any = 2) -> View:
    left, right, axes = as_array(builder, a), as_array(builder, b), known(builder, axes)
    pair = (list(range(-axes, 0)), list(range(axes))) if isinstance(axes, int) else axes
    summed = [axes_of(builder, own, view.ndim) for own, view in zip(pair, (left, right), strict=True)]
    if not all(builder.sizes.same(left.shape[m], right.shape[n]) for m, n in zip(*summed, strict=True)):
        raise Unsupported("the shapes may not be aligned")
    free = [
        [n for n in range(view.ndim) if n not in own] for own, view in zip(summed, (left, right), strict=True)
    ]

    def matrix(view: View, rows: list[int], columns: list[int]) -> View:
        shape = tuple(product([view.shape[n] for n in each]) for each in (rows, columns))
        return reshaped(builder, permuted(view, rows + columns), shape)

    result = matmul(builder, matrix(left, free[0], summed[0]), matrix(right, summed[1], free[1]))
    return reshaped(builder, result, (*(left.shape[n] for n in free[0]), *(right.shape[n] for n in free[1])))


def _labels(term: str, rank: int) -> list[Any]:
    """The axes of an ellipsis are numbered from the last."""
    before, dots, after = term.partition("...")
    return [*before, *range(len(before) + len(after) - rank if dots else 0, 0), *after]


@primitive(np.einsum)
def _einsum(b: Builder, subscripts: Any, *operands: Any, out: Any = None, optimize: Any = False) -> Any:
    term = r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*"
    if not isinstance(subscripts, str) or not re.fullmatch(
        rf"{term}(,{term})*(->{term})?", text := subscripts.replace(" ", "")
    ):
        raise Unsupported("these subscripts of `einsum` are not compiled")
    if optimize and len(operands) > 2:
        raise Unsupported("`einsum` would choose an order for its products")
    inputs, arrow, result = text.partition("->")
    views = [as_array(b, each) for each in operands]
    labels = [_labels(each, view.ndim) for each, view in zip(inputs.split(","), views, strict=True)]
    extents: dict[Any, Expr] = {}
    for own, view in zip(labels, views, strict=True):
        for label, size in zip(own, view.shape, strict=True):
            (extents[label],) = common_shape(b, [(extents.get(label, ONE),), (size,)])
    counts = Counter(label for own in labels for label in own)
    spread = sum(isinstance(label, int) for label in extents)
    result = (
        result
        if arrow
        else "..." + "".join(sorted(n for n in counts if isinstance(n, str) and counts[n] == 1))
    )
    kept = _labels(result, len(result.replace("...", "")) + spread)
    if len(set(kept)) < len(kept) or not set(range(-spread, 0)) <= set(kept) <= set(extents):
        b.raises("ValueError: wrong subscripts")
    views = [
        broadcast(b, view, [extents[label] for label in own]) for own, view in zip(labels, views, strict=True)
    ]
    if len(views) == 1 and len(kept) == len(extents) and kept and out is None:
        index = [position(len(kept))[kept.index(label)] for label in labels[0]]
        return moved(views[0], index, [extents[label] for label in kept])
    found = _contracted(b, list(zip(views, labels, strict=True)), kept, extents)
    b.odd_layouts.add(found.element.array)
    return finished(b, found, out)
