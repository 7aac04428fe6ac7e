"""A built candidate, and raw calls into it."""

import ctypes
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from hotloop.measure.source import Source
from hotloop.runtime.layout import Argument


@dataclass(frozen=True)
class Binary:
    source: Source = field(repr=False)
    path: str
    """A shared library, which may hold other candidates too."""

    @property
    def key(self) -> str:
        return self.source.key

    @property
    def arguments(self) -> tuple[Argument, ...]:
        return self.source.arguments


@dataclass(frozen=True)
class Library:
    """What it takes to call a binary whose source is not at hand."""

    path: str
    key: str
    arguments: tuple[Argument, ...]


def entry_name(key: str) -> str:
    return f"hotloop_{key}"


def entry_points(path: str, key: str) -> tuple[Any, Any, Any]:
    """Loads a library, and returns the functions that open, call and close a program's state."""
    library = ctypes.CDLL(path)
    start, call, close = (library[f"{entry_name(key)}_{suffix}"] for suffix in ("open", "call", "close"))
    start.restype, call.restype = ctypes.c_void_p, ctypes.c_double
    return start, call, close


class Kernel:
    """A binary loaded into this process and bound to arrays that already have the layout it expects."""

    def __init__(self, binary: Binary | Library, values: Mapping[str, np.ndarray]) -> None:
        start, self._call, self._close = entry_points(binary.path, binary.key)
        self._binary = binary
        self._values = [
            values[item.name] if item.shape is not None else np.array(values[item.name], item.dtype)
            for item in binary.arguments
        ]
        self._positions = {item.name: position for position, item in enumerate(binary.arguments)}
        self._pointers = (ctypes.c_void_p * len(self._values))(*(item.ctypes.data for item in self._values))
        self._state = ctypes.c_void_p(start(self._pointers))
        if not self._state:
            raise RuntimeError("the program's initialiser failed")

    def point_at(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Binds other arrays of the same layouts."""
        for name, array in arrays.items():
            position = self._positions[name]
            self._values[position], self._pointers[position] = array, array.ctypes.data

    def __call__(self) -> float:
        """Runs once and returns the seconds taken."""
        return self._call(self._state, self._pointers)

    def time_nests(self, last: int) -> list[float]:
        """Runs the top-level statements up to and including `last`, and returns the seconds of each."""
        seconds = (ctypes.c_double * (last + 1))()
        self._nests(self._state, self._pointers, seconds, last)
        return list(seconds)

    @cached_property
    def _nests(self) -> Any:
        """Only hotloop's own C has this entry."""
        return ctypes.CDLL(self._binary.path)[f"{entry_name(self._binary.key)}_nests"]

    def close(self) -> None:
        self._close(self._state)
