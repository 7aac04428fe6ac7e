import dace
import numpy as np

N = dace.symbol("N", dtype=dace.int64)


@dace.program
def kernel(
    steps: dace.int64,
    rho: dace.float64[N],
    mom: dace.float64[N],
    ene: dace.float64[N],
    gamma: dace.float64,
    cfl: dace.float64,
):
    for t in range(steps):
        u = mom / rho
        p = (gamma - 1.0) * (ene - 0.5 * rho * u**2)
        speed = np.abs(u) + np.sqrt(gamma * p / rho)
        dtdx = cfl / np.max(speed)
        a = np.maximum(speed[:-1], speed[1:])
        fm = mom * u + p
        fe = (ene + p) * u
        f1 = 0.5 * (mom[:-1] + mom[1:]) - 0.5 * a * (rho[1:] - rho[:-1])
        f2 = 0.5 * (fm[:-1] + fm[1:]) - 0.5 * a * (mom[1:] - mom[:-1])
        f3 = 0.5 * (fe[:-1] + fe[1:]) - 0.5 * a * (ene[1:] - ene[:-1])
        rho[1:-1] -= dtdx * (f1[1:] - f1[:-1])
        mom[1:-1] -= dtdx * (f2[1:] - f2[:-1])
        ene[1:-1] -= dtdx * (f3[1:] - f3[:-1])
