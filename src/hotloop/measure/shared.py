"""Arrays that workers map read-only. They are nameless files, so a killed run leaves nothing behind."""

import mmap
import os
import tempfile
import weakref
from typing import Any

import numpy as np


def nameless_file() -> int:
    if hasattr(os, "memfd_create"):
        return os.memfd_create("hotloop")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


class Shared:
    """A flat array, at first all zeros. It lives as long as this object; a pickled copy only refers to it."""

    def __init__(self, dtype: Any, elements: int) -> None:
        self.dtype, self.elements = np.dtype(dtype), elements
        descriptor = nameless_file()
        weakref.finalize(self, os.close, descriptor)
        os.ftruncate(descriptor, self.nbytes)
        self.path = f"/proc/{os.getpid()}/fd/{descriptor}"

    @classmethod
    def of(cls, values: np.ndarray) -> "Shared":
        shared = cls(values.dtype, values.size)
        shared.write(values)
        return shared

    @property
    def nbytes(self) -> int:
        return self.elements * self.dtype.itemsize

    def write(self, values: np.ndarray) -> None:
        with open(self.path, "r+b") as file:
            file.write(np.ascontiguousarray(values).data)

    def read(self) -> np.ndarray:
        with open(self.path, "rb") as file:
            pages = mmap.mmap(file.fileno(), self.nbytes, mmap.MAP_SHARED | mmap.MAP_POPULATE, mmap.PROT_READ)
        return np.frombuffer(pages, self.dtype)
