"""The outputs of slow runs of a reference, kept in the cache for later searches."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from zipfile import ZipFile

import numpy as np

from hotloop.measure.binary import Binary
from hotloop.measure.runner import Job
from hotloop.measure.shared import Shared
from hotloop.support.cache import Cache, key
from hotloop.support.codehash import code_hash
from hotloop.support.errors import StorageError

SLOW_S = 0.25
_BYTES_PER_S = 2e8
"""A run is kept only if it takes longer than hashing and reading its arrays at this rate."""
_MOST_BYTES = 2**28
_REFERENCES = Cache("references")
_SECONDS = "first call"


class Run(NamedTuple):
    outputs: dict[str, Shared]
    seconds: float


class SlowRuns:
    """`digest` hashes the inputs, which is worth its time only for a program that has been slow before."""

    def __init__(self, binary: Binary, job: Job, poison: int, digest: Callable[[], str]) -> None:
        # A library's name stands for the compiler, its flags and the CPU.
        self._program = key(Path(binary.path).name, binary.key, job.layouts)
        self._settings = job.threads, job.serial, job.rounding, poison
        self._nbytes, self._digest = job.nbytes, digest

    @property
    def _name(self) -> str:
        return f"{key(self._program, self._settings, self._digest(), code_hash(__name__))}.npz"

    def recall(self, resident: bool) -> Run | None:
        if _REFERENCES.find(self._program) and (path := _REFERENCES.find(self._name)):
            with suppress(OSError), np.load(path) as file:
                outputs = {name: Shared.of(file[name], resident) for name in file if name != _SECONDS}
                return Run(outputs, float(file[_SECONDS]))
        return None

    def keep(self, run: Run) -> None:
        nbytes = sum(each.nbytes for each in run.outputs.values())
        if run.seconds >= SLOW_S + self._nbytes / _BYTES_PER_S and nbytes <= _MOST_BYTES:
            arrays = {name: each.read() for name, each in run.outputs.items()}
            with suppress(StorageError):
                _REFERENCES.make(
                    [self._name], lambda path: _save(path, arrays | {_SECONDS: np.array(run.seconds)})
                )
                _REFERENCES.get(self._program, Path.touch)


def _save(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    """`np.savez` takes the names as keywords, so no array could be called `file`."""
    with ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, array)
