"""The search's main loop: batches of trials, for as long as the budget leaves time to finish."""

import math
import time
from dataclasses import dataclass, field
from typing import Protocol

from hotloop.schedule.action import IllegalError
from hotloop.schedule.openings import time_limit
from hotloop.search.clock import Clock, duration
from hotloop.search.evaluators import Bench
from hotloop.search.forks import jobs, waves
from hotloop.search.trial import Trial

_MAX_BATCH = 16
_BATCHES = 6
"""A batch takes at most this part of the time that is left, so that later ones can build on it."""


class Strategy(Protocol):
    def propose(self, count: int) -> list[Trial]: ...
    def learn(self, judged: list[Trial]) -> None: ...


@dataclass
class Rounds:
    clock: Clock
    bench: Bench | None
    """None leaves the trials as the model judged them."""
    limit: float
    race_s: float
    """What the two final races may take."""
    export_s: float
    verify_s: float
    """Estimates for one finalist."""
    trials: list[Trial] = field(default_factory=list)

    @property
    def best(self) -> list[Trial]:
        return sorted((t for t in self.trials if t.seconds < math.inf), key=lambda trial: trial.seconds)

    @property
    def finalists(self) -> int:
        """How many trials can afford to be exported."""
        return 4 if self.export_s * waves(4) < 0.06 * self.clock.budget else 2

    @property
    def spare(self) -> float:
        return self.clock.left - self.race_s - self.export_s * (waves(self.finalists) + 0.5) - self.verify_s

    def run(self, strategy: Strategy) -> None:
        wave_s = 0.0
        while len(self.trials) < self.limit and self.spare > wave_s:
            begin = time.monotonic()
            affordable = int(self.spare / _BATCHES / wave_s) if wave_s else 1
            count = int(min(max(affordable, 1) * jobs(), _MAX_BATCH, self.limit - len(self.trials)))
            try:
                with time_limit(self.spare):
                    batch = strategy.propose(count)
            except IllegalError:
                return
            if not batch:
                return
            judged = self._judge(batch)
            strategy.learn(judged)
            wave_s = (time.monotonic() - begin) / waves(len(batch))
            if judged and (best := self.best):
                how = "takes" if self.bench else "is predicted to take"
                self.clock.say(f"{len(self.trials)} candidates; the best {how} {duration(best[0].seconds)}")

    def _judge(self, batch: list[Trial]) -> list[Trial]:
        if (bench := self.bench) is None:
            for trial in batch:
                trial.elapsed_s = self.clock.elapsed
            self.trials += batch
            return batch
        is_first = not self.best
        judged = bench.run(batch, max(self.spare, 0.001))
        self.trials += judged
        # A finalist has a second version for other sizes, and is saved, loaded and validated.
        self.export_s = 2 * (2 * bench.generate_s + bench.build_s) + 0.3
        if is_first and (best := self.best) and best[0].binary:
            # The reference's outputs for the other seeds are the part of the finish that is hard to foresee.
            begin = time.monotonic()
            if failure := bench.session.verify(best[0].binary):
                best[0].note(failure)
            spent = time.monotonic() - begin
            self.verify_s = min(spent, 2 * bench.check_s) if bench.session.keeps_seeds else 1.3 * spent
        return judged
