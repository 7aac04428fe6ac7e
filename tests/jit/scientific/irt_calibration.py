"""Psychometrics: two-parameter logistic item response model fitted by marginal maximum likelihood."""

import numpy as np


def sigmoid(z):
    return 1.0 / (1.0 + np.exp(-z))


def irt_calibration(responses, n_nodes=31, max_iter=60, tol=1e-4):
    theta = np.linspace(-4, 4, n_nodes)
    prior = np.exp(-(theta**2) / 2)
    prior /= prior.sum()

    right = (responses == 1).astype(float)
    wrong = (responses == 0).astype(float)
    p_correct = np.nanmean(responses, axis=0)
    a = np.ones(responses.shape[1])
    c = np.log(p_correct / (1 - p_correct))

    for it in range(max_iter):
        # E step
        P = sigmoid(np.outer(a, theta) + c[:, None])
        logpost = right @ np.log(P) + wrong @ np.log(1 - P) + np.log(prior)
        shift = logpost.max(axis=1, keepdims=True)
        post = np.exp(logpost - shift)
        marginal = post.sum(axis=1, keepdims=True)
        post /= marginal
        loglik = np.sum(np.log(marginal) + shift)

        # M step: one Newton update for every item
        r = right.T @ post
        n = r + wrong.T @ post
        resid = r - n * P
        W = n * P * (1 - P)
        g_a, g_c = resid @ theta, resid.sum(axis=1)
        h_aa, h_ac, h_cc = W @ theta**2, W @ theta, W.sum(axis=1)
        det = h_aa * h_cc - h_ac**2
        da = (h_cc * g_a - h_ac * g_c) / det
        dc = (h_aa * g_c - h_ac * g_a) / det
        a += da
        c += dc
        if max(np.abs(da).max(), np.abs(dc).max()) < tol:
            break

    ability = post @ theta
    return a, -c / a, ability, loglik


def inputs():
    rng = np.random.default_rng(106)
    ability = rng.standard_normal(1200)
    a = rng.lognormal(0.1, 0.25, 30)
    b = rng.normal(0, 0.9, 30)
    responses = (rng.random((1200, 30)) < sigmoid(a * (ability[:, None] - b))).astype(float)
    responses[rng.random(responses.shape) < 0.05] = np.nan
    return (responses,)
