"""Forked processes for work that can hang or crash, such as DaCe's transformations."""

import multiprocessing
import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from multiprocessing.connection import wait
from typing import Any, cast

from hotloop.measure.lifetime import die_with


@dataclass
class Outcome:
    values: list[Any] = field(default_factory=list)
    interruption: str | None = None
    """Why the work ended early, if it did. `values` holds what came before."""


class _Process:
    def __init__(self, work: Callable[[Any], Iterable[Any]], items: Sequence[Any]) -> None:
        self.connection, theirs = multiprocessing.Pipe()
        parent = os.getpid()

        def serve() -> None:
            die_with(parent)
            while True:
                for value in work(items[theirs.recv()]):
                    theirs.send([value])
                theirs.send([])

        self.process = multiprocessing.get_context("fork").Process(target=serve, daemon=True)
        self.process.start()
        theirs.close()
        self.index: int | None = None
        self.deadline = 0.0

    def end(self) -> None:
        self.process.kill()
        self.process.join()
        self.connection.close()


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
                outcome.interruption = _collect(process, outcome, timeout)
                if outcome.interruption:
                    process.end()
                    processes.remove(process)
    finally:
        for process in processes:
            process.end()


def _collect(process: _Process, outcome: Outcome, timeout: float) -> str | None:
    try:
        if process.connection.poll():
            message = process.connection.recv()
            outcome.values += message
            if not message:
                process.index = None
                return None
    except (EOFError, OSError):
        process.process.join()
        return f"its process died with status {process.process.exitcode}"
    return f"it took more than {timeout:g} s" if time.monotonic() >= process.deadline else None
