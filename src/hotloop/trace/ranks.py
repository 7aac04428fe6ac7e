"""Running a function on several ranks of this machine, joined by gloo over loopback."""

import os
import pickle
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from hotloop.measure.machine import available_cpus
from hotloop.support.errors import HotloopError
from hotloop.support.worker import Lost, Worker, wait

T = TypeVar("T")
MAX_RANKS = 64
_AFTERMATH_S = 0.2


class _Raised(NamedTuple):
    at: float
    message: str


def default_threads(ranks: int) -> int:
    return max(available_cpus() // ranks, 1)


def run_ranks(
    work: Callable[[Any], T], jobs: Sequence[Any], threads: int, timeout: float, origin: str
) -> list[T]:
    """A new worker for each job. When one fails, the others are ended and its message is raised."""
    if len(jobs) > MAX_RANKS:
        raise HotloopError(
            f"{origin}: {len(jobs)} ranks are more than the {MAX_RANKS} that run on one machine."
        )
    with tempfile.TemporaryDirectory(prefix="hotloop-") as scratch, ExitStack() as stack:
        workers, store = [], Path(scratch, "store")
        for rank in range(len(jobs)):
            names = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": len(jobs), "OMP_NUM_THREADS": threads}
            variables = {name: str(value) for name, value in names.items()} | {"GLOO_SOCKET_IFNAME": "lo"}
            workers.append(stack.enter_context(Worker.spawn(_run_rank, os.environ | variables)))
        for worker, job in zip(workers, jobs, strict=True):
            worker.send(pickle.dumps((work, job)), store, threads, timeout, origin)
        answers = _collect(workers, time.monotonic() + timeout)
    if failure := _failure(answers, origin):
        raise HotloopError(failure)
    if len(answers) < len(jobs):
        raise HotloopError(f"{origin}: the ranks did not end within {timeout:g} s. Allow them more time.")
    return [answers[rank] for rank in range(len(jobs))]


def _collect(workers: Sequence[Worker], deadline: float) -> dict[int, Any]:
    """By rank. After a failure, the others get only a moment, since they would wait for that rank."""
    answers, running = {}, list(workers)
    while ended := wait(running, deadline - time.monotonic()):
        for worker in ended:
            running.remove(worker)
            answers[workers.index(worker)] = answer = worker.receive()
            if isinstance(answer, Lost | _Raised):
                deadline = min(deadline, time.monotonic() + _AFTERMATH_S)
    return answers


def _failure(answers: dict[int, Any], origin: str) -> str | None:
    """A rank that dies makes the others fail too, so a crash counts first, and then the earliest message."""
    for rank in sorted(answers):
        if isinstance(lost := answers[rank], Lost):
            code, last = lost.code or 0, lost.last_line
            how = f"was killed by signal {-code}" if code < 0 else f"ended with status {code}"
            return f"{origin}: rank {rank} {how}{f', after printing {last!r}' if last else ''}."
    raised = [answer for answer in answers.values() if isinstance(answer, _Raised)]
    return min(raised).message if raised else None


def _run_rank(task: bytes, store: Path, threads: int, timeout: float, origin: str) -> Any:
    import torch
    import torch.distributed as dist

    from hotloop.programs.pyfile import describe

    rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    try:
        work, job = pickle.loads(task)
        torch.set_num_threads(threads)
        meeting, patience = dist.FileStore(str(store), size), timedelta(seconds=timeout)
        dist.init_process_group("gloo", store=meeting, rank=rank, world_size=size, timeout=patience)
        result = work(job)
        dist.barrier()
    except HotloopError as error:
        return _Raised(time.monotonic(), str(error))
    except Exception as error:
        return _Raised(time.monotonic(), f"{origin}: rank {rank} raised {describe(error)}.")
    return result
