"""What a tuned program is checked against, and what it has to beat."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from dace import SDFG

from hotloop.errors import HotloopError
from hotloop.measure.binary import Binary
from hotloop.measure.build import precompile_header
from hotloop.measure.results import Failure
from hotloop.measure.source import generate_source
from hotloop.schedule.action import IllegalError
from hotloop.schedule.openings import AutoOptimize, Simplify, make_resizable, stock_auto_optimize, time_limit
from hotloop.schedule.schedule import Schedule
from hotloop.schedule.space import Candidate, Space
from hotloop.search.forks import Task, build_all, run_tasks
from hotloop.search.trial import Trial

BUILD_SECONDS = 600.0
AUTO_OPTIMIZE_SECONDS = 300.0
"""In a comparison, which has no budget."""


@dataclass(frozen=True)
class Baselines:
    reference: Binary
    start: Candidate
    """The program after `simplify`, as DaCe runs it by default; as given where that is refused."""
    original: Binary | Failure | None
    auto_optimize: Binary | Failure | None
    """Exactly what DaCe makes. Both are None unless rivals were asked for."""
    returnable: Trial | None
    """`auto_optimize`'s program made right for every size, if it passes the race check."""
    notes: tuple[str, ...]


def prepare(
    space: Space, *, rivals: bool = True, returnable: bool = True, automatic: bool = True
) -> Baselines:
    """Builds the reference and the rivals. Each of DaCe's passes gets the space's time limit.

    Without `automatic`, the original is the only rival.
    """
    start, notes = space.root, []
    with suppress(IllegalError):
        start = space.opened(Simplify())
    tasks: list[Task] = [partial(_source, space.root, header=True)]
    if rivals:
        tasks.append(partial(_source, start))
    if automatic := automatic and rivals:
        tasks.insert(0, partial(_auto_optimize, space, start, returnable))
    results = run_tasks(tasks, space.opening_seconds + BUILD_SECONDS)
    built = build_all([values[0] for values in results], timeout=BUILD_SECONDS, alone=True)
    auto, reference, original = (
        built[0] if automatic else None,
        built[automatic],
        built[-1] if rivals else None,
    )

    if not isinstance(reference, Binary):
        assert reference is not None
        source = run_tasks([partial(_source, start)], BUILD_SECONDS)[0][0]
        (simplified,) = build_all([source], timeout=BUILD_SECONDS, alone=True)
        if isinstance(simplified, Failure):
            raise HotloopError(
                f"{space.program.name}: DaCe cannot compile the program ({simplified.reason.rstrip('.')}). "
                "Correct it until `sdfg.compile()` works."
            )
        notes.append(
            f"DaCe cannot compile the program before `simplify` ({reference.reason}), "
            "so results were checked against the simplified program."
        )
        reference = simplified

    trial = None
    if returnable and isinstance(auto, Binary):
        saved = results[0][1]
        if isinstance(saved, Failure):
            notes.append(f"auto_optimize's program could be compared with, but not returned: {saved.reason}.")
        else:
            schedule = Schedule((*start.schedule.openings, AutoOptimize()))
            trial = Trial(schedule, lambda _: SDFG.from_json(json.loads(saved)), binary=auto)
    return Baselines(reference, start, original, auto, trial, tuple(notes))


def _source(candidate: Candidate, header: bool = False) -> Iterator[Any]:
    yield generate_source(candidate.sdfg(), consume=True)
    if header:
        precompile_header()


def _auto_optimize(space: Space, start: Candidate, returnable: bool) -> Iterator[Any]:
    sdfg = start.sdfg()
    with time_limit(space.opening_seconds):
        stock_auto_optimize(sdfg)
    yield generate_source(sdfg)
    if returnable:
        make_resizable(sdfg)
        with time_limit(space.opening_seconds):
            space.checked(Candidate(Schedule(), sdfg))
        yield json.dumps(sdfg.to_json())
