"""StableHLO's collectives, which are set aside as calls while the rest of a module is lowered."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from iree.compiler import ir
from iree.compiler.dialects import func

from hotloop.importers.mlir.parsing import Document, operations
from hotloop.trace.et.graph import MAX_RANKS, Kind

_KINDS = {
    "stablehlo.all_reduce": Kind.ALL_REDUCE,
    "stablehlo.all_gather": Kind.ALL_GATHER,
    "stablehlo.reduce_scatter": Kind.REDUCE_SCATTER,
    "stablehlo.all_to_all": Kind.ALL_TO_ALL,
    "stablehlo.collective_broadcast": Kind.BROADCAST,
    "stablehlo.collective_permute": None,
}
_SPANS_PARTITIONS = (Kind.ALL_REDUCE, Kind.ALL_GATHER, Kind.REDUCE_SCATTER)
"""With a channel, these join all partitions of the listed replicas. The others then list partitions."""


@dataclass(frozen=True)
class Collective:
    name: str
    kind: Kind | None
    """None for a permutation, whose groups are pairs of a sender and a receiver."""
    groups: list[list[int]]
    """Empty for all ranks."""


def _declared(module: Any, name: str) -> int:
    key = f"mhlo.num_{name}"
    return module.attributes[key].value if key in module.attributes else 1


def _has_channel(op: Any) -> bool:
    handle = str(op.attributes["channel_handle"]) if "channel_handle" in op.attributes else ""
    return bool(re.search(r"handle = [1-9]", handle))


def _ranks(
    document: Document, op: Any, listed: list[list[int]], replicas: int, partitions: int
) -> list[list[int]]:
    """The process groups of StableHLO's specification. A rank is `replica * partitions + partition`."""
    kind, channel = _KINDS[op.name], _has_channel(op)
    if "use_global_device_ids" in op.attributes or replicas * partitions == 1:
        return listed
    of_partitions = channel and kind not in _SPANS_PARTITIONS
    count = partitions if of_partitions else replicas
    if any(each >= count for group in listed for each in group):
        if min(replicas, partitions) == 1:
            return listed  # With one axis, the ids can only mean ranks.
        axis = "partitions" if of_partitions else "replicas"
        raise document.unsupported(op, f"its groups name more than the module's {count} {axis}")
    groups = listed or ([] if kind is None else [list(range(count))])
    if of_partitions:
        return [[r * partitions + p for p in group] for group in groups for r in range(replicas)]
    if channel:
        return [[r * partitions + p for p in range(partitions) for r in group] for group in groups]
    return [[r * partitions + p for r in group] for group in groups for p in range(partitions)]


def set_aside(document: Document, module: Any) -> tuple[dict[str, Collective], int]:
    """The collectives by the function that now stands for each, and the least number of ranks."""
    replicas, partitions = _declared(module, "replicas"), _declared(module, "partitions")
    found: dict[str, Collective] = {}
    for op in [op for op in operations(module) if op.name in _KINDS]:
        if replicas * partitions > MAX_RANKS:
            raise document.unsupported(op, f"the module has more than {MAX_RANKS} ranks")
        table = op.attributes["replica_groups" if _KINDS[op.name] is not None else "source_target_pairs"]
        if not isinstance(table, ir.DenseIntElementsAttr):
            raise document.unsupported(op, "its groups are not a table of ranks")
        rows = np.array(list(table), int).reshape(table.type.shape).tolist()
        listed = [[rank for rank in row if rank >= 0] for row in rows if row]  # -1 pads a short group.
        groups = _ranks(document, op, listed, replicas, partitions)
        if not listed and len(groups) == 1 and len(groups[0]) == replicas * partitions:
            groups = []  # It also spans the ranks that --ranks adds.
        found[name := f"hotloop_collective_{len(found)}"] = Collective(op.name, _KINDS[op.name], groups)
        types = [each.type for each in op.operands], [each.type for each in op.results]
        func.FuncOp(name, types, visibility="private", ip=ir.InsertionPoint(module.regions[0].blocks[0]))
        call = func.CallOp(types[1], name, list(op.operands), ip=ir.InsertionPoint(op))
        for old, new in zip(op.results, call.results, strict=True):
            old.replace_all_uses_with(new)
        op.erase()
    named = [rank + 1 for each in found.values() for group in each.groups for rank in group]
    return found, max([replicas * partitions, *named])
