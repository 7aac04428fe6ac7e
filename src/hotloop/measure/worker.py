"""The parent's side of worker processes. Each runs one contender, so no damage outlives its candidate."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
from multiprocessing import Pipe
from pathlib import Path
from typing import Any, Self

from hotloop.measure.limits import Limits
from hotloop.measure.runner import Job
from hotloop.measure.schedstat import thread_times, waiting_since
from hotloop.measure.shared import nameless_file
from hotloop.support.errors import KILLED, HotloopError
from hotloop.support.results import Failure

_THREAD_COUNTS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")
_GRACE_S = 30.0
"""Workers end their own overlong calls. The parent steps in only if one hangs elsewhere."""


def worker_environment(threads: int) -> dict[str, str]:
    """The user's own settings, such as OMP_PROC_BIND, except for whatever changes the number of threads."""
    inherited = {name: value for name, value in os.environ.items() if name != "OMP_THREAD_LIMIT"}
    return inherited | dict.fromkeys(_THREAD_COUNTS, str(threads)) | {"OMP_DYNAMIC": "false"}


def _last_line(log: int) -> str:
    tail = os.pread(log, 300, max(os.fstat(log).st_size - 300, 0))
    return " ".join(tail.decode(errors="replace").strip().rpartition("\n")[2].split())


class Server:
    """Starts workers with a number of threads. Sessions can share one."""

    def __init__(self, threads: int) -> None:
        if threads < 1:
            raise HotloopError(f"The number of threads is {threads}. Give 1 or more.")
        self.threads = threads
        self._start()

    def _start(self) -> None:
        self._log = nameless_file()
        self._socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        environment = worker_environment(self.threads)
        # The package may have been found through sys.path alone.
        folders = [environment.get("PYTHONPATH"), str(Path(__file__).parents[2])]
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
        with theirs:
            self._process = subprocess.Popen(
                [
                    sys.executable,
                    "-P",
                    "-B",
                    "-m",
                    "hotloop.measure.server",
                    str(theirs.fileno()),
                    str(os.getpid()),
                ],
                pass_fds=[theirs.fileno()],
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=self._log,
                start_new_session=True,  # Ctrl-C is for the parent, which then cleans up.
            )

    def _ask(self, message: str, descriptors: list[int]) -> int | None:
        try:
            socket.send_fds(self._socket, [message.encode()], descriptors)
            return int(self._socket.recv(64))
        except (OSError, ValueError):
            return None

    def fork(self, channel: int, log: int) -> int:
        if (pid := self._ask("fork", [channel, log])) is None:
            self.close()
            self._start()
            pid = self._ask("fork", [channel, log])
        if pid is None:
            raise HotloopError(f"The worker does not start ({_last_line(self._log)}). Install hotloop again.")
        return pid

    def end(self, pid: int) -> int:
        """Kills a worker if it still runs, and gives its exit code."""
        code = self._ask(str(pid), [])
        return -signal.SIGKILL if code is None else code

    def close(self) -> None:
        if self._socket.fileno() >= 0:
            self._socket.close()
            self._process.kill()
            self._process.wait()
            os.close(self._log)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Worker:
    def __init__(self, server: Server, job: Job) -> None:
        self._server, self._job, self._started = server, job, False
        self._log = nameless_file()
        self._connection, theirs = Pipe()
        with theirs:
            self._pid: int | None = server.fork(theirs.fileno(), self._log)

    def ask(self, method: str, *arguments: Any, seconds: float = 0.0) -> Any:
        """The result of a Runner's method, or a Failure. `seconds` is how long it is meant to take."""
        patience = seconds + 2 * self._job.timeout_s + _GRACE_S
        try:
            self._connection.send((None if self._started else self._job, method, arguments))
            self._started = True
            if self._connection.poll(patience):
                return self._connection.recv()
        except (EOFError, OSError):
            return self._cause_of_death()
        self.close()
        return Failure("timeout", f"no answer within {patience:.3g} s")

    def _cause_of_death(self) -> Failure:
        message = _last_line(self._log) if self._pid else ""
        code = self.close()
        if code == -signal.SIGALRM:
            return Failure("timeout", f"one call took more than {self._job.timeout_s:.3g} s")
        if "bad_alloc" in message:
            return Failure("out_of_memory", f"it needs more than {self._job.memory_mb} MB")
        if -code in (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            return Failure("crash", KILLED)
        cause = f"{signal.strsignal(-code)} (signal {-code})" if code < 0 else f"it exited with status {code}"
        return Failure("crash", f"{cause}: {message}" if message else cause)

    def sample(self, limits: Limits) -> tuple[list[float] | Failure, float]:
        """The seconds of each timed call, and the share of the time for which its threads had no CPU."""
        before = thread_times(self._pid)
        samples = self.ask("sample", limits, seconds=limits.max_seconds)
        return samples, waiting_since(before, self._pid)

    def memory(self) -> int:
        """The bytes that it holds and shares with no file."""
        try:
            resident, shared = map(int, Path(f"/proc/{self._pid}/statm").read_text().split()[1:3])
        except (OSError, ValueError):
            return 0
        return (resident - shared) * os.sysconf("SC_PAGE_SIZE")

    def pause(self) -> None:
        """Idle OpenMP and BLAS threads spin, and would slow down whoever is timed next."""
        self._signal(signal.SIGSTOP)

    def resume(self) -> None:
        self._signal(signal.SIGCONT)

    def _signal(self, number: int) -> None:
        if self._pid:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._pid, number)

    def close(self) -> int:
        pid, self._pid = self._pid, None
        if pid is None:
            return 0
        code = self._server.end(pid)
        self._connection.close()
        os.close(self._log)
        return code

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
