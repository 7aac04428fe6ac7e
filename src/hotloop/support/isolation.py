"""Work that can hang or crash, such as DaCe's transformations, side by side in forked workers."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

from hotloop.support.worker import Lost, Worker, wait


@dataclass
class Outcome:
    values: list[Any] = field(default_factory=list)
    interruption: str | None = None
    """Why the work ended early, if it did. `values` holds what came before."""
    timed_out: bool = False


def run_isolated(
    work: Callable[[Any], Iterable[Any]], items: Sequence[Any], jobs: int, timeout: float
) -> list[Outcome]:
    """What `work` yields for each item within `timeout` seconds. A worker is reused until it fails."""

    def target(index: int) -> Iterator[Any]:
        yield from work(items[index])

    outcomes = [Outcome() for _ in items]
    waiting, idle = deque(range(len(items))), list[Worker]()
    busy: dict[Worker, tuple[Outcome, float]] = {}
    with ExitStack() as stack:
        while waiting or busy:
            while waiting and len(busy) < jobs:
                worker = idle.pop() if idle else stack.enter_context(Worker.fork(target))
                worker.send(index := waiting.popleft())
                busy[worker] = outcomes[index], time.monotonic() + timeout
            wait(list(busy), min(deadline for _, deadline in busy.values()) - time.monotonic())
            for worker, (outcome, deadline) in list(busy.items()):
                if worker.is_busy and time.monotonic() < deadline:
                    continue
                del busy[worker]
                answer, outcome.values = worker.receive(0), worker.yielded
                if not isinstance(answer, Lost):
                    idle.append(worker)
                elif answer.timed_out:
                    outcome.interruption, outcome.timed_out = f"it took more than {timeout:g} s", True
                else:
                    outcome.interruption = f"its process died with status {answer.code}"
    return outcomes
