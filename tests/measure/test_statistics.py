import numpy as np
import pytest

from hotloop.measure.statistics import noise, speedup


def test_the_interval_usually_holds_the_true_ratio():
    random = np.random.default_rng(0)
    results = [speedup(3 * random.lognormal(0, 0.1, 15), random.lognormal(0, 0.1, 15)) for _ in range(100)]
    assert sum(result.low <= 3 <= result.high for result in results) >= 90
    assert all(2.2 < result.low <= result.ratio <= result.high < 4 for result in results)


def test_the_interval_is_as_wide_as_the_turns_disagree():
    assert speedup([6] * 5, [2] * 5) == (3, 3, 3)
    assert speedup([2, 4, 6, 8, 10], [2] * 5) == (3, 1, 5)
    assert speedup([2, 4, 6, 8, 10], [2] * 5, confidence=0.5) == (3, 2, 4)
    assert speedup([6] * 5, [1, 2, 3, 4, 6]) == (2, 1, 6)


def test_noise_is_the_relative_deviation_without_outliers():
    samples = [*np.random.default_rng(0).normal(10, 0.5, 2000), 1e6]
    assert noise(samples) == pytest.approx(0.05, rel=0.1)
    assert noise([1.0]) is None
