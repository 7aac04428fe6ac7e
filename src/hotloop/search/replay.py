"""Applies a saved schedule to a program, and verifies the result."""

from pathlib import Path

from hotloop.errors import HotloopError
from hotloop.measure.results import Failure
from hotloop.measure.session import Session
from hotloop.programs.program import Program
from hotloop.schedule.action import IllegalError
from hotloop.schedule.schedule import Schedule
from hotloop.schedule.space import Space
from hotloop.search.baselines import BUILD_SECONDS, prepare
from hotloop.search.finalists import export, verify
from hotloop.search.trial import Trial


def replay(program: Program, schedule: Schedule, origin: Path, threads: int) -> str:
    """The text of `tuned.sdfg`. Every step is checked for legality again."""
    space = Space(program, BUILD_SECONDS)
    try:
        trial = Trial.of(space.replay(schedule))
    except IllegalError as error:
        raise HotloopError(
            f"{origin}: does not fit {program.name} ({error}). Tune the program again if it has changed."
        ) from None
    with Session(program, prepare(space, rivals=False).reference, threads) as session:
        finalists = export([trial])
        failure: Failure | Trial | None = verify(session, finalists[0]) if finalists else trial
    if failure:
        raise HotloopError(
            f"{origin}: its result fails the check against {program.name} "
            f"({failure.status}: {failure.reason}). Tune the program again."
        )
    return finalists[0].text
