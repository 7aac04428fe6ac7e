"""Judges candidates by building, checking and timing them."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from hotloop.measure.binary import Binary
from hotloop.measure.session import Session
from hotloop.measure.source import Source, dace_source, own_source
from hotloop.search.budget import Budget
from hotloop.search.forks import build_all, run_tasks, waves
from hotloop.search.nests import against_leader
from hotloop.search.trial import Trial
from hotloop.support.results import Failure, Measurement
from hotloop.tree.nodes import Tree

_CUTOFF = 2.0
"""A candidate this many times slower than the best gets few repeats."""
_CLOSE, _MAX_TIMINGS = 1.25, 7


@dataclass
class Bench:
    session: Session
    clock: Budget
    timed: list[Trial] = field(default_factory=list)
    scale: float = 1.0
    """From the times at the session's sizes to those of the whole program."""
    _known: dict[str, Trial] = field(default_factory=dict)

    @property
    def leaders(self) -> list[Trial]:
        return sorted((t for t in self.timed if t.status == "ok"), key=lambda trial: trial.seconds)[:3]

    @property
    def best_s(self) -> float:
        return max(self.leaders[0].times) if self.leaders else math.inf

    def run(self, trials: Sequence[Trial], seconds: float) -> list[Trial]:
        """Those of `trials` that were judged within `seconds` and whose code is new."""
        deadline = time.monotonic() + seconds
        with self.session.phases("generate"):
            sources = _sources(trials, self.session.program.symbols, seconds)
        new = [
            (trial, source)
            for trial, source in zip(trials, sources, strict=True)
            if isinstance(source, Failure) or self._known.setdefault(source.key, trial) is trial
        ]
        with self.session.phases("build"):
            binaries = build_all([source for _, source in new], deadline=deadline)
        built = time.monotonic()
        for (trial, _), binary in zip(new, binaries, strict=True):
            if isinstance(binary, Binary):
                trial.binary = binary
            elif built < deadline:  # What the budget cut short says nothing about the candidate.
                trial.note(binary)
        self._time([trial for trial, _ in new if trial.binary], deadline)
        judged = [trial for trial, _ in new if trial.status != "predicted"]
        for trial in judged:
            trial.elapsed_s = self.clock.elapsed
        return judged

    def time_afresh(self, trials: list[Trial]) -> None:
        for trial in trials:
            trial.times, trial.scores = [], []
        self._time(trials, math.inf)

    def _time(self, trials: list[Trial], deadline: float) -> None:
        """They take turns with the leader. So do its close rivals, as it may have been the lucky one."""
        if not (trials and self.leaders):
            return
        leader, *others = self.leaders
        again = [t for t in others if t.seconds < _CLOSE * leader.seconds and len(t.times) < _MAX_TIMINGS]
        entered = [*trials, *again]
        binaries = [trial.binary for trial in (leader, *entered) if trial.binary]
        cutoff_s = _CUTOFF * self.best_s / self.scale
        own, *results = map(
            self._scaled, against_leader(self.session, binaries[0], binaries[1:], cutoff_s, deadline)
        )
        # One slow call says nothing against a program that has been timed.
        for trial, result in zip(entered, results, strict=False):
            if not (trial.times and result.status == "timeout"):
                trial.note(result, leader)
        if own.status not in ("ok", "timeout"):
            leader.note(own)
        self.timed += trials[: len(results)]

    def _scaled(self, result: Measurement) -> Measurement:
        median_s, anchor_s = (each and each * self.scale for each in (result.median_s, result.anchor_s))
        return replace(result, median_s=median_s, anchor_s=anchor_s)


def sized(tree: Tree, symbols: Mapping[str, int]) -> Tree:
    """Specialised for these values in place of its own."""
    return replace(tree, specialized=tuple((name, int(symbols.get(name, n))) for name, n in tree.specialized))


def _sources(trials: Sequence[Trial], symbols: Mapping[str, int], seconds: float) -> list[Source | Failure]:
    """DaCe can crash or hang, so what needs it is generated in other processes."""
    own = [
        own_source(sized(tree, symbols)) if (tree := trial.candidate.transformed) else None
        for trial in trials
    ]
    tasks = [partial(_source, trial) for trial, source in zip(trials, own, strict=True) if not source]
    made = iter(run_tasks(tasks, seconds / waves(len(tasks))) if tasks else ())
    return [source or next(made)[0] for source in own]


def _source(trial: Trial) -> Iterator[Source]:
    yield dace_source(trial.candidate)
