"""Log-likelihood of a DNA alignment on a fixed tree under GTR with rate classes, by pruning."""

import numpy as np


def gtr_eigen(exchange, freqs):
    R = np.zeros((4, 4))
    R[np.triu_indices(4, k=1)] = exchange
    Q = (R + R.T) * freqs
    np.fill_diagonal(Q, -Q.sum(axis=1))
    Q /= -np.dot(freqs, np.diag(Q))
    sq = np.sqrt(freqs)
    vals, vecs = np.linalg.eigh(Q * np.outer(sq, 1 / sq))
    return vals, vecs / sq[:, None], vecs.T * sq


def tree_likelihood(alignment, children, branch_len, exchange, freqs, rates):
    n_taxa, n_sites = alignment.shape
    vals, U, Uinv = gtr_eigen(exchange, freqs)
    tip_vectors = np.vstack([np.eye(4), np.ones(4)])  # A, C, G, T, gap

    partial = np.empty((2 * n_taxa - 1, len(rates), n_sites, 4))
    partial[:n_taxa] = tip_vectors[alignment][:, None]
    log_scale = np.zeros(n_sites)
    for node, pair in enumerate(children, start=n_taxa):
        L = 1.0
        for child in pair:
            decay = np.exp(np.outer(rates, vals) * branch_len[child])
            P = (U * decay[:, None, :]) @ Uinv
            L = L * (partial[child] @ P.swapaxes(1, 2))
        biggest = L.max(axis=(0, 2))
        partial[node] = L / biggest[None, :, None]
        log_scale += np.log(biggest)

    by_rate = partial[-1] @ freqs
    site_lnl = np.log(by_rate.mean(axis=0)) + log_scale
    site_rate = rates @ by_rate / by_rate.sum(axis=0)
    return site_lnl.sum(), site_lnl, site_rate


def inputs():
    rng = np.random.default_rng(13)
    n_taxa, n_sites = 40, 1800
    pool, children = list(range(n_taxa)), []
    for node in range(n_taxa, 2 * n_taxa - 1):
        rng.shuffle(pool)
        children.append([pool.pop(), pool.pop()])
        pool.append(node)
    branch_len = 0.005 + rng.exponential(0.06, 2 * n_taxa - 1)
    freqs = np.array([0.3, 0.2, 0.22, 0.28])
    rates = np.array([0.07, 0.37, 0.94, 2.62])
    site_rate = rng.choice(rates, n_sites)
    seqs = np.empty((2 * n_taxa - 1, n_sites), dtype=np.int8)
    seqs[-1] = rng.choice(4, n_sites, p=freqs)
    for node in range(2 * n_taxa - 2, n_taxa - 1, -1):
        for child in children[node - n_taxa]:
            hit = rng.random(n_sites) < 1 - np.exp(-branch_len[child] * site_rate)
            seqs[child] = np.where(hit, rng.choice(4, n_sites, p=freqs), seqs[node])
    alignment = seqs[:n_taxa].copy()
    alignment[rng.random(alignment.shape) < 0.03] = 4
    exchange = np.array([1.2, 4.1, 0.8, 1.1, 4.9, 1.0])
    return alignment, np.array(children), branch_len, exchange, freqs, rates
