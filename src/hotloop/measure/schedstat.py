"""What Linux's scheduler knows of a process."""

import contextlib
import os
from pathlib import Path

BUSY = 0.1
"""Where threads wait for a CPU for more than this share of a race, other work has distorted it."""


def thread_times(pid: int | None) -> tuple[int, int]:
    """The nanoseconds that its threads have run, and have waited for a CPU."""
    ran = waited = 0
    for file in Path(f"/proc/{pid}/task").glob("*/schedstat"):
        with contextlib.suppress(OSError, ValueError):
            running, waiting = map(int, file.read_text().split()[:2])
            ran, waited = ran + running, waited + waiting
    return ran, waited


def waiting_since(before: tuple[int, int], pid: int | None) -> float:
    """The share of the time for which its threads had no CPU, since it had these `thread_times`."""
    ran, waited = (now - then for now, then in zip(thread_times(pid), before, strict=True))
    return max(waited, 0) / max(ran + waited, 1)


def was_busy(before: tuple[int, int]) -> bool:
    """For this process."""
    return waiting_since(before, os.getpid()) > BUSY
