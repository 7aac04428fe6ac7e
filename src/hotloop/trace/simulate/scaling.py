"""A run on another number of ranks. Each kind of parallelism changes work and transfers by its own rule."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from hotloop.support.errors import HotloopError
from hotloop.trace.convert.costs import has_formula
from hotloop.trace.et.context import OPTIMISER, Context, contexts
from hotloop.trace.et.graph import COMMUNICATION, UNKNOWN, WORLD, Node, Trace, Type, members, world_size
from hotloop.trace.et.operators import Operator
from hotloop.trace.et.values import shaped
from hotloop.trace.simulate.parallelism import (
    DATA,
    MESSAGES,
    PIPELINE,
    SHARDED,
    TENSOR,
    Parallelism,
    group_of,
    is_minor,
    recognise,
)
from hotloop.trace.simulate.pipeline import Pipeline
from hotloop.trace.simulate.products import Split, tensor_splits


@dataclass
class Scaling:
    kind: str
    factor: float
    groups: dict[str, Sequence[int]]
    """The ranks of each group afterwards."""
    speeds: dict[Node, float] = field(default_factory=dict)
    """How many times as fast a node gets."""
    transfers: dict[Node, Node] = field(default_factory=dict)
    """Those whose size changes."""
    pipeline: Pipeline | None = None
    figures: dict[str, Any] = field(default_factory=dict)
    """Of one rank in one step, before and after."""


def scaled(traces: list[Trace], ranks: int, wanted: str | None, steps: int) -> Scaling:
    origin, world, known = traces[0].origin, world_size(traces), list(map(contexts, traces))
    found, groups = recognise(traces, known), members(traces)
    kind = _kind_to_grow(found, wanted, origin)
    grown = [group for group, own in found.kinds.items() if own == kind]
    sizes = {len(found.stages) if name == MESSAGES else len(groups.get(name, range(world))) for name in grown}
    if uneven := [size for size in sizes if size * ranks % world]:
        raise HotloopError(
            f"{origin}: its {kind} groups have {uneven[0]} of its {world} ranks each, "
            f"so {ranks} ranks do not make whole ones. Give a multiple of {world // uneven[0]}."
        )
    depths = [each.depth for each in found.sums.values() if kind == TENSOR and each.depth * world % ranks]
    if depths:
        raise HotloopError(
            f"{origin}: a product with {depths[0]} columns on each of {world} ranks does not split evenly "
            f"over {ranks}."
        )
    own = Scaling(kind, factor := ranks / world, _regrouped(groups, grown, world, ranks))
    if kind == PIPELINE:
        own.pipeline = Pipeline.of(traces, found.stages, steps)
    totals: dict[str, list[float]] = defaultdict(lambda: [0.0, 0.0])
    for rank in known:
        splits = _splits(kind, rank, found)
        work: dict[Operator | None, list[float]] = defaultdict(lambda: [0.0] * 4)
        for each in rank:
            if (node := each.node).type in COMMUNICATION:
                size = round(node.size / factor) if _is_shard(node, kind, found) else node.size
                own.transfers[node] = replace(node, attrs=node.attrs | {"comm_size": size})
                _add(totals["transfer_bytes"], node.size, size * _sent(node, own))
            elif "num_ops" in node.attrs or "tensor_size" in node.attrs:
                before = node.attrs.get("num_ops", 0), node.attrs.get("tensor_size", 0)
                shares = zip(before, splits.get(node, (0, 0)), strict=True)
                after = [amount * (1 - share + share / factor) for amount, share in shares]
                _add(work[each.operator], *before, *after)
                _add(totals["flops"], before[0], after[0])
                _add(totals["bytes"], before[1], after[1])
        own.speeds |= _speeds(work) if kind != PIPELINE else {}
    own.figures = {
        side: {name: totals[name][n] / steps / len(traces) for name in ("flops", "bytes", "transfer_bytes")}
        for n, side in enumerate(("before", "after"))
    }
    return own


def _sent(node: Node, scaling: Scaling) -> float:
    """How often a transfer happens afterwards, on the mean rank. A pipeline's ends have one neighbour."""
    if node.type == Type.COLLECTIVE:
        return len(scaling.groups.get(node.group, scaling.groups[WORLD])) > 1
    stages = len(scaling.pipeline.stages) if scaling.pipeline else 0
    return (stages - 1 / scaling.factor) / (stages - 1) if stages else 1.0


def _add(totals: list[float], *amounts: float) -> None:
    totals[:] = (total + amount for total, amount in zip(totals, amounts, strict=True))


