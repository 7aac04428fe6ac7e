"""Runs a stage's work on one kernel in a child process, so that a crash or a hang is a value."""

import traceback
from collections.abc import Callable, Iterator
from typing import TypeVar

from hotloop.dataset.retry import run_with_retry
from hotloop.support.errors import HotloopError, MachineError, refuse_machine_fault
from hotloop.support.results import Failure, brief

T = TypeVar("T")


def isolated(function: Callable[[], T], timeout: float) -> T | Failure:
    """Raises MachineError for a fault of the machine. The child is forked, so call this before any thread."""
    (outcome,) = run_with_retry(_answer, [function], 1, timeout)
    if not outcome.values:
        return Failure("timeout" if outcome.timed_out else "crash", outcome.interruption or "")
    if isinstance(answer := outcome.values[0], MachineError):
        raise answer
    return answer


def _answer(function: Callable[[], object]) -> Iterator[object]:
    try:
        yield _attempt(function)
    except MachineError as error:
        yield error


def _attempt(function: Callable[[], object]) -> object:
    try:
        return function()
    except MachineError:
        raise
    except MemoryError as error:  # A kernel's arrays can be too large for the machine.
        return Failure("out_of_memory", brief(error))
    except Exception as error:
        refuse_machine_fault(str(error), "The results, the cache or the temporary folder")
        if isinstance(error, HotloopError):
            return Failure("load_error", str(error))
        traceback.print_exc()
        return Failure("crash", brief(error))
