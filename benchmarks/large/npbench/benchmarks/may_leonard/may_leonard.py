import numpy as np


def initialize(NY, NX):
    rng = np.random.default_rng(42)
    # The outer ring holds periodic ghost cells.
    a, b, c = (np.pad(rng.uniform(0.05, 0.45, (NY - 2, NX - 2)), 1, mode="wrap") for _ in range(3))
    diff, sigma, dt = 0.4, 1.3, 0.1
    return a, b, c, diff, sigma, dt
