"""What a transfer takes on a ring of links with one bandwidth and one latency."""

from dataclasses import dataclass

from hotloop.trace.et.graph import Node
from hotloop.trace.et.matching import Meeting


@dataclass(frozen=True)
class Network:
    bandwidth: float = 50.0
    """In GB/s."""
    latency: float = 500.0
    """In nanoseconds."""

    def micros(self, node: Node, ranks: int) -> float:
        steps, size = traffic(node, ranks)
        return (steps * self.latency + size / self.bandwidth) / 1000


def traffic(node: Node, ranks: int) -> tuple[int, float]:
    """The messages that follow each other, and the bytes that cross one link."""
    transfer, size, others = node.transfer, node.size, max(ranks - 1, 0)
    if transfer in ("send", "recv"):
        return 1, size
    if not others:
        return 0, 0.0
    if transfer == "all_reduce":
        return 2 * others, 2 * size * others / ranks
    if transfer in ("all_gather", "gather", "scatter"):  # Their size is that of one share.
        return others, size * others
    if transfer in ("broadcast", "reduce", "barrier"):
        return others, size
    return others, size * others / ranks


def fitted(meetings: list[Meeting]) -> Network | None:
    """The network that explains the recorded times best, or None if there are none."""
    rows = [
        (*traffic(node, len(each.ranks)), 1000.0 * each.micros)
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
