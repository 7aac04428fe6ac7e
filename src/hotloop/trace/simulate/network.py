"""What a transfer takes on a ring of links, or on rings within and between nodes."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from hotloop.trace.et.graph import Node
from hotloop.trace.et.matching import Meeting

_BY_SHARE = ("all_gather", "gather", "scatter")
"""Their size is that of one rank's share."""


@dataclass(frozen=True)
class Network:
    bandwidth: float = 50.0
    """In GB/s."""
    latency: float = 500.0
    """In nanoseconds."""

    node_size: int = 0
    within: "Network | None" = None
    """The links among each `node_size` ranks in a row. Its own then lie between these nodes."""

    def micros(self, node: Node, ranks: Sequence[int]) -> float:
        """Across nodes, a collective runs within each node and then among ranks of equal place."""
        if self.within is None:
            return self._on_ring(node.transfer, node.size, len(ranks))
        ranks = ranks if isinstance(ranks, range) else sorted(ranks)
        local = bisect_left(ranks, (ranks[0] // self.node_size + 1) * self.node_size) if ranks else 1
        transfer, size, nodes = node.transfer, node.size, math.ceil(len(ranks) / local)
        if transfer in ("send", "recv"):
            return (self if nodes > 1 else self.within)._on_ring(transfer, size, 2)
        inner = payload(transfer, size, nodes)
        outer = size / local if transfer in ("all_reduce", "reduce_scatter") else size
        return self.within._on_ring(transfer, inner, local) + self._on_ring(transfer, outer, nodes)

    def _on_ring(self, transfer: str, size: float, ranks: int) -> float:
        steps, size = traffic(transfer, size, ranks)
        return (steps * self.latency + size / self.bandwidth) / 1000

    def faster(self, factor: float) -> "Network":
        within = self.within and self.within.faster(factor)
        return replace(self, bandwidth=self.bandwidth * factor, latency=self.latency / factor, within=within)

    def described(self) -> dict[str, Any]:
        inner = {"node_size": self.node_size, "within": self.within.described()} if self.within else {}
        return {"bandwidth": self.bandwidth, "latency": self.latency, **inner}


def payload(transfer: str, size: float, ranks: int) -> float:
    """The bytes of the whole message, of which `size` is one rank's input."""
    return size * ranks if transfer in _BY_SHARE else size


def traffic(transfer: str, size: float, ranks: int) -> tuple[int, float]:
    """The messages that follow each other, and the bytes that cross one link."""
    others = max(ranks - 1, 0)
    if transfer in ("send", "recv"):
        return 1, size
    if not others:
        return 0, 0.0
    if transfer == "all_reduce":
        return 2 * others, 2 * size * others / ranks
    if transfer in _BY_SHARE:
        return others, size * others
    if transfer in ("broadcast", "reduce", "barrier"):
        return others, size
    return others, size * others / ranks


def fitted(meetings: list[Meeting]) -> Network | None:
    """The network that explains the recorded times best, or None if there are none."""
    rows = [
        (*traffic(node.transfer, node.size, len(each.ranks)), 1000.0 * each.micros)
        for each in meetings
        if each.micros and (node := each.known)
    ]
    if not any(size > 0 for _, size, _ in rows):
        return None

    import numpy as np
    from scipy.optimize import nnls

    table = np.array(rows, float)
    scale = table[:, :2].max(axis=0)
    latency, per_byte = nnls(table[:, :2] / scale, table[:, 2])[0] / scale
    shares = [size / steps for steps, size, _ in rows if steps]
    if per_byte * scale[1] < 0.01 * latency * scale[0] or max(shares) < 4 * min(shares):
        # These transfers cannot tell the two apart, and latency would grow with the ranks without bound.
        return Network(float(table[:, 1].sum() / table[:, 2].sum()), 0.0)
    return Network(float(1 / per_byte), float(latency))
