"""Which transfers of the ranks are one and the same."""

import math
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass

from hotloop.trace.et.graph import COMMUNICATION, UNKNOWN, WORLD, Node, Trace, Type, delays, members
from hotloop.trace.et.order import runnable

_SKEW = 1000.0
"""In microseconds. If a message ends earlier than this before it begins, the clocks do not agree."""


@dataclass(eq=False)
class Meeting:
    """One collective, or a send with its receive."""

    nodes: dict[int, Node]
    """By rank."""
    ranks: list[int]
    """Those that should take part, whether their traces are at hand or not."""
    number: int
    """Counts within its group, or among the messages with its ends and tag."""
    longest: float = math.inf
    """What the clocks leave for it."""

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
        return min(self.longest, *(node.duration for node in self.nodes.values()))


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
    late = dict(zip((trace.rank for trace in traces), delays(traces), strict=True))
    for meeting in found.values():
        meeting.longest = _in_flight(meeting, late)
    return list(found.values())


def _in_flight(meeting: Meeting, late: dict[int, int]) -> float:
    """gloo's `isend` and `irecv` each last until they are waited for, so neither tells the time of a message.

    It lies between the later start and the earlier end. That needs the ranks' clocks to agree.
    """
    if len(meeting.nodes) != 2 or meeting.first.type == Type.COLLECTIVE or meeting.first.lane != "network":
        return math.inf
    starts = [node.start + late[rank] for rank, node in meeting.nodes.items()]
    ends = [start + node.duration for start, node in zip(starts, meeting.nodes.values(), strict=True)]
    is_timed = all(node.start for node in meeting.nodes.values())
    return max(min(ends) - max(starts), 1.0) if is_timed and min(ends) > max(starts) - _SKEW else math.inf
