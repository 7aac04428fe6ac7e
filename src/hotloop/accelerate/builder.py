"""Building kernels. It runs in a worker, so that DaCe and the compiler stay out of the model's process.

Every part first gets the tuner's opening schedule, which takes a second. The rest goes into searches.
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

if TYPE_CHECKING:
    from hotloop.measure.binary import Binary
    from hotloop.programs.program import Program

_SHORTEST_SEARCH_S = 8.0
"""Less goes into setting up and verifying."""
FLAGS = (
    "-fno-fast-math -fno-math-errno -fno-trapping-math -fsigned-zeros -fno-reciprocal-math -ffp-contract=off"
)
"""After DaCe's own, with which `0 * NaN` is 0, `floor(x / 41)` is 0 at 41, and `x * s - max(x * s)` is not 0
at the maximum."""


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


def _opening(task: Task, threads: int) -> Iterator[Any]:
    from hotloop.measure.source import generate_source
    from hotloop.schedule.draft import Target
    from hotloop.schedule.openings import Simplify
    from hotloop.schedule.plan import Planner
    from hotloop.schedule.space import Space

    candidate = Planner(Space(_program(task)).opened(Simplify()), Target({}, threads)).plan({}).candidate
    yield str(candidate.schedule), json.dumps((sdfg := candidate.sdfg()).to_json())
    yield generate_source(sdfg, consume=True)


def _survives(binary: "Binary") -> Iterator[Any]:
    """A crash must happen here, and not in the model's process."""
    from hotloop.measure.call import call
    from hotloop.measure.layout import layouts_of

    call(
        binary,
        {name: np.ones(each.shape, each.dtype) for name, each in layouts_of(binary.arguments, {}).items()},
    )
    yield binary


def _report(binary: "Binary", schedule: str, sdfg: str) -> dict[str, Any]:
    from hotloop.schedule.schedule import Schedule

    files = {"schedule.json": Schedule.parse(schedule).to_json("part"), "tuned.sdfg": sdfg}
    names = [argument.name for argument in binary.arguments]
    return {"library": binary.path, "symbol": binary.key, "arguments": names, "files": files}


def _open_all(order: Order) -> Iterator[Report]:
    import hotloop.measure.mlir
    import hotloop.schedule.plan  # noqa: F401  Once here, and not in every fork.
    from hotloop.measure.build import precompile_header
    from hotloop.search.forks import build_all, jobs, run_tasks
    from hotloop.support.results import Failure

    precompile_header()
    for first in range(0, len(order.tasks), 3 * jobs()):
        batch, seconds = order.tasks[first : first + 3 * jobs()], order.deadline - time.monotonic()
        results = run_tasks([partial(_opening, task, order.threads) for task in batch], seconds)
        binaries = build_all([values[-1] for values in results], alone=True, deadline=order.deadline)
        for number, (values, binary) in enumerate(zip(results, binaries, strict=True), first):
            if not isinstance(binary, Failure):
                binary = run_tasks([partial(_survives, binary)], seconds)[0][-1]
            if not isinstance(binary, Failure):
                yield number, _report(binary, *values[0])
            elif time.monotonic() < order.deadline:
                yield number, {"failure": binary.reason}


def _search(order: Order, numbers: list[int]) -> Iterator[Report]:
    from hotloop.measure.mlir import built
    from hotloop.search.budget import Budget
    from hotloop.search.options import Options
    from hotloop.search.tuner import tune_program

    while times := shares([order.tasks[n].weight for n in numbers], order.search_deadline - time.monotonic()):
        number, budget = numbers.pop(0), times[0] - 1
        options = Options(mode="measure", budget=budget, threads=order.threads)
        try:
            result = tune_program(
                partial(_program, order.tasks[number]), options, Budget(budget), auto_optimize=False
            )
            yield number, _report(built(result.sdfg, "part.mlir"), result.schedule, result.sdfg_json)
        except HotloopError as error:
            print(f"The search for part {number} failed, so its opening schedule stays: {error}")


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
        for number, report in _open_all(order):
            yield number, report
            built += [number] * ("failure" not in report)
        yield from _search(order, built)
    except HotloopError as error:
        yield str(error)
