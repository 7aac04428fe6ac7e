"""Running a function in a forked child, so that MLIR's native code cannot take the caller down."""

import faulthandler
import os
import resource
import traceback
from collections.abc import Callable, Iterator
from typing import TypeVar

from hotloop.support.errors import HotloopError
from hotloop.support.isolation import run_isolated

T = TypeVar("T")


class ChildDiedError(Exception):
    """The child crashed or ran out of time."""


def isolated(function: Callable[[], T], timeout_s: int) -> T:
    """What `function` returns or raises. A fork costs milliseconds, a fresh interpreter half a second."""
    (outcome,) = run_isolated(_quietly, [function], 1, timeout_s)
    if not outcome.values:
        raise ChildDiedError(outcome.interruption)
    result, error = outcome.values[0]
    if error is not None:
        raise error
    return result


def _quietly(function: Callable[[], object]) -> Iterator[tuple[object, Exception | None]]:
    faulthandler.disable()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    try:
        yield function(), None
    except HotloopError as error:
        yield None, error
    except Exception:
        yield None, RuntimeError(traceback.format_exc())
