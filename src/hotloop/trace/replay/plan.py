"""What each rank replays, as plain data."""

from dataclasses import dataclass, field

from hotloop.support.errors import HotloopError
from hotloop.trace.et.graph import COMMUNICATION, UNKNOWN, Node, Trace, Type, members, world_size
from hotloop.trace.et.matching import meetings
from hotloop.trace.et.operators import operators
from hotloop.trace.et.order import in_order
from hotloop.trace.validate import validate

_LAUNCHERS = ("c10d::", "_c10d_functional::")


@dataclass(eq=False)
class Item:
    """An operator or a transfer."""

    node: Node
    recorded: float
    """In microseconds. For an operator that launched device work, the time of that."""
    awaits: list[int] = field(default_factory=list)
    """The ids of the transfers that must have ended before it."""
    size: int = 0
    """Of a transfer; the largest of the ranks'. Below 0 where a partner is not replayed."""


@dataclass
class Plan:
    items: list[Item]
    groups: dict[str, list[int]]
    repeats: int


@dataclass
class Played:
    operators: list[dict[int, float]]
    """For each repeat, the microseconds by node."""
    wholes: list[float]
    skipped: dict[int, str]
    """The reasons, by node."""


def make_plans(
    traces: list[Trace], step: int | None, ids: tuple[int, int] | None, repeats: int
) -> list[Plan]:
    whole = len(traces) == world_size(traces)
    if len(traces) > 1 and (fatal := [problem for problem in validate(traces) if problem.fatal]):
        raise HotloopError(f"{fatal[0]} Replay one rank's file, which leaves the transfers out.")
    chosen = {trace.rank: _selected(trace, step, ids) for trace in traces}
    inside = {node for nodes in chosen.values() for node in nodes}
    groups = members(traces) if whole else {}
    sizes = {
        node: max(each.size for each in meeting.nodes.values())
        for meeting in (meetings(traces) if whole else ())
        if set(meeting.nodes) == set(meeting.ranks) and inside.issuperset(meeting.nodes.values())
        for node in meeting.nodes.values()
        if node.group in groups and all(each.transfer != UNKNOWN for each in meeting.nodes.values())
    }
    plans = [Plan(_items(trace, chosen[trace.rank], sizes), groups, repeats) for trace in traces]
    if not any(item.node.inputs.values or item.size > 0 for plan in plans for item in plan.items):
        where = " in that part" if step is not None or ids else ""
        raise HotloopError(
            f"{traces[0].origin}: has no operator with recorded arguments{where}. "
            "Replay needs an ET that was "
            "converted with its host trace."
        )
    return plans


def _selected(trace: Trace, step: int | None, ids: tuple[int, int] | None) -> list[Node]:
    nodes = in_order(trace)
    if step is not None:
        starts = {node.attrs["step"]: n for n, node in enumerate(nodes) if "step" in node.attrs}
        if step not in starts:
            known = (
                f"Choose from: {', '.join(map(str, starts))}"
                if starts
                else "It marks none, so give a --range"
            )
            raise HotloopError(f"{trace.origin}: has no step {step}. {known}.")
        nodes = nodes[starts[step] : min((n for n in starts.values() if n > starts[step]), default=None)]
    return [node for node in nodes if ids is None or ids[0] <= node.id <= ids[1]]


def _items(trace: Trace, nodes: list[Node], sizes: dict[Node, int]) -> list[Item]:
    times = {
        each.node: each.device_micros or each.host_micros
        for each in operators(trace)
        if not each.node.name.startswith(_LAUNCHERS)
    }
    items: list[Item] = []
    running: set[int] = set()
    awaits: list[int] = []
    for node in nodes:
        if node.type == Type.COMPUTE:
            awaits += sorted(running & node.deps)
            running -= node.deps
        if node in times or node.type in COMMUNICATION:
            items.append(Item(node, times.get(node, node.duration), awaits, sizes.get(node, -1)))
            awaits = []
        if node in sizes:
            running.add(node.id)
    return items
