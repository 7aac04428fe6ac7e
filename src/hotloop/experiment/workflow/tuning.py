"""The stages that tune a kernel and compare the result. Each says whether it ran into its timeout."""

import logging
import math
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

from hotloop.experiment.workflow.isolate import isolated
from hotloop.experiment.workflow.kernels import Kernel, timed_out
from hotloop.search.budget import Budget
from hotloop.search.options import Options
from hotloop.search.outputs import KERNEL_FILES, RESULT_FILES
from hotloop.search.result import FORMAT
from hotloop.support.errors import refuse_machine_fault
from hotloop.support.files import atomic
from hotloop.support.formats import Format
from hotloop.support.results import Failure

FAILURE = Format("a kernel's failure", "Delete its folder, and run the workflow again.")
_log = logging.getLogger(__name__)


def tune_kernel(kernel: Kernel, folder: Path, timeout: float, cold: bool = False, **options: Any) -> bool:
    """Leaves in `folder` what `hotloop tune` does, or else `failure.json`. `cold` hides the cache."""

    def work() -> None:
        settings = Options(**options)
        clock = Budget(settings.budget, verbose=True)

        from hotloop.experiment.cold import cold_cache
        from hotloop.search.tuner import tune_program

        with cold_cache() if cold else nullcontext():
            print(tune_program(kernel.load, settings, clock, folder), flush=True)

    if failure := isolated(work, timeout):
        _log.error("%s: %s: %s", kernel.name, failure.status, failure.reason)
        for name in (*RESULT_FILES, *KERNEL_FILES):
            (folder / name).unlink(missing_ok=True)
        FAILURE.write(folder / "failure.json", asdict(failure))
    return timed_out(failure)


def compare_tuned(
    kernel: Kernel, folder: Path, output: Path, threads: int, timeout: float, peers: Sequence[str] = ()
) -> bool:
    """Writes one row per contender, whatever happens. `folder` is the one that `tune_kernel` filled."""
    tuned = folder / "tuned.sdfg"

    def work() -> Any:
        from hotloop.experiment.comparison import compare_kernel

        return compare_kernel(kernel.load(), tuned if tuned.exists() else None, threads, peers=peers)

    rows = isolated(work, timeout * (1 + len(peers)))
    late = timed_out(rows)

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
        failure = FAILURE.read(folder / "failure.json", Failure)
        rows.loc[rows["contender"] == "hotloop", ["status", "reason"]] = failure.status, failure.reason
    with atomic(output) as scratch:
        rows.assign(suite=kernel.suite, kernel=kernel.name, preset=kernel.preset).to_parquet(scratch)
    return late


def compare_modes(
    kernel: Kernel, folders: Mapping[str, Path], output: Path, threads: int, timeout: float, budget: float
) -> bool:
    """Writes the rows of `race_leaders`, or none if the race itself fails."""

    def work() -> Any:
        from hotloop.experiment.modes import race_leaders

        return race_leaders(
            kernel.load(), {mode: _result(folders[mode], budget) for mode in folders}, threads
        )

    return _write_race(kernel, isolated(work, timeout), output)


def compare_searches(
    kernel: Kernel,
    output: Path,
    *,
    model: Path | None,
    plugins: Sequence[str],
    seconds: Mapping[str, Sequence[float]],
    seeds: int,
    threads: int,
    timeout: float,
) -> bool:
    """Writes the rows of `race_searches`, or one without a time if the race itself fails."""

    def work() -> Any:
        from hotloop.costmodel.plugins import load_plugins
        from hotloop.costmodel.predict import SHIPPED, CostModel
        from hotloop.experiment.searches import race_searches

        load_plugins(plugins)
        return race_searches(kernel.load(), CostModel.load(model or SHIPPED), seconds, seeds, threads)

    failed = {"search": "all", "budget": 0, "seed": 0, "failed": True} | dict.fromkeys(
        ("median_ms", "ranking_s"), math.nan
    )
    return _write_race(kernel, isolated(work, timeout), output, failed)


def _result(folder: Path, budget: float) -> dict[str, Any]:
    from hotloop.experiment.modes import failed_search

    return FORMAT.read_whole(file) if (file := folder / "result.json").exists() else failed_search(budget)


def _write_race(kernel: Kernel, rows: Any, output: Path, *if_failed: Mapping[str, Any]) -> bool:
    import pandas as pd

    late = timed_out(rows)
    if isinstance(rows, Failure):
        _log.error("%s: %s: %s", kernel.name, rows.status, rows.reason)
        rows = pd.DataFrame(if_failed)
    with atomic(output) as scratch:
        rows.assign(suite=kernel.suite, kernel=kernel.name).to_parquet(scratch)
    return late
