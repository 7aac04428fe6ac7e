"""Oceanography: mixed layer depth and peak stratification from a set of float profiles."""

import numpy as np


def density(T, S):
    # one-atmosphere equation of state of seawater
    rho_w = (
        999.842594
        + 6.793952e-2 * T
        - 9.095290e-3 * T**2
        + 1.001685e-4 * T**3
        - 1.120083e-6 * T**4
        + 6.536332e-9 * T**5
    )
    A = 0.824493 - 4.0899e-3 * T + 7.6438e-5 * T**2 - 8.2467e-7 * T**3 + 5.3875e-9 * T**4
    B = -5.72466e-3 + 1.0227e-4 * T - 1.6546e-6 * T**2
    return rho_w + A * S + B * S**1.5 + 4.8314e-4 * S**2


def mixed_layer_depth(temp, salt, depth, threshold=0.03, ref_depth=10.0):
    g = 9.81
    rho = density(temp, salt)
    iref = np.argmin(np.abs(depth - ref_depth))
    drho = rho - rho[:, [iref]]

    below = (drho > threshold) & (depth > ref_depth)
    found = below.any(axis=1)
    rows = np.where(found)[0]
    k = below[found].argmax(axis=1)

    # interpolate between the two levels that bracket the threshold
    d0, d1 = drho[rows, k - 1], drho[rows, k]
    mld = np.full(len(temp), np.nan)
    mld[found] = depth[k - 1] + (threshold - d0) / (d1 - d0) * (depth[k] - depth[k - 1])

    N2 = g / 1025.0 * np.diff(rho, axis=1) / np.diff(depth)
    zmid = 0.5 * (depth[1:] + depth[:-1])
    return mld, np.nanmax(N2, axis=1), zmid[np.nanargmax(N2, axis=1)]


def inputs():
    rng = np.random.default_rng(101)
    nprof = 1200
    depth = np.concatenate([np.arange(0, 200, 2.0), np.arange(200, 1001, 10.0)])
    h = rng.uniform(20, 150, (nprof, 1))
    sst = rng.uniform(12, 28, (nprof, 1))
    shape = np.exp(-np.maximum(depth - h, 0) / 180)
    temp = 4 + (sst - 4) * shape + rng.normal(0, 0.005, shape.shape)
    salt = 34.6 + 0.5 * shape + rng.normal(0, 0.002, shape.shape)
    last_good = rng.uniform(500, 1400, (nprof, 1))
    temp[depth > last_good] = np.nan
    return temp, salt, depth
