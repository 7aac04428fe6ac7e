import numpy as np


def initialize(NC, NL, NB):
    rng = np.random.default_rng(42)
    sigma = (np.arange(NL) + 0.5) / NL
    tsurf = rng.uniform(260.0, 305.0, NC)
    temp = np.maximum(tsurf[:, None] * sigma**0.19, 205.0) + rng.standard_normal((NC, NL))
    q = 0.015 * sigma**3 * rng.uniform(0.3, 1.0, (NC, NL)) + 3e-6
    dp = rng.uniform(95000.0, 103000.0, (NC, 1)) * np.ones(NL) / NL
    kappa = np.logspace(-3, 1, NB)
    weight = rng.dirichlet(5.0 * np.ones(NB))
    heating = np.zeros((NC, NL))
    olr = np.zeros(NC)
    return temp, q, dp, tsurf, kappa, weight, heating, olr
