"""Building kernels. It runs in a worker, so that DaCe and the compiler stay out of the model's process.

Every part first gets the planner's first schedule, which takes a second. The rest goes into searches.
"""

import json
import os
import time
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from hotloop.support.errors import HotloopError
from hotloop.support.results import Failure

if TYPE_CHECKING:
    from hotloop.measure.binary import Binary
    from hotloop.programs.program import Program
    from hotloop.schedule.space import Candidate
    from hotloop.search.kernels import BuiltKernel

_BUILD_S = 120.0
_SHORTEST_SEARCH_S = 8.0
"""Less goes into setting up and verifying."""
FLAGS = (
    "-fno-fast-math -fno-math-errno -fno-trapping-math -fsigned-zeros -fno-reciprocal-math -ffp-contract=off"
)
"""For a search's reference. With DaCe's own flags `0 * NaN` is 0, `floor(x / 41)` is 0 at 41, and
`x * s - max(x * s)` is not 0 at the maximum."""


class Task(msgspec.Struct):
    mlir: str
    arguments: list[tuple[int, str]]
    """The elements and the type of each."""
    weight: float


class Order(msgspec.Struct):
    tasks: list[Task]
    """The most promising first."""
    threads: int
    deadline: float
    search_deadline: float
    """Both on `time.monotonic`."""


Report = tuple[int, dict[str, Any]]
"""A task's number, and its kernel or its `failure`."""


def shares(weights: Sequence[float], seconds: float) -> list[float]:
    """The time of each search, in proportion to its weight, for as many of the first as get enough."""
    for count in range(len(weights), 0, -1):
        if (total := sum(weights[:count])) and seconds * weights[count - 1] / total >= _SHORTEST_SEARCH_S:
            return [seconds * weight / total for weight in weights[:count]]
    return []


def _program(task: Task) -> "Program":
    from hotloop.measure.mlir import to_program

    random = np.random.default_rng(0)
    arrays = [
        (random.random(size, np.float32) + 0.5 if "float" in dtype else random.integers(0, 2, size)).astype(
            "int8" if dtype == "bool" else dtype
        )
        for size, dtype in task.arguments
    ]
    return to_program(task.mlir, "part.mlir", arrays)


def _first(task: Task, threads: int) -> Iterator[Any]:
    from hotloop.schedule.draft import Target
    from hotloop.schedule.openings import Simplify
    from hotloop.schedule.plan import Planner
    from hotloop.schedule.space import Space

    candidate = Planner(Space(_program(task)).opened(Simplify()), Target({}, threads)).plan({}).candidate
    yield from _built(candidate, json.dumps(candidate.sdfg().to_json()))


def _again(task: Task, schedule: str, sdfg: str) -> Iterator[Any]:
    from hotloop.schedule.schedule import Schedule
    from hotloop.schedule.space import Space

    yield from _built(Space(_program(task)).replay(Schedule.parse(schedule)), sdfg)


def _built(candidate: "Candidate", sdfg: str) -> Iterator[Any]:
    """The caller tests for overlap, so the kernel has no version for it. PyTorch uses AVX-512 around it."""
    from hotloop.search.kernels import built_kernel

    kernel = built_kernel(
        candidate.tree, None, list(map(str, candidate.schedule.steps)), _BUILD_S, widest=True
    )
    yield {"schedule.json": candidate.schedule.to_json("part"), "tuned.sdfg": sdfg}
    yield kernel


def _survives(binary: "Binary") -> Iterator[Any]:
    """A crash must happen here, and not in the model's process."""
    from hotloop.measure.call import call
    from hotloop.runtime.layout import layouts_of

    call(
        binary,
        {name: np.ones(each.shape, each.dtype) for name, each in layouts_of(binary.arguments, {}).items()},
    )
    yield None


def _report(values: list[Any], seconds: float) -> dict[str, Any]:
    """From what `_built` yields."""
    from hotloop.search.forks import run_tasks

    kernel: BuiltKernel | Failure = values[-1]
    if isinstance(kernel, Failure):
        return {"failure": kernel.reason}
    if failure := run_tasks([partial(_survives, kernel.binary)], seconds)[0][-1]:
        return {"failure": failure.reason}
    names = [argument.name for argument in kernel.binary.arguments]
    return {"library": kernel.binary.path, "arguments": names, "files": values[0] | kernel.files}


def _build_first(order: Order) -> Iterator[Report]:
    import hotloop.measure.mlir
    import hotloop.schedule.plan
    import hotloop.search.kernels  # noqa: F401  Once here, and not in every fork.
    from hotloop.search.forks import jobs, run_tasks

    for first in range(0, len(order.tasks), 3 * jobs()):
        batch, seconds = order.tasks[first : first + 3 * jobs()], order.deadline - time.monotonic()
        results = run_tasks([partial(_first, task, order.threads) for task in batch], seconds)
        for number, values in enumerate(results, first):
            if "failure" not in (report := _report(values, seconds)) or time.monotonic() < order.deadline:
                yield number, report


def _search(order: Order, numbers: list[int]) -> Iterator[Report]:
    from hotloop.search.budget import Budget
    from hotloop.search.forks import run_tasks
    from hotloop.search.options import Options
    from hotloop.search.tuner import tune_program

    while times := shares([order.tasks[n].weight for n in numbers], order.search_deadline - time.monotonic()):
        number, budget = numbers.pop(0), times[0] - 1
        task, options = order.tasks[number], Options(mode="measure", budget=budget, threads=order.threads)
        try:
            result = tune_program(partial(_program, task), options, Budget(budget), auto_optimize=False)
            (values,) = run_tasks([partial(_again, task, result.schedule, result.sdfg_json)], _BUILD_S)
            if "failure" in (report := _report(values, _BUILD_S)):
                raise HotloopError(report["failure"])
            yield number, report
        except HotloopError as error:
            print(f"The search for part {number} failed, so its first schedule stays: {error}")


def _round_like_pytorch() -> None:
    import dace

    flags = f"{dace.Config.get('compiler', 'cpu', 'args')} {FLAGS}"
    dace.Config.set("compiler", "cpu", "args", value=flags)
    os.environ.update(DACE_compiler_cpu_args=flags)  # Each new thread loads its settings again.


def build_kernels(order: Order) -> Iterator[Report | str]:
    """Reports each kernel as soon as it is built. A string is the error that ended the work."""
    _round_like_pytorch()
    built = []
    try:
        for number, report in _build_first(order):
            yield number, report
            built += [number] * ("failure" not in report)
        yield from _search(order, built)
    except HotloopError as error:
        yield str(error)
