import numpy as np


def kernel(iters, feed, ratio, vapour, liquid):
    lo = np.zeros_like(vapour)
    hi = np.ones_like(vapour)
    for _ in range(iters):
        mid = 0.5 * (lo + hi)
        residual = np.sum(feed * (ratio - 1.0) / (1.0 + mid[:, None] * (ratio - 1.0)), axis=1)
        lo = np.where(residual > 0.0, mid, lo)
        hi = np.where(residual > 0.0, hi, mid)
    vapour[:] = 0.5 * (lo + hi)
    liquid[:] = feed / (1.0 + vapour[:, None] * (ratio - 1.0))
