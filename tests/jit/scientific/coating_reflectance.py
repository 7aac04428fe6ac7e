"""Optics: reflectance of a multilayer coating against angle and wavelength, by characteristic matrices."""

import numpy as np


def admittance(n, cos_t, pol):
    return n * cos_t if pol == "s" else n / cos_t


def coating_reflectance(n_layers, thickness, n_sub, wavelength, angle_deg):
    theta = np.deg2rad(angle_deg)[:, np.newaxis]
    sin0 = np.sin(theta)
    R = {}
    for pol in ("s", "p"):
        B = np.ones((len(angle_deg), len(wavelength)), dtype=complex)
        C = B * admittance(n_sub, np.sqrt(1 - (sin0 / n_sub) ** 2), pol)
        # work outwards from the substrate
        for n, d in zip(n_layers[::-1], thickness[::-1]):
            cos_t = np.sqrt(1 - (sin0 / n) ** 2)
            eta = admittance(n, cos_t, pol)
            delta = 2 * np.pi * n * d * cos_t / wavelength
            c, s = np.cos(delta), np.sin(delta)
            B, C = c * B + 1j * s * C / eta, 1j * eta * s * B + c * C
        eta0 = admittance(1.0, np.cos(theta), pol)
        r = (eta0 * B - C) / (eta0 * B + C)
        R[pol] = np.abs(r) ** 2
    return R["s"], R["p"], 0.5 * (R["s"] + R["p"])


def inputs():
    rng = np.random.default_rng(104)
    wavelength = np.linspace(400, 900, 251)
    n_high = 2.20 + 4.5e4 / wavelength**2 - 5e-4j
    n_low = 1.45 + 3.6e3 / wavelength**2 + 0j
    n_layers = np.array([n_high, n_low] * 7 + [n_high])
    thickness = 620 / (4 * n_layers[:, 110].real) * rng.normal(1, 0.01, len(n_layers))
    return n_layers, thickness, 1.52, wavelength, np.linspace(0, 75, 16)
