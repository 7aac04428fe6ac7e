"""A suite's kernels, profiled and exported. A kernel that fails is a result, and the run goes on.

A stage with a `timeout` says whether it ran into it.
"""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hotloop.experiment.workflow.conversion import save_reproducibly
from hotloop.experiment.workflow.isolate import isolated
from hotloop.experiment.workflow.manifest import commit_of
from hotloop.programs.program import Program
from hotloop.programs.suite import open_suite
from hotloop.support.errors import HotloopError, refuse_machine_error
from hotloop.support.files import write_text
from hotloop.support.results import Failure, brief

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Kernel:
    suite: str
    name: str
    preset: str
    folder: str | None = None
    """None for the bundled kernels."""
    files: tuple[str, ...] = ()

    def load(self) -> Program:
        return open_suite(self.folder).load(self.name, self.preset)


def profile_kernels(kernels: Sequence[Kernel]) -> dict[str, Any]:
    from hotloop.programs.profile import profile_programs

    skipped: dict[str, str] = {}

    def programs() -> Iterator[Program]:
        for kernel in kernels:
            try:
                yield kernel.load()
            except Exception as error:
                refuse_machine_error(error, f"Loading {kernel.name}")
                _log.error("%s is left out of the profile: %s", kernel.name, error)
                skipped[f"{kernel.suite}/{kernel.name}"] = brief(error)
        if len(skipped) == len(kernels):
            raise HotloopError(f"No kernel of the profile loads. The first: {next(iter(skipped.values()))}")

    commits = {kernel.suite: commit_of(kernel.folder) for kernel in {k.suite: k for k in kernels}.values()}
    return profile_programs(programs()) | {"commits": commits, "skipped": skipped}


def export_kernel(kernel: Kernel, folder: Path, timeout: float) -> bool:
    """As the files that the dataset's stages take. One that does not load gets a failed row there."""
    stem = f"{kernel.suite}.{kernel.name}"

    def work() -> None:
        import numpy as np

        program = kernel.load()
        np.savez(folder / f"{stem}.npz", **{**program.inputs(0), **program.symbols})
        save_reproducibly(program.sdfg, folder / f"{stem}.sdfg")

    folder.mkdir(parents=True, exist_ok=True)
    if failure := isolated(work, timeout):
        _log.error("%s: %s: %s", kernel.name, failure.status, failure.reason)
        write_text(folder / f"{stem}.sdfg", "")
    return timed_out(failure)


def timed_out(answer: object) -> bool:
    return isinstance(answer, Failure) and answer.status == "timeout"
