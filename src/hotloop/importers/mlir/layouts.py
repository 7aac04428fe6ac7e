"""Gives the images around convolutions their channels last, so that a vector holds one pixel's results.

A `linalg.generic` reads any layout through its indexing maps, so nothing is ever transposed at run time.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import networkx as nx
import numpy as np
from iree.compiler import ir

from hotloop.importers.mlir.parsing import operations

_CHANNELS_LAST = (0, 2, 3, 1)
_FEWEST_CHANNELS = 8


def maps_of(op: Any) -> list[Any]:
    return [each.value for each in op.attributes["indexing_maps"]]


def set_maps(op: Any, maps: Sequence[Any]) -> None:
    op.attributes["indexing_maps"] = ir.ArrayAttr.get([ir.AffineMapAttr.get(each) for each in maps])


def reorder_loops(op: Any, order: Sequence[int]) -> None:
    """`order` has the old number of each loop. It leaves an op that reads its loops' indices."""
    if any(inner.name == "linalg.index" for inner in operations(op)):
        return
    kinds, count = list(op.attributes["iterator_types"]), len(order)
    renamed = ir.AffineMap.get(count, 0, [ir.AffineDimExpr.get(order.index(n)) for n in range(count)])
    op.attributes["iterator_types"] = ir.ArrayAttr.get([kinds[n] for n in order])
    set_maps(
        op, [ir.AffineMap.get(count, 0, [e.compose(renamed) for e in old.results]) for old in maps_of(op)]
    )


def put_channels_last(function: Any, weights: list[np.ndarray]) -> None:
    """`weights` are its last arguments, and change with them. Its other arguments and its results stay."""
    block = function.regions[0].blocks[0]
    ops = [op.operation for op in block.operations]
    if not (convolutions := list(filter(_is_convolution, ops))):
        return
    for op in (op for op in ops if op.name == "tensor.empty"):
        for use in list(op.result.uses)[1:]:  # So that it ties no two tensors to one layout.
            use.owner.operands[use.operand_number] = op.clone(ir.InsertionPoint(op)).result
    tied, alike = nx.Graph(), nx.Graph()
    for op in ops:
        tied.add_edges_from(_tied(op))
        alike.add_edges_from(_alike(op, op in convolutions))
    alike.add_edges_from(tied.edges)
    wanted = {each for op in convolutions for each in nx.node_connected_component(alike, op.result)}
    groups = (each for each in nx.connected_components(tied) if each <= wanted and all(map(_can_move, each)))
    moved = set().union(*groups)
    for value in moved:
        _permute(value, _CHANNELS_LAST)
    for op in (op for op in ops if op.name == "linalg.generic" and moved.intersection(op.operands)):
        _follow(
            op, [each for value, each in zip(op.operands, maps_of(op), strict=True) if value in moved][-1]
        )
    arguments = list(block.arguments)[len(block.arguments) - len(weights) :]
    for number, value in enumerate(arguments):
        users = [(use.owner.operation, use.operand_number) for use in value.uses]
        if users and all(op in convolutions and op.result in moved and n == 1 for op, n in users):
            _permute(value, order := (*range(1, weights[number].ndim), 0))
            weights[number] = np.ascontiguousarray(weights[number].transpose(order))


def _is_image(value: Any) -> bool:
    return isinstance(kind := value.type, ir.RankedTensorType) and kind.rank == 4 and kind.has_static_shape


def _is_convolution(op: Any) -> bool:
    """Dense or depthwise, with its channels second."""
    if op.name != "linalg.generic" or len(op.operands) != 3 or len(op.results) != 1:
        return False
    if not (_is_image(op.operands[0]) and _is_image(op.result)) or op.result.type.shape[1] < _FEWEST_CHANNELS:
        return False
    image, weights, result = (list(map(str, each.results)) for each in maps_of(op))
    return ["+" in each for each in image] == [False, False, True, True] and weights[:1] == result[1:2]


def _tied(op: Any) -> Iterator[tuple[Any, Any]]:
    """Pairs of tensors that must have one layout."""
    if op.name == "linalg.generic":
        yield from zip(list(op.operands)[len(op.operands) - len(op.results) :], op.results, strict=True)
    elif op.name == "tensor.pad":
        yield op.operands[0], op.result


def _alike(op: Any, is_convolution: bool) -> Iterator[tuple[Any, Any]]:
    """Pairs of images whose channels correspond."""
    if is_convolution:
        yield op.operands[0], op.result
    elif op.name == "linalg.generic" and len(op.results) == 1 and _is_image(op.result):
        maps = maps_of(op)
        for value, own in zip(op.operands, maps, strict=True):
            if _is_image(value) and str(own.results[1]) == str(maps[-1].results[1]):
                yield value, op.result


def _can_move(value: Any) -> bool:
    if not (_is_image(value) and isinstance(value, ir.OpResult)) or math.prod(value.type.shape[2:]) == 1:
        return False
    return all(_takes_any_layout(op.operation) for op in (value.owner, *(use.owner for use in value.uses)))


def _takes_any_layout(op: Any) -> bool:
    if op.name == "tensor.pad":
        is_constant = not any(list(index.uses) for index in op.regions[0].blocks[0].arguments)
        return is_constant and len(op.operands) == 1
    return op.name in ("linalg.generic", "tensor.empty")


def _permute(value: Any, order: Sequence[int]) -> None:
    value.set_type(ir.RankedTensorType.get([value.type.shape[n] for n in order], value.type.element_type))
    for op, number in ((use.owner.operation, use.operand_number) for use in value.uses):
        if op.name == "tensor.pad":
            for name in ("static_low", "static_high"):
                op.attributes[name] = ir.DenseI64ArrayAttr.get([op.attributes[name][n] for n in order])
        else:
            maps = maps_of(op)
            maps[number] = ir.AffineMap.get(maps[number].n_dims, 0, [maps[number].results[n] for n in order])
            set_maps(op, maps)


def _follow(op: Any, image: Any) -> None:
    """Has the loops walk an image in its order. Those that reduce come last, and keep theirs."""
    kinds, places = list(map(str, op.attributes["iterator_types"])), list(map(str, image.results))

    def place(loop: int) -> int:
        found = [n for n, text in enumerate(places) if f"d{loop}" in text.replace("(", " ").split()]
        return len(places) if "reduction" in kinds[loop] else min(found, default=0)

    reorder_loops(op, sorted(range(len(kinds)), key=place))
