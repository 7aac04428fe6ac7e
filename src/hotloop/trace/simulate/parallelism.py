"""What each process group of a run is for, from its transfers and what comes before them."""

import json
import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from hotloop.trace.et.context import BACKWARD, FORWARD, OPTIMISER, Context, contexts
from hotloop.trace.et.graph import COMMUNICATION, UNKNOWN, Node, Trace, Type, is_autograd, members
from hotloop.trace.simulate.products import Product, product_of

KINDS = DATA, SHARDED, TENSOR, PIPELINE = "data", "sharded", "tensor", "pipeline"
MESSAGES = "send and recv"
"""Stands for the group of all transfers between two ranks."""
STORED = "parallelism"
"""In the metadata of a trace whose names no longer tell."""
_SCALAR_BYTES = 64
_LEAST_SHARE = 0.01
"""Of a group's bytes. Less is taken for logging, such as that of a metric."""
_SHARDED_LABELS = ("FSDP::", "FullyShardedDataParallel")
_EVIDENCE = {
    DATA: "Gradients are all-reduced during or after the backward pass.",
    SHARDED: "Each rank holds or updates a shard of the parameters.",
    TENSOR: "The results of products are summed in the forward pass.",
    PIPELINE: "Activations are passed along a chain of ranks.",
    UNKNOWN: "No rule fits its transfers: {}.",
}


@dataclass
class Parallelism:
    kinds: dict[str, str] = field(default_factory=dict)
    """By group. One that carries only scalars, barriers and broadcasts is left out."""
    sums: dict[Node, Product] = field(default_factory=dict)
    """The transfers that add up a product's partial results."""
    transfers: dict[str, str] = field(default_factory=dict)
    """The kinds in each group, as words."""
    stages: list[list[int]] = field(default_factory=list)
    """The ranks of each stage of a pipeline."""

    def rows(self, traces: list[Trace]) -> list[dict[str, Any]]:
        sizes = {name: len(ranks) for name, ranks in members(traces).items()} | {MESSAGES: len(self.stages)}
        return [
            {
                "group": group,
                "kind": kind,
                "ranks": sizes.get(group) or None,
                "evidence": _EVIDENCE[kind].format(self.transfers[group]),
            }
            for group, kind in self.kinds.items()
        ]


def group_of(node: Node) -> str:
    return node.group if node.type == Type.COLLECTIVE else MESSAGES


def is_minor(node: Node) -> bool:
    return node.transfer in ("barrier", "broadcast") or 0 < node.size <= _SCALAR_BYTES


def recognise(traces: list[Trace], known: list[list[Context]] | None = None) -> Parallelism:
    """`known` saves finding the `contexts` again."""
    found, seen = Parallelism(), defaultdict[str, dict[Any, float]](lambda: defaultdict(float))
    for own in known or map(contexts, traces):
        _observe(own, seen, found.sums)
    found.kinds = {group: _kind(own) for group, own in seen.items()}
    for group, facts in seen.items():
        found.transfers[group] = ", ".join(sorted({fact[0] for fact in facts if isinstance(fact, tuple)}))
    if MESSAGES in seen:
        found.stages = _stages(traces)
        found.kinds[MESSAGES] = PIPELINE if found.stages else UNKNOWN
    found.kinds |= {group: kind for group, kind in _stored(traces[0]).items() if group in found.kinds}
    return found


def _stored(trace: Trace) -> dict[str, str]:
    try:
        return {group: kind for group, kind in json.loads(trace.metadata[STORED]).items() if kind in KINDS}
    except (LookupError, TypeError, ValueError, AttributeError):
        return {}


def _observe(own: list[Context], seen: dict[str, dict[Any, float]], sums: dict[Node, Product]) -> None:
    product: Product | None = None
    after_backward = False
    for each in own:
        node = each.node
        if (each.phase == FORWARD or each.is_recomputed) and (latest := product_of(each)):
            product, after_backward = latest, each.is_recomputed
        elif each.phase == BACKWARD and node.on_host and is_autograd(node.name):
            product, after_backward = None, True
        after_backward |= each.phase == BACKWARD
        if node.type == Type.COLLECTIVE and (each.phase, node.transfer) == (OPTIMISER, "broadcast"):
            seen[node.group][SHARDED] += 1  # ZeroRedundancyOptimizer sends round what each rank has updated.
        if node.type not in COMMUNICATION or is_minor(node):
            continue
        facts = seen[group_of(node)]
        if node.attrs.get("pg_assumed") and node.type == Type.COLLECTIVE:
            facts["some that do not name their group", False] += math.inf
        if any(name.startswith(_SHARDED_LABELS) for name in each.scopes) and node.transfer == "all_gather":
            facts[SHARDED] += 1
        if product and node.transfer in ("all_reduce", "reduce_scatter") and product.fills(node.size):
            facts[TENSOR] += node.size
            sums[node], product = product, None
        elif not _in_batch_norm(each):
            facts[node.transfer, after_backward] += node.size or math.inf


def _in_batch_norm(each: Context | None) -> bool:
    while each and "SyncBatchNorm" not in each.node.name:
        each = each.parent
    return each is not None


def _kind(sizes: dict[Any, float]) -> str:
    """`sizes` has the bytes of each kind of transfer, by whether it follows a backward pass."""
    least = _LEAST_SHARE * sum(filter(math.isfinite, sizes.values()))
    facts = {fact for fact, size in sizes.items() if size >= least or fact == SHARDED}
    transfers = {fact[0] for fact in facts if isinstance(fact, tuple)}
    if not transfers <= {"all_reduce", "all_gather", "reduce_scatter"}:
        return UNKNOWN
    if TENSOR in facts:
        return UNKNOWN if SHARDED in facts else TENSOR
    if SHARDED in facts or (("reduce_scatter", True) in facts and "all_gather" in transfers):
        return SHARDED
    return DATA if facts <= {("all_reduce", True)} else UNKNOWN


def _stages(traces: list[Trace]) -> list[list[int]]:
    """Empty unless every rank is in a chain. A chain begins at a rank that computes before it receives."""
    peers: dict[int, list[int | None]] = {}
    firsts = []
    for trace in traces:
        own = [n for n in trace.nodes if n.type in (Type.SEND, Type.RECV) and not is_minor(n)]
        ends = (node.attrs.get("comm_dst" if node.type == Type.SEND else "comm_src") for node in own)
        peers[trace.rank] = list(dict.fromkeys(ends))
        computed = next((n.id for n in trace.nodes if n.attrs.get("num_ops")), 0)
        sends = [n.id for n in own if n.type == Type.SEND]
        is_source = sends and not any(n.type == Type.RECV and n.id < min(computed, sends[0]) for n in own)
        firsts += [trace.rank] * bool(is_source and len(peers[trace.rank]) == 1)
    chains = []
    for first in firsts:
        chain = [first]
        while len(following := [rank for rank in peers[chain[-1]] if rank not in chain[-2:]]) == 1:
            if following[0] is None or following[0] not in peers or following[0] in chain:
                return []
            chain.append(following[0])
        chains.append(chain if not following else [])
    ranks = sorted(rank for chain in chains for rank in chain)
    is_whole = ranks == sorted(peers) and len({len(chain) for chain in chains}) == 1
    return [list(stage) for stage in zip(*chains, strict=True)] if is_whole else []
