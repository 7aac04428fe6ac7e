import numpy as np


def initialize(N, steps):
    rng = np.random.default_rng(42)
    V = rng.normal(-65.0, 2.0, N)
    m, h, n = np.full(N, 0.053), np.full(N, 0.596), np.full(N, 0.318)
    Iext = rng.uniform(0.0, 20.0, N)
    spikes = np.zeros(N, dtype=np.int64)
    dt = 0.025
    return V, m, h, n, Iext, spikes, dt
