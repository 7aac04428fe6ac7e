"""An estimate of a run's time from its critical path, as recorded or with other hardware."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from fnmatch import fnmatchcase
from statistics import mean
from typing import Any

from hotloop.support.errors import HotloopError
from hotloop.trace.et.graph import COMMUNICATION, WORLD, Node, Trace, Type, world_size
from hotloop.trace.et.matching import Meeting, meetings
from hotloop.trace.et.operators import operators
from hotloop.trace.et.steps import count_steps, recorded
from hotloop.trace.simulate import schedule
from hotloop.trace.simulate.network import Network, fitted
from hotloop.trace.simulate.parallelism import DATA, SHARDED
from hotloop.trace.simulate.scaling import Scaling, scaled


@dataclass(frozen=True)
class WhatIf:
    bandwidth: float | None = None
    latency: float | None = None
    ranks: int | None = None
    speeds: dict[str, float] = field(default_factory=dict)
    """By a pattern for operators and transfers: how many times as fast they get. The last match counts."""
    parallelism: str | None = None
    """The kind that gets the new ranks."""
    network_factor: float = 1.0
    node_size: int | None = None
    node_bandwidth: float | None = None
    node_latency: float | None = None
    """These three describe the links within a node. The others then lie between nodes."""

    def network(self, base: Network) -> Network:
        def given(prefix: str) -> dict[str, Any]:
            values = {name: getattr(self, prefix + name) for name in ("bandwidth", "latency")}
            return {name: value for name, value in values.items() if value is not None}

        outer = replace(base, **given(""))
        inner = replace(base, **given("node_")) if self.node_size else None
        return replace(outer, node_size=self.node_size or 0, within=inner).faster(self.network_factor)

    @property
    def gives_all_links(self) -> bool:
        inner = (self.node_bandwidth, self.node_latency) if self.node_size else ()
        return None not in (self.bandwidth, self.latency, *inner)


def estimate(traces: list[Trace], what_if: WhatIf) -> dict[str, Any]:
    """Times are per step, in milliseconds."""
    found, steps = meetings(traces), count_steps(traces)
    own = fitted(found)
    base = own or Network()
    network, factors = what_if.network(base), _factors(traces, what_if.speeds)
    grows = what_if.ranks not in (None, world_size(traces)) and found
    scaling = scaled(traces, what_if.ranks or 1, what_if.parallelism, steps) if grows else None

    def before(meeting: Meeting) -> float:
        node = meeting.known
        return meeting.micros if own or meeting.micros or not node else base.micros(node, meeting.ranks)

    def on_network(meeting: Meeting) -> float:
        if (node := meeting.known) is None:
            return meeting.micros / what_if.network_factor
        modelled = network.micros(*_changed(meeting, node, scaling))
        if what_if.gives_all_links or not (own or meeting.micros):
            return modelled
        # Scaling keeps what the fit does not explain, so that asking for no change gives none.
        fit = base.micros(node, meeting.ranks)
        return meeting.micros * modelled / fit if fit else meeting.micros / what_if.network_factor + modelled

    def after(meeting: Meeting) -> float:
        speed = max(factors.get((rank, node.id), 0.0) for rank, node in meeting.nodes.items())
        return on_network(meeting) / (speed or 1.0)

    def compute(rank: int, node: Node) -> float:
        return (
            node.duration
            / factors.get((rank, node.id), 1.0)
            / (scaling.speeds.get(node, 1) if scaling else 1)
        )

    unchanged = schedule.run(traces, transfer=before, found=found).complete(traces).micros
    changed = None if what_if == WhatIf() else schedule.run(traces, compute, after, found).micros
    if changed and scaling and (pipeline := scaling.pipeline):
        hop, stages = (
            mean(after(each) for each in found if each.first.type != Type.COLLECTIVE),
            len(pipeline.stages),
        )
        changed *= pipeline.micros(round(stages * scaling.factor), hop) / (pipeline.micros(stages, hop) or 1)
    known = [each for each in found if each.known]
    rewired = replace(what_if, speeds={}, network_factor=1.0) != WhatIf()
    modelled = any(rewired or not (own or each.micros) for each in known)
    notes = []
    if rewired and len(known) < len(found):
        notes.append(
            f"{len(found) - len(known):,} transfers of unknown size or kind keep their recorded time."
        )
    if (rewired or what_if.network_factor != 1) and not found:
        notes.append("The trace has no transfer, so the network and the number of ranks change nothing.")
    return {
        "kind": "estimate",
        "steps": steps,
        **recorded(traces, steps),
        "estimated_ms": unchanged / steps / 1000,
        "what_if": asdict(what_if),
        "what_if_ms": None if changed is None else changed / steps / 1000,
        "scaling": scaling and _described(scaling),
        "network": network.described() if modelled else None,
        "network_fitted": own is not None,
        "notes": notes,
    }


def _changed(meeting: Meeting, node: Node, scaling: Scaling | None) -> tuple[Node, Sequence[int]]:
    if scaling is None:
        return node, meeting.ranks
    is_collective = node.type == Type.COLLECTIVE
    ranks = scaling.groups.get(node.group, scaling.groups[WORLD]) if is_collective else meeting.ranks
    return scaling.transfers[node], ranks


def _described(scaling: Scaling) -> dict[str, Any]:
    batch = scaling.factor if scaling.kind in (DATA, SHARDED) else 1.0
    return {"parallelism": scaling.kind, "batch_factor": batch, **scaling.figures}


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
