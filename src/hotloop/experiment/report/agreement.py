"""Whether a fresh comparison agrees with the published ones."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from hotloop.experiment.report.table import read_csv
from hotloop.support.errors import HotloopError

SEARCH_NOISE = 2.0
"""Two searches of one kernel can differ by this factor. In a mean, its logarithm shrinks as 1/sqrt(n)."""
_KEY = ["suite", "kernel", "preset", "threads"]
_RATIOS = {"counted_speedup": "speedup", "counted_low": "low", "counted_high": "high"}


def agreement(fresh: Path, references: Sequence[Path]) -> pd.DataFrame:
    """hotloop's speedup in both, for each kernel that they share and then in the geometric mean."""

    def ours(rows: pd.DataFrame) -> pd.DataFrame:
        return rows.loc[rows["contender"] == "hotloop", [*_KEY, "status", *_RATIOS]].rename(columns=_RATIOS)

    published = pd.concat(ours(rows) for rows in map(read_csv, references) if "contender" in rows)
    table = ours(read_csv(fresh)).merge(published, on=_KEY, suffixes=("", "_published"))
    if table.empty:
        raise HotloopError(
            f"{fresh}: no published row has one of its suites, kernels, presets and thread counts. "
            "Run a config from docs/results.md."
        )
    ratios = [name + side for side in ("", "_published") for name in _RATIOS.values()]
    mean = {
        "kernel": f"mean of {len(table)}",
        **np.exp(np.log(table[ratios]).mean()),
        "slack": len(table) ** -0.5,
    }
    table = pd.concat([table.assign(slack=1.0), pd.DataFrame([mean])], ignore_index=True)
    slack = SEARCH_NOISE ** table.pop("slack")
    close = (table["high"] * slack >= table["low_published"]) & (
        table["low"] <= table["high_published"] * slack
    )
    return table.assign(agrees=close & (table["status"].fillna("") == table["status_published"].fillna("")))
