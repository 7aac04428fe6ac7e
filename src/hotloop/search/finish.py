"""The end of a search: choosing the program to return, and the evidence for it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import median
from typing import NamedTuple

from hotloop.measure.schedstat import BUSY
from hotloop.measure.statistics import speedup
from hotloop.search.baseline_trials import BaselineTrials
from hotloop.search.checks import Checks
from hotloop.search.finalists import Finalist, by_race, verified
from hotloop.search.kernels import BuiltKernel
from hotloop.search.result import Gain, KernelRace
from hotloop.search.trial import Trial
from hotloop.support.results import Failure

_CLOSE = 1.2
"""Trials within this factor of the best may yet turn out to be the fastest."""
_RACED, _ATTEMPTS = 4, 3
"""Schedules that fail the last checks mostly do so for one reason, so only a few are tried."""


class Outcome(NamedTuple):
    winner: Finalist
    median_s: float | None
    gains: dict[str, Gain]
    waiting: float
    kernel_race: KernelRace | None = None

    @property
    def kernel(self) -> BuiltKernel | None:
        return self.winner.kernel if isinstance(self.winner.kernel, BuiltKernel) else None

    @property
    def loaded_kernel(self) -> BuiltKernel | None:
        """What `hotloop.load` runs in place of DaCe's build."""
        is_slower = self.kernel_race and self.kernel_race.gains["tuned.sdfg"].high < 1 / _CLOSE
        return None if is_slower else self.kernel

    @property
    def notes(self) -> list[str]:
        busy = (
            f"The machine was busy: threads waited for a CPU during {self.waiting:.0%} of the last race. "
            "That stalls parallel programs most, so do not trust the gain."
        )
        return self._kernel_notes + [busy] * (self.waiting > BUSY)

    @property
    def _kernel_notes(self) -> list[str]:
        if isinstance(failure := self.winner.kernel, Failure):
            return [
                f"There is no kernel.c, because {failure.reason}. `hotloop.load` builds the SDFG with DaCe."
            ]
        return (
            [] if self.loaded_kernel else ["kernel.c is slower, so `hotloop.load` builds the SDFG with DaCe."]
        )


@dataclass(frozen=True)
class Finish:
    checks: Checks
    rivals: BaselineTrials
    race_s: float

    def choose(self, trials: Sequence[Trial]) -> Outcome:
        """The fastest program that passes every check. The one that the user gave is the last resort."""
        original, given = self.rivals.original, Trial(self.rivals.space.root)
        ranked = self._ranked(trials)[:_ATTEMPTS]
        for trial in [*ranked, *[original] * (original not in ranked), given]:
            if outcome := self._examine(trial):
                return self._unless_beaten(outcome)
        raise self.rivals.unverifiable(given)

    def _ranked(self, trials: Sequence[Trial]) -> list[Trial]:
        waiting = sorted(
            (t for t in (self.rivals.original, *trials) if t.seconds < math.inf), key=lambda t: t.seconds
        )
        close = [trial for trial in waiting if trial.binary and trial.seconds <= _CLOSE * waiting[0].seconds]
        raced = close[:_RACED]
        return by_race(self.checks.session, raced, self.race_s) + [
            trial for trial in waiting if trial not in raced
        ]

    def _examine(self, trial: Trial) -> Outcome | None:
        finalist = verified(self.checks, trial)
        outcome = finalist if isinstance(finalist, Failure) else self.race(finalist)
        if isinstance(outcome, Failure):
            trial.note(outcome)
            return None
        trial.status = "ok"
        return outcome

    def race(self, winner: Finalist) -> Outcome | Failure:
        """A new one, so that having picked the luckiest sample does not count as a gain."""
        timed, baseline = self.rivals.timed, self.rivals.baseline
        if baseline is None:
            return Outcome(winner, None, {}, 0.0)
        cheap = max(2 * timed[baseline].seconds, self.race_s / 20)
        others = {
            name: trial.binary
            for name, trial in timed.items()
            if trial.binary and (name == baseline or trial.seconds <= cheap)
        }
        own = {"kernel": winner.kernel.binary} if isinstance(winner.kernel, BuiltKernel) else {}
        samples = self.checks.session.race({"winner": winner.binary, **own, **others}, self.race_s)
        if isinstance(ours := samples.pop("winner"), Failure):
            return ours
        if isinstance(failure := samples.get("auto_optimize"), Failure):
            self.rivals.disown_auto_optimize(failure)
            return self.race(winner)
        if isinstance(kernel := samples.pop("kernel", None), Failure):
            winner, kernel = (
                replace(winner, kernel=Failure(kernel.status, f"it failed: {kernel.reason}")),
                None,
            )
        rivals = {name: theirs for name, theirs in samples.items() if not isinstance(theirs, Failure)}
        race = KernelRace(median(kernel), _gains(rivals | {"tuned.sdfg": ours}, kernel)) if kernel else None
        return Outcome(winner, median(ours), _gains(rivals, ours), self.checks.session.waiting, race)

    def _unless_beaten(self, outcome: Outcome) -> Outcome:
        """A schedule that does not clearly beat the original gives way to it."""
        gain, original = outcome.gains.get("original"), self.rivals.original
        if not outcome.winner.trial.is_ours or gain is None or gain.low > 1 or original.seconds == math.inf:
            return outcome
        other = self._examine(original)
        # The original can lose speed by getting exact arithmetic.
        keeps_up = (
            other and "original" in other.gains and other.gains["original"].high >= min(gain.speedup, 1)
        )
        return other if other and keeps_up else outcome


def _gains(rivals: Mapping[str, list[float]], ours: list[float]) -> dict[str, Gain]:
    return {name: Gain(median(theirs), *speedup(theirs, ours)) for name, theirs in rivals.items()}
