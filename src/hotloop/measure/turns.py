"""Timing many candidates in turns.

A shared machine changes its speed by half from one second to the next. Times taken one after another
would differ by as much, so candidates that are to be compared take short turns within the same moments.
"""

import math
import time
from dataclasses import dataclass, field, replace
from statistics import geometric_mean, median

from hotloop.measure.limits import Limits
from hotloop.measure.statistics import noise
from hotloop.measure.worker import Worker
from hotloop.support.results import Failure, Measurement

ROUNDS = 5
_STALLED, _SETTLING_S = 0.2, 0.1
_CALLS = 4
"""In a turn, where they are short: the caches take a few calls to fill again."""


@dataclass(eq=False)
class Entrant:
    """A paused worker whose first call was right."""

    worker: Worker
    turns: list[list[float]] = field(default_factory=list)
    failure: Failure | None = None

    @property
    def samples(self) -> list[float]:
        return [sample for turn in self.turns for sample in turn]

    @property
    def seconds(self) -> float:
        """The turns' medians, averaged without the slowest. This repeats better than their median."""
        medians = sorted(map(median, self.turns))
        return geometric_mean(medians[:-1] or medians)


def take_turns(entrants: list[Entrant], limits: Limits, cutoff_s: float) -> list[Measurement]:
    """The first entrant is the anchor: it has a turn in every round, and each result holds its time."""
    rounds = min(ROUNDS, limits.max_repeats)
    most, seconds = limits.max_repeats // rounds, limits.seconds / rounds
    needed = math.ceil(limits.min_repeats / rounds)
    turn = replace(
        limits,
        min_repeats=min(max(needed, _CALLS), most),
        max_repeats=most,
        seconds=seconds,
        max_seconds=limits.max_seconds if needed > 1 else 2 * seconds,
    )
    for entrant in entrants:
        entrant.turns = []
    anchor, *others = entrants
    for number in range(rounds):
        for entrant in entrants:
            cutoff = math.inf if entrant is anchor and others else cutoff_s
            if not number or not _is_done(entrant, limits, cutoff):
                _turn(entrant, turn)
    return [_result(entrant, anchor, rounds) for entrant in entrants]


def _is_done(entrant: Entrant, limits: Limits, cutoff_s: float) -> bool:
    samples = entrant.samples
    # One interruption must not condemn a candidate, so the cutoff needs two turns.
    hopeless = len(entrant.turns) > 1 and min(samples) > cutoff_s
    return bool(entrant.failure) or hopeless or sum(samples) >= limits.max_seconds


def undisturbed_turn(worker: Worker, limits: Limits) -> tuple[list[float] | Failure, float]:
    """As `Worker.sample`, for a paused worker.

    Linux may wake two threads on one CPU. Each call then lasts a time slice, until it moves one of them.
    """
    worker.resume()
    patience = time.monotonic() + _SETTLING_S
    samples, waiting = worker.sample(limits)
    while waiting > _STALLED and not isinstance(samples, Failure) and time.monotonic() < patience:
        samples, waiting = worker.sample(limits)
    worker.pause()
    return samples, waiting


def _turn(entrant: Entrant, limits: Limits) -> None:
    samples, _ = undisturbed_turn(entrant.worker, limits)
    if isinstance(samples, Failure):
        entrant.failure = samples
    else:
        entrant.turns.append(samples)


def _result(entrant: Entrant, anchor: Entrant, rounds: int) -> Measurement:
    if entrant.failure:
        return Measurement(entrant.failure.status, entrant.failure.reason)
    samples, cut_off = entrant.samples, len(entrant.turns) < rounds
    anchor_s = None if anchor.failure else anchor.seconds
    return Measurement(
        "ok", "", entrant.seconds, min(samples), noise(samples), len(samples), cut_off, anchor_s
    )
