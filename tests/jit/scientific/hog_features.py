import numpy as np


def hog_features(rgb, cell=8, nbins=9, eps=1e-5):
    """Histogram-of-oriented-gradients blocks of an 8-bit RGB image."""
    gray = np.sqrt(rgb.astype(float) @ np.array([0.299, 0.587, 0.114]) / 255)
    gy, gx = np.gradient(gray)
    mag = np.hypot(gx, gy)
    pos = (np.degrees(np.arctan2(gy, gx)) % 180) * nbins / 180
    lo = np.floor(pos).astype(int)
    frac = pos - lo

    ny, nx = gray.shape[0] // cell, gray.shape[1] // cell
    hist = np.empty((ny, nx, nbins))
    for b in range(nbins):
        votes = mag * ((lo % nbins == b) * (1 - frac) + ((lo + 1) % nbins == b) * frac)
        hist[:, :, b] = votes.reshape(ny, cell, nx, cell).sum(axis=(1, 3))

    blocks = np.concatenate([hist[:-1, :-1], hist[:-1, 1:], hist[1:, :-1], hist[1:, 1:]], axis=2)
    blocks /= np.linalg.norm(blocks, axis=2, keepdims=True) + eps
    blocks = np.minimum(blocks, 0.2)
    return blocks / (np.linalg.norm(blocks, axis=2, keepdims=True) + eps)


def inputs():
    rng = np.random.default_rng(109)
    y, x = np.mgrid[:240, :320]
    scene = 128 + 70 * np.sin(x / 17) * np.cos(y / 11)
    img = scene[..., None] + rng.normal(0, 12, (240, 320, 3))
    return (np.clip(img, 0, 255).astype(np.uint8),)
