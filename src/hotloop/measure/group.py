"""Timing candidates in turns with an anchor, so that their ratios to it hold."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from statistics import geometric_mean

from hotloop.measure.binary import Binary
from hotloop.measure.contestant import Contestant
from hotloop.measure.limits import Limits
from hotloop.measure.race import STALLED, Race, Turn, TurnLength
from hotloop.measure.runner import Damage
from hotloop.measure.server import OutOfTime
from hotloop.measure.statistics import noise
from hotloop.support.results import Failure, Measurement

ROUNDS = 5
GROUP_BYTES = 2**29
"""Candidates take turns in groups, which are closed once their temporaries take this much memory."""
_GROUP_SIZE = 64
_CALLS = 4
"""In a turn, where they are short: the caches take a few calls to fill again."""
_WARM_UP, _LONG_CALL = 0.3, 10
"""As multiples of a turn's time. A long call warms itself up."""
_CLEAR, _COLD, _COLD_S = 1.5, 4, 0.01
"""A clear loser takes 1.5 times the cutoff. A first call meets cold memory, so it has to take far longer."""


@dataclass(frozen=True)
class NestMeasurement(Measurement):
    nests: tuple[float, ...] = ()
    """The seconds of each top-level statement that ran. Empty for one that failed or was dropped at once."""
    anchor_nests: tuple[float, ...] = ()


def steady_mean(seconds: Sequence[float]) -> float:
    """Averages turns without the slowest. This repeats better than their median."""
    ordered = sorted(max(each, 1e-9) for each in seconds)
    return geometric_mean(ordered[:-1] or ordered)


def turn_length(limits: Limits) -> TurnLength:
    rounds = min(ROUNDS, limits.max_repeats)
    most, seconds = limits.max_repeats // rounds, limits.seconds / rounds
    needed = math.ceil(limits.min_repeats / rounds)
    return TurnLength(
        seconds,
        min_calls=min(max(needed, _CALLS), most),
        max_calls=most,
        max_seconds=limits.max_seconds if needed > 1 else 2 * seconds,
        warm_up_s=min(_WARM_UP * seconds, 0.1),
        long_call_s=_LONG_CALL * seconds,
    )


