"""One way to run a function, for the calls that pass its guards. This is what the cache stores."""

import ctypes
import functools
import json
import os
import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from types import CodeType
from typing import Any

import numpy as np

from hotloop.runtime.compiler import find_compiler
from hotloop.runtime.launch import NAMESPACE, fingerprint
from hotloop.runtime.library import LIBRARIES, open_library
from hotloop.support.cache import Cache, key

MATCH = object()
"""In place of a kernel, it has a launcher only check its guards, and give the size of the call."""
OVERLAP, NO_MEMORY = -1, -2
"""What a kernel returns instead of 0 or the number of an exception."""
GROWTH = 16
"""A call with this many times the data of the last check is checked and raced again."""
THREAD_THRESHOLDS = (30_000, 250_000, 2_000_000, 16_000_000)
"""Operations. A smaller loop ends before other threads have paid off. A first call tries each."""
_SPINS = "5000"
"""GCC's idle threads wait busily sixty times as long by default. Even a millisecond can starve LAPACK's."""
_FUNCTIONS = Cache("functions")
_MOST_STORED = 48


@dataclass
class Variant:
    launcher: str
    """Python that defines `launch(f, args, kwargs, probe=None)`."""
    pins: list[str]
    library: str | None = None
    """The kernel's name in the cache."""
    reason: str = ""
    """Why Python runs the function, or a part of it. Empty if the kernel runs."""
    line: tuple[str, int] | None = None
    cut: tuple[int, int, int, int] | None = None
    """The source that Python has to run between kernels. Lines count from the function's first."""
    is_refused: bool = False
    """The tree cannot express it, which `strict` does not allow."""
    limit: float = -1
    """The size of a call up to which the last check holds."""
    schedule: str = ""
    least_threaded_work: int = THREAD_THRESHOLDS[0]
    speedup: float | None = None
    is_tuned: bool = False
    changed: list[int] = field(default_factory=list)
    """The places, among the kernel's arguments, of the caller's arrays that it writes."""
    results: list[int] = field(default_factory=list)
    unset: list[int] = field(default_factory=list)
    precision: int = 64
    """The bits of its narrowest floats."""
    has_loops: bool = False
    has_while: bool = False
    has_threads: bool = False


class Loaded:
    """A variant in this process. Its kernel is loaded when a call first passes the guards."""

    def __init__(self, variant: Variant) -> None:
        self.variant = variant
        pinned: list[Any] = [MATCH] * len(variant.pins)

        def adopt(place: int, value: Any) -> bool:
            if is_same := fingerprint(value) == variant.pins[place]:
                pinned[place] = value
            return is_same

        self._state = {
            **NAMESPACE,
            "MATCH": MATCH,
            "pinned": pinned,
            "adopt": adopt,
            "limit": -1,
            "instead": None,
        }
        exec(compile(variant.launcher, "<hotloop.jit>", "exec"), self._state)
        self.launch: Callable[..., Any] = self._state["launch"]  # type: ignore[assignment]
        self.kernel: Callable[..., int] | None = None

    def load(self) -> bool:
        """False if the cache has lost the kernel."""
        if self.variant.library and not self.kernel and (path := LIBRARIES.find(self.variant.library)):
            self.open(path)
        return bool(self.kernel or not self.variant.library)

    def open(self, path: Path) -> None:
        is_default = not {"GOMP_SPINCOUNT", "OMP_WAIT_POLICY"} & os.environ.keys()
        if is_default:
            os.environ["GOMP_SPINCOUNT"] = _SPINS  # It is read once, when OpenMP is loaded.
        try:
            self._library = open_library(path)
        finally:
            if is_default:
                del os.environ["GOMP_SPINCOUNT"]
        make = ctypes.PyDLL(str(path)).hotloop_function
        make.argtypes, make.restype = (ctypes.py_object,), ctypes.py_object
        self.kernel = self._state["kernel"] = make(np.matmul)
        self.use_threads_from(self.variant.least_threaded_work)

    def use_threads_from(self, work: int) -> None:
        self.variant.least_threaded_work = work
        ctypes.c_double.in_dll(self._library, "hotloop_least_work").value = work

    def allow(self, instead: Callable[..., Any] | None) -> None:
        """Lets calls through, to the kernel or to what runs `instead`."""
        self._state["instead"] = instead
        self._state["limit"] = self.variant.limit


def threads() -> int:
    """As many as OpenMP starts."""
    wanted = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return int(wanted) if wanted.isdecimal() and int(wanted) else len(os.sched_getaffinity(0))


@functools.cache
def _hotloop_version() -> str:
    """Reading the package would take longer than loading a kernel does."""
    files = (
        (os.path.join(folder, name), os.stat(os.path.join(folder, name)))
        for folder, _, names in os.walk(Path(__file__).parents[1])
        if "__pycache__" not in folder
        for name in names
    )
    return key(sorted((path, info.st_size, info.st_mtime_ns) for path, info in files))


class Store:
    """The variants of one function on disk. Their guards cover its callees and constants."""

    def __init__(self, code: CodeType, is_part: bool) -> None:
        """Raises MachineError without a compiler."""
        machine = find_compiler().key, threads(), sys.version, sys.flags.optimize, np.__version__
        self._name = f"{key(fingerprint(code), code.co_linetable, is_part, _hotloop_version(), machine)}.json"

    def read(self) -> list[Variant]:
        """The newest first."""
        return [Variant(**each) for each in json.loads(_FUNCTIONS.read(self._name) or b"[]")]

    def write(self, variant: Variant) -> None:
        with _FUNCTIONS.lock(self._name):
            others = [each for each in self.read() if each.launcher != variant.launcher]
            _FUNCTIONS.write(
                self._name, json.dumps([asdict(each) for each in (variant, *others)][:_MOST_STORED]).encode()
            )
