"""What a worker does with the contenders that it is given: run them, check them, time them."""

import ctypes
import os
import platform
import re
import signal
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController, threadpool_limits

from hotloop.measure.binary import Binary, Kernel
from hotloop.measure.compare import bits
from hotloop.measure.expected import Checker, Expected, Inexact
from hotloop.measure.memory import Guarded, keep_heap, limit_growth, poisoned_heap, same_bytes
from hotloop.measure.python import PythonKernel
from hotloop.measure.race import Turn, TurnLength, time_turn
from hotloop.measure.schedstat import thread_times, waiting_since
from hotloop.measure.shared import Shared
from hotloop.programs.program import NumpyReference
from hotloop.runtime.layout import Layout, is_result
from hotloop.support.results import Failure, brief

Contender = Binary | NumpyReference

ROUNDING = {
    "x86_64": {"down": 0x400, "up": 0x800},
    "aarch64": {"down": 0x800000, "up": 0x400000},
    "ppc64le": {"down": 3, "up": 2},
}.get(platform.machine(), {})
"""The arguments of C's fesetround."""

POISONS = (0xFF, 0x7F, 0xFE)
"""As floats: NaN, huge, and hugely negative. A sum, a maximum and a minimum each notice one of them."""
_BLAS_SPINS_S = 0.1
_THREADED_LIBRARY = re.compile(rb"/lib[\w-]*(?:omp|blas|mkl|blis)[^/\n]*$", re.MULTILINE)


def is_peer(contender: Contender) -> bool:
    return isinstance(contender, NumpyReference) and contender.compiler is not None


def uses_blas(contender: Contender) -> bool:
    return isinstance(contender, NumpyReference) or "blas" in str(contender.source.environments)


@dataclass(frozen=True)
class Job:
    """What all the contenders in one worker share."""

    layouts: Mapping[str, Layout]
    inputs: Mapping[str, Shared]
    others: Mapping[str, Any]
    """Scalars, symbols, and any arrays that only the NumPy reference takes."""
    threads: int
    memory_mb: int
    rounding: int = 0
    serial: bool = False
    """One thread runs the parallel loops, so that the result cannot depend on who comes first."""

    @property
    def nbytes(self) -> int:
        return sum(layout.nbytes for layout in self.layouts.values())


class FirstCall(NamedTuple):
    turn: Turn
    failure: Failure | None
    check_s: float


class Damage(Enum):
    """A write to memory that is not restored between calls, so that other contenders meet it too."""

    NONE = 0
    OWN = 1
    ANYONES = 2
    """Another contender has had a turn since the arrays were last found right."""


@dataclass
class _Loaded:
    kernel: Kernel | PythonKernel
    timeout_s: float
    precision: int
    uses_blas: bool
    """Whether it calls a BLAS whose threads are not OpenMP's."""
    changed: list[str]
    """The arguments that have to be restored after it has run."""


