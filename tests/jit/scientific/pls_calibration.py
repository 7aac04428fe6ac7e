"""Cross-validated PLS calibration of near-infrared spectra after SNV and a first derivative."""

import numpy as np


def pls1(X, y, n_comp):
    """Regression vectors for 1..n_comp components, from centred X and y."""
    X, y = X.copy(), y.copy()
    W = np.zeros((X.shape[1], n_comp))
    P = np.zeros_like(W)
    q = np.zeros(n_comp)
    for a in range(n_comp):
        w = X.T @ y
        w /= np.linalg.norm(w)
        t = X @ w
        tt = t @ t
        W[:, a] = w
        P[:, a] = X.T @ t / tt
        q[a] = y @ t / tt
        X -= np.outer(t, P[:, a])
        y -= q[a] * t
    R = W @ np.linalg.inv(P.T @ W)
    return np.cumsum(R * q, axis=1)


def pls_calibration(spectra, y, max_comp, n_folds):
    snv = (spectra - spectra.mean(axis=1, keepdims=True)) / spectra.std(axis=1, ddof=1, keepdims=True)
    X = np.gradient(snv, axis=1)

    fold = np.arange(len(y)) % n_folds
    pred = np.zeros((len(y), max_comp))
    for k in range(n_folds):
        test = fold == k
        x_mean, y_mean = X[~test].mean(axis=0), y[~test].mean()
        B = pls1(X[~test] - x_mean, y[~test] - y_mean, max_comp)
        pred[test] = (X[test] - x_mean) @ B + y_mean

    rmsecv = np.sqrt(np.mean((pred - y[:, None]) ** 2, axis=0))
    best = int(np.argmax(rmsecv <= 1.02 * rmsecv.min())) + 1
    coef = pls1(X - X.mean(axis=0), y - y.mean(), best)[:, -1]
    r2 = np.corrcoef(y, pred[:, best - 1])[0, 1] ** 2
    return coef, rmsecv, best, r2


def inputs():
    rng = np.random.default_rng(15)
    n, n_species = 160, 6
    wl = np.arange(1100.0, 2500.0, 4.0)
    centres = rng.uniform(1150, 2450, (n_species, 5, 1))
    widths = rng.uniform(20, 70, (n_species, 5, 1))
    pure = np.exp(-0.5 * ((wl - centres) / widths) ** 2).sum(axis=1)
    conc = rng.dirichlet(np.full(n_species, 8.0), n)
    spectra = conc @ pure * rng.normal(1, 0.08, (n, 1)) + rng.normal(0.3, 0.05, (n, 1))
    spectra += rng.normal(0, 5e-4, spectra.shape)
    return spectra, 100 * conc[:, 0] + rng.normal(0, 0.15, n), 10, 8
