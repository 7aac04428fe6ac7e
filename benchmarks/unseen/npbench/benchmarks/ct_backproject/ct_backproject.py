import numpy as np


def initialize(NA, ND, N):
    rng = np.random.default_rng(42)
    theta = np.linspace(0.0, np.pi, NA, endpoint=False)
    s = np.arange(ND) - 0.5 * (ND - 1)
    sino = 0.01 * rng.standard_normal((NA, ND))
    for _ in range(8):
        cx, cy = rng.uniform(-0.25 * N, 0.25 * N, 2)
        r = rng.uniform(0.03 * N, 0.2 * N)
        d = s[None, :] - (cx * np.cos(theta) + cy * np.sin(theta))[:, None]
        sino += 0.04 * np.sqrt(np.maximum(r * r - d * d, 0.0))
    img = np.zeros((N, N))
    return sino, theta, img
