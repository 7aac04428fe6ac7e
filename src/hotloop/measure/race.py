"""The fair comparison: contenders take turns on the same inputs, each in a process of its own."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from itertools import accumulate
from statistics import median

from hotloop.measure.limits import Limits
from hotloop.measure.schedstat import BUSY
from hotloop.measure.turns import undisturbed_turn
from hotloop.measure.worker import Worker
from hotloop.support.results import Failure

TURN = Limits(min_repeats=1, seconds=0.01)
HEATS = 3
"""Where memory and threads happen to lie differs between processes, so a race starts over with new ones."""
__all__ = ["BUSY", "HEATS", "TURN", "Race"]


class Race:
    """`start` gives a named contender's worker, with its outputs checked; `check` checks them again."""

    def __init__(
        self,
        names: Sequence[str],
        start: Callable[[str], Worker | Failure],
        check: Callable[[Worker], Failure | None],
    ) -> None:
        self._start, self._check = start, check
        self._samples: dict[str, list[float]] = {name: [] for name in names}
        self._failures: dict[str, Failure] = {}
        self._spent = dict.fromkeys(names, 0.0)
        self._rounds = 0
        self._waiting: dict[str, list[float]] = {name: [] for name in names}

    @property
    def waiting(self) -> float:
        """The share of a typical turn for which the unluckiest contender's threads had no CPU."""
        return max((median(shares) for shares in self._waiting.values() if shares), default=0.0)

    def run(self, seconds: float, min_rounds: int) -> dict[str, list[float] | Failure]:
        begin = time.monotonic()
        workers: dict[str, Worker] = {}
        with ExitStack() as stack:
            for later in reversed(range(HEATS)):
                quick = _quickest(self._line_up(workers, stack), seconds / (4 * HEATS))
                now = time.monotonic()
                # Starting and checking a slow contender must not leave the others without time.
                left = max(begin + seconds - now, seconds / 2 * (later + 1) / HEATS)
                self._heat(workers, now + left / (later + 1), 1 if later else min_rounds)
                for name in [name for name in workers if name in quick or not later]:
                    with workers.pop(name) as worker:
                        if name not in self._failures and (failure := self._check(worker)):
                            self._failures[name] = failure
        return {name: self._failures.get(name) or samples for name, samples in self._samples.items()}

    def _line_up(self, workers: dict[str, Worker], stack: ExitStack) -> dict[str, float]:
        """Starts those that are missing, and says how long each took."""
        seconds = {}
        for name in [name for name in self._samples if name not in self._failures and name not in workers]:
            begin = time.monotonic()
            worker = self._start(name)
            if isinstance(worker, Failure):
                self._failures[name] = worker
            else:
                workers[name] = stack.enter_context(worker)
                worker.pause()
                seconds[name] = time.monotonic() - begin
        return seconds

    def _heat(self, workers: dict[str, Worker], end: float, min_rounds: int) -> None:
        while names := [name for name in self._samples if name in workers and name not in self._failures]:
            short = [name for name in names if len(self._samples[name]) < min_rounds]
            if not short and time.monotonic() >= end:
                return
            # A far slower contender sits out rounds, or it would leave the close ones too few.
            allowance = 4 * min(self._spent[name] for name in names)
            self._rounds += 1
            first = self._rounds % len(names)
            for name in names[first:] + names[:first]:
                if name in short or self._spent[name] <= allowance:
                    begin = time.monotonic()
                    self._turn(name, workers[name])
                    # Nor do the turns that it is owed use up their time.
                    if name in short and self._is_far_behind(name):
                        end += time.monotonic() - begin

    def _is_far_behind(self, name: str) -> bool:
        latest = [samples[-1] for samples in self._samples.values() if samples]
        return bool(self._samples[name]) and self._samples[name][-1] > 4 * min(latest)

    def _turn(self, name: str, worker: Worker) -> None:
        begin = time.monotonic()
        samples, waiting = undisturbed_turn(worker, TURN)
        self._waiting[name].append(waiting)
        self._spent[name] += time.monotonic() - begin
        if isinstance(samples, Failure):
            self._failures[name] = samples
        else:
            self._samples[name].append(median(samples))


def _quickest(seconds: dict[str, float], allowed: float) -> set[str]:
    """Those that can start again within the allowed time. The others keep their process."""
    names = sorted(seconds, key=seconds.__getitem__)
    totals = accumulate(seconds[name] for name in names)
    return {name for name, total in zip(names, totals, strict=True) if total < allowed}
