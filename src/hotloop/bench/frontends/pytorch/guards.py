"""Tests for inputs at which PyTorch raises an error, and compiled code would return a number or crash."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import fx

from hotloop.bench.frontends.pytorch.graphs import insert

aten = torch.ops.aten
_ALONG_AN_AXIS = (
    aten.gather, aten.index_select, aten.index_add, aten.index_copy, aten.scatter, aten.scatter_add,
    aten.scatter_reduce,
)  # fmt: skip


def add_guards(graph: fx.Graph) -> list[str]:
    """Adds a last result for each message, which is true where it applies. Indices are kept in bounds."""
    call = partial(insert, graph)
    flags, messages = [], []
    for node in list(graph.nodes):
        kind = getattr(node.target, "overloadpacket", None)
        with graph.inserting_before(node):
            for index, low, high in list(_indices(kind, node)):
                outside = call(
                    aten.logical_or.default,
                    call(aten.lt.Scalar, index, low),
                    call(aten.gt.Scalar, index, high),
                )
                flags.append(call(aten.any.default, outside))
                messages.append(f"An index for `{kind.__name__}` is out of range. Give {low} to {high}.")  # type: ignore[union-attr]
                node.replace_input_with(index, call(aten.masked_fill.Scalar, index, outside, 0))
            if kind in (aten.div, aten.remainder) and _is_integer(node) and isinstance(node.args[1], fx.Node):
                flags.append(call(aten.any.default, call(aten.eq.Scalar, node.args[1], 0)))
                messages.append("An integer is divided by zero. Give other inputs.")
    output = graph.output_node()
    output.args = ((*output.args[0], *flags),)  # type: ignore[misc]
    return messages


def _is_integer(node: Any) -> bool:
    return not (node.meta["val"].is_floating_point() or node.meta["val"].dtype == torch.bool)


def _indices(kind: Any, node: Any) -> Iterator[tuple[fx.Node, int, int]]:
    """Each array of indices, with the least and the greatest that it may hold."""
    if kind not in (aten.embedding, aten.index, aten.index_put, *_ALONG_AN_AXIS):
        return
    shape, axis = node.args[0].meta["val"].shape or (1,), 0
    if kind is aten.embedding:
        yield node.args[1], 0, shape[0] - 1
    elif kind in _ALONG_AN_AXIS:
        yield node.args[2], 0, shape[node.args[1]] - 1
    else:
        for index in node.args[1]:
            is_mask = index is not None and index.meta["val"].dtype in (torch.bool, torch.uint8)
            if index is not None and not is_mask:
                yield index, -shape[axis], shape[axis] - 1
            axis += index.meta["val"].dim() if is_mask else 1
