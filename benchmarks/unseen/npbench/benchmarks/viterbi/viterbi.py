import numpy as np


def initialize(T, K, V):
    rng = np.random.default_rng(42)
    log_pi = np.log(rng.dirichlet(np.ones(K)))
    log_A = np.log(0.5 * np.eye(K) + 0.5 * rng.dirichlet(np.ones(K), K))
    log_B = np.log(rng.dirichlet(np.ones(V), K))
    obs = rng.integers(0, V, T)
    path = np.zeros(T, dtype=np.int64)
    score = np.zeros(K)
    return log_pi, log_A, log_B, obs, path, score
