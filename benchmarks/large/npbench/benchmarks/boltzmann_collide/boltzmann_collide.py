import numpy as np


def initialize(NC, NM):
    rng = np.random.default_rng(42)
    tensor = rng.uniform(-0.5, 1.0, (NM, NM, NM)) / NM
    decay = 1.0 / np.sqrt(1.0 + np.arange(NM))
    f = rng.uniform(0.5, 1.5, (NC, NM)) * decay
    g = rng.uniform(0.5, 1.5, (NC, NM)) * decay
    rate = np.zeros((NC, NM))
    return tensor, f, g, rate
