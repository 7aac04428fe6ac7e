"""A trial as the user would get it: saved, loaded again, built by itself and verified."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median
from typing import Any

from dace import SDFG
from dace.properties import CodeBlock
from dace.sdfg.state import ConditionalBlock

from hotloop.codegen.sdfg.overlap import APART
from hotloop.measure.binary import Binary
from hotloop.measure.session import Session
from hotloop.measure.source import generate_source
from hotloop.schedule.actions.specialize import Specialize
from hotloop.search.baselines import BUILD_SECONDS
from hotloop.search.checks import Checks
from hotloop.search.forks import build_all, run_tasks
from hotloop.search.trial import Trial
from hotloop.support.results import Failure

_MARGIN = 1.02
"""A schedule has to be this much faster to replace the original."""


@dataclass(frozen=True)
class Finalist:
    trial: Trial
    text: str
    """The SDFG as JSON."""
    binary: Binary
    """Built from `text`, by itself, as plain DaCe would."""


def export(trial: Trial) -> Finalist | Failure:
    def saved() -> Iterator[Any]:
        yield (text := json.dumps(trial.sdfg(True).to_json()))
        yield generate_source(SDFG.from_json(json.loads(text)), consume=True, validate=True)

    (values,) = run_tasks([saved], BUILD_SECONDS)
    (binary,) = build_all(values[-1:], timeout=BUILD_SECONDS, alone=True)
    if isinstance(binary, Failure):
        return Failure(binary.status, f"{binary.reason} (after saving and loading)")
    return Finalist(trial, values[0], binary)


def verify(checks: Checks, finalist: Finalist) -> Failure | None:
    schedule = finalist.trial.schedule
    if not schedule.steps:
        return checks.on_ordinary_inputs(finalist.binary)
    if failure := checks.at_given_sizes(finalist.binary) or checks.at_other_sizes(finalist.binary):
        return failure
    if schedule.has_unproven_steps and (branch := checks.unreached):
        cause = "DaCe's passes beyond `simplify` are trusted only as far as they were checked"
        return Failure("unverifiable", f"{cause}, and no input took both sides of {branch}")
    if checks.has_other_sizes or not any(isinstance(action, Specialize) for action in schedule.actions):
        return None
    general = _general_version(finalist)
    failure = checks.at_given_sizes(general) if isinstance(general, Binary) else general
    return failure and Failure(failure.status, f"{failure.reason} (in the version for other sizes)")


def _general_version(finalist: Finalist) -> Binary | Failure:
    """What a specialised finalist runs at other sizes, made to run at these, for want of inputs at others."""

    def source() -> Iterator[Any]:
        sdfg = region = SDFG.from_json(json.loads(finalist.text))
        while True:
            (versions,) = (block for block in region.nodes() if isinstance(block, ConditionalBlock))
            if (region := versions.branches[0][1]).label != APART:
                break
        versions.remove_branch(region)
        versions.branches[0] = CodeBlock("1"), versions.branches[0][1]
        yield generate_source(sdfg, consume=True)

    return build_all(run_tasks([source], BUILD_SECONDS)[0][:1], timeout=BUILD_SECONDS, alone=True)[0]


def by_race(session: Session, trials: list[Trial], seconds: float) -> list[Trial]:
    """Fastest first. Their times so far come from different moments, and the lucky ones are among them."""
    if len(trials) < 2:
        return trials
    samples = session.race(
        {str(n): t.binary for n, t in enumerate(trials) if t.binary}, seconds, min_rounds=3
    )
    times = {}
    for trial, result in zip(trials, samples.values(), strict=True):
        if isinstance(result, Failure):
            trial.note(result)
        else:
            times[trial] = median(result) * (_MARGIN if trial.is_ours else 1)
    return sorted(times, key=times.__getitem__)
