"""Population genetics: pairwise Hudson Fst with block-jackknife standard errors."""

import numpy as np


def pairwise_fst(genotypes, pop, block_size=250, min_maf=0.05):
    """genotypes is (SNPs, individuals), coded 0/1/2 with -1 for a missing call."""
    called = genotypes >= 0
    alt = np.where(called, genotypes, 0)

    freq = alt.sum(axis=1) / (2 * called.sum(axis=1))
    keep = (np.minimum(freq, 1 - freq) >= min_maf) & (called.mean(axis=1) > 0.92)
    alt, called = alt[keep], called[keep]

    labels = np.unique(pop)
    n = np.array([2 * called[:, pop == lab].sum(axis=1) for lab in labels])
    p = np.array([alt[:, pop == lab].sum(axis=1) for lab in labels]) / n
    block = np.arange(alt.shape[0]) // block_size
    nblocks = block[-1] + 1

    npop = len(labels)
    fst = np.zeros((npop, npop))
    se = np.zeros((npop, npop))
    for a in range(npop):
        for b in range(a + 1, npop):
            p1, p2 = p[a], p[b]
            num = (p1 - p2) ** 2 - p1 * (1 - p1) / (n[a] - 1) - p2 * (1 - p2) / (n[b] - 1)
            den = p1 * (1 - p2) + p2 * (1 - p1)
            fst[a, b] = fst[b, a] = num.sum() / den.sum()
            loo = (num.sum() - np.bincount(block, weights=num)) / (
                den.sum() - np.bincount(block, weights=den)
            )
            se[a, b] = se[b, a] = np.sqrt((nblocks - 1) * np.var(loo))
    return fst, se


def inputs():
    rng = np.random.default_rng(103)
    nsnp = 12000
    pop = np.repeat(np.arange(5), [28, 22, 35, 19, 26])
    anc = rng.uniform(0.02, 0.98, (nsnp, 1))
    F = np.array([0.02, 0.05, 0.03, 0.12, 0.08])
    p = rng.beta(anc * (1 - F) / F, (1 - anc) * (1 - F) / F)
    genotypes = rng.binomial(2, p[:, pop]).astype(np.int8)
    genotypes[rng.random(genotypes.shape) < 0.04] = -1
    return genotypes, pop
