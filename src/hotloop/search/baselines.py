"""What a tuned program is checked against, and what it has to beat."""

import copy
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from hotloop.codegen.header import precompile_header
from hotloop.measure.binary import Binary
from hotloop.measure.build import build
from hotloop.measure.extremes import keeping_nan
from hotloop.measure.source import Source, exact, generate_source
from hotloop.measure.unvectorized import unvectorized
from hotloop.schedule.action import IllegalError
from hotloop.schedule.openings import Simplify, stock_auto_optimize, time_limit
from hotloop.schedule.space import Candidate, Space
from hotloop.search.forks import build_all, jobs, run_tasks
from hotloop.search.generated import Generator
from hotloop.support.errors import HotloopError
from hotloop.support.results import Failure
from hotloop.support.worker import Worker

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
    generate_s: float
    """What DaCe takes to generate the reference."""


def prepare(
    space: Space, *, original: bool = True, auto_optimize: bool = True, auto_seconds: float | None = None
) -> Baselines:
    """Builds the reference and the rivals. Each of DaCe's passes gets the space's time limit."""
    start, notes = space.root, []
    with suppress(IllegalError):
        start = space.opened(Simplify())
    makers = (
        {"auto": partial(_auto_optimize, start, auto_seconds or space.opening_seconds)}
        if auto_optimize
        else {}
    )
    makers["reference"] = partial(_reference, space.root)
    if original:
        makers["original"] = partial(_as_dace_builds, space, start)
    built, generate_s = _build(space, start, makers)

    if isinstance(reference := built["reference"], Failure):
        simplified = _build(space, start, {"stand-in": partial(_reference, start)})[0]["stand-in"]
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
    return Baselines(reference, start, built.get("original"), built.get("auto"), tuple(notes), generate_s)


def _build(
    space: Space, start: Candidate, makers: Mapping[str, Callable[[], Source]]
) -> tuple[dict[str, Binary | Failure], float]:
    generator = Generator(space.root.opened)

    def task(name: str) -> Iterator[Any]:
        entry = f"{name} after {start.schedule}"
        made = generator.recall(entry) or generator.make(entry, makers[name])
        yield made.seconds
        # The checks will ask for these, and would then build them one after the other.
        variants = (unvectorized(made.source), keeping_nan(made.source)) if name == "reference" else ()
        yield build([made.source, *filter(None, variants)], jobs(), BUILD_SECONDS, alone=True)[0]

    results = run_tasks([partial(task, name) for name in makers], space.opening_seconds + BUILD_SECONDS)
    values = dict(zip(makers, results, strict=True))
    seconds = values["reference"][0] if len(values.get("reference", ())) > 1 else 0.0
    return {name: each[-1] for name, each in values.items()}, seconds


@contextmanager
def header_in_background() -> Iterator[None]:
    """Precompiles DaCe's headers on another CPU. A build waits for them, and reports any fault."""

    def work() -> None:
        with suppress(HotloopError):
            precompile_header()

    with Worker.fork(work) as worker:
        worker.send()
        yield


def built_exactly(rival: Binary) -> Binary | None:
    """For a rival that may be wrong only through DaCe's compiler flags."""
    if rival.source.flags:
        return None
    (binary,) = build_all([exact(rival.source)], timeout=BUILD_SECONDS, alone=True)
    return binary if isinstance(binary, Binary) else None


def _reference(candidate: Candidate) -> Source:
    return exact(generate_source(candidate.opened))


def _as_dace_builds(space: Space, start: Candidate) -> Source:
    sdfg = copy.deepcopy(start.opened)
    if space.root.original.has_state:  # No schedule may simplify such a program, but DaCe's frontend does.
        with time_limit(space.opening_seconds):
            Simplify().run(sdfg)
    return generate_source(sdfg, consume=True)


def _auto_optimize(start: Candidate, seconds: float) -> Source:
    sdfg = copy.deepcopy(start.opened)
    with time_limit(seconds):
        stock_auto_optimize(sdfg)
    return generate_source(sdfg, consume=True)
