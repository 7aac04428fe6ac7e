"""Statistics and other reductions."""

import dace
import numpy as np

from hotloop.programs.bundled import kernel

D, K, M, N = map(dace.symbol, ("D", "K", "M", "N"))


@kernel(
    lambda rng, N, M: {"samples": rng.exponential(size=(N, M))},
    tiny=dict(N=11, M=5),
    S=dict(N=2000, M=400),
    M=dict(N=12000, M=1000),
)
@dace.program
def column_moments(samples: dace.float64[N, M]):
    """The mean, variance and skewness of each column."""
    mean = np.sum(samples, axis=0) / N
    centred = samples - mean
    variance = np.sum(centred * centred, axis=0) / N
    skewness = np.sum(centred * centred * centred, axis=0) / N / (variance * np.sqrt(variance))
    return mean, variance, skewness


@kernel(tiny=dict(N=5, M=11), S=dict(N=1000, M=1200), M=dict(N=4000, M=5000))
@dace.program
def log_sum_exp(x: dace.float32[N, M]):
    """log(sum(exp(x))) of each row, shifted by its maximum against overflow."""
    peak = np.max(x, axis=1)
    return peak + np.log(np.sum(np.exp(x - peak[:, np.newaxis]), axis=1))


@kernel(lambda rng, **_: {"width": 0.2}, tiny=dict(N=11, M=5), S=dict(N=2000, M=500), M=dict(N=10000, M=1500))
@dace.program
def gaussian_kde(samples: dace.float64[N], points: dace.float64[M], width: dace.float64):
    """The kernel density estimate at each point."""
    z = (points[:, np.newaxis] - samples[np.newaxis, :]) / width
    return np.sum(np.exp(-0.5 * z * z), axis=1) / (N * width * np.sqrt(2.0 * np.pi))


@kernel(tiny=dict(N=11, K=3, D=5), S=dict(N=4000, K=16, D=24), M=dict(N=40000, K=32, D=32))
@dace.program
def kmeans_step(points: dace.float64[N, D], centres: dace.float64[K, D]):
    """One step of Lloyd's algorithm: each centre moves to the mean of the points nearest to it."""
    totals = np.zeros((K, D), dtype=np.float64)
    counts = np.zeros((K,), dtype=np.float64)
    for i in range(N):
        offsets = centres - points[i]
        distances = np.sum(offsets * offsets, axis=1)
        nearest = 0
        for k in range(1, K):
            if distances[k] < distances[nearest]:
                nearest = k
        totals[nearest, :] += points[i]
        counts[nearest] += 1.0
    return totals / np.maximum(counts, 1.0)[:, np.newaxis]


@kernel(
    lambda rng, N, K, **_: {"bins": rng.integers(0, K, N), "weights": rng.random(N)},
    tiny=dict(N=11, K=3, D=5),
    S=dict(N=20000, K=256, D=64),
    M=dict(N=200000, K=1024, D=96),
)
@dace.program
def weighted_histogram(bins: dace.int32[N], weights: dace.float64[N], values: dace.float64[N, D]):
    """The weighted sum of the rows in each bin, as a share of all weight."""
    totals = np.zeros((K, D), dtype=np.float64)
    for i in range(N):
        totals[bins[i], :] += weights[i] * values[i]
    return totals / np.sum(weights)
