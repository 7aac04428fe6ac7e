"""What a worker process does with its one contender: run it, check it, time it."""

import ctypes
import platform
import signal
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

from hotloop.measure.binary import Binary, Kernel
from hotloop.measure.compare import Checker, Expected, Inexact, bits
from hotloop.measure.layout import Layout, is_result
from hotloop.measure.limits import Limits
from hotloop.measure.memory import Guarded, keep_heap, limit_growth, poisoned_heap, same_bytes
from hotloop.measure.python import PythonKernel
from hotloop.measure.shared import Shared
from hotloop.programs.program import NumpyReference
from hotloop.support.results import Failure

Contender = Binary | NumpyReference

ROUNDING = {
    "x86_64": {"down": 0x400, "up": 0x800},
    "aarch64": {"down": 0x800000, "up": 0x400000},
    "ppc64le": {"down": 3, "up": 2},
}.get(platform.machine(), {})
"""The arguments of C's fesetround."""

WARM_UP = 0.3
"""As a share of the time for which calls are timed."""
LONG_CALL = 10
"""A call of this many times that time warms itself up."""


def is_peer(contender: Contender) -> bool:
    return isinstance(contender, NumpyReference) and contender.compiler is not None


@dataclass(frozen=True)
class Job:
    contender: Contender
    layouts: Mapping[str, Layout]
    inputs: Mapping[str, Shared]
    others: Mapping[str, Any]
    """Scalars, symbols, and any arrays that only the NumPy reference takes."""
    threads: int
    timeout_s: float
    memory_mb: int
    poison: int = 0xFF
    """The byte that results and the heap start as. 0xFF makes NaNs."""
    rounding: int = 0
    serial: bool = False
    """One thread runs the parallel loops, so that the result cannot depend on who comes first."""
    expected: Mapping[str, Expected] = field(default_factory=dict)


class Runner:
    """The parent calls these methods by name. Each returns its result or a Failure."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.buffers = {name: Guarded(layout) for name, layout in job.layouts.items()}
        self.inputs = {name: shared.read() for name, shared in job.inputs.items()}
        self.checkers = self._checkers(job.expected)
        self.changed = list(self.inputs)
        self.last_s = 0.0
        # Peers reorder arithmetic more freely than we do, and must not lose a comparison for that.
        self.precision = 32 if is_peer(job.contender) else 64
        self.kernel: Kernel | PythonKernel

    def first_call(self) -> float | Failure:
        """Loads the contender and runs it on poisoned memory."""
        job = self.job
        for name in self.buffers.keys() - self.inputs.keys():
            flat = self.buffers[name].flat
            if name in self.checkers and flat.dtype.kind in "iu":
                np.invert(self.checkers[name].values, out=flat)  # Any fixed integer might be the right one.
            else:
                flat.view(np.uint8)[:] = job.poison
        self._restore()
        values = {
            **job.others,
            **{name: job.layouts[name].view(item.flat) for name, item in self.buffers.items()},
        }
        # Threads reserve stacks, and OpenBLAS buffers, which they hardly touch.
        blas = isinstance(job.contender, NumpyReference) or "blas" in str(job.contender.source.environments)
        limit_growth(job.memory_mb + job.threads * (272 if blas else 16))
        if job.rounding:
            ctypes.CDLL("libm.so.6").fesetround(job.rounding)  # Before any thread starts, as they inherit it.
        if isinstance(job.contender, NumpyReference):
            keep_heap()  # It allocates its results, where an SDFG is given warm buffers.
            self.kernel = PythonKernel(job.contender, values)
            self._call()
        else:
            with poisoned_heap(job.poison):
                self.kernel = Kernel(job.contender, values)
                if job.serial:
                    threadpool_limits(1)
                self._call()
        self.changed = [
            name for name in self.inputs if not same_bytes(self.buffers[name].flat, self.inputs[name])
        ]
        return (None if job.serial else self._check_threads()) or self.check() or self.last_s

    def last_call(self) -> float:
        return self.last_s

    def check(self, expected: Mapping[str, Expected] | None = None) -> Failure | None:
        """Compares the outputs of the last call, from now on with `expected` if that is given."""
        if expected:
            self.checkers = self._checkers(expected)
        for name, buffer in self.buffers.items():
            if not buffer.intact():
                return Failure("wrong", f"it writes outside {name}")
        inexact = None
        for name, checker in self.checkers.items():
            if isinstance(self.kernel, PythonKernel) and is_result(name):
                failure = self._check_returned(checker, self.kernel.returned)
            else:
                failure = checker.check(self.buffers[name].flat, self.precision)
            if failure and not isinstance(failure, Inexact):
                return failure
            inexact = inexact or failure
        return inexact

    def export(self, targets: Mapping[str, Shared]) -> list[str]:
        """Hands over the results and the arguments that changed, and names them."""
        names = [name for name in self.buffers if name in self.changed or name not in self.inputs]
        for name in names:
            targets[name].write(self.buffers[name].flat)
        return names

    def sample(self, limits: Limits) -> list[float]:
        """Warms up, then times calls on restored inputs."""
        warm = time.perf_counter() + WARM_UP * limits.seconds
        while self.last_s < LONG_CALL * limits.seconds and time.perf_counter() < warm:
            self._restore()
            self._call()
        samples: list[float] = []
        begin = time.perf_counter()
        while len(samples) < limits.max_repeats:
            self._restore()
            samples.append(self._call())
            spent = time.perf_counter() - begin
            if spent >= limits.max_seconds or (
                len(samples) >= limits.min_repeats and spent >= limits.seconds
            ):
                break
        return samples

    def _checkers(self, expected: Mapping[str, Expected]) -> dict[str, Checker]:
        return {name: Checker(name, self.job.layouts[name], item) for name, item in expected.items()}

    def _restore(self) -> None:
        for name in self.changed:
            np.copyto(self.buffers[name].flat, self.inputs[name])

    def _call(self) -> float:
        signal.setitimer(signal.ITIMER_REAL, self.job.timeout_s)  # SIGALRM ends the process.
        self.last_s = max(self.kernel(), 1e-9)
        signal.setitimer(signal.ITIMER_REAL, 0)
        return self.last_s

    def _check_threads(self) -> Failure | None:
        for pool in threadpool_info():
            # A BLAS may be serial or stop at the number of CPUs; it must never take more than its share.
            count = pool["num_threads"]
            if count > self.job.threads or (pool["user_api"] == "openmp" and count < self.job.threads):
                return Failure("wrong", f"{pool['prefix']} has {count} threads instead of {self.job.threads}")
        return None

    def _check_returned(self, checker: Checker, returned: Any) -> Failure | None:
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
        return checker.check(flat, min(bits(value.dtype) if value.dtype.kind in "fc" else 64, self.precision))
