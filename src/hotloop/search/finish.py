"""The end of a search: choosing the program to return, and the evidence for it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

from hotloop.measure.results import Failure
from hotloop.measure.session import Session
from hotloop.measure.statistics import speedup
from hotloop.search.finalists import Finalist, by_race, export, verify
from hotloop.search.result import Gain
from hotloop.search.rivals import Rivals
from hotloop.search.trial import Trial

_CLOSE = 1.2
"""Trials within this factor of the best may yet turn out to be the fastest."""


class Outcome(NamedTuple):
    winner: Finalist
    median_s: float | None
    gains: dict[str, Gain]
    waiting: float


@dataclass(frozen=True)
class Finish:
    session: Session
    rivals: Rivals
    race_s: float

    def choose(self, trials: Sequence[Trial], at_once: int) -> Outcome:
        """The fastest program that passes every check. The one that the user gave is the last resort."""
        given = Trial.of(self.rivals.space.root)
        self.rivals.fallbacks[given] = "original"
        for heat in [*self._heats(trials, at_once), [given]]:
            finalists = by_race(self.session, export(heat), self.race_s)
            for finalist in finalists:
                if outcome := self._examine(finalist):
                    return self._unless_beaten(outcome, finalists)
        raise self.rivals.unverifiable(given)

    def _heats(self, trials: Sequence[Trial], at_once: int) -> Iterator[list[Trial]]:
        """The trials in groups, best first. A later group is needed only if all before it fail."""
        fallbacks = self.rivals.fallbacks
        waiting = sorted((t for t in (*fallbacks, *trials) if t.seconds < math.inf), key=lambda t: t.seconds)
        while waiting:
            close = [trial for trial in waiting if trial.seconds <= _CLOSE * waiting[0].seconds]
            # Our best always takes part: the time of auto_optimize's program is that of the stock one so far.
            ours = [trial for trial in waiting if trial not in fallbacks][:1]
            theirs = [trial for trial in close if trial in fallbacks][:1]
            heat = list(dict.fromkeys(ours + theirs + close))[:at_once] if self.rivals.timed else waiting[:1]
            yield heat
            waiting = [trial for trial in waiting if trial not in heat]

    def _examine(self, finalist: Finalist) -> Outcome | None:
        outcome = verify(self.session, finalist) or self._race(finalist)
        if isinstance(outcome, Failure):
            finalist.trial.note(outcome)
            return None
        finalist.trial.status = "ok"
        return outcome

    def _race(self, winner: Finalist) -> Outcome | Failure:
        """A new one, so that having picked the luckiest sample does not count as a gain."""
        timed, baseline = self.rivals.timed, self.rivals.baseline
        if baseline is None:
            return Outcome(winner, None, {}, 0.0)
        cheap = max(2 * timed[baseline].seconds, self.race_s / 20)
        entered = {
            name: trial.binary for name, trial in timed.items() if trial.binary and trial.seconds <= cheap
        }
        others = {name: binary for name, binary in entered.items() if binary.key != winner.binary.key}
        if self.rivals.fallbacks.get(winner.trial) == "original":
            others.pop("original", None)
        samples = self.session.race({"winner": winner.binary, **others}, self.race_s)
        if isinstance(ours := samples["winner"], Failure):
            return ours
        if isinstance(failure := samples.get("auto_optimize"), Failure):
            self.rivals.disown_auto_optimize(failure)
            return self._race(winner)
        gains = {name: Gain(median(ours), 1.0, 1.0, 1.0) for name in entered if name not in others}
        for name in others:
            if not isinstance(theirs := samples[name], Failure):
                gains[name] = Gain(median(theirs), *speedup(theirs, ours))
        return Outcome(winner, median(ours), gains, self.session.waiting)

    def _unless_beaten(self, outcome: Outcome, finalists: list[Finalist]) -> Outcome:
        """A winner that does not clearly win the last race gives way to the rival."""
        gains, fallbacks = outcome.gains, self.rivals.fallbacks
        name = min(gains, key=lambda each: gains[each].speedup, default=None)
        if outcome.winner.trial in fallbacks and name and gains[name].high >= 1:
            return outcome
        if name is None or gains[name].low > 1 or fallbacks.get(outcome.winner.trial) == name:
            return outcome
        better = [trial for trial in fallbacks if fallbacks[trial] == name and trial.seconds < math.inf][:1]
        for finalist in [each for each in finalists if each.trial in better] or export(better):
            other = self._examine(finalist)
            # auto_optimize's program can lose speed by being made right for every size.
            if other and name in other.gains and other.gains[name].high >= min(gains[name].speedup, 1):
                return other
        return outcome
