"""DaCe's slow steps, side by side in forked processes, where a crash or a hang costs one candidate."""

import importlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from hotloop.measure.binary import Binary
from hotloop.measure.build import build
from hotloop.measure.machine import available_cpus
from hotloop.measure.source import Source
from hotloop.programs.sdfgfile import elsewhere
from hotloop.support.errors import HotloopError, MachineError, refuse_machine_error
from hotloop.support.isolation import run_isolated
from hotloop.support.results import Failure, brief

Task = Callable[[], Iterator[Any]]
MAX_JOBS = 8
"""Each compiler takes a few hundred megabytes."""


def jobs() -> int:
    return min(available_cpus(), MAX_JOBS)


def waves(count: int) -> int:
    return math.ceil(count / jobs())


def run_tasks(tasks: Sequence[Task], seconds: float) -> list[list[Any]]:
    """What each task yields within `seconds`. The values of one that ends early are followed by a Failure."""
    importlib.import_module("dace.codegen.codegen")  # Once here, instead of once in every fork.
    outcomes = run_isolated(_guarded, tasks, jobs(), seconds)
    for fault in (each for outcome in outcomes for each in outcome.values if isinstance(each, MachineError)):
        raise fault
    return [
        outcome.values + [Failure("codegen_error", outcome.interruption or "")] * bool(outcome.interruption)
        for outcome in outcomes
    ]


def _guarded(task: Task) -> Iterator[Any]:
    try:
        with elsewhere():
            yield from task()
    except Exception as error:  # DaCe's passes raise every kind of exception.
        try:
            refuse_machine_error(error, "Generating code")
        except MachineError as fault:
            yield fault
        else:
            yield Failure("codegen_error", str(error) if isinstance(error, HotloopError) else brief(error))


def build_all(sources: Sequence[Source | Failure], **options: Any) -> list[Binary | Failure]:
    """As `build`, with failures passed through."""
    built = iter(build([source for source in sources if isinstance(source, Source)], jobs(), **options))
    return [next(built) if isinstance(source, Source) else source for source in sources]
