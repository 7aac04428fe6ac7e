"""The parent's side of the workers that run contenders."""

import math
import os
import signal
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from hotloop.measure.environment import worker_environment
from hotloop.measure.expected import Expected
from hotloop.measure.limits import Limits
from hotloop.measure.phases import Phases
from hotloop.measure.runner import Job, Runner
from hotloop.support.errors import KILLED, NO_MEMORY, HotloopError
from hotloop.support.results import Failure
from hotloop.support.worker import Lost, Worker

_GRACE_S = 30.0
"""Workers end their own overlong calls. The parent steps in only if one hangs elsewhere."""


class OutOfTime(Exception):
    """The session's deadline came before a step had ended. That says nothing about the program."""


class Server:
    """A worker that never loads a program, so that its clones start clean. Sessions can share one."""

    def __init__(self, threads: int) -> None:
        if threads < 1:
            raise HotloopError(f"The number of threads is {threads}. Give 1 or more.")
        self.threads = threads
        self._worker = self._spawn()

    def _spawn(self) -> Worker:
        return Worker.spawn(Runner(), worker_environment(self.threads))

    def clone(self) -> Worker:
        if isinstance(worker := self._worker.clone(), Lost):
            self._worker = self._spawn()
            worker = self._worker.clone()
        if isinstance(worker, Lost):
            raise HotloopError(f"The worker does not start ({worker.last_line}). Install hotloop again.")
        return worker

    def close(self) -> None:
        self._worker.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Context:
    """What all the steps of one session share."""

    def __init__(self, server: Server, limits: Limits, phases: Phases) -> None:
        self.server, self.limits, self.phases = server, limits, phases
        self.deadline = math.inf
        self._awake: Worker | None = None

    def wake(self, worker: Worker | None) -> None:
        """Stops the one that ran before, so that at most one worker has threads that could spin."""
        if worker is not self._awake:
            if self._awake:
                self._awake.pause()
            if worker:
                worker.resume()
            self._awake = worker

    def seconds_left(self) -> float:
        """Raises OutOfTime if there are none."""
        if (left := self.deadline - time.monotonic()) <= 0:
            raise OutOfTime
        return left


class RemoteRunner:
    """A Runner in a worker of its own, with the arrays of one job."""

    def __init__(self, context: Context, job: Job) -> None:
        self._context, self._job = context, job
        self._worker = context.server.clone()
        self._is_set_up = False
        self._expected: dict[str, Expected] = {}
        self.loads = 0
        """How many contenders it has been given."""

    @property
    def is_open(self) -> bool:
        return self._worker.is_open

    def ask(self, method: str, *arguments: Any, timeout_s: float = 0.0, seconds: float = 0.0) -> Any:
        """What a Runner's method gives, or a Failure. It takes `seconds`, and calls of up to `timeout_s`."""
        if not self._is_set_up:
            self._is_set_up = True
            if failure := self.ask("set_up", self._job):
                return failure
        patience, left = seconds + 3 * timeout_s + _GRACE_S, self._context.seconds_left()
        self._context.wake(self._worker)
        answer = self._worker.call(method, *arguments, timeout=min(patience, left))
        if not isinstance(answer, Lost):
            return answer
        if answer.code is not None:
            return self._cause_of_death(answer.code, answer.last_line, timeout_s)
        if left < patience:
            raise OutOfTime
        return Failure("timeout", f"no answer within {patience:.3g} s")

    def expect(self, expected: Mapping[str, Expected]) -> Failure | None:
        """Checks compare with these arrays from now on."""
        if expected == self._expected:
            return None
        self._expected = dict(expected)
        return self.ask("expect", expected)

    def _cause_of_death(self, code: int, message: str, timeout_s: float) -> Failure:
        if code == -signal.SIGALRM:
            return Failure("timeout", f"one call took more than {timeout_s:.3g} s")
        if "bad_alloc" in message or NO_MEMORY in message:
            return Failure("out_of_memory", f"it needs more than {self._job.memory_mb} MB")
        if -code in (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            return Failure("crash", KILLED)
        cause = f"{signal.strsignal(-code)} (signal {-code})" if code < 0 else f"it exited with status {code}"
        return Failure("crash", f"{cause}: {message}" if message else cause)

    def temporaries(self) -> int:
        """The bytes that it holds beyond the job's arrays."""
        try:
            resident, shared = map(int, Path(f"/proc/{self._worker.pid}/statm").read_text().split()[1:3])
        except (OSError, ValueError):
            return 0
        return max((resident - shared) * os.sysconf("SC_PAGE_SIZE") - self._job.nbytes, 0)

    def close(self) -> None:
        self._worker.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
