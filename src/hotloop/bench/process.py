"""A worker process, as the comparison sees it. Whatever goes wrong in it becomes a `Failed`."""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from multiprocessing.connection import Pipe
from pathlib import Path
from typing import Any

import psutil

_THREAD_VARIABLES = ("OMP", "MKL", "OPENBLAS", "TVM", "LP")


class Failed(Exception):
    def __init__(self, status: str, reason: str) -> None:
        super().__init__(status, reason)
        self.status, self.reason = status, reason


class Process:
    def __init__(
        self,
        log: Path,
        threads: int,
        cpus: Sequence[int],
        node: int | None,
        timeout: float,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self.timeout, self.log, self.placement = timeout, log, (tuple(cpus), node)
        self.connection, theirs = Pipe()
        counts = {f"{prefix}_NUM_THREADS": str(threads) for prefix in _THREAD_VARIABLES}
        # DaCe looks for cmake and ninja on PATH, and the environment need not be activated.
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                [
                    sys.executable,
                    "-P",
                    "-u",
                    "-m",
                    "hotloop.bench.worker",
                    str(theirs.fileno()),
                    str(os.getpid()),
                ],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env={**os.environ, **counts, "PATH": path, **(environment or {})},
                pass_fds=[theirs.fileno()],
                process_group=0,
            )
        theirs.close()
        self.connection.send(self.placement)

    def ask(self, step: str, *arguments: Any, extra_s: float = 0.0) -> Any:
        """Runs a method of `worker.Worker`. The process is stopped otherwise, as idle threads may spin."""
        self._signal(signal.SIGCONT)
        try:
            self.connection.send((step, arguments))
            if not self.connection.poll(self.timeout + extra_s):
                raise self._lost(
                    "timeout", f"{step} took more than {self.timeout + extra_s:g} s; see --timeout"
                )
            failure, value = self.connection.recv()
        except (EOFError, OSError):
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(5)
            code = self.process.returncode or 0
            how = f"by {signal.strsignal(-code)}".lower() if code < 0 else f"with status {code}"
            raise self._lost("crashed", f"its process ended {how} during {step}") from None
        self._signal(signal.SIGSTOP)
        if failure:
            raise Failed(*failure)
        return value

    def _lost(self, status: str, reason: str) -> Failed:
        self.close()
        with self.log.open("a", encoding="utf-8") as log:
            print(reason, file=log)
        return Failed(status, reason)

    def _signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    def close(self) -> None:
        if self.connection.closed:
            return
        self.connection.close()
        with contextlib.suppress(psutil.NoSuchProcess):
            for child in psutil.Process(self.process.pid).children(recursive=True):
                with contextlib.suppress(psutil.NoSuchProcess):
                    child.kill()
        self._signal(signal.SIGKILL)
        self.process.wait()
