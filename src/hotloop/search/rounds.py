"""The search's main loop: batches of trials, for as long as the budget leaves time to finish."""

import math
import time
from dataclasses import dataclass, field
from typing import Protocol

from hotloop.measure.phases import Phases
from hotloop.schedule.action import IllegalError
from hotloop.schedule.openings import time_limit
from hotloop.search.budget import Budget, duration
from hotloop.search.evaluators import Bench
from hotloop.search.forks import jobs, waves
from hotloop.search.trial import Trial

_MAX_BATCH = 16
_BATCHES = 6
"""A batch takes at most this part of the time that is left, so that later ones can build on it."""
_FIRST_S = 300.0


class Strategy(Protocol):
    def propose(self, count: int) -> list[Trial]: ...
    def learn(self, judged: list[Trial]) -> None: ...


@dataclass
class Rounds:
    clock: Budget
    bench: Bench | None
    """None leaves the trials as the model judged them."""
    limit: float
    finish_s: float
    """About what it takes to export, verify and race the winner."""
    phases: Phases = field(default_factory=Phases)
    trials: list[Trial] = field(default_factory=list)

    @property
    def best(self) -> list[Trial]:
        return sorted((t for t in self.trials if t.seconds < math.inf), key=lambda trial: trial.seconds)

    @property
    def spare(self) -> float:
        return self.clock.left - self.finish_s

    def run(self, strategy: Strategy, batches: float = math.inf, wave_s: float = 0.0) -> None:
        """Any budget buys the first schedule, without which only the original could be returned.

        `wave_s` is a guess at what one candidate costs, for a search that has begun.
        """
        while batches > 0 and len(self.trials) < self.limit and (not wave_s or self.spare > wave_s):
            batches -= 1
            begin = time.monotonic()
            # Two waves share the leader's turns and the start of the compiler.
            affordable = (
                int(max(self.spare / _BATCHES, min(self.spare, 2 * wave_s)) / wave_s) if wave_s else 1
            )
            count = int(min(max(affordable, 1) * jobs(), _MAX_BATCH, self.limit - len(self.trials)))
            count = count if self.spare > 0 else 1
            try:
                with self.phases("plan"), time_limit(self.spare if wave_s else max(self.spare, _FIRST_S)):
                    batch = strategy.propose(count)
            except IllegalError:
                return
            if not batch:
                return
            judged = self._judge(batch, max(self.spare, 0.001 if wave_s else _FIRST_S))
            strategy.learn(judged)
            wave_s = (time.monotonic() - begin) / waves(len(batch))
            if judged and (best := self.best):
                how = "takes" if self.bench else "is predicted to take"
                self.clock.say(f"{len(self.trials)} candidates; the best {how} {duration(best[0].seconds)}")

    def _judge(self, batch: list[Trial], seconds: float) -> list[Trial]:
        if (bench := self.bench) is None:
            for trial in batch:
                trial.elapsed_s = self.clock.elapsed
            self.trials += batch
            return batch
        judged = bench.run(batch, seconds)
        self.trials += judged
        return judged
