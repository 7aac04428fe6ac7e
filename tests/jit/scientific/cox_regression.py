import numpy as np


def _revcumsum(a):
    return np.cumsum(a[::-1], axis=0)[::-1]


def cox_regression(X, time, event, max_iter=25, tol=1e-6):
    """Fit a Cox proportional hazards model by Newton's method (no tied times)."""
    order = np.argsort(time)
    Z = (X[order] - X.mean(axis=0)) / X.std(axis=0)
    died = event[order]
    beta = np.zeros(Z.shape[1])

    for _ in range(max_iter):
        risk = np.exp(Z @ beta)
        s0 = _revcumsum(risk)
        zbar = (_revcumsum(risk[:, None] * Z) / s0[:, None])[died]
        cumhaz = np.cumsum(died / s0)
        score = (Z[died] - zbar).sum(axis=0)
        info = (Z.T * (risk * cumhaz)) @ Z - zbar.T @ zbar
        step = np.linalg.solve(info, score)
        beta += step
        if np.max(np.abs(step)) < tol:
            break

    return beta, np.sqrt(np.diag(np.linalg.inv(info)))


def inputs():
    rng = np.random.default_rng(106)
    X = rng.normal(size=(15000, 10))
    t = rng.exponential(np.exp(-X @ rng.normal(0, 0.3, 10)))
    c = rng.exponential(2.0, t.size)
    return X, np.minimum(t, c), t < c
