"""Scans, recurrences and dynamic programming."""

import dace
import numpy as np

from hotloop.programs.bundled import kernel

M, N = map(dace.symbol, ("M", "N"))


@kernel(tiny=dict(N=5, M=7), S=dict(N=800, M=1000), M=dict(N=3000, M=4000))
@dace.program
def summed_area(image: dace.float64[N, M]):
    """Each entry becomes the sum of all entries above it and to its left."""
    table = np.copy(image)
    for i in range(1, N):
        table[i, :] += table[i - 1, :]
    for j in range(1, M):
        table[:, j] += table[:, j - 1]
    return table


@kernel(lambda rng, **_: {"rate": 0.1}, tiny=dict(N=5, M=7), S=dict(N=500, M=1500), M=dict(N=2000, M=6000))
@dace.program
def ema_filter(signals: dace.float64[N, M], rate: dace.float64):
    """The exponential moving average of each row."""
    smooth = np.empty_like(signals)
    smooth[:, 0] = signals[:, 0]
    for t in range(1, M):
        smooth[:, t] = rate * signals[:, t] + (1.0 - rate) * smooth[:, t - 1]
    return smooth


@kernel(
    lambda rng, N, M: {"returns": rng.normal(0, 0.01, (N, M))},
    tiny=dict(N=7, M=5),
    S=dict(N=1000, M=1500),
    M=dict(N=4000, M=5000),
)
@dace.program
def max_drawdown(returns: dace.float64[N, M]):
    """The largest relative fall from an earlier peak, for the price series in each column."""
    price = np.ones((M,), dtype=np.float64)
    peak = np.ones((M,), dtype=np.float64)
    worst = np.zeros((M,), dtype=np.float64)
    for t in range(N):
        price *= 1.0 + returns[t]
        peak[:] = np.maximum(peak, price)
        worst[:] = np.maximum(worst, 1.0 - price / peak)
    return worst


@kernel(
    lambda rng, N, M: {"a": rng.integers(0, 4, N), "b": rng.integers(0, 4, M)},
    tiny=dict(N=5, M=7),
    S=dict(N=600, M=700),
    M=dict(N=2000, M=2400),
)
@dace.program
def edit_distance(a: dace.int32[N], b: dace.int32[M]):
    """The Levenshtein distance between every prefix of a and every prefix of b."""
    table = np.empty((N + 1, M + 1), dtype=np.int32)
    for j in range(M + 1):
        table[0, j] = j
    for i in range(1, N + 1):
        table[i, 0] = i
        table[i, 1:] = np.minimum(table[i - 1, 1:] + 1, table[i - 1, :-1] + (b != a[i - 1]))
        for j in range(1, M + 1):
            table[i, j] = min(table[i, j], table[i, j - 1] + 1)
    return table
