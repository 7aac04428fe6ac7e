"""A schedule, and what the search has learnt about it."""

import math
from dataclasses import dataclass, field
from statistics import median
from typing import Any

from hotloop.measure.binary import Binary
from hotloop.schedule.schedule import Schedule
from hotloop.schedule.space import Candidate
from hotloop.support.results import Failure, Measurement

_DRIFT = 1.6
"""The machine changes its speed by at most this. A leader that is further off its time has stalled."""


@dataclass(eq=False)
class Trial:
    candidate: Candidate
    status: str = "predicted"
    """Until it has been built; then that of a measurement."""
    reason: str = ""
    times: list[float] = field(default_factory=list)
    """The median of each measurement."""
    scores: list[float] = field(default_factory=list)
    """The same, scaled by how fast the machine then ran the leader. These compare across batches."""
    predicted_s: float | None = None
    doubt: float = 1.0
    """Scales a prediction. The more moves the model has chosen, the more of their gain is its error."""
    correction: float = 1.0
    """Scales it too, by how the model has erred on the schedules that were measured."""
    is_whole: bool = True
    """Whether its times are from the whole program, and not from a slab."""
    elapsed_s: float = 0.0
    binary: Binary | None = None

    @property
    def schedule(self) -> Schedule:
        return self.candidate.schedule

    @property
    def is_ours(self) -> bool:
        """Whether it is more than the original."""
        return bool(self.schedule.actions) or self.schedule.has_unproven_steps

    @property
    def seconds(self) -> float:
        """What it is ranked by: measured if it was built, else predicted; infinite for a failure."""
        if self.status == "ok" and self.times:
            return median(self.scores)
        expected = (self.predicted_s or math.inf) * self.doubt * self.correction
        return expected if self.status in ("ok", "predicted") else math.inf

    def note(self, outcome: Failure | Measurement, anchor: "Trial | None" = None) -> None:
        self.status, self.reason = outcome.status, outcome.reason
        if isinstance(outcome, Measurement) and outcome.median_s is not None:
            self.times.append(outcome.median_s)
            scale = anchor.seconds / outcome.anchor_s if anchor and outcome.anchor_s else 1.0
            self.scores.append(outcome.median_s * min(max(scale, 1 / _DRIFT), _DRIFT))

    def record(self) -> dict[str, Any]:
        return {
            "schedule": str(self.schedule),
            "status": self.status,
            "reason": self.reason,
            "median_s": median(self.times) if self.times and self.status == "ok" else None,
            "score_s": self.seconds if self.seconds < math.inf else None,
            "predicted_s": self.predicted_s,
            "elapsed_s": round(self.elapsed_s, 2),
        }
