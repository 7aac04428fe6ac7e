"""Growth of a mountain ice cap under the shallow-ice approximation."""

import numpy as np

RHO_G = 910.0 * 9.81  # Pa/m
GLEN_A = 7.6e-17  # 1/(Pa^3 yr), temperate ice
GLEN_N = 3


def ice_cap_growth(bed, dx, snowline, balance_gradient, max_accumulation, dt):
    """Final thickness in m and the volume in km^3 after each year of the snowline record."""
    gamma = 2 * GLEN_A * RHO_G**GLEN_N / (GLEN_N + 2)
    thickness = np.zeros_like(bed)
    volume = np.zeros(len(snowline))
    for year, ela in enumerate(snowline):
        for _ in range(round(1 / dt)):
            surface = bed + thickness
            sx = np.diff(surface, axis=1) / dx
            sy = np.diff(surface, axis=0) / dx

            # Diffusivity at the cell corners, fluxes on the cell faces.
            h = 0.25 * (thickness[:-1, :-1] + thickness[1:, :-1] + thickness[:-1, 1:] + thickness[1:, 1:])
            slope2 = (0.5 * (sx[:-1] + sx[1:])) ** 2 + (0.5 * (sy[:, :-1] + sy[:, 1:])) ** 2
            d = gamma * h ** (GLEN_N + 2) * slope2 ** ((GLEN_N - 1) / 2)
            qx = -0.5 * (d[:-1] + d[1:]) * sx[1:-1]
            qy = -0.5 * (d[:, :-1] + d[:, 1:]) * sy[:, 1:-1]
            divergence = (np.diff(qx, axis=1) + np.diff(qy, axis=0)) / dx

            balance = np.minimum(balance_gradient * (surface[1:-1, 1:-1] - ela), max_accumulation)
            thickness[1:-1, 1:-1] += dt * (balance - divergence)
            np.maximum(thickness, 0, out=thickness)
        volume[year] = thickness.sum() * dx**2 / 1e9
    return thickness, volume


def inputs():
    rng = np.random.default_rng(16)
    dx = 500.0
    y, x = np.mgrid[-32:32, -40:40] * dx
    bed = 900 + 1100 * np.exp(-((x / 13e3) ** 2) - (y / 10e3) ** 2)
    bed += 50 * np.sin(x / 1700) * np.cos(y / 2100) + rng.normal(0, 3, x.shape)
    return bed, dx, rng.normal(1550, 60, 150), 0.006, 1.2, 0.5
