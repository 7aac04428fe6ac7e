"""Judges a model on held-out programs and on real kernels, beside the baselines."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from hotloop.costmodel.baselines import Boosted, Linear, Random, estimate
from hotloop.costmodel.examples import Example
from hotloop.costmodel.features import Features
from hotloop.costmodel.metrics import score
from hotloop.costmodel.names import PREDICTORS, TWICE
from hotloop.costmodel.predict import CostModel
from hotloop.support.formats import Format

METRICS = Format("a cost model's metrics", "Train the model again.")
Splits = Mapping[str, Sequence[Example]]
"""`train`, `validation`, `test`, and `kernels` where schedules of the suites were measured."""
_COLUMNS = ["split", "program", "machine", "schedule", "untransformed", "measured"]


def predictions(model: CostModel, splits: Splits, seed: int, baselines: bool = True) -> pd.DataFrame:
    """The measured speedup of each held-out row, and each predictor's."""
    predictors: list[Callable[[Sequence[Features]], list[float]]] = [model.predict_features]
    if baselines:
        known = splits["train"]
        predictors += CostModel.load().predict_features, Boosted(known, seed), Linear(known)
        predictors += estimate, Random(known, seed)
    rows = []
    for split, example in ((name, each) for name in splits if name != "train" for each in splits[name]):
        if len(example.features) > 1:
            times = [predict(example.features) for predict in predictors]
            for number, row in enumerate(_rows(split, example)):
                rows.append((*row, *(math.exp(own[0] - own[number]) for own in times)))
    table = pd.DataFrame(rows, columns=[*_COLUMNS, *PREDICTORS[: len(predictors)]])
    return (
        pd.concat([table, twice], ignore_index=True) if baselines and len(twice := _twice(splits)) else table
    )


def _rows(split: str, example: Example) -> Iterator[tuple]:
    for number, (schedule, seconds) in enumerate(zip(example.schedules, example.seconds, strict=True)):
        yield split, example.program, example.machine, schedule, number == 0, example.seconds[0] / seconds


def _twice(splits: Splits) -> pd.DataFrame:
    """Nothing is learnt here, so the training programs count too."""
    rows: list[tuple] = []
    for example in (each for name in splits if name != "kernels" for each in splits[name]):
        pairs = zip(_rows(TWICE, example), example.second_speedups, strict=False)
        own = [(*row, second) for row, second in pairs if second > 0]
        rows += own if len(own) > 1 else ()
    return pd.DataFrame(rows, columns=[*_COLUMNS, TWICE])


def summary(predicted: pd.DataFrame, splits: Splits) -> dict[str, Any]:
    """Sizes of the splits and, where one has rows to judge, the metrics of each predictor."""
    result: dict[str, Any] = {}
    for split, examples in splits.items():
        rows = predicted[predicted["split"] == split]
        result[split] = {
            "programs": len(examples),
            "rows": sum(len(example.seconds) for example in examples),
            "metrics": {name: score(rows, name) for name in PREDICTORS if name in rows}
            if len(rows)
            else None,
        }
    twice = predicted[predicted["split"] == TWICE]
    ceiling = {"programs": twice["program"].nunique(), **score(twice, TWICE)} if len(twice) else None
    return {"version": METRICS.version, "splits": result, "ceiling": ceiling}
