"""Probability of target attainment for repeated infusions in a two-compartment population model."""

import numpy as np


def hybrid_constants(cl, v1, q, v2):
    k10, k12, k21 = cl / v1, q / v1, q / v2
    s = k10 + k12 + k21
    root = np.sqrt(s**2 - 4 * k10 * k21)
    alpha, beta = (s + root) / 2, (s - root) / 2
    A = (alpha - k21) / (alpha - beta) / v1
    B = (k21 - beta) / (alpha - beta) / v1
    return A, alpha, B, beta


def pk_attainment(weight, crcl, eta, t, dose_times, dose, t_inf, mics, fu=0.8):
    size = weight / 70.0
    cl = 9.5 * size**0.75 * (crcl / 100.0) ** 0.6 * np.exp(eta[:, 0])
    v1 = 12.0 * size * np.exp(eta[:, 1])
    q = 6.0 * size**0.75
    v2 = 14.0 * size * np.exp(eta[:, 2])
    A, alpha, B, beta = hybrid_constants(cl[:, None], v1[:, None], q[:, None], v2[:, None])

    rate = dose / t_inf
    conc = np.zeros((len(weight), len(t)))
    for td in dose_times:
        during = np.clip(t - td, 0, t_inf)
        after = np.maximum(t - td - t_inf, 0)
        conc += rate * A / alpha * (1 - np.exp(-alpha * during)) * np.exp(-alpha * after)
        conc += rate * B / beta * (1 - np.exp(-beta * during)) * np.exp(-beta * after)

    last = t >= dose_times[-1]
    auc = np.trapezoid(conc[:, last], t[last], axis=1)
    pta = np.array([np.mean((fu * conc[:, last] > mic).mean(axis=1) >= 0.4) for mic in mics])
    bands = np.percentile(conc, [5, 50, 95], axis=0)
    return pta, auc, bands


def inputs():
    rng = np.random.default_rng(11)
    n = 1000
    weight = rng.normal(76, 13, n).clip(40, 140)
    crcl = rng.lognormal(np.log(85), 0.35, n)
    omega = np.array([[0.09, 0.03, 0.0], [0.03, 0.06, 0.0], [0.0, 0.0, 0.12]])
    eta = rng.multivariate_normal(np.zeros(3), omega, n)
    t = np.linspace(0, 48, 193)
    return weight, crcl, eta, t, np.arange(0.0, 48.0, 8.0), 1000.0, 3.0, 2.0 ** np.arange(-2, 7)
