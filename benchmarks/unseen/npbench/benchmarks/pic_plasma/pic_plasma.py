import numpy as np


def initialize(NP, NG, steps):
    rng = np.random.default_rng(42)
    L, dt = 8.0 * np.pi, 0.1
    x = rng.uniform(0.0, L, NP)
    v = rng.choice([-1.0, 1.0], NP) + 0.1 * rng.standard_normal(NP)
    E = np.zeros(NG)
    return x, v, E, L, dt
