"""Reconstruction of one X-ray CT slice from parallel-beam detector counts."""

import numpy as np

MU_WATER = 0.019  # 1/mm


def filtered_backprojection(counts, flat_field, angles, pixel_mm):
    """The slice in Hounsfield units, with air outside the scanned circle."""
    n_views, n_det = counts.shape
    sinogram = -np.log(np.maximum(counts, 1) / flat_field)

    # Ramp filter with a Hann roll-off against photon noise.
    n_pad = 2 ** int(np.ceil(np.log2(2 * n_det)))
    freq = np.fft.rfftfreq(n_pad)
    ramp = freq / pixel_mm * 0.5 * (1 + np.cos(2 * np.pi * freq))
    filtered = np.fft.irfft(np.fft.rfft(sinogram, n_pad, axis=1) * ramp, axis=1)[:, :n_det]

    s = (np.arange(n_det) - (n_det - 1) / 2) * pixel_mm
    x, y = np.meshgrid(s, s)
    mu = np.zeros_like(x)
    for theta, view in zip(angles, filtered, strict=True):
        mu += np.interp(x * np.cos(theta) + y * np.sin(theta), s, view, left=0, right=0)
    mu *= np.pi / n_views

    hounsfield = 1000 * (mu / MU_WATER - 1)
    hounsfield[np.hypot(x, y) > s[-1]] = -1000
    return hounsfield


def inputs():
    rng = np.random.default_rng(13)
    n_det, pixel_mm = 192, 1.2
    angles = np.linspace(0, np.pi, 180, endpoint=False)
    s = (np.arange(n_det) - (n_det - 1) / 2) * pixel_mm
    discs = [(0, 0, 95, MU_WATER), (35, 20, 14, 0.017), (-40, 10, 24, -0.014), (5, -50, 10, 0.002)]
    path = np.zeros((angles.size, n_det))
    for x0, y0, radius, mu in discs:
        offset = s - (x0 * np.cos(angles) + y0 * np.sin(angles))[:, None]
        path += 2 * mu * np.sqrt(np.maximum(radius**2 - offset**2, 0))
    flat_field = rng.normal(2e5, 4e3, n_det)
    return rng.poisson(flat_field * np.exp(-path)), flat_field, angles, pixel_mm
