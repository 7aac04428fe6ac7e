"""Normalised min-sum decoding of LDPC frames sent by BPSK over a Gaussian channel."""

import numpy as np


def ldpc_decode(received, noise_var, checks, max_iter=15, scale=0.8):
    """Decoded bits and the iterations spent on each frame.

    checks[layer, row] lists the bits in one parity check; no bit occurs twice within a layer.
    """
    belief = 2 * received / noise_var
    n_frames = len(received)
    messages = np.zeros((n_frames, *checks.shape))
    iterations = np.zeros(n_frames, dtype=int)
    failing = np.ones(n_frames, dtype=bool)

    for _ in range(max_iter):
        iterations += failing
        for layer, members in enumerate(checks):
            extrinsic = belief[:, members] - messages[:, layer]
            sign = np.where(extrinsic < 0, -1.0, 1.0)
            size = np.abs(extrinsic)
            # Each bit hears from the least reliable of the other bits in its check.
            lowest = np.partition(size, 1, axis=-1)
            others = np.where(size == lowest[..., :1], lowest[..., 1:2], lowest[..., :1])
            messages[:, layer] = scale * sign * sign.prod(axis=-1, keepdims=True) * others
            belief[:, members] = extrinsic + messages[:, layer]

        bits = (belief < 0).astype(np.uint8)
        syndrome = bits[:, checks].sum(axis=-1) % 2
        failing = syndrome.any(axis=(1, 2))
        if not failing.any():
            break
    return bits, iterations


def inputs():
    rng = np.random.default_rng(17)
    n_bits, noise_var = 648, 0.62
    checks = np.stack([rng.permutation(n_bits).reshape(-1, 6) for _ in range(3)])
    # The code is linear and the channel symmetric, so the all-zero word stands for any other.
    received = 1 + rng.normal(0, np.sqrt(noise_var), (16, n_bits))
    return received, noise_var, checks
