"""The shipped architecture: a small MLP scales each loop's estimate, cause by cause, and the times add up.

An untrained network gives the plain estimate, and a program of a hundred nests is no further from the
training set than its nests are. This is the forward pass in NumPy, so that tuning does not load torch.
"""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from hotloop.costmodel.estimate import CAUSES
from hotloop.costmodel.features import Features

LAYERS = 3
MAX_CORRECTION = 4.0
"""In log seconds."""
_NEGLIGIBLE = 3e-4
"""A loop with less than this share of the estimate is left out."""


@dataclass(frozen=True)
class Loops:
    """The loops of several trees."""

    features: np.ndarray
    seconds: np.ndarray
    owners: np.ndarray
    nests: np.ndarray
    """The position of each loop's top-level statement in its tree, or -1."""
    count: int

    @classmethod
    def of(cls, trees: Sequence[Features]) -> "Loops":
        totals = [tree.seconds.sum(axis=1) for tree in trees]
        kept = [total >= min(_NEGLIGIBLE, 0.01 / len(total)) * total.sum() for total in totals]
        return cls(
            np.concatenate([tree.loops[rows] for tree, rows in zip(trees, kept, strict=True)]),
            np.concatenate([tree.seconds[rows] for tree, rows in zip(trees, kept, strict=True)]),
            np.repeat(np.arange(len(trees)), [rows.sum() for rows in kept]),
            np.concatenate([tree.nests[rows] for tree, rows in zip(trees, kept, strict=True)]),
            len(trees),
        )


def shapes(inputs: int, width: int, members: int) -> dict[str, tuple[int, ...]]:
    """Of the weights. The members of the ensemble lie along the first axis."""
    sizes = [inputs, 2 * width, width, len(CAUSES)]
    return (
        dict.fromkeys(("low", "high", "mean", "scale"), (inputs,))
        | {f"weight{n}": (members, sizes[n], sizes[n + 1]) for n in range(LAYERS)}
        | {f"bias{n}": (members, 1, sizes[n + 1]) for n in range(LAYERS)}
    )


def without_factors(weights: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Version 1 had one factor for each of the last causes. They become outputs that ignore the input."""
    weights, weight, bias = dict(weights), f"weight{LAYERS - 1}", f"bias{LAYERS - 1}"
    outputs = MAX_CORRECTION * np.arctanh(np.clip(weights.pop("factors") / MAX_CORRECTION, -0.999, 0.999))
    return weights | {
        weight: np.pad(weights[weight], [(0, 0), (0, 0), (0, outputs.shape[2])]),
        bias: np.concatenate([weights[bias], outputs], axis=2),
    }


def loop_seconds(weights: Mapping[str, np.ndarray], columns: Sequence[int], loops: Loops) -> np.ndarray:
    """For each member and loop."""
    # Beyond all that training has seen, the estimate alone extrapolates.
    values = np.clip(loops.features[:, columns], weights["low"], weights["high"])
    values = (values - weights["mean"]) / weights["scale"]
    with one_blas_thread():
        for n in range(LAYERS):
            values = values @ weights[f"weight{n}"] + weights[f"bias{n}"]
            if n < LAYERS - 1:
                values = values * (1 + np.tanh(values / 2)) / 2  # SiLU
    return (np.exp(MAX_CORRECTION * np.tanh(values / MAX_CORRECTION)) * loops.seconds).sum(axis=2)


def log_seconds(weights: Mapping[str, np.ndarray], columns: Sequence[int], loops: Loops) -> np.ndarray:
    members = loop_seconds(weights, columns, loops)
    return np.log([np.bincount(loops.owners, member, loops.count) for member in members]).mean(axis=0)


def one_blas_thread() -> AbstractContextManager:
    """More would go on spinning beside the next timing."""
    return _blas().limit(limits=1)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
