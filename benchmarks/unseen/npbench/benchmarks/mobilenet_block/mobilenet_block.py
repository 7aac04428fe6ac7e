import numpy as np


def initialize(B, H, W, C, F):
    rng = np.random.default_rng(42)
    x = rng.standard_normal((B, H, W, C), dtype=np.float32)
    dw = rng.normal(0.0, 0.4, (3, 3, C)).astype(np.float32)
    scale = rng.uniform(0.5, 1.5, C).astype(np.float32)
    shift = rng.normal(0.0, 0.2, C).astype(np.float32)
    pw = rng.normal(0.0, np.sqrt(2.0 / C), (C, F)).astype(np.float32)
    bias = rng.normal(0.0, 0.1, F).astype(np.float32)
    out = np.zeros((B, H, W, F), dtype=np.float32)
    return x, dw, scale, shift, pw, bias, out
