"""The two ways to judge a candidate: ask the cost model, or build, check and time it."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

from hotloop.measure.binary import Binary
from hotloop.measure.results import Failure
from hotloop.measure.session import Session
from hotloop.measure.source import Source, generate_source
from hotloop.schedule.space import Candidate
from hotloop.search.clock import Clock
from hotloop.search.forks import build_all, run_tasks, waves
from hotloop.search.trial import Trial

if TYPE_CHECKING:
    from hotloop.model.predict import CostModel

_CUTOFF = 2.0
"""A candidate this many times slower than the best gets few repeats."""


@dataclass(frozen=True)
class Predictor:
    model: "CostModel"
    sizes: Mapping[str, int]
    threads: int

    def trials(self, candidates: Sequence[Candidate]) -> list[Trial]:
        trials = [Trial.of(candidate) for candidate in candidates]
        logs = self.model.predict([candidate.tree for candidate in candidates], self.sizes, self.threads)
        for trial, value in zip(trials, logs, strict=True):
            trial.predicted_s = math.exp(min(value, 50.0))
        return trials


@dataclass
class Bench:
    session: Session
    clock: Clock
    best_s: float = math.inf
    generate_s: float = 0.0
    build_s: float = 0.0
    check_s: float = 0.0
    """What one candidate of the last batch took in each step, on a core of its own."""
    _known: dict[str, Trial] = field(default_factory=dict)

    def run(self, trials: Sequence[Trial], seconds: float) -> list[Trial]:
        """Those of `trials` that were judged within `seconds` and whose code is new."""
        begin = time.monotonic()
        deadline, rounds = begin + seconds, waves(len(trials))
        sources = [values[0] for values in run_tasks([partial(_source, t) for t in trials], seconds / rounds)]
        generated = time.monotonic()
        new = [
            (trial, source)
            for trial, source in zip(trials, sources, strict=True)
            if isinstance(source, Failure) or self._known.setdefault(source.key, trial) is trial
        ]
        binaries = build_all([source for _, source in new], deadline=deadline)
        built = time.monotonic()
        judged: list[Trial] = []
        for (trial, _), binary in zip(new, binaries, strict=True):
            # What the budget cut short says nothing about the candidate.
            if isinstance(binary, Failure) and built < deadline:
                trial.note(binary)
            elif isinstance(binary, Binary) and (not judged or time.monotonic() < deadline):
                trial.binary = binary
                self.time(trial)
            else:
                continue
            trial.elapsed_s = self.clock.elapsed
            judged.append(trial)
        self.generate_s, self.build_s = (generated - begin) / rounds, (built - generated) / rounds
        self.check_s = (time.monotonic() - built) / max(len(judged), 1)
        return judged

    def time(self, trial: Trial) -> None:
        """Adds a measurement."""
        assert trial.binary is not None
        trial.note(self.session.measure(trial.binary, _CUTOFF * self.best_s))
        self.best_s = min(self.best_s, trial.seconds)


def _source(trial: Trial) -> Iterator[Source]:
    yield generate_source(trial.sdfg(False), consume=True)