class Runner:
    """The parent calls these methods by name. The contenders, which it numbers, run on the same arrays."""

    def __call__(self, method: str, *arguments: Any) -> Any:
        try:
            return getattr(self, method)(*arguments)
        except Exception as error:  # The user's NumPy code can raise anything.
            return Failure("out_of_memory" if isinstance(error, MemoryError) else "crash", brief(error))

    def set_up(self, job: Job) -> None:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
        self.job = job
        self.buffers = {name: Guarded(layout) for name, layout in job.layouts.items()}
        self.inputs = {name: shared.read() for name, shared in job.inputs.items()}
        views = {name: job.layouts[name].view(item.flat) for name, item in self.buffers.items()}
        self.values = {**job.others, **views}
        self.checkers: dict[str, Checker] = {}
        self.loaded: dict[int, _Loaded] = {}
        self._latest: _Loaded | None = None
        self._is_partial = False
        self._unchecked: set[int] = set()
        self._pools: dict[frozenset[bytes], ThreadpoolController] = {}
        if job.rounding:
            ctypes.CDLL("libm.so.6").fesetround(job.rounding)  # Before any thread starts, as they inherit it.

    def expect(self, expected: Mapping[str, Expected]) -> None:
        self.checkers = {name: Checker(name, self.job.layouts[name], item) for name, item in expected.items()}

    def first_call(self, number: int, contender: Contender, timeout_s: float, poison: int) -> FirstCall:
        """Loads the contender, and runs it with results and a heap that are full of the byte `poison`."""
        job, blas = self.job, uses_blas(contender)
        for name in self.buffers.keys() - self.inputs.keys():
            flat = self.buffers[name].flat
            if name in self.checkers and flat.dtype.kind in "iu":
                np.invert(self.checkers[name].values, out=flat)  # Any fixed integer might be the right one.
            else:
                flat.view(np.uint8)[:] = poison
        self._restore(blas)
        # Threads reserve stacks, and OpenBLAS buffers, which they hardly touch.
        limit_growth(job.memory_mb + job.threads * (272 if blas else 16))
        kernel: Kernel | PythonKernel
        if isinstance(contender, NumpyReference):
            keep_heap()  # It allocates its results, where an SDFG is given warm buffers.
            turn = _once(kernel := PythonKernel(contender, self.values), timeout_s)
        else:
            with poisoned_heap(poison):
                kernel = Kernel(contender, self.values)
                if job.serial:
                    threadpool_limits(1)
                turn = _once(kernel, timeout_s)
        changed = [name for name in self.inputs if not same_bytes(self.buffers[name].flat, self.inputs[name])]
        # Peers reorder arithmetic more freely than we do, and must not lose a comparison for that.
        precision = 32 if is_peer(contender) else 64
        spins = blas and (isinstance(contender, NumpyReference) or self._blas_has_own_threads())
        self._latest = self.loaded[number] = _Loaded(kernel, timeout_s, precision, spins, changed)
        self._is_partial = False
        threads, begin = None if job.serial else self._check_threads(), time.monotonic()
        failure = threads or self.check(number)
        return FirstCall(turn, failure, time.monotonic() - begin)

    def check(self, number: int) -> Failure | None:
        """Compares the outputs of its latest call. It is called again if the arrays do not hold them."""
        latest = self.loaded[number]
        if self._is_partial or latest is not self._latest:
            self._restore(latest.uses_blas)
            _limited(latest.kernel, latest.timeout_s)
            self._latest, self._is_partial = latest, False
        for name, buffer in self.buffers.items():
            if not buffer.intact():
                return Failure("wrong", f"it writes outside {name}")
        inexact = None
        for name, checker in self.checkers.items():
            if isinstance(latest.kernel, PythonKernel) and is_result(name):
                failure = self._check_returned(checker, latest.kernel.returned, latest.precision)
            else:
                failure = checker.check(self.buffers[name].flat, latest.precision)
            if failure and not isinstance(failure, Inexact):
                return failure
            inexact = inexact or failure
        if not inexact:
            self._unchecked.clear()
        return inexact

    def damage(self, number: int) -> Damage:
        """After a failed check."""
        read = self.inputs.keys() - self.loaded[number].changed
        if all(buffer.intact() for buffer in self.buffers.values()) and all(
            same_bytes(self.buffers[name].flat, self.inputs[name]) for name in read
        ):
            return Damage.NONE
        return Damage.ANYONES if self._unchecked - {number} else Damage.OWN

    def written(self, number: int) -> list[str]:
        """The results, and the arguments that it changed."""
        return [
            name for name in self.buffers if name in self.loaded[number].changed or name not in self.inputs
        ]

    def export(self, targets: Mapping[str, Shared]) -> None:
        for name, target in targets.items():
            target.write(self.buffers[name].flat)

    def turn(self, number: int, length: TurnLength, last_nest: int | None) -> Turn:
        """Times calls on restored inputs. With `last_nest`, they time each nest up to that one."""
        loaded, nests = self.loaded[number], list[list[float]]()

        def run_nests() -> float:
            assert isinstance(loaded.kernel, Kernel) and last_nest is not None
            nests.append(loaded.kernel.time_nests(last_nest))
            return sum(nests[-1])

        def call() -> float:
            self._restore(loaded.uses_blas)
            self._latest = loaded
            return _limited(loaded.kernel if last_nest is None else run_nests, loaded.timeout_s)

        self._is_partial = last_nest is not None
        self._unchecked.add(number)
        turn = time_turn(call, length)
        return turn._replace(nests=tuple(map(median, zip(*nests[-len(turn.calls) :], strict=True))))

    def unload(self, number: int) -> None:
        """Frees its temporaries. The library stays, as OpenMP's threads may still be running its code."""
        if isinstance(kernel := self.loaded.pop(number).kernel, Kernel):
            kernel.close()

    def _restore(self, for_blas: bool) -> None:
        if self._latest and self._latest.uses_blas and not for_blas:
            time.sleep(_BLAS_SPINS_S)  # Its idle threads would take CPUs from OpenMP's.
        for name in self._latest.changed if self._latest else self.inputs:
            np.copyto(self.buffers[name].flat, self.inputs[name])

    def _thread_pools(self) -> list[dict[str, Any]]:
        # Looking for thread pools takes longer than a small kernel's whole measurement.
        libraries = frozenset(_THREADED_LIBRARY.findall(Path("/proc/self/maps").read_bytes()))
        if libraries not in self._pools:
            self._pools[libraries] = ThreadpoolController()
        return self._pools[libraries].info()

    def _blas_has_own_threads(self) -> bool:
        """Of the BLAS that binaries link. Those in NumPy's and SciPy's wheels have another prefix."""
        layers = [
            pool.get("threading_layer") for pool in self._thread_pools() if pool["prefix"] == "libopenblas"
        ]
        return set(layers) != {"openmp"}

    def _check_threads(self) -> Failure | None:
        for pool in self._thread_pools():
            # A BLAS may be serial or stop at the number of CPUs; it must never take more than its share.
            count = pool["num_threads"]
            if count > self.job.threads or (pool["user_api"] == "openmp" and count < self.job.threads):
                return Failure("wrong", f"{pool['prefix']} has {count} threads instead of {self.job.threads}")
        return None

    def _check_returned(self, checker: Checker, returned: Any, precision: int) -> Failure | None:
        results = returned if isinstance(returned, tuple | list) else () if returned is None else (returned,)
        index = int(checker.name.removeprefix("__return").lstrip("_") or 0)
        if index >= len(results):
            return Failure("wrong", f"the NumPy function returns nothing for {checker.name}")
        value, layout = np.asarray(results[index]), checker.layout
        if value.squeeze().shape != tuple(size for size in layout.shape if size != 1):
            return Failure(
                "wrong", f"{checker.name} has shape {value.shape}, and the reference {layout.shape}"
            )
        flat = self.buffers[checker.name].flat
        layout.view(flat)[...] = value.reshape(layout.shape)
        if flat.dtype.kind not in "fc" and not np.array_equal(layout.view(flat).ravel(), value.ravel()):
            return Failure("wrong", f"{checker.name} has values that do not fit the reference's {flat.dtype}")
        return checker.check(flat, min(bits(value.dtype) if value.dtype.kind in "fc" else 64, precision))


def _limited(call: Callable[[], float], timeout_s: float) -> float:
    signal.setitimer(signal.ITIMER_REAL, timeout_s)  # SIGALRM ends the process.
    seconds = call()
    signal.setitimer(signal.ITIMER_REAL, 0)
    return max(seconds, 1e-9)


def _once(call: Callable[[], float], timeout_s: float) -> Turn:
    before = thread_times(os.getpid())
    seconds = _limited(call, timeout_s)
    return Turn([seconds], waiting_since(before, os.getpid(), seconds))
