"""Annual loss distribution of an excess-of-loss reinsurance layer, by Panjer recursion."""

import numpy as np


def aggregate_claims(claims, yearly_counts, retention, limit, span, n_grid, levels):
    """Probabilities on a grid of losses, with the value at risk and expected shortfall at each level."""
    # Share each ceded loss between its two neighbouring grid points, which keeps the mean.
    ceded = np.clip(claims - retention, 0, limit) / span
    cell = np.floor(ceded).astype(int)
    share = ceded - cell
    m = cell.max() + 2
    severity = np.bincount(cell, 1 - share, m) + np.bincount(cell + 1, share, m)
    severity /= claims.size

    # Negative binomial claim counts, fitted by moments.
    mean, var = yearly_counts.mean(), yearly_counts.var(ddof=1)
    r = mean**2 / (var - mean)
    a = 1 - mean / var
    b = (r - 1) * a

    prob = np.zeros(n_grid)
    prob[0] = ((1 - a) / (1 - a * severity[0])) ** r
    for k in range(1, n_grid):
        j = np.arange(1, min(k, m - 1) + 1)
        prob[k] = np.sum((a + b * j / k) * severity[j] * prob[k - j]) / (1 - a * severity[0])

    loss = span * np.arange(n_grid)
    value_at_risk = loss[np.searchsorted(np.cumsum(prob), levels)]
    shortfall = value_at_risk + np.maximum(loss - value_at_risk[:, None], 0) @ prob / (1 - levels)
    return prob, value_at_risk, shortfall


def inputs():
    rng = np.random.default_rng(22)
    yearly_counts = rng.negative_binomial(12, 0.2, 25)
    claims = 1e5 * (1 + rng.pareto(1.6, yearly_counts.sum()))
    return claims, yearly_counts, 2.5e5, 1e6, 1e4, 1500, np.array([0.9, 0.95, 0.99, 0.995])
