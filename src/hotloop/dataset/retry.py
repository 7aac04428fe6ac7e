"""Isolated work whose end is stored. A process that was killed from outside gets a second try."""

import signal
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from hotloop.support.isolation import Outcome, run_isolated

_KILLED = tuple(f"status {-number}" for number in (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP))


def run_with_retry(
    work: Callable[[Any], Iterable[Any]], items: Sequence[Any], jobs: int, timeout: float
) -> list[Outcome]:
    """As `run_isolated`. Work that is killed again, with no other beside it, is itself the cause."""
    return [
        run_isolated(work, [item], 1, timeout)[0] if (first.interruption or "").endswith(_KILLED) else first
        for item, first in zip(items, run_isolated(work, items, jobs, timeout), strict=True)
    ]
