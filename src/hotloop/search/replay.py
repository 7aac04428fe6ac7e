"""Applies a saved schedule to a program, and verifies the result."""

from pathlib import Path

from hotloop.programs.program import Program
from hotloop.schedule.action import IllegalError
from hotloop.schedule.openings import AutoOptimize
from hotloop.schedule.schedule import Schedule
from hotloop.schedule.space import Space
from hotloop.search.baselines import BUILD_SECONDS, prepare
from hotloop.search.checks import Checks
from hotloop.search.finalists import Finalist, export, verify
from hotloop.search.trial import Trial
from hotloop.support.errors import HotloopError
from hotloop.support.results import Failure


def replay(program: Program, schedule: Schedule, origin: Path, threads: int) -> str:
    """The text of `tuned.sdfg`. Every step is checked for legality again."""
    if AutoOptimize() in schedule.openings:
        raise HotloopError(
            f"{origin}: auto_optimize can change results, so its program is never returned. Tune again."
        )
    space = Space(program, BUILD_SECONDS)
    try:
        trial = Trial.of(space.replay(schedule))
    except IllegalError as error:
        raise HotloopError(
            f"{origin}: does not fit {program.name} ({error}). Tune the program again if it has changed."
        ) from None
    reference = prepare(space, original=False, auto_optimize=False).reference
    with Checks.open(space, reference, threads, schedule.has_unproven_steps) as checks:
        finalist = export(trial)
        failure = finalist if isinstance(finalist, Failure) else verify(checks, finalist)
        if isinstance(finalist, Finalist) and not failure:
            return checks.saved(finalist.text)
    assert failure is not None
    raise HotloopError(
        f"{origin}: its result fails the check against {program.name} "
        f"({failure.status}: {failure.reason}). Tune the program again."
    )
