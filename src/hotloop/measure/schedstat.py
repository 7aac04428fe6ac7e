"""What Linux's scheduler knows of a process."""

import contextlib
import os

BUSY = 0.1
"""Where threads wait for a CPU for more than this share of a race, other work has distorted it."""


def thread_times(pid: int) -> tuple[int, int]:
    """The nanoseconds that its threads have run, and have waited for a CPU."""
    ran = waited = 0
    with contextlib.suppress(OSError):
        for task in os.listdir(f"/proc/{pid}/task"):
            with (
                contextlib.suppress(OSError, ValueError),
                open(f"/proc/{pid}/task/{task}/schedstat", "rb", 0) as file,
            ):
                running, waiting = map(int, file.read(128).split()[:2])
                ran, waited = ran + running, waited + waiting
    return ran, waited


def waiting_since(before: tuple[int, int], pid: int, elapsed_s: float = 0.0) -> float:
    """The share of the time for which its threads had no CPU, since it had these `thread_times`.

    Linux adds up a running thread's time only every few milliseconds, so a short span needs `elapsed_s`.
    """
    ran, waited = (now - then for now, then in zip(thread_times(pid), before, strict=True))
    return max(waited, 0) / max(ran + waited, elapsed_s * 1e9, 1)


def was_busy(before: tuple[int, int]) -> bool:
    """For this process."""
    return waiting_since(before, os.getpid()) > BUSY
