import numpy as np


def initialize(N, F):
    rng = np.random.default_rng(42)
    t = np.sort(rng.uniform(0.0, 100.0, N))
    y = 14.0 + 0.4 * np.sin(2.3 * t) + 0.1 * rng.standard_normal(N)
    omega = np.linspace(0.1, 10.0, F)
    power = np.zeros(F)
    return t, y, omega, power
