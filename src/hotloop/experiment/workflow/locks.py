"""One run per folder. Snakemake's own lock outlives a killed run; these end with their process."""

import fcntl
import os
from pathlib import Path

from hotloop.support.errors import HotloopError
from hotloop.support.progress import Progress, warn

_FOLDER = Path(".snakemake")


def _open(name: str) -> int:
    _FOLDER.mkdir(exist_ok=True)
    return os.open(_FOLDER / f"hotloop-{name}.lock", os.O_CREAT | os.O_RDWR, 0o666)


def _take(descriptor: int, operation: int) -> bool:
    try:
        fcntl.flock(descriptor, operation)
    except BlockingIOError:
        return False
    except OSError as error:
        warn(f"this file system has no locks ({error.strerror}). Start one run at a time.")
    return True


def claim_folder() -> None:
    """Keeps other runs out until this process ends."""
    if not _take(_open("run"), fcntl.LOCK_EX | fcntl.LOCK_NB):
        raise HotloopError(f"{Path.cwd()}: another run is working here. Wait for it, or use another folder.")
    # Jobs survive a Snakemake that was killed alone, and must not time anything beside ours.
    jobs = _open("jobs")
    if not _take(jobs, fcntl.LOCK_EX | fcntl.LOCK_NB):
        Progress().say("Waiting for the last jobs of an interrupted run to end.")
        _take(jobs, fcntl.LOCK_EX)
    os.close(jobs)


def announce_job() -> None:
    _take(_open("jobs"), fcntl.LOCK_SH)
