"""Running the graphs of all ranks on paper: a node starts once all that it waits for has ended."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from hotloop.support.errors import HotloopError
from hotloop.trace.et.graph import Node, Trace, Type
from hotloop.trace.et.matching import Meeting, meetings

Place = tuple[int, int]
"""A rank and a node's id."""


@dataclass
class Schedule:
    nodes: dict[Place, Node]
    starts: dict[Place, float] = field(default_factory=dict)
    ends: dict[Place, float] = field(default_factory=dict)
    causes: dict[Place, Place] = field(default_factory=dict)
    """The last to end of what a node waited for."""
    stuck: list[Place] = field(default_factory=list)
    """The transfers that wait for another rank for ever."""

    @property
    def micros(self) -> float:
        return max(self.ends.values(), default=0.0)

    def critical_path(self) -> list[Place]:
        path = [max(self.ends, key=self.ends.__getitem__)]
        while path[-1] in self.causes:
            path.append(self.causes[path[-1]])
        return path[::-1]

    def complete(self, traces: list[Trace]) -> "Schedule":
        if len(self.ends) < sum(len(trace.nodes) for trace in traces):
            raise HotloopError(
                f"{traces[0].origin}: not every node can run, because of a cycle, a "
                "repeated id or ranks that wait "
                "for each other. `hotloop trace validate` says where."
            )
        return self


def run(
    traces: list[Trace],
    compute: Callable[[int, Node], float] = lambda _, node: node.duration,
    transfer: Callable[[Meeting], float] = lambda meeting: meeting.micros,
) -> Schedule:
    """Start times are not read. A collective starts with its last rank, and a receive not before its send."""
    schedule = Schedule({(trace.rank, node.id): node for trace in traces for node in trace.nodes})
    nodes, starts, ends = schedule.nodes, schedule.starts, schedule.ends
    meeting_of = {(rank, node.id): each for each in meetings(traces) for rank, node in each.nodes.items()}
    blocked, dependants = {}, defaultdict(list)
    for place, node in nodes.items():
        deps = [(place[0], dep) for dep in node.deps if dep != node.id and (place[0], dep) in nodes]
        blocked[place] = len(deps)
        for dep in deps:
            dependants[dep].append(place)
    ready = [place for place, count in blocked.items() if not count]
    earliest: dict[Place, float] = {}
    arrived: dict[Meeting, list[Place]] = defaultdict(list)

    def start(place: Place, micros: float, with_: Place) -> None:
        starts[place] = earliest.get(with_, 0.0)
        ends[place] = end = starts[place] + micros
        if with_ in schedule.causes:
            schedule.causes[place] = schedule.causes[with_]
        for each in dependants[place]:
            if end >= earliest.get(each, 0.0):
                earliest[each], schedule.causes[each] = end, place
            blocked[each] -= 1
            if not blocked[each]:
                ready.append(each)

    while ready:
        place = ready.pop()
        if (meeting := meeting_of.get(place)) is None:
            start(place, compute(place[0], nodes[place]), place)
            continue
        present = arrived[meeting]
        present.append(place)
        if nodes[place].type == Type.SEND:
            start(place, transfer(meeting), place)
        if len(present) == len(meeting.nodes):
            last, micros = max(present, key=lambda each: earliest.get(each, 0.0)), transfer(meeting)
            for each in (each for each in present if each not in ends):
                start(each, micros, last)
    schedule.stuck = sorted(place for present in arrived.values() for place in present if place not in ends)
    return schedule
