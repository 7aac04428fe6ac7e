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
    """In an order in which the nodes can run."""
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
    found: list[Meeting] | None = None,
) -> Schedule:
    """Start times are not read. A collective starts with its last rank, and a receive not before its send."""
    found = meetings(traces) if found is None else found
    schedule = Schedule({(trace.rank, node.id): node for trace in traces for node in trace.nodes})
    places, nodes = list(schedule.nodes), list(schedule.nodes.values())
    numbers: dict[int, dict[int, int]] = defaultdict(dict)
    for number, (rank, own) in enumerate(places):
        numbers[rank][own] = number
    meeting_of = {numbers[rank][node.id]: each for each in found for rank, node in each.nodes.items()}
    blocked = [0] * len(nodes)
    dependants: list[list[int]] = [[] for _ in nodes]
    for number, ((rank, _), node) in enumerate(zip(places, nodes, strict=True)):
        for dep in map(numbers[rank].get, (*node.data_deps, *node.ctrl_deps)):
            if dep is not None and dep != number:
                blocked[number] += 1
                dependants[dep].append(number)
    ready = [number for number, count in enumerate(blocked) if not count]
    earliest, causes = [0.0] * len(nodes), [-1] * len(nodes)
    arrived: dict[Meeting, list[int]] = defaultdict(list)
    starts, ends = schedule.starts, schedule.ends

    def start(number: int, micros: float, with_: int) -> None:
        starts[place := places[number]] = earliest[with_]
        ends[place] = end = earliest[with_] + micros
        if causes[with_] >= 0:
            schedule.causes[place] = places[causes[with_]]
        for each in dependants[number]:
            if end >= earliest[each]:
                earliest[each], causes[each] = end, number
            blocked[each] -= 1
            if not blocked[each]:
                ready.append(each)

    while ready:
        number = ready.pop()
        if (meeting := meeting_of.get(number)) is None:
            start(number, compute(places[number][0], nodes[number]), number)
            continue
        present = arrived[meeting]
        present.append(number)
        if nodes[number].type == Type.SEND:
            start(number, transfer(meeting), number)
        if len(present) == len(meeting.nodes):
            last, micros = max(present, key=earliest.__getitem__), transfer(meeting)
            for each in (each for each in present if places[each] not in ends):
                start(each, micros, last)
    waiting = (places[number] for present in arrived.values() for number in present)
    schedule.stuck = sorted(place for place in waiting if place not in ends)
    return schedule
