import numpy as np


def sigmoid(x):
    return 1.0 / (1.0 + np.exp(-x))


def gru_classifier(tokens, lengths, embed, Wx, Wh, b, Wout):
    """Class probabilities of padded token sequences from a one-layer GRU."""
    batch, steps = tokens.shape
    h = np.zeros((batch, Wh.shape[0]), dtype=np.float32)
    for t in range(steps):
        xr, xz, xn = np.split(embed[tokens[:, t]] @ Wx + b, 3, axis=1)
        hr, hz, hn = np.split(h @ Wh, 3, axis=1)
        r = sigmoid(xr + hr)
        z = sigmoid(xz + hz)
        cand = np.tanh(xn + r * hn)
        h = np.where((t < lengths)[:, None], (1 - z) * cand + z * h, h)
    logits = h @ Wout
    p = np.exp(logits - logits.max(axis=1, keepdims=True))
    return p / p.sum(axis=1, keepdims=True)


def inputs():
    rng = np.random.default_rng(110)

    def w(scale, *shape):
        return rng.normal(0, scale, shape).astype(np.float32)

    return (
        rng.integers(0, 2000, (96, 80)),
        rng.integers(20, 81, 96),
        w(1, 2000, 32),
        w(0.15, 32, 192),
        w(0.1, 64, 192),
        w(0.1, 192),
        w(0.3, 64, 5),
    )
