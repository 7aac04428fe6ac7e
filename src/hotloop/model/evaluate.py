"""Judges a model on held-out programs, beside the baselines."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pandas as pd

from hotloop.model.baselines import Linear, Random
from hotloop.model.examples import Example
from hotloop.model.features import Block
from hotloop.model.metrics import score
from hotloop.model.network import Network
from hotloop.model.predict import CostModel
from hotloop.model.split import Split

VERSION = 1
PREDICTORS = ("model", "estimate", "linear", "random")


def predictions(model: CostModel, splits: Mapping[Split, Sequence[Example]], seed: int) -> pd.DataFrame:
    """The measured speedup of each held-out row, and each predictor's."""
    predictors: list[Callable[[Sequence[Block]], list[float]]] = [
        model.predict_features,
        CostModel(Network(width=1)).predict_features,
        Linear(splits["train"]),
        Random(splits["train"], seed),
    ]
    rows = []
    for split in ("test", "validation"):
        for example in splits[split]:
            if len(example.trees) < 2:
                continue
            times = [predict(example.trees) for predict in predictors]
            for row, (schedule, seconds) in enumerate(zip(example.schedules, example.seconds, strict=True)):
                speedups = [math.exp(log_seconds[0] - log_seconds[row]) for log_seconds in times]
                rows.append(
                    (split, example.program, schedule, row == 0, example.seconds[0] / seconds, *speedups)
                )
    return pd.DataFrame(
        rows, columns=["split", "program", "schedule", "untransformed", "measured", *PREDICTORS]
    )


def summary(predicted: pd.DataFrame, splits: Mapping[Split, Sequence[Example]]) -> dict[str, Any]:
    """Sizes of the splits and, where one has rows to judge, the metrics of each predictor."""
    result: dict[str, Any] = {}
    for split, examples in splits.items():
        rows = predicted[predicted["split"] == split]
        result[split] = {
            "programs": len(examples),
            "rows": sum(len(example.seconds) for example in examples),
            "metrics": {name: score(rows, name) for name in PREDICTORS} if len(rows) else None,
        }
    return {"version": VERSION, "splits": result}
