import numpy as np


def kernel(steps, x, v, E, L, dt):
    NP = x.shape[0]
    NG = E.shape[0]
    dx = L / NG
    dens = np.empty((NG,), dtype=np.float64)
    for n in range(steps):
        dens[:] = 0.0
        xg = x / dx
        left = xg.astype(np.int64)
        frac = xg - left
        right = (left + 1) % NG
        for p in range(NP):
            dens[left[p]] += 1.0 - frac[p]
            dens[right[p]] += frac[p]
        rho = 1.0 - dens * NG / NP
        E[0] = 0.0
        for g in range(1, NG):
            E[g] = E[g - 1] + 0.5 * dx * (rho[g - 1] + rho[g])
        E -= np.sum(E) / NG
        for p in range(NP):
            v[p] -= dt * ((1.0 - frac[p]) * E[left[p]] + frac[p] * E[right[p]])
        x += dt * v
        x -= L * np.floor(x / L)
