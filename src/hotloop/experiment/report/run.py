"""Everything that a finished run gives the report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from hotloop.experiment.report.traces import TraceRun
from hotloop.experiment.workflow.tuning import FAILURE
from hotloop.search.result import FORMAT

# Below any of these the report calls the run small.
_FULL_KERNELS, _FULL_MEASUREMENTS, _FULL_BUDGET = 15, 5000, 60


@dataclass(frozen=True)
class Run:
    config: Mapping[str, Any]
    comparison: pd.DataFrame
    tunings: Mapping[tuple[str, str], Mapping[str, Any]]
    """By suite and kernel, the tuner's result.json or else the workflow's failure.json."""
    dataset: pd.DataFrame
    metrics: Mapping[str, Any]
    curve: pd.DataFrame
    predictions: pd.DataFrame
    kernel_profile: Mapping[str, Any]
    dataset_profile: Mapping[str, Any]
    modes: pd.DataFrame | None = None
    functions: pd.DataFrame | None = None
    traces: Sequence[TraceRun] = ()
    backends: Sequence[Mapping[str, Any]] = ()
    accelerated: Sequence[Mapping[str, Any]] = ()

    @property
    def measurements(self) -> int:
        return int((self.dataset["status"] == "ok").sum())

    @property
    def small(self) -> bool:
        return (
            len(self.tunings) < _FULL_KERNELS
            or self.measurements < _FULL_MEASUREMENTS
            or self.config["tune"]["budget"] < _FULL_BUDGET
        )

    @property
    def candidates(self) -> pd.DataFrame:
        """Every candidate that the tuner built."""
        rows = [
            {"suite": suite, "kernel": kernel, **candidate}
            for (suite, kernel), tuning in self.tunings.items()
            for candidate in tuning.get("candidates", ())
            if candidate["status"] != "predicted"
        ]
        table = pd.DataFrame(rows, columns=["suite", "kernel", "status", "reason", "median_s", "predicted_s"])
        return table.astype({"median_s": float, "predicted_s": float})


def read_tuning(folder: Path) -> dict[str, Any]:
    result = folder / "result.json"
    return FORMAT.read_whole(result) if result.exists() else FAILURE.read_whole(folder / "failure.json")
