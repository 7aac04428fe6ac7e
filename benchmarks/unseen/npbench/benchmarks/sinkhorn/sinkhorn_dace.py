import dace
import numpy as np

N = dace.symbol("N", dtype=dace.int64)
M = dace.symbol("M", dtype=dace.int64)


@dace.program
def kernel(
    iters: dace.int64,
    X: dace.float64[N, 2],
    Y: dace.float64[M, 2],
    a: dace.float64[N],
    b: dace.float64[M],
    eps: dace.float64,
    plan: dace.float64[N, M],
    cost: dace.float64[1],
):
    C = np.empty((N, M), dtype=np.float64)
    for i in range(N):
        C[i, :] = (X[i, 0] - Y[:, 0]) ** 2 + (X[i, 1] - Y[:, 1]) ** 2
    G = np.exp(-C / eps)
    u = np.ones((N,), dtype=np.float64)
    v = np.ones((M,), dtype=np.float64)
    for it in range(iters):
        u[:] = a / (G @ v)
        v[:] = b / (u @ G)
    plan[:] = u[:, np.newaxis] * G * v[np.newaxis, :]
    cost[0] = np.sum(plan * C)
