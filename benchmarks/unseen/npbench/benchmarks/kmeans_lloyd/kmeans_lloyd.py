import numpy as np


def initialize(N, D, K, iters):
    rng = np.random.default_rng(42)
    means = 2.0 * rng.standard_normal((K, D))
    X = means[rng.integers(0, K, N)] + rng.standard_normal((N, D))
    centres = X[:K].copy()
    labels = np.zeros(N, dtype=np.int64)
    return X, centres, labels
