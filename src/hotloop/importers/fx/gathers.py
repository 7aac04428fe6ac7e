"""Embeddings, flips and indexing by tensors. An index out of range ends the kernel."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from hotloop.importers.fx.body import Body, Scalar
from hotloop.importers.fx.index import Position
from hotloop.importers.fx.memory import Check, Memory
from hotloop.importers.fx.sizes import Size, Unsupported
from hotloop.importers.fx.values import View

aten = torch.ops.aten


def _placed(memory: Memory, result: Tensor, index: Tensor, stop: int) -> View:
    """The index, with its last axis just before the result's axis `stop`."""
    if index.dtype not in (torch.int32, torch.int64):
        raise Unsupported("an index is a mask")
    return memory.view(index[(..., *[None] * (result.dim() - stop))], result)


def _gathered(memory: Memory, result: Tensor, table: Tensor, axes: Sequence[int | View], wraps: bool) -> None:
    """Each axis of the table follows one of the result's, or an index."""
    source = memory.view(table)
    if not table.dim() or memory.is_empty(table):
        raise Unsupported("a table is empty")

    def place(body: Body, index: View, position: Position, size: Size) -> Scalar:
        value = body.convert(index.at(body, position), "int64")
        return (value + size).where(value.compare("<", 0), value) if wraps else value

    def formula(body: Body, position: Position) -> Scalar:
        own = (
            position[axis] if isinstance(axis, int) else body.gather(place(body, axis, position, size), size)
            for axis, size in zip(axes, source.shape, strict=True)
        )
        return source.at(body, tuple(own))

    def check(index: View, size: Size, body: Body, position: Position) -> None:
        value = place(body, index, position, size)
        body.failure = value.compare("<", 0) + value.compare(">=", size), "an index is out of range"

    for axis, size in zip(axes, source.shape, strict=True):
        if isinstance(axis, View):
            once = axis._replace(
                shape=tuple(n if s else 1 for n, s in zip(axis.shape, axis.strides, strict=True))
            )
            memory.checks.append(Check(once, partial(check, once, size)))
    indices = [axis for axis in axes if isinstance(axis, View)]
    memory.define(result, [source, *indices], formula, cost=2, table=source.value)


def _embedding(memory: Memory, result: Tensor, table: Tensor, index: Tensor, *_: Any) -> None:
    _gathered(memory, result, table, [_placed(memory, result, index, index.dim()), index.dim()], False)


def _along(
    memory: Memory, result: Tensor, table: Tensor, dim: int, index: Tensor, selects: bool = False
) -> None:
    axes: list[int | View] = list(range(table.dim()))
    axes[dim] = _placed(memory, result, index, dim % table.dim() + 1 if selects else table.dim())
    _gathered(memory, result, table, axes, False)


def _index(memory: Memory, result: Tensor, table: Tensor, indices: Sequence[Tensor | None]) -> None:
    """As in NumPy, the indices' axes take their place if they are neighbours, and else come first."""
    given = {axis: each for axis, each in enumerate(indices) if each is not None}
    first = min(given) if max(given) - min(given) < len(given) else 0
    stop = first + max(each.dim() for each in given.values())
    others = iter([*range(first), *range(stop, result.dim())])
    axes = [
        _placed(memory, result, given[n], stop) if n in given else next(others) for n in range(table.dim())
    ]
    _gathered(memory, result, table, axes, True)


def _flip(memory: Memory, result: Tensor, table: Tensor, dims: Sequence[int]) -> None:
    source, axes = memory.view(table), {each % max(table.dim(), 1) for each in dims}

    def formula(body: Body, position: Position) -> Scalar:
        own = (
            body.placed(body.convert(size - 1, "int64") - body.count(at), size) if axis in axes else at
            for axis, (at, size) in enumerate(zip(position, source.shape, strict=True))
        )
        return source.at(body, tuple(own))

    memory.define(result, [source], formula, cost=1, table=source.value)


GATHERS: dict[Any, Callable[..., None]] = {
    aten.embedding.default: _embedding,
    aten.index_select.default: partial(_along, selects=True),
    aten.gather.default: _along,
    **dict.fromkeys((aten.index.Tensor, aten._unsafe_index.Tensor), _index),
    aten.flip.default: _flip,
}
