"""Chemical engineering: vapour fraction and phase compositions of a hydrocarbon feed on a T-P grid."""

import numpy as np


def isothermal_flash(z, Tc, Pc, omega, temperatures, pressures):
    T, P = np.meshgrid(temperatures, pressures, indexing="ij")
    K = Pc / P[..., None] * np.exp(5.373 * (1 + omega) * (1 - Tc / T[..., None]))

    liquid = np.sum(z * K, axis=-1) <= 1
    vapour = np.sum(z / K, axis=-1) <= 1
    two_phase = ~(liquid | vapour)

    # Newton on the material balance, falling back to bisection when a step leaves the bracket
    Km1 = K[two_phase] - 1
    lo = np.zeros(len(Km1))
    hi = np.ones(len(Km1))
    v = 0.5 * (lo + hi)
    for _ in range(50):
        ratio = Km1 / (1 + v[:, None] * Km1)
        f = np.sum(z * ratio, axis=1)
        if np.all(np.abs(f) < 1e-10):
            break
        df = -np.sum(z * ratio**2, axis=1)
        lo = np.where(f > 0, v, lo)
        hi = np.where(f < 0, v, hi)
        v = v - f / df
        outside = (v < lo) | (v > hi)
        v[outside] = 0.5 * (lo[outside] + hi[outside])

    beta = np.zeros_like(T)
    beta[vapour] = 1.0
    beta[two_phase] = v
    x = z / (1 + beta[..., None] * (K - 1))
    y = K * x
    return beta, x / x.sum(axis=-1, keepdims=True), y / y.sum(axis=-1, keepdims=True)


def inputs():
    rng = np.random.default_rng(108)
    Tc = np.array([190.6, 305.3, 369.8, 407.8, 425.1, 469.7, 507.6, 540.2])
    Pc = np.array([45.99, 48.72, 42.48, 36.40, 37.96, 33.70, 30.25, 27.40])
    omega = np.array([0.011, 0.099, 0.152, 0.184, 0.200, 0.252, 0.301, 0.350])
    z = rng.dirichlet([30, 15, 14, 6, 10, 10, 8, 7])
    return z, Tc, Pc, omega, np.linspace(220, 450, 110), np.linspace(1, 70, 90)
