"""What Linux's scheduler knows of a process."""

import contextlib
from pathlib import Path


def thread_times(pid: int | None) -> tuple[int, int]:
    """The nanoseconds that its threads have run, and have waited for a CPU."""
    ran = waited = 0
    for file in Path(f"/proc/{pid}/task").glob("*/schedstat"):
        with contextlib.suppress(OSError, ValueError):
            running, waiting = map(int, file.read_text().split()[:2])
            ran, waited = ran + running, waited + waiting
    return ran, waited
