"""Macroeconomics: savings policy by the endogenous grid method, and the stationary wealth distribution."""

import numpy as np


def household_savings(a_grid, income, Pi, r, beta, gamma, tol=1e-7):
    ny, na = len(income), len(a_grid)
    cash = (1 + r) * a_grid[None, :] + income[:, None]
    c = 0.1 * cash
    a_next = np.empty((ny, na))

    err, it = np.inf, 0
    while err > tol and it < 1000:
        c_endog = (beta * (1 + r) * Pi @ c ** (-gamma)) ** (-1 / gamma)
        for s in range(ny):
            a_next[s] = np.interp(cash[s], c_endog[s] + a_grid, a_grid)
        c_new = cash - a_next
        err = np.max(np.abs(c_new - c))
        c = c_new
        it += 1

    # split each household between the two neighbouring grid points
    left = np.clip(np.searchsorted(a_grid, a_next) - 1, 0, na - 2)
    w = (a_grid[left + 1] - a_next) / (a_grid[left + 1] - a_grid[left])
    state = np.arange(ny)[:, None]
    dist = np.ones((ny, na)) / (ny * na)
    for _ in range(300):
        moved = np.zeros_like(dist)
        np.add.at(moved, (state, left), w * dist)
        np.add.at(moved, (state, left + 1), (1 - w) * dist)
        dist = Pi.T @ moved

    mass = dist.sum(axis=0)
    assets = np.dot(mass, a_grid)
    lorenz = np.cumsum(mass * a_grid) / assets
    gini = 1 - np.sum(mass * (lorenz + np.r_[0, lorenz[:-1]]))
    return c, dist, assets, gini


def inputs():
    rng = np.random.default_rng(110)
    logy = np.linspace(-0.9, 0.9, 7)
    Pi = np.exp(-0.5 * ((logy[None, :] - 0.9 * logy[:, None]) / 0.2) ** 2) * rng.uniform(0.9, 1.1, (7, 7))
    Pi /= Pi.sum(axis=1, keepdims=True)
    return 60 * np.linspace(0, 1, 200) ** 2, np.exp(logy), Pi, 0.025, 0.95, 2.0