class Groups:
    """The first contestant is the anchor. It is in every group, and has a turn in every round."""

    def __init__(
        self,
        contestants: Sequence[Contestant],
        limits: Limits,
        cutoff_s: float,
        deadline: float,
        margins: Sequence[float] = (),
    ) -> None:
        """One that is slower than the anchor by more than the nth margin after n turns gets no more."""
        self._margins = margins
        self._all, self._limits, self._cutoff_s, self._deadline = contestants, limits, cutoff_s, deadline
        self._rounds = min(ROUNDS, limits.max_repeats)
        self._group: list[Contestant] = []
        self._results: dict[Contestant, Measurement] = {}
        for each in contestants:
            each.length = turn_length(limits)

    def measure(self, start: Callable[[Contestant], Failure | None]) -> list[Measurement]:
        """The list ends before the first contestant for which there was no time."""
        try:
            for number, contestant in enumerate(self._all):
                if number > 1 and time.monotonic() > self._deadline:
                    break
                self._enter(contestant, start(contestant))
                is_full = len(self._group) >= _GROUP_SIZE or contestant.pool.temporaries() > GROUP_BYTES
                if len(self._group) > 1 and is_full:
                    self._time_group()
            if any(each not in self._results for each in self._group):
                self._time_group()
        except OutOfTime:
            self._record([each for each in self._group if each.turns or each.failure])
        finally:
            for contestant in self._all:
                contestant.unload()
        count = next((n for n, each in enumerate(self._all) if each not in self._results), len(self._all))
        return [self._results[each] for each in self._all[:count]]

    def _enter(self, contestant: Contestant, failure: Failure | None) -> None:
        has_rivals = contestant is self._all[0] and len(self._all) > 1
        lost = None if failure or has_rivals else self._losing_call(contestant)
        if failure := failure or contestant.failure:
            self._results[contestant] = Measurement(failure.status, failure.reason)
        elif lost:
            self._results[contestant] = Measurement("ok", "", lost, lost, repeats=1, cut_off=True)
            contestant.unload()
        else:
            self._group.append(contestant)

    def _losing_call(self, contestant: Contestant) -> float | None:
        """The seconds of a clear loser. Where its first call leaves a doubt, a second decides."""

        def exceeds(turn: Turn, seconds: float) -> bool:
            return turn.calls[0] > (seconds if turn.waiting <= STALLED else max(4 * seconds, 0.25))

        first = contestant.first
        if exceeds(first, _COLD * self._cutoff_s + _COLD_S):
            return first.calls[0]
        if first.calls[0] <= _CLEAR * self._cutoff_s or first.calls[0] < contestant.length.seconds / _CALLS:
            return None
        second = contestant.take_turn(TurnLength(0, max_calls=1, long_call_s=0))
        is_clear = second and not contestant.check() and exceeds(second, _CLEAR * self._cutoff_s)
        return min(first.calls + second.calls) if second and is_clear else None

    def _race(self) -> None:
        Race(self._group).run(self._rounds, is_done=self._is_done, after_turn=self._check_if_last)
        for contestant in self._group:
            contestant.check()

    def _find_author(self, accused: dict[Contestant, Failure | None]) -> None:
        """Repeats the race with a check after every turn. Without an author, the failures stand."""
        for each in accused:
            each.failure, each.damage = None, Damage.NONE
        for each in self._group:
            each.checks_every_turn = True
        is_found = False
        try:
            self._race()
            is_found = any(each.damage is Damage.OWN for each in self._group)
        finally:
            if not is_found:
                for each, failure in accused.items():
                    each.failure = failure

    def _time_group(self) -> None:
        self._race()
        if accused := {each: each.failure for each in self._group if each.damage is Damage.ANYONES}:
            self._find_author(accused)
        self._record(self._group)
        for contestant in self._group:
            if contestant is not self._all[0]:
                contestant.unload()
        self._group = [each for each in self._group if each is self._all[0] and not each.failure]

    def _is_done(self, contestant: Contestant) -> bool:
        calls, turns = contestant.calls, len(contestant.turns)
        if turns >= self._rounds or sum(calls) >= self._limits.max_seconds:
            return True
        if turns and time.monotonic() > self._deadline:
            return True
        if turns and self._margins and self._is_decided(contestant):
            return True
        # One interruption must not condemn a candidate, so the cutoff needs two turns.
        has_rivals = contestant is self._all[0] and len(self._group) > 1
        return turns > 1 and not has_rivals and min(calls) > self._cutoff_s

    def _is_decided(self, contestant: Contestant) -> bool:
        anchor, turns = self._all[0], len(contestant.turns)
        if contestant is anchor:
            others = [each for each in self._group if each is not anchor and not each.failure]
            return bool(others) and all(len(each.turns) <= turns and self._is_done(each) for each in others)
        if turns > len(self._margins) or len(anchor.turns) < turns:
            return False
        return min(contestant.medians) + _untimed(contestant, anchor) > self._margins[turns - 1] * min(
            anchor.medians
        )

    def _check_if_last(self, contestant: Contestant) -> None:
        if self._is_done(contestant):
            contestant.check()

    def _record(self, contestants: Sequence[Contestant]) -> None:
        first = self._all[0]
        anchor = first if first in contestants and not first.failure else None
        for each in contestants:
            if each.failure:
                self._results[each] = Measurement(each.failure.status, each.failure.reason)
            elif each not in self._results:
                self._results[each] = self._result(each, anchor)

    def _result(self, contestant: Contestant, anchor: Contestant | None) -> Measurement:
        calls, cut_off = contestant.calls, len(contestant.turns) < self._rounds
        anchor_s = steady_mean(anchor.medians) if anchor else None
        result = Measurement(
            "ok", "", steady_mean(contestant.medians), min(calls), noise(calls), len(calls), cut_off, anchor_s
        )
        if contestant.last_nest is None:
            return result
        return NestMeasurement(**asdict(result), nests=_nests(contestant), anchor_nests=_nests(anchor))


def _nests(contestant: Contestant | None) -> tuple[float, ...]:
    turns = contestant.turns if contestant else []
    return tuple(map(steady_mean, zip(*(turn.nests for turn in turns), strict=True)))


def _untimed(contestant: Contestant, anchor: Contestant) -> float:
    """What the anchor takes for as many nests as the contestant leaves out at its end."""
    version = contestant.contender.source.c if isinstance(contestant.contender, Binary) else None
    if version is None or contestant.last_nest is None:
        return 0.0
    count = len(version.nests) - 1 - contestant.last_nest
    return min(sum(turn.nests[len(turn.nests) - count :]) for turn in anchor.turns)
