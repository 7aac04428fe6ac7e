"""Builds C into a shared library, once for each machine, and loads it."""

import ctypes
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from hotloop.runtime.compiler import find_compiler
from hotloop.support.cache import Cache, key

LIBRARIES = Cache("libraries")
_OMP_PAUSE_SOFT = 1
_paused: set[int | None] = set()


def build_library(text: str, flags: Sequence[str] = (), seconds: float = 600.0) -> Path:
    """Raises Rejected."""
    compiler = find_compiler()

    def build(path: Path) -> None:
        compiler.compile(text, path, seconds, "-shared", *flags)

    return LIBRARIES.get(f"{key(compiler.key, text, tuple(flags))}.so", build)


def open_library(path: str | Path) -> ctypes.CDLL:
    """GCC's OpenMP hangs in a forked child unless its threads end before the fork."""
    library = ctypes.CDLL(str(path))
    with suppress(AttributeError):
        pause = library.omp_pause_resource_all
        if hasattr(library, "GOMP_parallel") and address_of(pause) not in _paused:
            _paused.add(address_of(pause))
            os.register_at_fork(before=lambda: pause(_OMP_PAUSE_SOFT))
    return library


def address_of(function: Any) -> int | None:
    return ctypes.cast(function, ctypes.c_void_p).value
