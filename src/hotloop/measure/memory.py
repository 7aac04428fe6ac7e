"""A worker's memory: arguments between guards, and a heap that shows what was never written."""

import contextlib
import ctypes
import mmap
import re
import resource
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from hotloop.runtime.layout import Layout

_libc = ctypes.CDLL(None)
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_PERTURB = -1, -4, -6
_GUARD = 16 * mmap.PAGESIZE
_CANARY = 0xA5
_NUMPY_HUGE_PAGES = 4 * 2**20


class Guarded:
    """A buffer with canaries at both ends and, beyond them, pages that crash whoever touches them.

    Alignment and huge pages are what NumPy gives, so that times hold for the user's own arrays.
    """

    def __init__(self, layout: Layout) -> None:
        inner = -(-(layout.nbytes + 128) // mmap.PAGESIZE) * mmap.PAGESIZE
        pages = mmap.mmap(-1, inner + 2 * _GUARD, mmap.MAP_PRIVATE)
        if layout.nbytes >= _NUMPY_HUGE_PAGES:
            with contextlib.suppress(OSError):
                pages.madvise(mmap.MADV_HUGEPAGE)
        whole = np.frombuffer(pages, np.uint8)
        for guard in (0, _GUARD + inner):
            _libc.mprotect(ctypes.c_void_p(whole.ctypes.data + guard), ctypes.c_size_t(_GUARD), 0)
        usable = whole[_GUARD:-_GUARD]
        start = (inner - layout.nbytes - 64) // 64 * 64 + 16
        self._margins = usable[:start], usable[start + layout.nbytes :]
        for margin in self._margins:
            margin[:] = _CANARY
        self.flat = usable[start : start + layout.nbytes].view(layout.dtype)

    def intact(self) -> bool:
        return all((margin == _CANARY).all() for margin in self._margins)


def same_bytes(first: np.ndarray, second: np.ndarray) -> bool:
    """For contiguous arrays of one size. Faster than ==, and NaN equals itself."""
    pointers = (ctypes.c_void_p(array.ctypes.data) for array in (first, second))
    return _libc.memcmp(*pointers, ctypes.c_size_t(first.nbytes)) == 0


@contextlib.contextmanager
def poisoned_heap(byte: int) -> Iterator[None]:
    """Fills new allocations with `byte`, so that nothing is right only because fresh pages are zero."""
    # glibc fills with the complement of the low byte, and takes 0 for "off".
    _libc.mallopt(_M_PERTURB, 0x100 | (byte ^ 0xFF))
    try:
        yield
    finally:
        _libc.mallopt(_M_PERTURB, 0)


def keep_heap() -> None:
    """Freed memory stays with the process, so that allocating it again takes no page fault."""
    _libc.mallopt(_M_MMAP_MAX, 0)
    _libc.mallopt(_M_TRIM_THRESHOLD, -1)


def limit_growth(megabytes: int) -> None:
    """Makes allocations fail once this process has grown by so much."""
    used = re.search(r"VmData:\s*(\d+)", Path("/proc/self/status").read_text(errors="replace"))
    limit = (int(used[1]) * 1024 if used else 0) + megabytes * 2**20
    hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
    resource.setrlimit(resource.RLIMIT_DATA, (limit if hard < 0 else min(limit, hard), hard))
