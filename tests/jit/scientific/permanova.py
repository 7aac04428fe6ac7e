"""Community ecology: permutational analysis of variance and ordination on Bray-Curtis dissimilarities."""

import numpy as np


def pseudo_f(D2, groups):
    n = len(groups)
    sizes = np.bincount(groups)
    ss_total = D2.sum() / (2 * n)
    ss_within = 0.0
    for g, size in enumerate(sizes):
        idx = np.flatnonzero(groups == g)
        ss_within += D2[np.ix_(idx, idx)].sum() / (2 * size)
    k = len(sizes)
    return ((ss_total - ss_within) / (k - 1)) / (ss_within / (n - k))


def permanova(counts, groups, permutations):
    common = np.count_nonzero(counts, axis=0) >= 3
    X = counts[:, common]
    X = np.sqrt(X / X.sum(axis=1, keepdims=True))
    totals = X.sum(axis=1)
    D = np.abs(X[:, None, :] - X[None, :, :]).sum(axis=2) / (totals[:, None] + totals[None, :])
    D2 = D**2

    f_obs = pseudo_f(D2, groups)
    f_null = np.array([pseudo_f(D2, groups[perm]) for perm in permutations])
    p_value = (np.sum(f_null >= f_obs) + 1) / (len(f_null) + 1)

    # variation explained by the leading principal coordinates
    n = len(groups)
    J = np.eye(n) - 1 / n
    eigvals = np.linalg.eigvalsh(-0.5 * J @ D2 @ J)[::-1]
    explained = eigvals[:5] / eigvals[eigvals > 0].sum()
    return f_obs, p_value, f_null, explained


def inputs():
    rng = np.random.default_rng(109)
    groups = np.repeat(np.arange(4), [24, 20, 26, 18])
    mu = rng.lognormal(0, 1.6, 160) * rng.lognormal(0, 0.25, (4, 160))
    counts = rng.negative_binomial(1.2, 1.2 / (1.2 + mu[groups]))
    permutations = np.array([rng.permutation(groups.size) for _ in range(199)])
    return counts, groups, permutations
