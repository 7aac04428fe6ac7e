"""Cyclic voltammogram of a one-electron reduction whose product decays in solution."""

import math

import numpy as np

FARADAY = 96485.33
F_OVER_RT = FARADAY / (8.314462 * 298.15)


def implicit_step(conc, lower, upper, loss):
    """Eliminate from the bulk inwards, so that the new profile obeys c[i] = p[i] + q[i] * c[i - 1]."""
    n = len(conc)
    p, q = np.zeros(n), np.zeros(n)
    p[-1] = conc[-1]
    for i in range(n - 2, 0, -1):
        pivot = 1 + loss + lower[i] + upper[i] * (1 - q[i + 1])
        p[i] = (conc[i] + upper[i] * p[i + 1]) / pivot
        q[i] = lower[i] / pivot
    return p, q


def cyclic_voltammogram(potential, dt, x, bulk, diffusivity, k_standard, alpha, k_decay):
    """Current density in A/cm^2 at a planar electrode with Butler-Volmer kinetics."""
    n = len(x)
    lower, upper = np.zeros(n), np.zeros(n)
    for i in range(1, n - 1):
        weight = 2 * diffusivity * dt / (x[i + 1] - x[i - 1])
        lower[i] = weight / (x[i] - x[i - 1])
        upper[i] = weight / (x[i + 1] - x[i])

    transport = diffusivity / (x[1] - x[0])
    ox, red = np.full(n, bulk), np.zeros(n)
    current = np.empty(len(potential))
    for t, e in enumerate(potential):
        kf = k_standard * math.exp(-alpha * F_OVER_RT * e)
        kb = k_standard * math.exp((1 - alpha) * F_OVER_RT * e)
        po, qo = implicit_step(ox, lower, upper, 0.0)
        pr, qr = implicit_step(red, lower, upper, k_decay * dt)

        # The rate of electron transfer equals the diffusive flux of each species.
        go, gr = 1 - qo[1], 1 - qr[1]
        flux = (kf * po[1] / go - kb * pr[1] / gr) / (1 + (kf / go + kb / gr) / transport)
        ox[0] = (po[1] - flux / transport) / go
        red[0] = (pr[1] + flux / transport) / gr
        for i in range(1, n - 1):
            ox[i] = po[i] + qo[i] * ox[i - 1]
            red[i] = pr[i] + qr[i] * red[i - 1]
        current[t] = -FARADAY * flux
    return current


def inputs():
    rng = np.random.default_rng(19)
    sweep = np.linspace(0.3, -0.3, 241)
    potential = np.concatenate([sweep, sweep[-2::-1]])
    x = 2e-4 * (1.16 ** np.arange(40) - 1)
    return potential, 0.025, x, 1e-6, 1e-5, rng.uniform(0.005, 0.02), 0.5, rng.uniform(0.1, 0.3)
