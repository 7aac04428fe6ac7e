"""The operators and chains of a run, ranked by the time that a kernel could save."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from hotloop.accelerate.cut import could_save
from hotloop.accelerate.part import Part
from hotloop.accelerate.rebuild import chains
from hotloop.support.errors import HotloopError
from hotloop.trace.et.graph import Node, Trace
from hotloop.trace.et.operators import operators
from hotloop.trace.et.steps import count_steps
from hotloop.trace.et.values import parse, storages
from hotloop.trace.simulate import schedule

_LEAST_SHARE = 0.001
"""Of the operators' time: a spot that could save less is left out."""
_CAPTURE = "`hotloop trace capture` and `hotloop.capture` record all that is needed"


@dataclass(eq=False)
class Spot:
    """Equal chains. The figures are for one step of one rank."""

    part: Part
    calls: float = 0.0
    seconds: float = 0.0
    could_save: float = 0.0
    nodes: list[Node] = field(default_factory=list)

    def saving(self, eager_seconds: float, speedup: float) -> float:
        """Recorded times include the profiler's, which no kernel saves. So the time that PyTorch took for
        the rebuilt chain counts, unless the recorded one is shorter."""
        return min(self.calls * eager_seconds, self.seconds) * (1 - 1 / speedup)

    def row(self) -> dict[str, Any]:
        return {
            "operators": self.part.name,
            "shape": self.part.shape,
            "calls": round(self.calls, 3),
            "recorded_ms": self.seconds * 1000,
            "could_save_ms": self.could_save * 1000,
        }


def recorded_threads(traces: list[Trace]) -> int | None:
    threads = traces[0].metadata.get("intra_op_threads")
    return threads if isinstance(threads, int) and threads > 0 else None


def hot_spots(traces: list[Trace]) -> list[Spot]:
    """The most promising first. Raises HotloopError if there is none."""
    origin, recorded = traces[0].origin, operators(traces[0])
    if not any(storages(parse(each.node.inputs.values)) for each in recorded):
        raise HotloopError(
            f"{origin}: does not say which tensors its operators share. Only a PyTorch run that was "
            f"converted with its host trace can be tuned; {_CAPTURE}."
        )
    if not (micros := sum(each.host_micros for each in recorded)):
        raise HotloopError(
            f"{origin}: its operators have no times. Convert it with its Kineto trace; {_CAPTURE}."
        )
    spots, share = dict[str, Spot](), 1 / count_steps(traces) / len(traces)
    for chain in (chain for trace in traces for chain in chains(trace) if not chain.part.is_small):
        spot = spots.setdefault(chain.part.listing(floats=False), Spot(chain.part))
        seconds = sum(each.host_micros for each in chain.operators) / 1e6
        spot.calls += share
        spot.seconds += share * seconds
        spot.could_save += share * could_save(seconds, chain.bytes, recorded_threads(traces) or 1)
        spot.nodes += (node for each in chain.operators for node in each.nodes)
    least = _LEAST_SHARE * micros / 1e6 / count_steps(traces)
    if found := sorted(
        (spot for spot in spots.values() if spot.could_save > least), key=lambda spot: -spot.could_save
    ):
        return found
    if any(each.device_micros for each in recorded):
        raise HotloopError(
            f"{origin}: its operators ran on a GPU, and hotloop tunes for CPUs. Capture a run on the CPU."
        )
    raise HotloopError(
        f"{origin}: nothing is worth tuning. Its time is in products, convolutions, tiny tensors "
        "or other types than float32 and float64. Capture it at the batch size that you use, "
        "and with the training step if you train."
    )


def projected(traces: list[Trace], speedups: Mapping[Spot, float]) -> list[Trace]:
    """The run with each spot's operators that many times as fast, and with the start times that follow."""
    factors = {node: speedup for spot, speedup in speedups.items() for node in spot.nodes}

    def changed(node: Node) -> Node:
        if node not in factors:
            return replace(node)
        attrs = {name: value for name, value in node.attrs.items() if name != "span_micros"}
        return replace(
            node,
            duration=round(node.duration / factors[node]),
            attrs=attrs | {"duration_source": "projected"},
        )

    note = "This is a projection: the hot spots have their kernels' speed, and all start times are estimated."
    copies = [
        replace(trace, nodes=list(map(changed, trace.nodes)), notes=[*trace.notes, note]) for trace in traces
    ]
    timeline = schedule.run(copies).complete(copies)
    for place, node in timeline.nodes.items():
        node.start = timeline.starts[place]
    return copies
