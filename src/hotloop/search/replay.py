"""Applies a saved schedule to a program, and verifies and times the result."""

from pathlib import Path
from typing import NamedTuple

from hotloop.programs.program import Program
from hotloop.schedule.action import IllegalError
from hotloop.schedule.actions.specialize import Specialize
from hotloop.schedule.openings import AutoOptimize
from hotloop.schedule.schedule import Schedule
from hotloop.schedule.space import Space
from hotloop.search.baseline_trials import BaselineTrials
from hotloop.search.baselines import BUILD_SECONDS, prepare
from hotloop.search.budget import Budget
from hotloop.search.checks import Checks
from hotloop.search.evaluators import Bench
from hotloop.search.finalists import Finalist, verified
from hotloop.search.finish import Finish, Outcome
from hotloop.search.trial import Trial
from hotloop.support.errors import HotloopError
from hotloop.support.results import Failure

_RACE_S, _AUTO_OPTIMIZE_S = 1.0, 30.0


class Applied(NamedTuple):
    text: str
    """That of `tuned.sdfg`."""
    outcome: Outcome
    notes: list[str]


def replay(program: Program, schedule: Schedule, origin: Path, threads: int) -> Applied:
    """Every step is checked for legality again."""
    if AutoOptimize() in schedule.openings:
        raise HotloopError(
            f"{origin}: auto_optimize can change results, so its program is never returned. Tune again."
        )
    space = Space(program, BUILD_SECONDS)
    try:
        trial = Trial(space.replay(schedule))
    except IllegalError as error:
        raise HotloopError(
            f"{origin}: does not fit {program.name} ({error}). Tune the program again if it has changed."
        ) from None
    baselines = prepare(space, auto_seconds=_AUTO_OPTIMIZE_S)
    rivals = BaselineTrials(space, baselines.start, list(baselines.notes))
    with Checks.open(space, baselines.reference, threads, schedule.has_unproven_steps) as checks:
        sizes = dict(trial.candidate.tree.specialized)
        if any(program.symbols.get(name, value) != value for name, value in sizes.items()):
            at = ", ".join(f"{name}={value}" for name, value in sizes.items())
            if checks.include(sizes):
                rivals.notes.append(
                    f"The schedule is specialised for {at}, so its general version was timed."
                )
            else:
                rivals.notes.append(f"There are no inputs to check the version for {at}, so it was left out.")
                general = tuple(each for each in schedule.actions if not isinstance(each, Specialize))
                trial = Trial(space.replay(Schedule(schedule.openings, general)))
        failure: Finalist | Outcome | Failure = verified(checks, trial)
        if isinstance(failure, Finalist):
            rivals.measure(baselines, Bench(checks.session, Budget(0)))
            failure = outcome = Finish(checks, rivals, _RACE_S).race(failure)
            if isinstance(outcome, Outcome):
                text = checks.saved(outcome.winner.text, outcome.loaded_kernel)
                return Applied(text, outcome, rivals.notes + outcome.notes)
    assert isinstance(failure, Failure)
    raise HotloopError(
        f"{origin}: its result fails the check against {program.name} "
        f"({failure.status}: {failure.reason}). Tune the program again."
    )
