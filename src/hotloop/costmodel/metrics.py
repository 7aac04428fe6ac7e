"""How well predicted speedups match measured ones."""

import numpy as np
import pandas as pd


def spearman(measured: pd.Series, predicted: pd.Series) -> float:
    """A predictor that cannot tell the schedules apart scores 0."""
    if measured.nunique() < 2 or predicted.nunique() < 2:
        return 0.0
    return float(measured.rank().corr(predicted.rank()))


def ndcg_at_1(measured: pd.Series, predicted: pd.Series) -> float:
    """The speedup of the predicted winner as a share of the best one. Tied winners count by their mean."""
    return float(measured[predicted == predicted.max()].mean() / measured.max())


def score(rows: pd.DataFrame, column: str) -> dict[str, float]:
    """Metrics of the predicted speedups in `column`. Each program of `rows` has a transformed row."""
    # The untransformed row is 1 on both sides by definition: it takes part in rankings, but is no hit.
    changed = rows[~rows["untransformed"]]
    programs = [(group["measured"], group[column]) for _, group in rows.groupby("program")]
    return {
        "mape": float((changed[column] / changed["measured"] - 1).abs().mean()),
        "spearman": float(np.mean([spearman(*pair) for pair in programs])),
        "ndcg_at_1": float(np.mean([ndcg_at_1(*pair) for pair in programs])),
    }
