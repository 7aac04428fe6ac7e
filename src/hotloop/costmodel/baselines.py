"""Simpler predictors that the network has to beat. Each gives log seconds up to a constant per program."""

import math
from collections.abc import Sequence

import numpy as np
from threadpoolctl import threadpool_limits

from hotloop.costmodel.examples import Example
from hotloop.costmodel.features import Features

_RIDGE = 1.0
_BOOSTED_PROGRAMS = 5000
"""The trees need their data in memory."""


def estimate(trees: Sequence[Features]) -> list[float]:
    return [float(np.log(tree.seconds.sum())) for tree in trees]


def _flat(trees: Sequence[Features]) -> np.ndarray:
    """The loops' features averaged by estimated time, and those of the hottest loop."""
    times = [tree.seconds.sum(axis=1) for tree in trees]
    return np.array(
        [
            [*np.average(tree.loops, axis=0, weights=own), *tree.loops[own.argmax()], own.max() / own.sum()]
            for tree, own in zip(trees, times, strict=True)
        ]
    )


def _errors(example: Example) -> np.ndarray:
    return np.log(example.seconds) - estimate(example.features)


class Linear:
    """Ridge regression from flat features to the estimate's error."""

    def __init__(self, training: Sequence[Example]) -> None:
        matrix = _RIDGE * np.eye(_flat(training[0].features).shape[1])
        target = np.zeros(len(matrix))
        with threadpool_limits(1):
            for example in training:
                x, y = (rows - rows.mean(axis=0) for rows in (_flat(example.features), _errors(example)))
                matrix += x.T @ x
                target += x.T @ y
            self.weights = np.linalg.solve(matrix, target)

    def __call__(self, trees: Sequence[Features]) -> list[float]:
        return (_flat(trees) @ self.weights + estimate(trees)).tolist()


class Boosted:
    """Gradient-boosted trees from flat features to the estimate's error."""

    def __init__(self, training: Sequence[Example], seed: int) -> None:
        from sklearn.ensemble import HistGradientBoostingRegressor

        training = training[:: math.ceil(len(training) / _BOOSTED_PROGRAMS)]
        x = np.concatenate([_flat(each.features) for each in training])
        rounds = min(100 + len(x) // 20, 800)
        self.trees = HistGradientBoostingRegressor(
            learning_rate=0.05, max_iter=rounds, max_features=0.3, early_stopping=False, random_state=seed
        )
        with threadpool_limits(1):
            self.trees.fit(x, np.concatenate(list(map(_errors, training))))

    def __call__(self, trees: Sequence[Features]) -> list[float]:
        with threadpool_limits(1):
            return (self.trees.predict(_flat(trees)) + estimate(trees)).tolist()


class Random:
    """Draws each speedup from those of the training set. The first tree is the untransformed one."""

    def __init__(self, training: Sequence[Example], seed: int) -> None:
        ratios = [seconds / example.seconds[0] for example in training for seconds in example.seconds[1:]]
        self.choices = np.log(ratios or [1.0])
        self.generator = np.random.default_rng(seed)

    def __call__(self, trees: Sequence[Features]) -> list[float]:
        return [0.0, *self.generator.choice(self.choices, len(trees) - 1).tolist()]
