import numpy as np

G = 9.81


def flux(U):
    h, hu = U
    return np.array([hu, hu**2 / h + 0.5 * G * h**2])


def dam_break(h0, dx, t_end, manning=0.02, cfl=0.8):
    """1D shallow water flow with Rusanov fluxes, Manning friction and closed ends."""
    U = np.zeros((2, len(h0) + 2))
    U[0, 1:-1] = h0
    t = 0.0
    while t < t_end:
        U[:, 0] = U[0, 1], -U[1, 1]
        U[:, -1] = U[0, -2], -U[1, -2]
        speed = np.abs(U[1] / U[0]) + np.sqrt(G * U[0])
        dt = min(cfl * dx / speed.max(), t_end - t)
        F = flux(U)
        a = np.maximum(speed[:-1], speed[1:])
        face = 0.5 * (F[:, :-1] + F[:, 1:]) - 0.5 * a * np.diff(U, axis=1)
        U[:, 1:-1] -= dt / dx * (face[:, 1:] - face[:, :-1])
        U[1] /= 1 + dt * G * manning**2 * np.abs(U[1]) / U[0] ** (7 / 3)
        t += dt
    return U[0, 1:-1], U[1, 1:-1]


def inputs():
    rng = np.random.default_rng(107)
    x = np.arange(1500) + 0.5
    return np.where(x < 600, 5.0, 1.0) + rng.normal(0, 0.01, x.size), 1.0, 25.0
