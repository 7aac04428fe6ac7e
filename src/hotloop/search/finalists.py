"""A trial as the user would get it: saved, loaded again, built by itself and verified."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from statistics import median
from typing import Any

from dace import SDFG
from dace.properties import CodeBlock
from dace.sdfg.state import ConditionalBlock

from hotloop.codegen.sdfg.overlap import APART
from hotloop.measure.binary import Binary
from hotloop.measure.build import build
from hotloop.measure.session import Session
from hotloop.measure.source import generate_source
from hotloop.schedule.actions.specialize import Specialize
from hotloop.search.baselines import BUILD_SECONDS
from hotloop.search.checks import Checks
from hotloop.search.forks import build_all, run_tasks
from hotloop.search.kernels import BuiltKernel, built_kernel, kernel_of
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
    kernel: BuiltKernel | Failure
    """The same schedule as `kernel.c`, or why there is none."""


def export(trial: Trial) -> Finalist | Failure:
    def saved() -> Iterator[Any]:
        yield (text := json.dumps(trial.candidate.sdfg().to_json()))
        source = generate_source(SDFG.from_json(json.loads(text)), consume=True, validate=True)
        yield from build([source], timeout=BUILD_SECONDS, alone=True)

    def kernel() -> Iterator[Any]:
        yield kernel_of(trial.candidate, BUILD_SECONDS)

    values, (own,) = run_tasks([saved, kernel], 2 * BUILD_SECONDS)
    if isinstance(binary := values[-1], Failure):
        return Failure(binary.status, f"{binary.reason} (after saving and loading)")
    return Finalist(trial, values[0], binary, own)


def verified(checks: Checks, trial: Trial) -> Finalist | Failure:
    """A kernel that fails its checks is left out, as the SDFG can do without it."""
    with checks.session.phases("export"):
        finalist = export(trial)
    if isinstance(finalist, Failure):
        return finalist
    kernel, own = finalist.kernel, None
    if not trial.schedule.steps:
        failure = checks.on_ordinary_inputs(finalist.binary)
        own = checks.everywhere([kernel.binary])[0] if isinstance(kernel, BuiltKernel) else None
    elif isinstance(kernel, BuiltKernel):
        failure, own = checks.everywhere([finalist.binary, kernel.binary])
    else:
        (failure,) = checks.everywhere([finalist.binary])
    if failure := failure or _unchecked_part(checks, finalist):
        return failure
    if isinstance(kernel, BuiltKernel) and (own := own or _verify_general_kernel(checks, trial)):
        return replace(finalist, kernel=Failure(own.status, f"it failed its check: {own.reason}"))
    return finalist


def _verify_general_kernel(checks: Checks, trial: Trial) -> Failure | None:
    if checks.has_other_sizes or not trial.candidate.tree.specialized:
        return None
    general = built_kernel(replace(trial.candidate.tree, specialized=()), None, [], BUILD_SECONDS)
    return general if isinstance(general, Failure) else checks.at_given_sizes(general.binary)


def _unchecked_part(checks: Checks, finalist: Finalist) -> Failure | None:
    """A branch or a version that the checks have not reached, and that cannot be shown right either."""
    if not (schedule := finalist.trial.schedule).steps:
        return None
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
