import numpy as np


def kernel(iters, X, Y, a, b, eps, plan, cost):
    N = X.shape[0]
    M = Y.shape[0]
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
