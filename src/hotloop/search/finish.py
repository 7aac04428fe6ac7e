"""The best few trials as the user would get them: saved, loaded again and built by themselves."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import median
from typing import Any

from dace import SDFG

from hotloop.measure.binary import Binary
from hotloop.measure.results import Failure
from hotloop.measure.session import Session
from hotloop.measure.source import generate_source
from hotloop.search.baselines import BUILD_SECONDS
from hotloop.search.forks import build_all, run_tasks
from hotloop.search.trial import Trial

_MARGIN = 1.02
"""A schedule has to be this much faster to replace a program that DaCe made."""


@dataclass(frozen=True)
class Finalist:
    trial: Trial
    text: str
    """The contents of `tuned.sdfg`."""
    binary: Binary
    """Built from `text`, by itself, as plain DaCe would."""


def export(trials: Sequence[Trial]) -> list[Finalist]:
    """A trial that does not survive saving and loading becomes a failure."""
    results = run_tasks([partial(_saved, trial) for trial in trials], BUILD_SECONDS)
    binaries = build_all([values[-1] for values in results], timeout=BUILD_SECONDS, alone=True)
    finalists = []
    for trial, values, binary in zip(trials, results, binaries, strict=True):
        if isinstance(binary, Failure):
            trial.note(Failure(binary.status, f"{binary.reason} (after saving and loading)"))
        else:
            finalists.append(Finalist(trial, values[0], binary))
    return finalists


def _saved(trial: Trial) -> Iterator[Any]:
    sdfg = trial.sdfg()
    yield (text := json.dumps(sdfg.to_json()))
    yield generate_source(SDFG.from_json(json.loads(text)), consume=True, validate=True)


def by_race(session: Session, finalists: list[Finalist], seconds: float) -> list[Finalist]:
    """Fastest first. Their times so far come from different moments, and the lucky ones are among them."""
    if len(finalists) < 2:
        return finalists
    samples = session.race({str(n): each.binary for n, each in enumerate(finalists)}, seconds, min_rounds=3)
    times = {}
    for finalist, result in zip(finalists, samples.values(), strict=True):
        if isinstance(result, Failure):
            finalist.trial.note(result)
        else:
            times[finalist.trial] = median(result) * (_MARGIN if finalist.trial.schedule.actions else 1)
    return sorted(finalists, key=lambda each: times.get(each.trial, math.inf))[: len(times)]
