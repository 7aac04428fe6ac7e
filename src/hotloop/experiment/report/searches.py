"""The searches of a study, compared over all kernels and seeds."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from hotloop.experiment.report.table import KERNEL
from hotloop.pages.plotting import GREY, ORANGE, error_bars, svg

BEST = "best of all"
_RESAMPLES = 2000


def _name(search: str, budget: float) -> str:
    return f"{search}, {budget:g} s" if budget else search


def _named(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(search=list(map(_name, rows["search"], rows["budget"])))


def _pairs(rows: pd.DataFrame) -> list[tuple[str, str]]:
    measure, hybrid, model = (
        sorted(set(rows["budget"][rows["search"] == search])) for search in ("measure", "hybrid", "model")
    )
    longest = _name("measure", measure[-1])
    pairs = [(_name("hybrid", each), _name("measure", each)) for each in hybrid if each in measure]
    for search, budgets in (("hybrid", hybrid), ("measure", measure)):
        pairs += [(_name(search, each), longest) for each in budgets]
    pairs.append((longest, "first"))
    for each in model:
        pairs += [(_name("model", each), other) for other in (BEST, "first", _name("estimate", each))]
    return [(name, other) for name, other in dict.fromkeys(pairs) if name != other]


def compare_searches(rows: pd.DataFrame) -> pd.DataFrame:
    """Ratios of speed. An interval draws the kernels, and the seeds of each search on each of them."""
    rows = rows.dropna(subset="median_ms")
    pairs, rows = _pairs(rows), _named(rows)
    logs = np.log(rows.pivot(index=KERNEL, columns=["search", "seed"], values="median_ms"))
    times = {name: logs[name].to_numpy() for name in rows["search"].unique()}
    times[BEST] = logs.min(axis=1).to_numpy()[:, None]
    rng, lines = np.random.default_rng(0), []
    kernels = rng.integers(len(logs), size=(_RESAMPLES, len(logs), 1))

    def drawn(own: np.ndarray) -> np.ndarray:
        seeds = rng.integers(own.shape[1], size=(_RESAMPLES, *own.shape))
        return own[kernels, seeds].mean(axis=(1, 2))

    for name, other in pairs:
        gains = times[other].mean(axis=1) - times[name].mean(axis=1)
        ends = np.quantile(drawn(times[other]) - drawn(times[name]), [0.025, 0.975])
        ends = ends if len(gains) > 1 else np.full(2, np.nan)
        lines.append((name, other, len(gains), *np.exp([gains.mean(), *ends, np.median(gains)])))
    return pd.DataFrame(lines, columns=["search", "against", "kernels", "speed", "low", "high", "median"])


def search_costs(rows: pd.DataFrame) -> pd.DataFrame:
    """Medians over kernels and seeds."""
    rates = {"planned_per_s": rows["seconds"], "ranked_per_s": rows["ranking_s"]}
    rows = rows.assign(
        **{name: (rows["candidates"] / own).where(rows["ranking_s"].notna()) for name, own in rates.items()}
    )
    groups = _named(rows).groupby("search", sort=False)
    return (
        groups[["seconds", "candidates", *rates]].median().assign(failed=groups["failed"].sum()).reset_index()
    )


@svg
def ratios(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(6.4, 0.9 + 0.35 * len(table)))
    axes, errors = figure.subplots(), error_bars(table["speed"], table["low"], table["high"])
    axes.axvline(1, color=GREY, linewidth=1)
    axes.errorbar(table["speed"], range(len(table)), xerr=errors, fmt="o", color=ORANGE)
    axes.set(xlabel="ratio of speeds, geometric mean with 95% interval", ylim=(len(table) - 0.5, -0.5))
    axes.set_yticks(range(len(table)), table["search"] + " against " + table["against"])
    return figure
