import numpy as np


def empirical_variogram(xy, z, max_lag, nlags=20):
    """Classical and Cressie-Hawkins semivariograms of linearly detrended samples."""
    A = np.column_stack([np.ones(len(z)), xy])
    coef = np.linalg.lstsq(A, z, rcond=None)[0]
    resid = z - A @ coef

    i, j = np.triu_indices(len(z), k=1)
    d = np.sqrt(((xy[i] - xy[j]) ** 2).sum(axis=1))
    near = d < max_lag
    dz = (resid[i] - resid[j])[near]
    edges = np.linspace(0, max_lag, nlags + 1)
    which = np.digitize(d[near], edges) - 1

    n = np.bincount(which, minlength=nlags)
    classical = np.bincount(which, weights=dz**2, minlength=nlags) / (2 * n)
    root = np.bincount(which, weights=np.sqrt(np.abs(dz)), minlength=nlags) / n
    robust = 0.5 * root**4 / (0.457 + 0.494 / n)
    return 0.5 * (edges[1:] + edges[:-1]), classical, robust


def inputs():
    rng = np.random.default_rng(112)
    xy = rng.uniform(0, 1000, (750, 2))
    z = np.sin(xy[:, 0] / 90) * np.cos(xy[:, 1] / 120) + 0.002 * xy[:, 0]
    return xy, z + rng.normal(0, 0.2, 750), 450.0
