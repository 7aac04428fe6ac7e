"""StableHLO's collectives, which are set aside as calls while the rest of a module is lowered."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from iree.compiler import ir
from iree.compiler.dialects import func

from hotloop.mlir.parsing import Document, operations
from hotloop.trace.et.graph import Kind

_KINDS = {
    "stablehlo.all_reduce": Kind.ALL_REDUCE,
    "stablehlo.all_gather": Kind.ALL_GATHER,
    "stablehlo.reduce_scatter": Kind.REDUCE_SCATTER,
    "stablehlo.all_to_all": Kind.ALL_TO_ALL,
    "stablehlo.collective_broadcast": Kind.BROADCAST,
    "stablehlo.collective_permute": None,
}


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


def set_aside(document: Document, module: Any) -> tuple[dict[str, Collective], int]:
    """The collectives by the function that now stands for each, and the least number of ranks."""
    replicas, partitions = _declared(module, "replicas"), _declared(module, "partitions")
    found: dict[str, Collective] = {}
    for op in [op for op in operations(module) if op.name in _KINDS]:
        if min(replicas, partitions) > 1 and "use_global_device_ids" not in op.attributes:
            raise document.unsupported(op, "with both replicas and partitions, groups need global device ids")
        table = op.attributes["replica_groups" if _KINDS[op.name] is not None else "source_target_pairs"]
        if not isinstance(table, ir.DenseIntElementsAttr):
            raise document.unsupported(op, "its groups are not a table of ranks")
        rows = np.array(list(table), int).reshape(table.type.shape).tolist()
        groups = [
            [rank for rank in row if rank >= 0] for row in rows if row
        ]  # Short groups are padded with -1.
        found[name := f"hotloop_collective_{len(found)}"] = Collective(op.name, _KINDS[op.name], groups)
        types = [each.type for each in op.operands], [each.type for each in op.results]
        func.FuncOp(name, types, visibility="private", ip=ir.InsertionPoint(module.regions[0].blocks[0]))
        call = func.CallOp(types[1], name, list(op.operands), ip=ir.InsertionPoint(op))
        for old, new in zip(op.results, call.results, strict=True):
            old.replace_all_uses_with(new)
        op.erase()
    named = [rank + 1 for each in found.values() for group in each.groups for rank in group]
    return found, max([replicas * partitions, *named])
