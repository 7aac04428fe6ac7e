import numpy as np


def initialize(NZ, NY, NX, NT):
    rng = np.random.default_rng(42)
    # Ambient noise inside a four-cell frame of zero pressure.
    p = np.pad(rng.standard_normal((NZ - 8, NY - 8, NX - 8), dtype=np.float32), 4)
    prev = p.copy()
    courant = np.linspace(0.2, 0.38, NZ)[:, None, None] + rng.uniform(-0.02, 0.02, (NZ, NY, NX))
    courant2 = (courant**2).astype(np.float32)
    coef = np.array([-3 * 205 / 72, 8 / 5, -1 / 5, 8 / 315, -1 / 560], dtype=np.float32)
    phase = (6.0 * (np.arange(NT) / NT - 0.5)) ** 2
    wavelet = (5.0 * (1.0 - 2.0 * phase) * np.exp(-phase)).astype(np.float32)
    sz, sy, sx = 6, NY // 2, NX // 3
    return p, prev, courant2, coef, wavelet, sz, sy, sx
