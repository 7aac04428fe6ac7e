"""A pipeline's stages and its bubble."""

from dataclasses import dataclass
from statistics import mean
from typing import Any

from hotloop.trace.et.graph import Trace, Type
from hotloop.trace.simulate.parallelism import is_minor


@dataclass(frozen=True)
class Pipeline:
    stages: list[list[int]]
    busy: list[float]
    """Microseconds per step, by stage."""
    microbatches: int

    @classmethod
    def of(cls, traces: list[Trace], stages: list[list[int]], steps: int) -> "Pipeline":
        by_rank = {trace.rank: trace for trace in traces}
        sent = sum(node.type == Type.SEND and not is_minor(node) for node in by_rank[stages[0][0]].nodes)
        busy = [mean(_busy(by_rank[rank]) for rank in ranks) / steps for ranks in stages]
        return cls(stages, busy, max(round(sent / steps), 1))

    def micros(self, stages: int, hop: float) -> float:
        """A step with the same work split over so many stages, as evenly as now. `hop` is one message."""
        work, slowest = sum(self.busy), max(self.busy) * len(self.busy) / stages
        return (work + (self.microbatches - 1) * slowest) / self.microbatches + 2 * (stages - 1) * hop

    def rows(self, step: float) -> list[dict[str, Any]]:
        count = len(self.stages)
        return [
            {
                "stage": number,
                "ranks": ", ".join(map(str, ranks)),
                "microbatches": self.microbatches,
                "busy_ms": busy / 1000,
                "bubble_ms": max(step - busy, 0) / 1000,
                "bubble_percent": 100 * max(1 - busy / step, 0) if step else 0.0,
                "balanced_percent": 100 * (count - 1) / (self.microbatches + count - 1),
            }
            for number, (ranks, busy) in enumerate(zip(self.stages, self.busy, strict=True))
        ]


def _busy(trace: Trace) -> float:
    work = [node for node in trace.nodes if node.type == Type.COMPUTE and not node.is_stall]
    return sum(node.duration for node in work if not node.on_host) or sum(node.duration for node in work)
