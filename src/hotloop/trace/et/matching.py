"""Which transfers of the ranks are one and the same."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass

from hotloop.trace.et.graph import COMMUNICATION, UNKNOWN, WORLD, Node, Trace, Type, members
from hotloop.trace.et.order import runnable


@dataclass(eq=False)
class Meeting:
    """One collective, or a send with its receive."""

    nodes: dict[int, Node]
    """By rank."""
    ranks: list[int]
    """Those that should take part, whether their traces are at hand or not."""
    number: int
    """Counts within its group, or among the messages with its ends and tag."""

    @property
    def first(self) -> Node:
        return next(iter(self.nodes.values()))

    @property
    def known(self) -> Node | None:
        """A node that gives both the kind and the size. Without one, no network can explain the time."""
        return next(
            (node for node in self.nodes.values() if node.is_sized and node.transfer != UNKNOWN), None
        )

    @property
    def micros(self) -> float:
        """The rank that came last waited for nobody, so its time is that of the transfer."""
        return min(node.duration for node in self.nodes.values())


def ends_of(node: Node, rank: int) -> tuple[int | None, int | None]:
    """The sender and the receiver."""
    return (
        (rank, node.attrs.get("comm_dst")) if node.type == Type.SEND else (node.attrs.get("comm_src"), rank)
    )


def meetings(traces: list[Trace]) -> list[Meeting]:
    groups = members(traces)
    found: dict[Hashable, Meeting] = {}
    for trace in traces:
        counts: dict[Hashable, int] = defaultdict(int)
        for node in (node for node in runnable(trace.nodes) if node.type in COMMUNICATION):
            key: Hashable
            if node.type == Type.COLLECTIVE:
                key, ranks = node.group, groups.get(node.group, groups[WORLD])
            else:
                ends = ends_of(node, trace.rank)
                key, ranks = (
                    (*ends, node.attrs.get("comm_tag", 0)),
                    [each for each in ends if each is not None],
                )
            number = counts[key, node.type]
            counts[key, node.type] += 1
            found.setdefault((key, number), Meeting({}, ranks, number)).nodes[trace.rank] = node
    return list(found.values())
