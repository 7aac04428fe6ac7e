"""Runs a stage's work on one kernel in a child process, so that a crash or a hang is a value."""

import traceback
from collections.abc import Callable, Iterator
from typing import TypeVar

from hotloop.errors import HotloopError, refuse_full_disk
from hotloop.measure.isolation import run_isolated
from hotloop.measure.results import Failure, brief

T = TypeVar("T")


def isolated(function: Callable[[], T], timeout: float) -> T | Failure:
    """The child is forked, so call this before starting threads."""
    (outcome,) = run_isolated(_answer, [function], 1, timeout)
    if outcome.values:
        if isinstance(answer := outcome.values[0], Failure):
            refuse_full_disk(answer.reason, "The results, the cache or the temporary folder")
        return answer
    return Failure("timeout" if outcome.timed_out else "crash", outcome.interruption or "")


def _answer(function: Callable[[], object]) -> Iterator[object]:
    try:
        yield function()
    except HotloopError as error:
        yield Failure("load_error", str(error))
    except Exception as error:
        traceback.print_exc()
        yield Failure("out_of_memory" if isinstance(error, MemoryError) else "crash", brief(error))
