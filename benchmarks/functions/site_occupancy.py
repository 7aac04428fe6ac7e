"""Occupancy of survey sites by a species that is detected imperfectly, fitted by EM."""

import numpy as np


def logistic(z):
    return 1 / (1 + np.exp(-z))


def newton_step(design, response, fitted, weight):
    """One Newton update of a weighted logistic regression."""
    information = (design.T * (weight * fitted * (1 - fitted))) @ design
    return np.linalg.solve(information, design.T @ (weight * (response - fitted)))


def site_occupancy(history, habitat, conditions, max_iter=200, tol=1e-6):
    """Occupancy and detection coefficients, each site's chance of being occupied, and the AIC.

    history[site, visit] is 1 for a detection, 0 for none and NaN for a missed visit.
    """
    surveyed = ~np.isnan(history)
    seen = np.nansum(history, axis=1) > 0
    site, _ = np.nonzero(surveyed)
    y, visit_design = history[surveyed], conditions[surveyed]
    beta, alpha = np.zeros(habitat.shape[1]), np.zeros(conditions.shape[2])

    previous = -np.inf
    for _ in range(max_iter):
        psi = logistic(habitat @ beta)
        p = logistic(conditions @ alpha)
        visit_prob = np.where(history == 1, p, 1 - p)
        present = psi * np.prod(visit_prob, axis=1, where=surveyed)
        likelihood = present + (1 - psi) * ~seen
        occupied = present / likelihood
        loglik = np.log(likelihood).sum()
        if loglik - previous < tol:
            break
        previous = loglik
        beta += newton_step(habitat, occupied, psi, 1.0)
        alpha += newton_step(visit_design, y, p[surveyed], occupied[site])
    return beta, alpha, occupied, 2 * (beta.size + alpha.size - loglik)


def inputs():
    rng = np.random.default_rng(21)
    n_sites, n_visits = 600, 5
    habitat = rng.normal(size=(n_sites, 4))
    conditions = rng.normal(size=(n_sites, n_visits, 3))
    habitat[:, 0] = conditions[..., 0] = 1
    occupied = rng.random(n_sites) < logistic(habitat @ [0.2, 1.0, -0.7, 0.3])
    detected = rng.random((n_sites, n_visits)) < logistic(conditions @ [-0.6, 0.6, -0.4])
    history = (occupied[:, None] & detected).astype(float)
    history[rng.random(history.shape) < 0.1] = np.nan
    return history, habitat, conditions
