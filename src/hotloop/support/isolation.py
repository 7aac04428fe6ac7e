"""Forked processes for work that can hang or crash, such as DaCe's transformations."""

import contextlib
import gc
import os
import signal
import sys
import time
import traceback
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from multiprocessing.connection import Pipe, wait
from typing import Any, cast

import psutil

from hotloop.support.lifetime import die_with


@dataclass
class Outcome:
    values: list[Any] = field(default_factory=list)
    interruption: str | None = None
    """Why the work ended early, if it did. `values` holds what came before."""
    timed_out: bool = False


class _Process:
    """A plain fork, which unlike a process of `multiprocessing` can be started from anywhere."""

    def __init__(self, work: Callable[[Any], Iterable[Any]], items: Sequence[Any]) -> None:
        self.connection, theirs = Pipe()
        self.index: int | None = None
        self.deadline = 0.0
        parent = os.getpid()
        sys.stdout.flush()
        # Python warns of forking beside threads; the child takes no lock that one of them could hold.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            self.pid = os.fork()
        if self.pid == 0:
            try:
                die_with(parent)
                signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent cleans up.
                # Collections over all that the parent imported would take a tenth of DaCe's time.
                gc.freeze()
                gc.set_threshold(50_000)
                while True:
                    for value in work(items[theirs.recv()]):
                        theirs.send([value])
                    theirs.send([])
            except Exception:
                traceback.print_exc()
            finally:
                os._exit(1)
        theirs.close()

    def end(self) -> int:
        """Kills it and all that it started, which would disturb a timing. Returns its exit code."""
        process = psutil.Process(self.pid)
        for member in [process, *(process.children(recursive=True) if self.index is not None else ())]:
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
        self.connection.close()
        return os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])


def run_isolated(
    work: Callable[[Any], Iterable[Any]], items: Sequence[Any], jobs: int, timeout: float
) -> list[Outcome]:
    """What `work` yields for each item within `timeout` seconds. A process is reused until it fails."""
    outcomes = [Outcome() for _ in items]
    waiting = deque(range(len(items)))
    processes: list[_Process] = []
    try:
        while True:
            while waiting and len(processes) < jobs:
                processes.append(_Process(work, items))
            for process in processes:
                if waiting and process.index is None:
                    process.index, process.deadline = waiting.popleft(), time.monotonic() + timeout
                    process.connection.send(process.index)
            busy = [process for process in processes if process.index is not None]
            if not busy:
                return outcomes
            patience = max(min(process.deadline for process in busy) - time.monotonic(), 0)
            wait([process.connection for process in busy], patience)
            for process in busy:
                outcome = outcomes[cast(int, process.index)]
                alive = _collect(process, outcome)
                outcome.timed_out = (
                    alive and process.index is not None and time.monotonic() >= process.deadline
                )
                if outcome.timed_out or not alive:
                    processes.remove(process)
                    died = f"its process died with status {process.end()}"
                    outcome.interruption = f"it took more than {timeout:g} s" if alive else died
    finally:
        for process in processes:
            process.end()


def _collect(process: _Process, outcome: Outcome) -> bool:
    """Takes what the process has sent, and says whether it is still there."""
    try:
        while process.index is not None and process.connection.poll():
            message = process.connection.recv()
            outcome.values += message
            process.index = process.index if message else None
    except (EOFError, OSError):
        return False
    return True
