import numpy as np


def initialize(N, steps):
    rng = np.random.default_rng(42)
    x = (np.arange(N) + 0.5) / N
    gamma, cfl = 1.4, 0.5
    rho = np.where(x < 0.1, 3.857, 1.0 + 0.2 * np.sin(50.0 * x))
    u = np.where(x < 0.1, 2.629, 0.0) + 0.01 * rng.standard_normal(N)
    p = np.where(x < 0.1, 10.333, 1.0)
    mom = rho * u
    ene = p / (gamma - 1.0) + 0.5 * rho * u**2
    return rho, mom, ene, gamma, cfl
