"""What a tuned program is checked against, and what it has to beat."""

import copy
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from hotloop.codegen.header import precompile_header
from hotloop.measure.binary import Binary
from hotloop.measure.source import exact, generate_source
from hotloop.schedule.action import IllegalError
from hotloop.schedule.openings import Simplify, stock_auto_optimize, time_limit
from hotloop.schedule.space import Candidate, Space
from hotloop.search.forks import Task, build_all, run_tasks
from hotloop.support.errors import HotloopError
from hotloop.support.results import Failure

BUILD_SECONDS = 600.0
AUTO_OPTIMIZE_SECONDS = 300.0
"""In a comparison, which has no budget."""


@dataclass(frozen=True)
class Baselines:
    reference: Binary
    """The program as given, with every operation rounded as it is written."""
    start: Candidate
    """The program after `simplify`, as DaCe runs it by default; as given where that is refused."""
    original: Binary | Failure | None
    auto_optimize: Binary | Failure | None
    """Exactly what DaCe makes. Each is None unless it was asked for."""
    notes: tuple[str, ...]


def prepare(space: Space, *, original: bool = True, auto_optimize: bool = True) -> Baselines:
    """Builds the reference and the rivals. Each of DaCe's passes gets the space's time limit."""
    start, notes = space.root, []
    with suppress(IllegalError):
        start = space.opened(Simplify())
    tasks: dict[str, Task] = {"auto": partial(_auto_optimize, space, start)} if auto_optimize else {}
    tasks["reference"] = partial(_reference, space.root)
    if original:
        tasks["original"] = partial(_as_dace_builds, space, start)
    results = run_tasks(list(tasks.values()), space.opening_seconds + BUILD_SECONDS)
    built = dict(
        zip(tasks, build_all([each[0] for each in results], timeout=BUILD_SECONDS, alone=True), strict=True)
    )

    if isinstance(reference := built["reference"], Failure):
        source = run_tasks([partial(_reference, start)], BUILD_SECONDS)[0][0]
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
        reference, space.root.original.stand_in = simplified, start.opened
    return Baselines(reference, start, built.get("original"), built.get("auto"), tuple(notes))


def built_exactly(rival: Binary) -> Binary | None:
    """For a rival that may be wrong only through DaCe's compiler flags."""
    if rival.source.flags:
        return None
    (binary,) = build_all([exact(rival.source)], timeout=BUILD_SECONDS, alone=True)
    return binary if isinstance(binary, Binary) else None


def _reference(candidate: Candidate) -> Iterator[Any]:
    yield exact(generate_source(candidate.opened))
    precompile_header()


def _as_dace_builds(space: Space, start: Candidate) -> Iterator[Any]:
    sdfg = copy.deepcopy(start.opened)
    if space.root.original.has_state:  # No schedule may simplify such a program, but DaCe's frontend does.
        with time_limit(space.opening_seconds):
            Simplify().run(sdfg)
    yield generate_source(sdfg, consume=True)


def _auto_optimize(space: Space, start: Candidate) -> Iterator[Any]:
    sdfg = copy.deepcopy(start.opened)
    with time_limit(space.opening_seconds):
        stock_auto_optimize(sdfg)
    yield generate_source(sdfg, consume=True)
