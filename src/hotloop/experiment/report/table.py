"""The comparison of all kernels as one table, and its geometric means."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from hotloop.experiment.peers import PEERS
from hotloop.pages.spreadsheets import write_csv
from hotloop.support.errors import HotloopError
from hotloop.support.files import read_text
from hotloop.support.formats import Format
from hotloop.support.results import Failure

FORMAT = Format("a table of hotloop's", "Restore the file.")
CONTENDERS = {
    "original": "original",
    "auto_optimize": "auto_optimize",
    "numpy": "NumPy",
    "numba": "Numba",
    "docc": "docc",
    "hotloop": "hotloop",
}
"""Each contender's name in tables, and its label."""
KERNEL = ["suite", "kernel"]
_RATIOS = ["speedup", "speedup_low", "speedup_high"]
_COUNTED = ["counted_speedup", "counted_low", "counted_high"]
_FIRST = ["version", *KERNEL, "preset", "contender", "status", "reason", "median_ms", "baseline"]


@dataclass(frozen=True)
class Mean:
    value: float
    low: float
    high: float
    kernels: int


def failed_rows(failure: Failure, threads: int, peers: Sequence[str] = ()) -> pd.DataFrame:
    """The rows of a kernel that could not be compared at all."""
    names = [name for name in CONTENDERS if name in peers or name not in PEERS]
    rows = {"contender": names, "status": failure.status, "reason": failure.reason, "baseline": ""}
    return pd.DataFrame(
        rows | {"threads": threads} | dict.fromkeys(["median_ms", *_RATIOS, "waiting"], np.nan)
    )


def read_comparisons(paths: Sequence[Path]) -> pd.DataFrame:
    return count_failures(pd.concat([pd.read_parquet(path) for path in paths], ignore_index=True))


def count_failures(rows: pd.DataFrame) -> pd.DataFrame:
    """Adds the speedups that enter the means, so that no failure drops a kernel from those over the baseline.

    A failed hotloop or auto_optimize counts at the original's time, and at 1 where the original has none.
    A failed peer leaves its user with NumPy, and counts at that time. A failed NumPy has nothing to count.
    """
    rows = rows.astype(dict.fromkeys(["median_ms", *_RATIOS], float))
    ok = rows["status"] == "ok"

    def ratios_of(contender: str) -> np.ndarray:
        own = rows.loc[ok & (rows["contender"] == contender), KERNEL + _RATIOS]
        return rows[KERNEL].merge(own, on=KERNEL, how="left")[_RATIOS].to_numpy()

    in_python = rows["contender"].isin(("numpy", *PEERS)).to_numpy()
    fallback = np.where(in_python[:, None], ratios_of("numpy"), np.nan_to_num(ratios_of("original"), nan=1.0))
    timed = (ok & rows["speedup"].notna()).to_numpy()
    rows[_COUNTED] = np.where(timed[:, None], rows[_RATIOS], fallback)
    rows = rows.assign(version=FORMAT.version, reason=rows["reason"].fillna(""))
    first = _FIRST + _RATIOS + _COUNTED
    return rows[first + [column for column in rows if column not in first]]


def mean_speedup(rows: pd.DataFrame, contender: str, over: str | None = None) -> Mean | None:
    """The geometric mean over the baseline or another contender. Its bounds take every kernel at its own."""

    def counted(name: str) -> pd.DataFrame:
        return rows[rows["contender"] == name].set_index(KERNEL)[_COUNTED]

    ratios = counted(contender)
    if over:
        ratios = ratios / counted(over).rename(
            columns={"counted_low": "counted_high", "counted_high": "counted_low"}
        )
    ratios = ratios.dropna(subset="counted_speedup")
    if ratios.empty:
        return None
    value, low, high = np.exp(np.log(ratios[_COUNTED]).mean(skipna=False))
    return Mean(value, low, high, len(ratios))


def where_it_ran(rows: pd.DataFrame, contender: str) -> pd.DataFrame:
    """The rows of the kernels on which a contender did not fail."""
    return rows.merge(rows.loc[(rows["contender"] == contender) & (rows["status"] == "ok"), KERNEL])


def read_modes(paths: Sequence[Path]) -> pd.DataFrame:
    columns = ["version", *KERNEL, "mode", "seconds", "candidates", "built", "speedup", "counted_speedup"]
    return pd.concat(map(pd.read_parquet, paths)).assign(version=FORMAT.version).reindex(columns=columns)


def mean_by_mode(rows: pd.DataFrame) -> pd.DataFrame:
    """Over the kernels, for each mode and moment."""
    counted = rows.get("counted_speedup", rows["speedup"]).astype(float).fillna(rows["speedup"]).fillna(1.0)
    logs = rows.assign(speedup=np.log(counted.astype(float)))
    means = logs.groupby(["mode", "seconds"], sort=False)[["speedup", "candidates", "built"]].mean()
    return means.assign(speedup=np.exp(means["speedup"])).reset_index()


def read_csv(path: Path) -> pd.DataFrame:
    try:
        rows = pd.read_csv(io.StringIO(read_text(path)))
        newest = int(rows["version"].max()) if "version" in rows and len(rows) else 1
    except (ValueError, TypeError) as error:
        raise HotloopError(
            f"{path}: cut off, or no table of hotloop's ({error}). Restore the file."
        ) from None
    return FORMAT.upgrade(rows, newest, path)


def write_versioned(rows: pd.DataFrame, path: Path) -> None:
    write_csv(rows.assign(version=FORMAT.version)[["version", *rows.columns]], path)
