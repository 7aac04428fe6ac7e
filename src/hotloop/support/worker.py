"""Worker processes: they stay alive between calls, end with their parent, and crash or hang as a value."""

import contextlib
import ctypes
import gc
import inspect
import math
import os
import pickle
import resource
import signal
import subprocess
import sys
import time
import traceback
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from multiprocessing import connection as connections
from multiprocessing.connection import Connection, Pipe
from multiprocessing.reduction import recv_handle, send_handle
from pathlib import Path
from typing import Any, NoReturn, Self

import psutil

Target = Callable[..., Any]
_PR_SET_PDEATHSIG = 1
_LONGEST_WAIT_S = 86400.0
"""The system cannot wait for any number of seconds."""


@dataclass(frozen=True)
class Lost:
    """What a call gives when its worker has ended instead of answering."""

    code: int | None
    """The exit status, or minus the signal's number. None if it ran out of time."""
    last_line: str = ""
    """Of its log."""

    @property
    def timed_out(self) -> bool:
        return self.code is None


class Worker:
    """A process that calls one function, its target, with each set of arguments that it is sent.

    Linux ends it together with the thread that started it, even after SIGKILL.
    """

    def __init__(self, pid: int, connection: Connection, log: int | None, reap: Callable[[], int]) -> None:
        """Use `spawn`, `fork` or `clone`. `reap` kills the process and gives its exit status."""
        self.pid, self._connection, self._log, self._reap = pid, connection, log, reap
        self.is_busy = self._leads_group = False
        self.yielded: list[Any] = []
        """Where the target is a generator: the values of the latest call so far. They survive a crash."""
        self._answer: Any = None

    @classmethod
    def spawn(
        cls, target: Target, environment: Mapping[str, str] | None = None, log: Path | None = None
    ) -> Self:
        """A new interpreter, with a pickled copy of `target`. What it prints is appended to `log`."""
        variables = dict(os.environ if environment is None else environment)
        # The package may have been found through sys.path alone.
        code = f"import sys; sys.path.append({str(Path(__file__).parents[2])!a}); "
        code += f"from {__name__} import _main; _main()"
        output = os.open(log, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o666) if log else os.memfd_create("log")
        ours, theirs = Pipe()
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-c", code, str(theirs.fileno()), str(os.getpid())],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=variables,
                pass_fds=[theirs.fileno()],
                process_group=0,  # Ctrl-C is for the parent, which then cleans up.
            )

        def reap() -> int:
            process.kill()
            return process.wait()

        worker = cls(process.pid, ours, output, reap)
        worker._leads_group = True
        worker._post(target)
        return worker

    @classmethod
    def fork(cls, target: Target) -> Self:
        """A copy of this process, so nothing is imported again and `target` need not be picklable."""
        ours, theirs = Pipe()
        with theirs:
            pid = _fork(theirs, target, None)
        return cls(pid, ours, None, lambda: _reap(pid))

    def clone(self) -> "Worker | Lost":
        """A fork of this idle worker, which starts within milliseconds. Its log holds only its stderr."""
        ours, theirs = Pipe()
        log = os.memfd_create("log")
        with theirs, contextlib.suppress(OSError):
            self._request("clone", ())
            for descriptor in (theirs.fileno(), log):
                send_handle(self._connection, descriptor, self.pid)
        if isinstance(pid := self.receive(), Lost):
            ours.close()
            os.close(log)
            return pid

        def reap() -> int:
            self._request("reap", (pid,))
            return -signal.SIGKILL if isinstance(code := self.receive(), Lost) else code

        return Worker(pid, ours, log, reap)

    @property
    def is_open(self) -> bool:
        return not self._connection.closed

    def call(self, *arguments: Any, timeout: float = math.inf) -> Any:
        """What the target returns, or a Lost. An exception that the target lets through ends the worker."""
        self.send(*arguments)
        return self.receive(timeout)

    def send(self, *arguments: Any) -> None:
        """Starts a call without waiting for it."""
        self._request("call", arguments)

    def receive(self, timeout: float = math.inf) -> Any:
        """The answer to the latest call. A worker that has none within `timeout` seconds is ended."""
        try:
            ready = wait([self], timeout)
        except BaseException:  # After Ctrl-C, its answer would be taken for that of the next call.
            self.close()
            raise
        if not ready:
            self._lose(timed_out=True)
        return self._answer

    def pause(self) -> None:
        """Idle OpenMP and BLAS threads spin, and would slow down whatever is timed next."""
        self._signal(signal.SIGSTOP)

    def resume(self) -> None:
        self._signal(signal.SIGCONT)

    def close(self) -> None:
        """Kills it and all that it started, which would disturb a timing."""
        if self.is_open:
            self._lose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _request(self, kind: str, arguments: tuple[Any, ...]) -> None:
        if self.is_open:
            self._post((kind, arguments))
            self.is_busy, self.yielded = True, []

    def _post(self, message: Any) -> None:
        with contextlib.suppress(ConnectionError):  # Waiting for the answer finds out how it ended.
            _send(self._connection, message)

    def _read(self) -> None:
        try:
            is_last, value = self._connection.recv()
        except (EOFError, OSError):
            self._lose()
            return
        if is_last:
            self.is_busy, self._answer = False, value
        else:
            self.yielded.append(value)

    def _lose(self, timed_out: bool = False) -> None:
        family = []
        if self.is_busy or self._leads_group:  # Finding them takes milliseconds.
            with contextlib.suppress(psutil.NoSuchProcess):
                family = psutil.Process(self.pid).children(recursive=True)
        if self._leads_group:
            self._signal(signal.SIGKILL)
        code = self._reap()
        for member in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
        self._connection.close()
        self.is_busy, self._answer = False, Lost(None if timed_out else code, _last_line(self._log))
        if self._log is not None:
            os.close(self._log)

    def _signal(self, number: int) -> None:
        if self.is_open:
            with contextlib.suppress(ProcessLookupError):
                (os.killpg if self._leads_group else os.kill)(self.pid, number)


