"""The operators and chains of a run, ranked by the time that a kernel could save."""

from dataclasses import dataclass
from typing import Any

from hotloop.accelerate.cut import could_save
from hotloop.accelerate.part import Part
from hotloop.accelerate.rebuild import chains
from hotloop.support.errors import HotloopError
from hotloop.trace.et.graph import Trace
from hotloop.trace.et.operators import operators
from hotloop.trace.et.steps import count_steps
from hotloop.trace.et.values import parse, storages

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


def hot_spots(traces: list[Trace], may_be_none: bool = False) -> list[Spot]:
    """The most promising first."""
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
    least = _LEAST_SHARE * micros / 1e6 / count_steps(traces)
    found = sorted((each for each in spots.values() if each.could_save > least), key=lambda s: -s.could_save)
    if not found and any(each.device_micros for each in recorded):
        raise HotloopError(
            f"{origin}: its operators ran on a GPU, and hotloop tunes for CPUs. Capture a run on the CPU."
        )
    if not (found or may_be_none):
        raise HotloopError(
            f"{origin}: has no hot spot. Its time is in products, convolutions or tiny tensors. "
            "Capture it at the batch size that you use, and with the training step if you train."
        )
    return found
