"""DaCe's own passes, which can open a schedule. They work on the SDFG, before it is lifted."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from hotloop.schedule.action import IllegalError, Step, require

TRANSFORMATIONS = (
    "LoopToMap",
    "MapCollapse",
    "MapExpansion",
    "MapFusionVertical",
    "MapFusionHorizontal",
    "MoveLoopIntoMap",
    "TrivialMapElimination",
)
"""Those that are applied wherever they match. Any other of DaCe's is applied once, to its first match."""


@dataclass(frozen=True)
class Opening(Step):
    def run(self, sdfg: Any) -> None:
        """Changes the SDFG in place."""
        raise NotImplementedError


@dataclass(frozen=True)
class Simplify(Opening):
    name = "simplify"
    summary = ""

    def run(self, sdfg: Any) -> None:
        sdfg.simplify(validate=False)


@dataclass(frozen=True)
class AutoOptimize(Opening):
    name = "auto_optimize"
    summary = "ran DaCe's auto_optimize"

    def run(self, sdfg: Any) -> None:
        stock_auto_optimize(sdfg)
        allocate_in_each_call(sdfg)  # Or they would be lifted as state.


@dataclass(frozen=True)
class Transform(Opening):
    name = "dace"
    summary = "applied {n} of DaCe's transformations"
    transformation: str

    def run(self, sdfg: Any) -> None:
        from dace.transformation import PatternTransformation, dataflow, interstate

        require(self.transformation != "Vectorization", "it is wrong at some sizes; use lanes")
        kind = getattr(dataflow, self.transformation, None) or getattr(interstate, self.transformation, None)
        require(
            isinstance(kind, type) and issubclass(kind, PatternTransformation),
            f"DaCe has no {self.transformation}",
        )
        apply = (
            sdfg.apply_transformations_repeated
            if self.transformation in TRANSFORMATIONS
            else sdfg.apply_transformations
        )
        require(apply(kind, validate=False), f"{self.transformation} matches nothing")


OPENINGS: dict[str, type[Step]] = {kind.name: kind for kind in (Simplify, AutoOptimize, Transform)}


def stock_auto_optimize(sdfg: Any) -> None:
    """What a DaCe user gets: the frontend simplifies, then `auto_optimize` runs for the CPU."""
    from dace import DeviceType, config
    from dace.transformation.auto.auto_optimize import auto_optimize

    with config.set_temporary("progress", value=False):
        sdfg.simplify(validate=False)
        auto_optimize(sdfg, DeviceType.CPU, validate=False)


def allocate_in_each_call(sdfg: Any) -> None:
    """Threads would share a persistent array, and it keeps the size of the first call."""
    from dace import AllocationLifetime

    for _, _, array in sdfg.arrays_recursive():
        if array.transient and array.lifetime == AllocationLifetime.Persistent:
            array.lifetime = AllocationLifetime.SDFG


class _Expired(BaseException):
    """Not an Exception, which DaCe's pattern matcher would swallow."""


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Some of DaCe's passes run for hours. Python delivers signals only to the main thread."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def expire(*_: object) -> None:
        raise _Expired

    handler, started = signal.signal(signal.SIGALRM, expire), time.monotonic()
    pending, interval = signal.setitimer(signal.ITIMER_REAL, max(seconds, 0.001), 0.5)
    try:
        yield
    except _Expired:
        raise IllegalError(f"it took more than {seconds:.3g} s") from None
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler)
        if pending:
            signal.setitimer(signal.ITIMER_REAL, max(pending - (time.monotonic() - started), 0.001), interval)
