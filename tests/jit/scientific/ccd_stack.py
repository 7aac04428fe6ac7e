import numpy as np


def ccd_stack(frames, bias, flats, nsigma=3.0, niter=3):
    """Calibrate CCD exposures and combine them with an iteratively sigma-clipped mean."""
    flat = np.median(flats - bias, axis=0)
    flat /= flat.mean()
    cube = (frames - bias) / flat
    cube -= np.median(cube, axis=(1, 2), keepdims=True)

    good = np.ones(cube.shape, dtype=bool)
    for _ in range(niter):
        n = good.sum(axis=0)
        mean = np.where(good, cube, 0.0).sum(axis=0) / n
        resid = cube - mean
        std = np.sqrt((resid**2 * good).sum(axis=0) / (n - 1))
        good &= np.abs(resid) < nsigma * std

    n = good.sum(axis=0)
    return (cube * good).sum(axis=0) / n, n


def inputs():
    rng = np.random.default_rng(102)
    ny, nx = 160, 180
    bias = rng.normal(300, 2, (ny, nx))
    resp = rng.normal(1, 0.03, (ny, nx))
    flats = bias + resp * rng.normal(20000, 140, (5, ny, nx))
    y, x = np.mgrid[:ny, :nx]
    sky = 400 + 900 * np.exp(-np.hypot(x - 90, y - 70) / 12)
    frames = bias + resp * sky + rng.normal(0, 20, (16, ny, nx))
    frames[rng.random(frames.shape) < 0.003] += 5000
    return frames, bias, flats
