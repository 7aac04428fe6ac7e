"""Arrays that workers map read-only. They are nameless files, so a killed run leaves nothing behind."""

import contextlib
import mmap
import os
import tempfile
import weakref
from typing import Any

import numpy as np

_SPILLED_BYTES = 2**25


class Shared:
    """A flat array, at first all zeros. It lives as long as this object; a pickled copy only refers to it.

    A large one that is not `resident` lies in the temporary folder, so that Linux can take its memory back.
    """

    def __init__(self, dtype: Any, elements: int, resident: bool = False) -> None:
        self.dtype, self.elements = np.dtype(dtype), elements
        descriptor = _file(self.nbytes, resident)
        weakref.finalize(self, os.close, descriptor)
        os.ftruncate(descriptor, self.nbytes)
        self.path = f"/proc/{os.getpid()}/fd/{descriptor}"

    @classmethod
    def of(cls, values: np.ndarray, resident: bool = False) -> "Shared":
        shared = cls(values.dtype, values.size, resident)
        shared.write(values)
        return shared

    @property
    def nbytes(self) -> int:
        return self.elements * self.dtype.itemsize

    def write(self, values: np.ndarray) -> None:
        with open(self.path, "r+b") as file:
            file.write(np.ascontiguousarray(values, self.dtype).data)

    def writable(self) -> np.ndarray:
        with open(self.path, "r+b") as file:
            pages = mmap.mmap(file.fileno(), self.nbytes, mmap.MAP_SHARED | mmap.MAP_POPULATE)
        return np.frombuffer(pages, self.dtype)

    def read(self) -> np.ndarray:
        with open(self.path, "rb") as file:
            pages = mmap.mmap(file.fileno(), self.nbytes, mmap.MAP_SHARED | mmap.MAP_POPULATE, mmap.PROT_READ)
        return np.frombuffer(pages, self.dtype)


def _file(nbytes: int, resident: bool) -> int:
    if nbytes >= _SPILLED_BYTES and not resident:
        with contextlib.suppress(OSError), tempfile.TemporaryFile() as file:  # The disk may be full.
            os.posix_fallocate(file.fileno(), 0, nbytes)
            return os.dup(file.fileno())
    return os.memfd_create("hotloop")