def wait(workers: Sequence[Worker], timeout: float = math.inf) -> list[Worker]:
    """Those whose calls have ended, as soon as there are any. Empty after `timeout` seconds."""
    end = time.monotonic() + timeout
    by_connection = {worker._connection: worker for worker in workers}
    while workers and all(worker.is_busy for worker in workers):
        left = end - time.monotonic()
        ready = connections.wait(by_connection, min(max(left, 0), _LONGEST_WAIT_S))
        for connection, worker in by_connection.items():
            if connection in ready:
                worker._read()
        if left <= 0 and (not ready or left < -1):  # One that yields without end is late too.
            break
    return [worker for worker in workers if not worker.is_busy]


def collect_seldom() -> None:
    """For a process of hotloop's own. By default, collecting garbage takes a tenth of DaCe's time."""
    gc.set_threshold(50_000)


def _send(connection: Connection, message: Any) -> None:
    """`Connection.send` would hand over a tensor as shared memory, which ends with its sender."""
    connection.send_bytes(pickle.dumps(message))


def _last_line(log: int | None) -> str:
    tail = b"" if log is None else os.pread(log, 300, max(os.fstat(log).st_size - 300, 0))
    return " ".join(tail.decode(errors="replace").strip().rpartition("\n")[2].split())


def _reap(pid: int) -> int:
    os.kill(pid, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def _fork(connection: Connection, target: Target, log: int | None) -> int:
    parent = os.getpid()
    sys.stdout.flush()
    # Python warns of forking beside threads; the child takes no lock that one of them could hold.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        pid = os.fork()
    if pid:
        return pid
    try:
        _die_with(parent)
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent cleans up.
        gc.freeze()  # A collection would touch, and so copy, all that the parent holds.
        collect_seldom()
        if log is not None:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            os.dup2(log, 2)
        _serve(connection, target)
    finally:
        os._exit(1)


def _main() -> NoReturn:
    descriptor, parent = map(int, sys.argv[1:])
    _die_with(parent)
    os.set_inheritable(descriptor, False)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    _serve(Connection(descriptor), None)


def _die_with(parent: int) -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        os._exit(1)


def _serve(connection: Connection, target: Target | None) -> NoReturn:
    status = 1
    try:
        target = connection.recv() if target is None else target
        while True:
            kind, arguments = connection.recv()
            if kind == "clone":
                with Connection(recv_handle(connection)) as theirs, open(recv_handle(connection)) as log:
                    answer = _fork(theirs, target, log.fileno())
            else:
                answer = (_reap if kind == "reap" else target)(*arguments)
            if inspect.isgenerator(answer):
                for value in answer:
                    _send(connection, (False, value))
                answer = None
            _send(connection, (True, answer))
    except SystemExit as request:
        status = request.code if isinstance(request.code, int) else 1
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(status)  # The threads of a library can hang or abort an ordinary exit.
