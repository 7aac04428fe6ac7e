"""The shipped architecture: a small MLP scales each loop's estimate, cause by cause, and the times add up.

An untrained network gives the plain estimate, and a program of a hundred nests is no further from the
training set than its nests are. This is the forward pass in NumPy, so that tuning does not load torch.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hotloop.costmodel.estimate import CAUSES, LEARNT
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
    count: int

    @classmethod
    def of(cls, trees: Sequence[Features]) -> "Loops":
        totals = [tree.seconds.sum(axis=1) for tree in trees]
        kept = [total >= min(_NEGLIGIBLE, 0.01 / len(total)) * total.sum() for total in totals]
        return cls(
            np.concatenate([tree.loops[rows] for tree, rows in zip(trees, kept, strict=True)]),
            np.concatenate([tree.seconds[rows] for tree, rows in zip(trees, kept, strict=True)]),
            np.repeat(np.arange(len(trees)), [rows.sum() for rows in kept]),
            len(trees),
        )


def shapes(inputs: int, width: int, members: int) -> dict[str, tuple[int, ...]]:
    """Of the weights. The members of the ensemble lie along the first axis."""
    sizes = [inputs, 2 * width, width, LEARNT]
    return (
        dict.fromkeys(("low", "high", "mean", "scale"), (inputs,))
        | {f"weight{n}": (members, sizes[n], sizes[n + 1]) for n in range(LAYERS)}
        | {f"bias{n}": (members, 1, sizes[n + 1]) for n in range(LAYERS)}
        | {"factors": (members, 1, len(CAUSES) - LEARNT)}
    )


def log_seconds(weights: Mapping[str, np.ndarray], columns: Sequence[int], loops: Loops) -> np.ndarray:
    # Beyond all that training has seen, the estimate alone extrapolates.
    values = np.clip(loops.features[:, columns], weights["low"], weights["high"])
    values = (values - weights["mean"]) / weights["scale"]
    for n in range(LAYERS):
        # einsum stays on one thread, where BLAS would leave others spinning beside the next timing.
        values = np.einsum("...ij,...jk->...ik", values, weights[f"weight{n}"]) + weights[f"bias{n}"]
        if n < LAYERS - 1:
            values = values * (1 + np.tanh(values / 2)) / 2  # SiLU
    times = np.einsum(
        "mlc,lc->ml", np.exp(MAX_CORRECTION * np.tanh(values / MAX_CORRECTION)), loops.seconds[:, :LEARNT]
    )
    times += (np.exp(weights["factors"]) * loops.seconds[:, LEARNT:]).sum(axis=2)
    return np.log([np.bincount(loops.owners, member, loops.count) for member in times]).mean(axis=0)
