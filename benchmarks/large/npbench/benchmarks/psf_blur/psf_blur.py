import numpy as np


def initialize(NZ, NY, NX, KZ, KY, KX):
    rng = np.random.default_rng(42)
    sample = rng.random((NZ + KZ - 1, NY + KY - 1, NX + KX - 1), dtype=np.float32)
    z, y, x = np.meshgrid(*(np.linspace(-1.0, 1.0, k) for k in (KZ, KY, KX)), indexing="ij")
    width = 0.3 + 0.4 * z**2
    psf = np.exp(-(x**2 + y**2) / width) / width * rng.uniform(0.8, 1.2, (KZ, KY, KX))
    psf = (psf / psf.sum()).astype(np.float32)
    image = np.zeros((NZ, NY, NX), dtype=np.float32)
    return sample, psf, image
