"""An estimate of a run's time from its critical path, as recorded or with other hardware."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from fnmatch import fnmatchcase
from statistics import median
from typing import Any

from hotloop.support.errors import HotloopError
from hotloop.trace.et.graph import COMMUNICATION, STEP, Node, Trace, Type, world_size
from hotloop.trace.et.matching import Meeting, meetings
from hotloop.trace.et.operators import operators
from hotloop.trace.simulate import schedule
from hotloop.trace.simulate.network import Network, fitted


@dataclass(frozen=True)
class WhatIf:
    bandwidth: float | None = None
    latency: float | None = None
    ranks: int | None = None
    speeds: dict[str, float] = field(default_factory=dict)
    """By a pattern for operators and transfers: how many times as fast they get. The last match counts."""

    def network(self, base: Network) -> Network:
        given = {name: getattr(self, name) for name in ("bandwidth", "latency")}
        return replace(base, **{name: value for name, value in given.items() if value is not None})


def recorded(traces: list[Trace]) -> dict[str, Any]:
    """A step's recorded time: the median of the ranks, and their range, as they may have begun apart."""
    timed = [trace.nodes for trace in traces if any(node.start for node in trace.nodes)]
    spans = [max(n.start + n.duration for n in nodes) - min(n.start for n in nodes) for nodes in timed]
    each = [micros / count_steps(traces) / 1000 for micros in spans]
    return {
        "recorded_ms": median(each) if each else None,
        "recorded_range_ms": [min(each), max(each)] if each else None,
    }


def count_steps(traces: list[Trace]) -> int:
    """A synthetic or obfuscated trace says how many it stands for. One without any is one step."""
    if isinstance(said := traces[0].metadata.get("steps"), int) and said > 0:
        return said
    counts = {count for trace in traces if (count := _steps_of(trace.nodes))}
    if len(counts) > 1:
        raise HotloopError(
            f"The ranks recorded between {min(counts)} and {max(counts)} steps, so no figure per step would "
            "be right. Record the same steps on every rank, or give the files of ranks that agree."
        )
    return max(counts, default=1)


def _steps_of(nodes: list[Node]) -> int:
    steps = [n for n, node in enumerate(nodes) if node.on_host and node.name.startswith(STEP)]
    # The profiler begins a step at each `step()`, so a loop that ends before it does leaves an empty one.
    if steps and all(node.attrs.get("role") in ("scope", "gap") for node in nodes[steps[-1] :]):
        steps.pop()
    return len(steps)


def estimate(traces: list[Trace], what_if: WhatIf) -> dict[str, Any]:
    """Times are per step, in milliseconds."""
    found, steps = meetings(traces), count_steps(traces)
    own = fitted(found)
    base = own or Network()
    network, factors = what_if.network(base), _factors(traces, what_if.speeds)

    world, both = world_size(traces), None not in (what_if.bandwidth, what_if.latency)

    def before(meeting: Meeting) -> float:
        node = meeting.known
        return meeting.micros if own or meeting.micros or not node else base.micros(node, len(meeting.ranks))

    def grows(meeting: Meeting) -> bool:
        return meeting.first.type == Type.COLLECTIVE and len(meeting.ranks) == world

    def on_network(meeting: Meeting) -> float:
        if (node := meeting.known) is None:
            return meeting.micros
        ranks = len(meeting.ranks)
        modelled = network.micros(node, what_if.ranks if what_if.ranks and grows(meeting) else ranks)
        if both or not (own or meeting.micros):
            return modelled
        # Scaling keeps what the fit does not explain, so that asking for no change gives none.
        fit = base.micros(node, ranks)
        return meeting.micros * modelled / fit if fit else meeting.micros + modelled

    def after(meeting: Meeting) -> float:
        speed = max(factors.get((rank, node.id), 0.0) for rank, node in meeting.nodes.items())
        return on_network(meeting) / (speed or 1.0)

    def compute(rank: int, node: Node) -> float:
        return node.duration / factors.get((rank, node.id), 1.0)

    unchanged = schedule.run(traces, transfer=before).complete(traces).micros
    changed = None if what_if == WhatIf() else schedule.run(traces, compute, after).micros
    known, rewired = [each for each in found if each.known], replace(what_if, speeds={}) != WhatIf()
    modelled = any(rewired or not (own or each.micros) for each in known)
    notes = []
    if rewired and len(known) < len(found):
        notes.append(
            f"{len(found) - len(known):,} transfers of unknown size or kind keep their recorded time."
        )
    if rewired and not found:
        notes.append("The trace has no transfer, so the network and the number of ranks change nothing.")
    elif what_if.ranks and not any(map(grows, found)):
        notes.append("No collective spans all ranks, so their number changes nothing.")
    return {
        "kind": "estimate",
        "steps": steps,
        **recorded(traces),
        "estimated_ms": unchanged / steps / 1000,
        "what_if": asdict(what_if),
        "what_if_ms": None if changed is None else changed / steps / 1000,
        "network": asdict(network) if modelled else None,
        "network_fitted": own is not None,
        "notes": notes,
    }


def _factors(traces: list[Trace], speeds: dict[str, float]) -> dict[schedule.Place, float]:
    factors, unused = dict[schedule.Place, float](), set(speeds)
    for trace in traces if speeds else ():
        for nodes, names in _named_parts(trace):
            # A factor without a name is for computing alone.
            patterns = [each for each in speeds if each != "*" or nodes[0].type == Type.COMPUTE]
            if matches := [each for each in patterns if any(fnmatchcase(name, each) for name in names)]:
                unused -= set(matches)
                factors |= {(trace.rank, node.id): speeds[matches[-1]] for node in nodes}
    if unused:
        raise HotloopError(
            f"{traces[0].origin}: no operator matches {min(unused)!r}, and no transfer. `hotloop trace "
            "analyze` lists their names."
        )
    return factors


def _named_parts(trace: Trace) -> Iterator[tuple[list[Node], set[str]]]:
    """Each operator and each transfer, with the names that choose it. A transfer has its operator's too."""
    names_of: dict[int, set[str]] = {}
    for operator in operators(trace):
        names = {node.name for node in operator.nodes}
        names_of |= {node.id: names for node in operator.nodes}
        yield operator.nodes, names
    for node in (node for node in trace.nodes if node.type in COMMUNICATION):
        # Without a role, `ctrl_deps` may only keep the order.
        launchers = node.ctrl_deps[:1] if "role" in node.attrs else []
        own = {name for each in launchers for name in names_of.get(each, ()) if not name.startswith("aten::")}
        yield [node], {node.name, node.transfer, *own}
