"""The noise of timings, and a speedup with its interval."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Speedup(NamedTuple):
    ratio: float
    low: float
    high: float


def noise(samples: Sequence[float]) -> float | None:
    """The relative standard deviation, estimated from the median absolute deviation to ignore outliers."""
    if len(samples) < 2:
        return None
    median = np.median(samples)
    return float(1.4826 * np.median(np.abs(np.asarray(samples) - median)) / median)


def speedup(baseline: Sequence[float], contender: Sequence[float], confidence: float = 0.95) -> Speedup:
    """The ratio of the medians, above 1 where the contender is faster, with a seeded bootstrap interval."""
    random = np.random.default_rng(0)
    before, after = (
        np.median(random.choice(samples, (2000, len(samples))), axis=1) for samples in (baseline, contender)
    )
    low, high = np.quantile(before / after, [(1 - confidence) / 2, (1 + confidence) / 2])
    return Speedup(float(np.median(baseline) / np.median(contender)), float(low), float(high))


def paired_speedup(baseline: Sequence[float], contender: Sequence[float]) -> Speedup:
    """For turns that were taken side by side: the median of their ratios, from which drift cancels."""
    return speedup([before / after for before, after in zip(baseline, contender, strict=True)], [1.0])
