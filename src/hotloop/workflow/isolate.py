"""Runs a function in a child process, so that a crash or a hang is a value."""

import contextlib
import multiprocessing
import os
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection, wait
from typing import TypeVar

import psutil

from hotloop.errors import HotloopError
from hotloop.measure.lifetime import die_with
from hotloop.measure.results import Failure, brief

T = TypeVar("T")


def isolated(function: Callable[[], T], timeout: float) -> T | Failure:
    """The child is forked, so call this before starting threads."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_answer, args=(function, sender, os.getpid()))
    child.start()
    sender.close()
    try:
        if not wait([receiver, child.sentinel], timeout):
            return Failure("timeout", f"not done after {timeout:g} s")
        with contextlib.suppress(EOFError):
            if receiver.poll():
                return receiver.recv()
        child.join()
        return Failure("crash", f"the process ended with code {child.exitcode}")
    finally:
        _end(child)


def _answer(function: Callable[[], object], sender: Connection, parent: int) -> None:
    die_with(parent)
    try:
        result = function()
    except HotloopError as error:
        result = Failure("load_error", str(error))
    except Exception as error:
        traceback.print_exc()
        result = Failure("out_of_memory" if isinstance(error, MemoryError) else "crash", brief(error))
    sender.send(result)


def _end(child: multiprocessing.process.BaseProcess) -> None:
    """Whatever is left of it would run beside the next timing."""
    child.join(1)
    if child.is_alive():
        with contextlib.suppress(psutil.NoSuchProcess):
            process = psutil.Process(child.pid)
            for member in [process, *process.children(recursive=True)]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    member.kill()
        child.join()
