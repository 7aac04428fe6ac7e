"""Timing in turns, for kernels and models, in this process or in workers.

A shared machine changes its speed by half from one second to the next. Times taken one after another
would differ by as much, so programs that are to be compared take short turns within the same moments.
"""

import math
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any, NamedTuple

from hotloop.measure.schedstat import thread_times, waiting_since

STALLED = 0.2
"""Where threads wait for a CPU for this share of a turn, it says little about the program."""
_SETTLING_S = 0.1
_FAR_BEHIND = 4


@dataclass(frozen=True)
class TurnLength:
    seconds: float
    """Calls are timed for this long, within the two bounds on their number."""
    min_calls: int = 1
    max_calls: int = 10_000
    max_seconds: float = math.inf
    """After this long, a turn ends even with fewer than `min_calls`."""
    warm_up_s: float = 0.0
    """Untimed calls come first, at least one, since the others have had the caches."""
    long_call_s: float = 0.05
    """A first call that is longer warms itself up, and counts."""


class Turn(NamedTuple):
    calls: list[float]
    """The seconds of each."""
    waiting: float = 0.0
    """The share of the time for which threads were ready but had no CPU."""
    nests: tuple[float, ...] = ()
    """The median seconds of each loop nest, where they were timed separately."""


def time_turn(call: Callable[[], float], length: TurnLength) -> Turn:
    """One turn in this process. `call` gives its own seconds, so that it can leave its preparations out."""
    clock, pid = time.perf_counter, os.getpid()
    before, begin = thread_times(pid), clock()
    calls = [call()]
    if calls[0] <= length.long_call_s:
        while clock() < begin + length.warm_up_s:
            call()
        before, begin = thread_times(pid), clock()
        calls = [call()]
    while len(calls) < length.max_calls and (spent := clock() - begin) < length.max_seconds:
        if len(calls) >= length.min_calls and spent >= length.seconds:
            break
        calls.append(call())
    return Turn(calls, waiting_since(before, pid, clock() - begin))


def seconds_of(call: Callable[[], Any]) -> float:
    begin = time.perf_counter()
    call()
    return time.perf_counter() - begin


def undisturbed(take_turn: Callable[[], Turn | None]) -> Turn | None:
    """Linux may wake two threads on one CPU. Each call then lasts a time slice, until it moves one."""
    patience = time.monotonic() + _SETTLING_S
    while (turn := take_turn()) and turn.waiting > STALLED and time.monotonic() < patience:
        pass
    return turn


class Entrant:
    """One program in a race."""

    def __init__(self) -> None:
        self.turns: list[Turn] = []

    def take_turn(self) -> Turn | None:
        """None if it has failed, which takes it out of the race."""
        raise NotImplementedError

    @property
    def medians(self) -> list[float]:
        """The calls of a turn share its moment, so these are the samples for `statistics.speedup`."""
        return [median(turn.calls) for turn in self.turns]

    @property
    def calls(self) -> list[float]:
        return [seconds for turn in self.turns for seconds in turn.calls]

    @property
    def waiting(self) -> float:
        """That of a typical turn."""
        return median(turn.waiting for turn in self.turns) if self.turns else 0.0


class Race:
    """The entrants take turns in rotating order. Their earlier turns are forgotten."""

    def __init__(self, entrants: Sequence[Entrant]) -> None:
        self._running, self._round = list(entrants), 0
        self._spent = dict.fromkeys(entrants, 0.0)
        for entrant in entrants:
            entrant.turns = []

    def run(
        self,
        rounds: int,
        until: float = -math.inf,
        *,
        paired: bool = True,
        is_done: Callable[[Any], bool] = lambda _: False,
        after_turn: Callable[[Any], None] = lambda _: None,
    ) -> None:
        """Goes on until each entrant has had `rounds` turns or `is_done`, and `time.monotonic()` is `until`.

        Unless turns are `paired`, a far slower entrant then sits out rounds, to leave the close ones enough.
        """
        while running := [entrant for entrant in self._running if not is_done(entrant)]:
            owed = [entrant for entrant in running if len(entrant.turns) < rounds]
            if not owed and time.monotonic() >= until:
                return
            allowance = math.inf if paired else _FAR_BEHIND * min(self._spent[each] for each in running)
            self._round += 1
            first = self._round % len(running)
            for entrant in running[first:] + running[:first]:
                if entrant in owed or self._spent[entrant] <= allowance:
                    seconds = self._turn(entrant)
                    after_turn(entrant)
                    # Nor do the turns that it is owed use up the time of the others.
                    if not paired and entrant in owed and self._is_far_behind(entrant):
                        until += seconds

    def _turn(self, entrant: Entrant) -> float:
        begin = time.monotonic()
        if turn := entrant.take_turn():
            entrant.turns.append(turn)
        else:
            self._running.remove(entrant)
        self._spent[entrant] += (seconds := time.monotonic() - begin)
        return seconds

    def _is_far_behind(self, entrant: Entrant) -> bool:
        latest = {each: median(each.turns[-1].calls) for each in self._running if each.turns}
        return entrant in latest and latest[entrant] > _FAR_BEHIND * min(latest.values())


class _Function(Entrant):
    def __init__(self, call: Callable[[], Any], length: TurnLength, reset: Callable[[], Any]) -> None:
        super().__init__()
        self._call, self._length, self._reset = call, length, reset

    def take_turn(self) -> Turn:
        self._reset()
        return time_turn(lambda: seconds_of(self._call), self._length)


def race_functions(
    calls: Sequence[Callable[[], Any]],
    rounds: int,
    turn_s: float,
    seconds: float = 0.0,
    reset: Callable[[], Any] = lambda: None,
) -> list[list[float]]:
    """For each function the medians of its turns, ready for `statistics.paired_speedup`.

    The race lasts at least `rounds` rounds and `seconds`, and `reset` is called before each turn.
    """
    entrants = [_Function(call, TurnLength(turn_s), reset) for call in calls]
    Race(entrants).run(rounds, time.monotonic() + seconds)
    return [entrant.medians for entrant in entrants]
