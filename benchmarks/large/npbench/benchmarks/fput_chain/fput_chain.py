import numpy as np


def initialize(N):
    rng = np.random.default_rng(42)
    mass = rng.uniform(0.8, 1.2, N)
    x = 0.1 * rng.standard_normal(N)
    v = 0.2 * rng.standard_normal(N) / np.sqrt(mass)
    v[0] = v[-1] = 0.0
    beta, dt = 0.7, 0.05
    return x, v, mass, beta, dt
