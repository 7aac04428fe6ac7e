"""Judges a model on held-out programs and on real kernels, beside the baselines."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pandas as pd

from hotloop.costmodel.baselines import Boosted, Linear, Random, estimate
from hotloop.costmodel.examples import Example
from hotloop.costmodel.features import Features
from hotloop.costmodel.metrics import score
from hotloop.costmodel.predict import CostModel
from hotloop.support.formats import Format

METRICS = Format("a cost model's metrics", "Train the model again.")
PREDICTORS = ("model", "shipped", "boosted", "linear", "estimate", "random")
Splits = Mapping[str, Sequence[Example]]
"""`train`, `validation`, `test`, and `kernels` where schedules of the suites were measured."""


def predictions(model: CostModel, splits: Splits, seed: int) -> pd.DataFrame:
    """The measured speedup of each held-out row, and each predictor's."""
    predictors: list[Callable[[Sequence[Features]], list[float]]] = [
        model.predict_features,
        CostModel.load().predict_features,
        Boosted(splits["train"], seed),
        Linear(splits["train"]),
        estimate,
        Random(splits["train"], seed),
    ]
    rows = []
    for split, example in ((name, each) for name in splits if name != "train" for each in splits[name]):
        if len(example.features) < 2:
            continue
        times = [predict(example.features) for predict in predictors]
        for row, (schedule, seconds) in enumerate(zip(example.schedules, example.seconds, strict=True)):
            speedups = [math.exp(log_seconds[0] - log_seconds[row]) for log_seconds in times]
            rows.append((split, example.program, schedule, row == 0, example.seconds[0] / seconds, *speedups))
    return pd.DataFrame(
        rows, columns=["split", "program", "schedule", "untransformed", "measured", *PREDICTORS]
    )


def summary(predicted: pd.DataFrame, splits: Splits) -> dict[str, Any]:
    """Sizes of the splits and, where one has rows to judge, the metrics of each predictor."""
    result: dict[str, Any] = {}
    for split, examples in splits.items():
        rows = predicted[predicted["split"] == split]
        result[split] = {
            "programs": len(examples),
            "rows": sum(len(example.seconds) for example in examples),
            "metrics": {name: score(rows, name) for name in PREDICTORS} if len(rows) else None,
        }
    return {"version": METRICS.version, "splits": result}
