"""Running a function in a forked child, so that native code cannot take the caller down."""

import faulthandler
import os
import pickle
import resource
import signal
import traceback
import warnings
from collections.abc import Callable
from typing import NoReturn, TypeVar

from hotloop.errors import HotloopError

T = TypeVar("T")


class ChildDiedError(Exception):
    """The child crashed or ran out of time."""


def isolated(function: Callable[[], T], timeout_s: int) -> T:
    """What `function` returns or raises. A fork costs milliseconds, a fresh interpreter half a second."""
    reader, writer = os.pipe()
    with warnings.catch_warnings():
        # Python warns of forking beside threads; the child takes no lock that one of them could hold.
        warnings.simplefilter("ignore", DeprecationWarning)
        child = os.fork()
    if child == 0:
        os.close(reader)
        _serve(function, writer, timeout_s)
    os.close(writer)
    try:
        with open(reader, "rb") as pipe:
            answer = pipe.read()
    except BaseException:
        os.kill(child, signal.SIGKILL)
        raise
    finally:
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if code == -signal.SIGALRM:
        raise ChildDiedError(f"not done after {timeout_s} s")
    if code:
        raise ChildDiedError(signal.Signals(-code).name if code < 0 else f"exit status {code}")
    result, error = pickle.loads(answer)
    if error is not None:
        raise error
    return result


def _serve(function: Callable[[], object], writer: int, timeout_s: int) -> NoReturn:
    status = 1
    try:
        faulthandler.disable()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(timeout_s)
        try:
            answer = pickle.dumps((function(), None))
        except HotloopError as error:
            answer = pickle.dumps((None, error))
        except Exception:
            answer = pickle.dumps((None, RuntimeError(traceback.format_exc())))
        with open(writer, "wb") as pipe:
            pipe.write(answer)
        status = 0
    finally:
        os._exit(status)
