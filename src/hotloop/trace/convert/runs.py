"""When the other threads work beside the main one, and when it waits for them."""

from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from hotloop.trace.et.graph import STEP, is_autograd
from hotloop.trace.pytorch.timeline import Op

_IDLE = 1000.0
"""In microseconds. A longer pause between a helper thread's ops is not its own work."""


class Run(NamedTuple):
    """A stretch of one thread's work."""

    thread: Hashable
    start: float
    end: float
    awaited: bool
    """A backward pass during which the main thread does nothing."""


def main_thread(threads: dict[Hashable, list[Op]]) -> Hashable:
    def claim(thread: Hashable) -> tuple[bool, bool, int]:
        tops = [op.name for op in threads[thread] if op.parent is None]
        steps = any(op.name.startswith(STEP) for op in threads[thread])
        return steps, 2 * sum(is_autograd(name) for name in tops) <= len(tops), len(threads[thread])

    return max(threads, key=claim, default=None)


def find_runs(threads: dict[Hashable, list[Op]], main: Hashable) -> Iterator[Run]:
    if len(threads) < 2:
        return
    edges = sorted(moment for op in threads[main] for moment in (op.start, op.end))
    for thread, ops in ((thread, ops) for thread, ops in threads.items() if thread != main):
        tops = [op for op in ops if op.parent is None]
        backward = any(is_autograd(op.name) for op in tops)
        runs = [[tops[0].start, tops[0].end]]
        for op in tops[1:]:
            moved_on = bisect_right(edges, op.start) > bisect_right(edges, runs[-1][0])
            if moved_on if backward else op.start - runs[-1][1] > _IDLE:
                runs.append([op.start, op.end])
            runs[-1][1] = op.end
        for start, end in runs:
            yield Run(thread, start, end, backward and bisect_right(edges, start) >= bisect_left(edges, end))
