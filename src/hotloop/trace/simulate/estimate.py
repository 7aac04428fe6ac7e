"""An estimate of a run's time from its critical path, as recorded or with other hardware."""

from dataclasses import asdict, dataclass, field, replace
from fnmatch import fnmatchcase
from statistics import median
from typing import Any

from hotloop.errors import HotloopError
from hotloop.trace.et.graph import STEP, WORLD, Node, Trace, Type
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
    """By a pattern for operators' names: how many times as fast they get. The last match counts."""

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
    return max(sum(node.on_host and node.name.startswith(STEP) for node in traces[0].nodes), 1)


def estimate(traces: list[Trace], what_if: WhatIf) -> dict[str, Any]:
    """Times are per step, in milliseconds."""
    found, steps = meetings(traces), count_steps(traces)
    own = fitted(found)
    base = own or Network()
    network, factors = what_if.network(base), _factors(traces, what_if.speeds)

    def before(meeting: Meeting) -> float:
        return meeting.micros if own else base.micros(meeting.first, len(meeting.ranks))

    def after(meeting: Meeting) -> float:
        node, ranks = meeting.first, len(meeting.ranks)
        grows = what_if.ranks and node.type == Type.COLLECTIVE and node.group == WORLD
        modelled = network.micros(node, what_if.ranks if what_if.ranks and grows else ranks)
        if own is None or (what_if.bandwidth is not None and what_if.latency is not None):
            return modelled
        # Scaling keeps what the fit does not explain, so that asking for no change gives none.
        fit = base.micros(node, ranks)
        return meeting.micros * modelled / fit if fit else meeting.micros + modelled

    def compute(rank: int, node: Node) -> float:
        return node.duration / factors.get((rank, node.id), 1.0)

    unchanged = schedule.run(traces, transfer=before).complete(traces).micros
    changed = None if what_if == WhatIf() else schedule.run(traces, compute, after).micros
    modelled = bool(found) and (own is None or replace(what_if, speeds={}) != WhatIf())
    return {
        "kind": "estimate",
        "steps": steps,
        **recorded(traces),
        "estimated_ms": unchanged / steps / 1000,
        "what_if": asdict(what_if),
        "what_if_ms": None if changed is None else changed / steps / 1000,
        "network": asdict(network) if modelled else None,
        "network_fitted": own is not None,
    }


def _factors(traces: list[Trace], speeds: dict[str, float]) -> dict[schedule.Place, float]:
    factors, unused = dict[schedule.Place, float](), set(speeds)
    for trace in traces if speeds else ():
        for operator in operators(trace):
            matches = [
                each for each in speeds if any(fnmatchcase(node.name, each) for node in operator.nodes)
            ]
            unused -= set(matches)
            if matches:
                factors |= {(trace.rank, node.id): speeds[matches[-1]] for node in operator.nodes}
    if unused:
        raise HotloopError(
            f"{traces[0].origin}: no operator matches {min(unused)!r}. `hotloop trace "
            "analyze` lists their names."
        )
    return factors
