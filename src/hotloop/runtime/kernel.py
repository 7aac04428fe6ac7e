"""hotloop's own C, loaded into this process."""

import ctypes
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

from hotloop.runtime.interface import KernelCode
from hotloop.runtime.library import address_of, build_library, open_library
from hotloop.support.compiler import Rejected
from hotloop.support.errors import HotloopError


class Code(Protocol):
    address: int | None
    """That of `hotloop_entry`, if there is one."""

    def __call__(self, pointers: Any, symbols: Mapping[str, int]) -> str | None:
        """Runs on a ctypes array of pointers. Returns the cause of a failure."""


def build_kernel(code: KernelCode, seconds: float = 600.0) -> Path:
    """Raises Rejected."""
    flags = [*code.flags, "-Wl,-z,defs", *(f"-l{name}" for name in code.libraries)]
    return build_library(code.source + code.entry, flags, seconds)


class Kernel:
    @classmethod
    def build(cls, code: KernelCode, origin: str) -> "Kernel":
        try:
            return cls(build_kernel(code))
        except Rejected as error:
            needs = " It needs OpenBLAS." * ("openblas" in code.libraries)
            raise HotloopError(
                f"{origin}: does not build here ({error.args[0].reason}).{needs} Run `hotloop doctor`."
            ) from None

    def __init__(self, path: str | Path) -> None:
        library = open_library(path)
        weakref.finalize(self, library.hotloop_leave).atexit = False
        self._entry = library.hotloop_entry
        self._entry.restype = ctypes.c_char_p
        self.address = address_of(self._entry)

    def __call__(self, pointers: Any, symbols: Mapping[str, int]) -> str | None:
        message = self._entry(pointers)
        return message and message.decode()
