"""How well predicted speedups match measured ones."""

import math

import numpy as np
import pandas as pd

METRICS = ("mape", "spearman", "near_spearman", "ndcg_at_1")
_NEAR, _FEWEST_NEAR = 2.0, 3
_RESAMPLES = 1000


def spearman(measured: np.ndarray, predicted: np.ndarray) -> float:
    """A predictor that cannot tell the schedules apart scores 0."""
    from scipy.stats import rankdata

    if np.ptp(measured) == 0 or np.ptp(predicted) == 0:
        return 0.0
    return float(np.corrcoef(rankdata(measured), rankdata(predicted))[0, 1])


def by_program(rows: pd.DataFrame, column: str) -> pd.DataFrame:
    """The metrics of the predicted speedups in `column`, for each program and machine.

    Each has a transformed row, and `rows` says how many.
    """
    table = []
    columns = rows["measured"].to_numpy(), rows[column].to_numpy(), ~rows["untransformed"].to_numpy()
    for (program, machine), own in rows.groupby(["program", "machine"]).indices.items():  # type: ignore[misc]
        measured, predicted, changed = (each[own] for each in columns)
        near = measured >= measured.max() / _NEAR
        scores = (
            # The untransformed row is 1 on both sides by definition: it is ranked, but is no hit.
            np.abs(predicted[changed] / measured[changed] - 1).mean(),
            spearman(measured, predicted),
            spearman(measured[near], predicted[near]) if near.sum() >= _FEWEST_NEAR else math.nan,
            measured[predicted == predicted.max()].mean() / measured.max(),
        )
        table.append((program, machine, changed.sum(), *scores))
    return pd.DataFrame(table, columns=["program", "machine", "rows", *METRICS])


def _means(programs: pd.DataFrame, counts: np.ndarray) -> dict[str, np.ndarray]:
    """`counts` says how often each program is drawn, in each of its lines."""
    means = {}
    for name in METRICS:
        weights = (
            counts
            * programs[name].notna().to_numpy()
            * (programs["rows"].to_numpy() if name == "mape" else 1)
        )
        with np.errstate(invalid="ignore"):
            means[name] = (weights * programs[name].fillna(0).to_numpy()).sum(axis=-1) / weights.sum(axis=-1)
    return means


def score(rows: pd.DataFrame, column: str) -> dict[str, float | None]:
    programs = by_program(rows, column)
    means = _means(programs, np.ones(len(programs)))
    return {name: None if np.isnan(value) else float(value) for name, value in means.items()}


def with_intervals(seeds: list[pd.DataFrame]) -> dict[str, float]:
    """The mean over the seeds' tables of the same programs. Its 95% interval draws programs and seeds."""
    rng, (lines, names) = np.random.default_rng(0), pd.factorize(seeds[0]["program"])
    programs, repeats = (rng.multinomial(n, np.full(n, 1 / n), _RESAMPLES) for n in (len(names), len(seeds)))
    whole, drawn = (
        [_means(table, counts) for table in seeds] for counts in (np.ones(len(lines)), programs[:, lines])
    )
    result: dict[str, float] = {}
    for name in METRICS:
        samples = sum(repeats[:, n] * own[name] for n, own in enumerate(drawn)) / len(seeds)
        low, high = pd.Series(samples).quantile([0.025, 0.975]) if len(names) > 1 else (math.nan, math.nan)
        result |= {
            name: float(np.mean([own[name] for own in whole])),
            f"{name}_low": low,
            f"{name}_high": high,
        }
    return result
