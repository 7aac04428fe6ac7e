"""The stages that work on a suite's kernels. A kernel that fails is a result, and the run goes on.

Those with a `timeout` say whether they ran into it.
"""

import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from hotloop.experiment.workflow.generation import save_reproducibly
from hotloop.experiment.workflow.isolate import isolated
from hotloop.experiment.workflow.manifest import commit_of
from hotloop.programs.program import Program
from hotloop.programs.suite import open_suite
from hotloop.search.budget import Budget
from hotloop.search.options import Options
from hotloop.support.errors import HotloopError, refuse_machine_error, refuse_machine_fault
from hotloop.support.files import atomic, read_text, write_text
from hotloop.support.results import Failure, brief

_log = logging.getLogger(__name__)
_FAILURE_VERSION = 1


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


def tune_kernel(kernel: Kernel, folder: Path, timeout: float, **options: Any) -> bool:
    """Leaves in `folder` what `hotloop tune` does, or else `failure.json`."""

    def work() -> None:
        settings = Options(**options)
        clock = Budget(settings.budget, verbose=True)

        from hotloop.search.tuner import tune_program

        print(tune_program(kernel.load, settings, clock, folder), flush=True)

    if failure := isolated(work, timeout):
        _log.error("%s: %s: %s", kernel.name, failure.status, failure.reason)
        for name in ("tuned.sdfg", "schedule.json", "result.json"):
            (folder / name).unlink(missing_ok=True)
        write_text(folder / "failure.json", json.dumps({"version": _FAILURE_VERSION, **asdict(failure)}))
    return _timed_out(failure)


def compare_tuned(
    kernel: Kernel, folder: Path, output: Path, threads: int, timeout: float, peers: Sequence[str] = ()
) -> bool:
    """Writes one row per contender, whatever happens. `folder` is the one that `tune_kernel` filled."""
    tuned = folder / "tuned.sdfg"

    def work() -> Any:
        from hotloop.experiment.comparison import compare_kernel

        return compare_kernel(kernel.load(), tuned if tuned.exists() else None, threads, peers=peers)

    rows = isolated(work, timeout * (1 + len(peers)))
    late = _timed_out(rows)

    from hotloop.experiment.peers import require_working_docc
    from hotloop.experiment.report.table import failed_rows

    if isinstance(rows, Failure):
        _log.error("%s: %s: %s", kernel.name, rows.status, rows.reason)
        rows = failed_rows(rows, threads, peers)
    elif ((rows["contender"] == "docc") & (rows["status"] != "ok")).any():
        require_working_docc()
    for row in rows[~rows["contender"].isin(peers)].to_dict("records"):
        refuse_machine_fault(row["reason"], f"Comparing {kernel.name}")
    if not tuned.exists():
        failure = json.loads(read_text(folder / "failure.json"))
        rows.loc[rows["contender"] == "hotloop", ["status", "reason"]] = failure["status"], failure["reason"]
    with atomic(output) as scratch:
        rows.assign(suite=kernel.suite, kernel=kernel.name, preset=kernel.preset).to_parquet(scratch)
    return late


def compare_modes(
    kernel: Kernel, folders: Mapping[str, Path], output: Path, threads: int, timeout: float, budget: float
) -> bool:
    """Writes the rows of `race_leaders`, or none if the race itself fails."""

    def work() -> Any:
        from hotloop.experiment.modes import failed_search, race_leaders

        files = {mode: folder / "result.json" for mode, folder in folders.items()}
        results = {
            mode: json.loads(read_text(file)) if file.exists() else failed_search(budget)
            for mode, file in files.items()
        }
        return race_leaders(kernel.load(), results, threads)

    rows = isolated(work, timeout)
    late = _timed_out(rows)

    import pandas as pd

    if isinstance(rows, Failure):
        _log.error("%s: %s: %s", kernel.name, rows.status, rows.reason)
        rows = pd.DataFrame()
    with atomic(output) as scratch:
        rows.assign(suite=kernel.suite, kernel=kernel.name).to_parquet(scratch)
    return late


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
    return _timed_out(failure)


def _timed_out(answer: object) -> bool:
    return isinstance(answer, Failure) and answer.status == "timeout"
