"""Simple predictors that the network has to beat. Each gives log seconds up to a constant per program."""

from collections.abc import Iterator, Sequence

import numpy as np

from hotloop.model.examples import Example
from hotloop.model.features import ACCESS_WIDTH, STATEMENT_WIDTH, Block, Leaf

_RIDGE = 1.0


def _leaves(block: Block) -> Iterator[Leaf]:
    yield from block["statements"]
    for inner in block["blocks"]:
        yield from _leaves(inner)


def _flat(tree: Block) -> np.ndarray:
    """The statements' features, averaged by estimated time, and that time. The tree's shape is lost."""
    leaves = list(_leaves(tree))
    if not leaves:
        return np.zeros(STATEMENT_WIDTH + ACCESS_WIDTH + 1)
    times = np.exp([leaf["estimate"] for leaf in leaves])
    vectors = [
        [*leaf["features"], *np.mean(leaf["accesses"] or [[0.0] * ACCESS_WIDTH], axis=0)] for leaf in leaves
    ]
    return np.append(np.average(vectors, axis=0, weights=times), np.log(times.sum()))


class Linear:
    """Ridge regression on flat features."""

    def __init__(self, training: Sequence[Example]) -> None:
        inputs = [np.array([_flat(tree) for tree in example.trees]) for example in training]
        outputs = [np.log(example.seconds) for example in training]
        x = np.concatenate([rows - rows.mean(axis=0) for rows in inputs])
        y = np.concatenate([rows - rows.mean() for rows in outputs])
        self.weights = np.linalg.solve(x.T @ x + _RIDGE * np.eye(x.shape[1]), x.T @ y)

    def __call__(self, trees: Sequence[Block]) -> list[float]:
        return [float(_flat(tree) @ self.weights) for tree in trees]


class Random:
    """Draws each speedup from those of the training set. The first tree is the untransformed one."""

    def __init__(self, training: Sequence[Example], seed: int) -> None:
        ratios = [seconds / example.seconds[0] for example in training for seconds in example.seconds[1:]]
        self.choices = np.log(ratios or [1.0])
        self.generator = np.random.default_rng(seed)

    def __call__(self, trees: Sequence[Block]) -> list[float]:
        return [0.0, *self.generator.choice(self.choices, len(trees) - 1).tolist()]
