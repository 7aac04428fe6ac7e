"""A pipeline's stages and its bubble."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import mean

from hotloop.trace.et.graph import Trace, Type
from hotloop.trace.simulate.parallelism import is_minor

COLUMNS = ["stage", "ranks", "microbatches", "busy_ms", "bubble_ms", "bubble_percent", "balanced_percent"]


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

    @property
    def balanced_bubble(self) -> float:
        """The share of a step in which equal stages idle."""
        return (len(self.stages) - 1) / (self.microbatches + len(self.stages) - 1)

    def rows(self, step: float) -> Iterator[tuple]:
        """With `COLUMNS`, for a step of so many microseconds."""
        for number, (ranks, busy) in enumerate(zip(self.stages, self.busy, strict=True)):
            bubble = max(step - busy, 0)
            times = busy / 1000, bubble / 1000, 100 * bubble / (step or 1), 100 * self.balanced_bubble
            yield number, ", ".join(map(str, ranks)), self.microbatches, *times


def _busy(trace: Trace) -> float:
    work = [node for node in trace.nodes if node.type == Type.COMPUTE and not node.is_stall]
    return sum(node.duration for node in work if not node.on_host) or sum(node.duration for node in work)
