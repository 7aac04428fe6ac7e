"""The best few trials as the user would get them: saved, loaded again and built by themselves."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import median
from typing import Any

from dace import SDFG
from dace.properties import CodeBlock
from dace.sdfg.state import ConditionalBlock

from hotloop.measure.binary import Binary
from hotloop.measure.results import Failure
from hotloop.measure.session import Session
from hotloop.measure.source import generate_source
from hotloop.schedule.actions.specialize import Specialize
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
    sdfg = trial.sdfg(True)
    yield (text := json.dumps(sdfg.to_json()))
    yield generate_source(SDFG.from_json(json.loads(text)), consume=True, validate=True)


def general_version(finalist: Finalist) -> Binary | Failure | None:
    """What a specialised finalist runs at other sizes, made to run at these so that it can be verified."""

    def source() -> Iterator[Any]:
        sdfg = SDFG.from_json(json.loads(finalist.text))
        (versions,) = (block for block in sdfg.nodes() if isinstance(block, ConditionalBlock))
        versions.remove_branch(versions.branches[0][1])
        versions.branches[0] = CodeBlock("1"), versions.branches[0][1]
        yield generate_source(sdfg, consume=True)

    if not any(isinstance(action, Specialize) for action in finalist.trial.schedule.actions):
        return None
    return build_all(run_tasks([source], BUILD_SECONDS)[0][:1], timeout=BUILD_SECONDS, alone=True)[0]


def verify(session: Session, finalist: Finalist) -> Failure | None:
    if failure := session.verify(finalist.binary, seeds=(0, 1, 2, 3)):
        return failure
    general = general_version(finalist)
    failure = session.verify(general, seeds=(1,)) if isinstance(general, Binary) else general
    return failure and Failure(failure.status, f"{failure.reason} (in the version for other sizes)")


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
