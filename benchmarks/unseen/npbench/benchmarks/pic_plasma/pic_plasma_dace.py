import dace
import numpy as np

NP = dace.symbol("NP", dtype=dace.int64)
NG = dace.symbol("NG", dtype=dace.int64)


@dace.program
def kernel(
    steps: dace.int64,
    x: dace.float64[NP],
    v: dace.float64[NP],
    E: dace.float64[NG],
    L: dace.float64,
    dt: dace.float64,
):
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
