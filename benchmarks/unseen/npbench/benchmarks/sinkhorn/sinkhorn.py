import numpy as np


def initialize(N, M, iters):
    rng = np.random.default_rng(42)
    X = rng.random((N, 2))
    Y = rng.normal(0.6, 0.2, (M, 2))
    a = rng.dirichlet(5.0 * np.ones(N))
    b = rng.dirichlet(5.0 * np.ones(M))
    eps = 0.05
    plan = np.zeros((N, M))
    cost = np.zeros(1)
    return X, Y, a, b, eps, plan, cost
