"""Dense and sparse linear algebra."""

import dace
import numpy as np

from hotloop.programs.bundled import kernel

B, K, M, N, NNZ, STEPS = map(dace.symbol, ("B", "K", "M", "N", "NNZ", "STEPS"))


@kernel(
    lambda rng, N, **_: {"A": rng.random((N, N)), "v": np.ones(N)},
    tiny=dict(N=7, STEPS=3),
    S=dict(N=600, STEPS=30),
    M=dict(N=2000, STEPS=50),
)
@dace.program
def power_iteration(A: dace.float64[N, N], v: dace.float64[N]):
    """Turns v towards the dominant eigenvector of A."""
    for _step in range(STEPS):
        w = A @ v
        v[:] = w / np.sqrt(np.sum(w * w))


@kernel(tiny=dict(N=5, M=7, K=3), S=dict(N=300, M=400, K=32), M=dict(N=800, M=1000, K=48))
@dace.program
def pairwise_distances(x: dace.float64[N, K], y: dace.float64[M, K]):
    """The Euclidean distance from every row of x to every row of y."""
    difference = x[:, np.newaxis, :] - y[np.newaxis, :, :]
    return np.sqrt(np.sum(difference * difference, axis=2))


@kernel(tiny=dict(B=7, N=3, M=5), S=dict(B=20000, N=12, M=16), M=dict(B=100000, N=16, M=20))
@dace.program
def bilinear_forms(x: dace.float64[B, N], A: dace.float64[B, N, M], y: dace.float64[B, M]):
    """x' A y for each of many small matrices."""
    products = np.sum(A * y[:, np.newaxis, :], axis=2)
    return np.sum(x * products, axis=1)


@kernel(tiny=dict(N=3, M=5), S=dict(N=40, M=32), M=dict(N=80, M=64))
@dace.program
def kronecker(A: dace.float64[N, N], C: dace.float64[M, M]):
    """The Kronecker product, block by block."""
    result = np.empty((N * M, N * M), dtype=np.float64)
    for i in range(N):
        for j in range(N):
            result[i * M : (i + 1) * M, j * M : (j + 1) * M] = A[i, j] * C
    return result


def _sparse_rows(rng, N, M, NNZ, **_):
    positions = np.sort(rng.choice(N * M, NNZ, replace=False))
    return {"starts": np.searchsorted(positions, np.arange(N + 1) * M), "columns": positions % M}


@kernel(
    _sparse_rows,
    tiny=dict(N=5, M=7, K=3, NNZ=11),
    S=dict(N=4000, M=4000, K=128, NNZ=40000),
    M=dict(N=30000, M=30000, K=128, NNZ=500000),
)
@dace.program
def csr_matmul(
    starts: dace.int32[N + 1], columns: dace.int32[NNZ], values: dace.float64[NNZ], dense: dace.float64[M, K]
):
    """A sparse matrix in compressed rows times a dense one."""
    result = np.zeros((N, K), dtype=np.float64)
    for i in range(N):
        for entry in range(starts[i], starts[i + 1]):
            result[i, :] += values[entry] * dense[columns[entry], :]
    return result