def _kind_to_grow(found: Parallelism, wanted: str | None, origin: str) -> str:
    unknown = [group for group, kind in found.kinds.items() if kind == UNKNOWN]
    if wanted in (DATA, SHARDED) and (wanted not in found.kinds.values() or unknown):
        # The user's word replaces a guess, and stands for what could not be guessed.
        found.kinds |= dict.fromkeys(unknown or found.kinds, wanted)
    elif unknown:
        what = "transfers" if unknown[0] == MESSAGES else f"collectives of group {unknown[0]}"
        raise HotloopError(
            f"{origin}: the {what} ({found.transfers[unknown[0]]}) fit none of data, sharded, "
            "tensor and pipeline parallelism, so what more ranks would do is unknown. "
            "Tensor parallelism shows only with shapes, and a pipeline with all stages. "
            "If each rank keeps its work and the size of its transfers, give --parallelism data."
        )
    kinds = set(found.kinds.values()) or {wanted if wanted == SHARDED else DATA}
    chosen = wanted or _usual(kinds)
    if chosen not in kinds:
        remedy = f"It has no {wanted} parallelism" if wanted else "Say which is to grow with --parallelism"
        raise HotloopError(f"{origin}: has {' and '.join(sorted(kinds))} parallelism. {remedy}.")
    if chosen == TENSOR and not found.sums:
        raise HotloopError(f"{origin}: has no shapes, which tell the work that more ranks would split.")
    return str(chosen)


def _usual(kinds: set[str]) -> str | None:
    """A job grows by more copies of the model, if it has any."""
    return next(
        (kind for kind in (DATA, SHARDED) if kind in kinds), None if kinds - {min(kinds)} else min(kinds)
    )


def _regrouped(
    groups: dict[str, list[int]], grown: list[str], world: int, ranks: int
) -> dict[str, Sequence[int]]:
    """The groups are rows and columns of a mesh, so a longer row moves the members of a column apart."""

    def stride(own: list[int]) -> int:
        return max(abs(own[1] - own[0]), 1) if len(own) > 1 else 1

    inner = min((stride(groups[name]) for name in grown if name in groups), default=world)
    changed: dict[str, Sequence[int]] = {}
    for name, own in groups.items():
        if name in grown or len(own) == world:
            changed[name] = range(0, stride(own) * (len(own) * ranks // world), stride(own))
        else:
            changed[name] = [rank * ranks // world for rank in own] if stride(own) > inner else own
    return changed


def _splits(kind: str, rank: list[Context], found: Parallelism) -> dict[Node, Split]:
    if kind == TENSOR:
        return tensor_splits(rank, found.sums)
    if kind != SHARDED:
        return {each.node: Split(1, 1) for each in rank if kind == PIPELINE}
    shards = {
        each.node.size
        for each in rank
        if each.node.type in COMMUNICATION and each.node.transfer == "all_gather"
    }
    on_shards = {each.operator for each in rank if each.operator and _takes_shard(each, shards)}
    return {each.node: Split(1, 1) for each in rank if each.phase == OPTIMISER or each.operator in on_shards}


def _takes_shard(each: Context, shards: set[int]) -> bool:
    """Whether it packs this rank's parameters, or works on a flat buffer of their size."""
    first = next(iter(shaped(each.node.inputs)), ())
    is_flat = len(first) == 1 and len(first[0].shape) == 1 and first[0].elements * first[0].itemsize in shards
    return each.node.name == "fsdp::all_gather_copy_in" or (is_flat and has_formula(each.node.name))


def _is_shard(node: Node, kind: str, found: Parallelism) -> bool:
    """Whether this rank's input to a transfer is its share of something that stays as large."""
    own = found.kinds.get(group_of(node))
    if kind == DATA or is_minor(node):
        return False
    return (
        node.transfer == "all_gather" if own == kind else own == DATA or (own == SHARDED and kind != SHARDED)
    )


def _speeds(work: dict[Operator | None, list[float]]) -> dict[Node, float]:
    """An operator's time follows its FLOPs, or else its bytes. Launching work for a device takes as long."""
    speeds: dict[Node, float] = {}
    for operator, (flops, size, new_flops, new_size) in work.items():
        speed = flops / new_flops if new_flops else size / new_size if new_size else 1.0
        if operator and speed != 1:
            speeds |= dict.fromkeys(
                [node for node in operator.nodes if not node.on_host] or operator.nodes, speed
            )
    return speeds
