"""The steps of a comparison, run in a worker. Whatever goes wrong there becomes a `Failed`."""

import os
import signal
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hotloop.bench.steps import Steps
from hotloop.support.worker import Lost, Worker

_THREAD_VARIABLES = ("OMP", "MKL", "OPENBLAS", "TVM", "LP")


class Failed(Exception):
    def __init__(self, status: str, reason: str) -> None:
        super().__init__(status, reason)
        self.status, self.reason = status, reason


class RemoteSteps:
    def __init__(
        self,
        log: Path,
        threads: int,
        cpus: Sequence[int],
        node: int | None,
        timeout: float,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self.timeout, self.log = timeout, log
        counts = {f"{prefix}_NUM_THREADS": str(threads) for prefix in _THREAD_VARIABLES}
        # DaCe looks for cmake and ninja on PATH, and the environment need not be activated.
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
        variables = {**os.environ, **counts, "PATH": path, **(environment or {})}
        self._worker = Worker.spawn(Steps(tuple(cpus), node), variables, log)

    def ask(self, step: str, *arguments: Any, extra_s: float = 0.0) -> Any:
        """Runs a method of `Steps`. The worker is stopped otherwise, as idle threads may spin."""
        self._worker.resume()
        answer = self._worker.call(step, *arguments, timeout=self.timeout + extra_s)
        self._worker.pause()
        if isinstance(answer, Lost):
            failed = _cause(answer, step, self.timeout + extra_s)
            with self.log.open("a", encoding="utf-8") as log:
                print(failed.reason, file=log)
            raise failed
        failure, value = answer
        if failure:
            raise Failed(*failure)
        return value

    def close(self) -> None:
        self._worker.close()


def _cause(lost: Lost, step: str, seconds: float) -> Failed:
    if lost.code is None:
        return Failed("timeout", f"{step} took more than {seconds:g} s; see --timeout")
    how = f"by {signal.strsignal(-lost.code)}".lower() if lost.code < 0 else f"with status {lost.code}"
    return Failed("crashed", f"its process ended {how} during {step}")
