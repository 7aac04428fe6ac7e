"""Learns the model's errors on one program from the schedules that a search has measured so far.

The error in a schedule's log time is taken as the sum of its loops' errors, each weighted by its share of the
time. A Gaussian process over the loops' features lets equal loops share their error, and similar ones part
of it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hotloop.costmodel.additive import one_blas_thread

_OFFSET, _SIMILAR, _EQUAL, _NOISE = 1.0, 0.3, 0.2, 0.06
"""Standard deviations in log seconds: of all loops, of similar ones, of equal ones, and of a schedule."""
_REACH = 4.0
"""The distance in features within which loops are similar."""
_LEAST_SHARE = 0.01


@dataclass(frozen=True, eq=False)
class Profile:
    """The loops that matter in one schedule."""

    rows: np.ndarray
    shares: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray, shares: np.ndarray) -> "Profile":
        kept = shares >= min(_LEAST_SHARE, shares.max())
        return cls(rows[kept].astype("f8"), shares[kept] / shares[kept].sum())


def expected_errors(
    measured: Sequence[Profile], errors: Sequence[float], others: Sequence[Profile]
) -> tuple[np.ndarray, np.ndarray]:
    """For each of `others`, the mean and the standard deviation of log(measured / predicted)."""
    with one_blas_thread():
        among = _covariances(measured, measured) + _NOISE**2 * np.eye(len(measured))
        across = _covariances(measured, others)
        own = np.array([_covariances([each], [each]).item() for each in others])
        weights = np.linalg.solve(among, across)
        return weights.T @ np.array(errors), np.sqrt(np.maximum(own - (weights * across).sum(axis=0), 0))


def _covariances(first: Sequence[Profile], second: Sequence[Profile]) -> np.ndarray:
    (a, a_shares, a_starts), (b, b_shares, b_starts) = _stacked(first), _stacked(second)
    squares = np.maximum((a * a).sum(axis=1)[:, None] + (b * b).sum(axis=1) - 2 * a @ b.T, 0)
    loops = _SIMILAR**2 * np.exp(-np.sqrt(squares) / _REACH) + _EQUAL**2 * (squares < 1e-8)
    weighted = a_shares[:, None] * loops * b_shares
    return _OFFSET**2 + np.add.reduceat(np.add.reduceat(weighted, a_starts, axis=0), b_starts, axis=1)


def _stacked(profiles: Sequence[Profile]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    starts = np.cumsum([0, *(len(each.shares) for each in profiles[:-1])])
    return (
        np.concatenate([each.rows for each in profiles]),
        np.concatenate([each.shares for each in profiles]),
        starts,
    )
