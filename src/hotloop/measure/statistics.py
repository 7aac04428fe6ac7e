"""Timings of calls in this process, their noise, and a speedup with its interval."""

import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

_LONG_CALL_S = 0.05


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
    ratio = float(np.median(baseline) / np.median(contender))
    return Speedup(ratio, min(float(low), ratio), max(float(high), ratio))


def paired_speedup(baseline: Sequence[float], contender: Sequence[float]) -> Speedup:
    """For turns that were taken side by side: the median of their ratios, from which drift cancels."""
    return speedup([before / after for before, after in zip(baseline, contender, strict=True)], [1.0])


def timed_turn(call: Callable[[], Any], seconds: float) -> float:
    """The median of as many calls as fit. The first only warms the caches, unless it is long and alone."""
    times, end = list[float](), time.perf_counter() + seconds
    while len(times) < (1 if times and times[0] > _LONG_CALL_S else 2) or time.perf_counter() < end:
        begin = time.perf_counter()
        call()
        times.append(time.perf_counter() - begin)
    return float(np.median(times[1:] or times))
