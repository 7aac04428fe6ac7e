"""Running a function on several ranks of this machine, joined by gloo over loopback."""

import os
import pickle
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

from hotloop.measure.machine import available_cpus
from hotloop.support.errors import HotloopError

T = TypeVar("T")
MAX_RANKS = 64


def default_threads(ranks: int) -> int:
    return max(available_cpus() // ranks, 1)


def run_ranks(
    work: Callable[[Any], T], jobs: Sequence[Any], threads: int, timeout: float, origin: str
) -> list[T]:
    """A new process for each job. When one fails, the others are ended and its message is raised."""
    if len(jobs) > MAX_RANKS:
        raise HotloopError(
            f"{origin}: {len(jobs)} ranks are more than the {MAX_RANKS} that run on one machine."
        )
    with tempfile.TemporaryDirectory(prefix="hotloop-") as scratch, ExitStack() as stack:
        folder, processes = Path(scratch), []
        for rank, job in enumerate(jobs):
            (folder / f"{rank}.job").write_bytes(pickle.dumps((work, job, threads, timeout)))
            names = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": len(jobs), "OMP_NUM_THREADS": threads}
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, scratch],
                env=os.environ
                | {name: str(value) for name, value in names.items()}
                | {"GLOO_SOCKET_IFNAME": "lo"},
                stdin=subprocess.PIPE,
                stdout=stack.enter_context((folder / f"{rank}.log").open("wb")),
                stderr=subprocess.STDOUT,
            )
            processes.append(stack.enter_context(process))
            stack.callback(process.kill)
        deadline = time.monotonic() + timeout
        while not any(codes := [each.poll() for each in processes]) and None in codes:
            if time.monotonic() > deadline:
                raise HotloopError(
                    f"{origin}: the ranks did not end within {timeout:g} s. Allow them more time."
                )
            time.sleep(0.2)
        if any(codes):
            raise HotloopError(_failure(folder, codes, origin))
        return [pickle.loads((folder / f"{rank}.result").read_bytes()) for rank in range(len(jobs))]


def _failure(folder: Path, codes: list[int | None], origin: str) -> str:
    """A rank that dies makes the others fail too, so a crash counts first, and then the earliest message."""
    for rank, code in enumerate(codes):
        if code and not (folder / f"{rank}.error").exists():
            last = (folder / f"{rank}.log").read_text(errors="replace").strip().rpartition("\n")[2][:300]
            how = f"was killed by signal {-code}" if code < 0 else f"ended with status {code}"
            return f"{origin}: rank {rank} {how}{f', after printing {last!r}' if last else ''}."
    first = min(folder.glob("*.error"), key=lambda file: file.stat().st_mtime_ns)
    return first.read_text().replace("\0", f"{origin}: rank {first.stem}")


def _end_with_parent() -> None:
    os.read(0, 1)
    os._exit(1)


def _serve(folder: Path) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])

    import torch
    import torch.distributed as dist

    from hotloop.programs.pyfile import describe
    from hotloop.support.files import write_text

    status = 1
    try:
        work, job, threads, timeout = pickle.loads((folder / f"{rank}.job").read_bytes())
        torch.set_num_threads(threads)
        store = dist.FileStore(str(folder / "store"), size)
        dist.init_process_group(
            "gloo", store=store, rank=rank, world_size=size, timeout=timedelta(seconds=timeout)
        )
        (folder / f"{rank}.result").write_bytes(pickle.dumps(work(job)))
        dist.barrier()
        status = 0
    except HotloopError as error:
        write_text(folder / f"{rank}.error", str(error))
    except Exception as error:
        write_text(folder / f"{rank}.error", f"\0 raised {describe(error)}.")
    os._exit(status)  # gloo's threads can abort an ordinary exit.


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
