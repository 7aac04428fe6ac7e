"""Layers of neural networks, in single precision."""

import dace
import numpy as np

from hotloop.programs.bundled import kernel

B, C, D, H, K, N, V, W = map(dace.symbol, ("B", "C", "D", "H", "K", "N", "V", "W"))


@kernel(tiny=dict(N=5, D=11), S=dict(N=2048, D=512), M=dict(N=16384, D=1024))
@dace.program
def layer_norm(x: dace.float32[N, D], gain: dace.float32[D], bias: dace.float32[D]):
    """Brings each row to zero mean and unit variance, then scales and shifts it."""
    centred = x - np.mean(x, axis=1)[:, np.newaxis]
    variance = np.mean(centred * centred, axis=1)
    return centred / np.sqrt(variance + 1e-5)[:, np.newaxis] * gain + bias


@kernel(tiny=dict(H=2, N=5, D=3), S=dict(H=8, N=256, D=64), M=dict(H=12, N=1024, D=64))
@dace.program
def attention(q: dace.float32[H, N, D], k: dace.float32[H, N, D], v: dace.float32[H, N, D]):
    """Scaled dot-product attention, one head after another."""
    result = np.empty_like(q)
    for head in range(H):
        scores = q[head] @ k[head].T / np.sqrt(np.float32(D))
        weights = np.exp(scores - np.max(scores, axis=1)[:, np.newaxis])
        result[head] = weights @ v[head] / np.sum(weights, axis=1)[:, np.newaxis]
    return result


@kernel(
    lambda rng, D, H, **_: {"up": rng.normal(0, D**-0.5, (D, H)), "down": rng.normal(0, H**-0.5, (H, D))},
    tiny=dict(N=5, D=3, H=7),
    S=dict(N=512, D=128, H=512),
    M=dict(N=2048, D=512, H=2048),
)
@dace.program
def gelu_mlp(x: dace.float32[N, D], up: dace.float32[D, H], bias: dace.float32[H], down: dace.float32[H, D]):
    """A transformer's feed-forward block with its residual, using the tanh form of GELU."""
    hidden = x @ up + bias
    gate = np.tanh(0.7978845608 * (hidden + 0.044715 * hidden * hidden * hidden))
    return x + (0.5 * hidden * (1 + gate)) @ down


@kernel(tiny=dict(H=6, W=7, C=5, K=3), S=dict(H=112, W=112, C=64, K=3), M=dict(H=224, W=224, C=128, K=5))
@dace.program
def depthwise_conv(image: dace.float32[H, W, C], taps: dace.float32[K, K, C]):
    """A K x K filter of its own for each channel, without padding, followed by ReLU."""
    result = np.zeros((H - K + 1, W - K + 1, C), dtype=np.float32)
    for i in range(K):
        for j in range(K):
            result += image[i : i + H - K + 1, j : j + W - K + 1, :] * taps[i, j]
    return np.maximum(result, 0)


@kernel(
    lambda rng, B, K, V, **_: {"tokens": rng.integers(0, V, (B, K))},
    tiny=dict(B=3, K=4, V=7, D=5),
    S=dict(B=1024, K=32, V=20000, D=128),
    M=dict(B=8192, K=48, V=100000, D=192),
)
@dace.program
def embedding_bag(table: dace.float32[V, D], tokens: dace.int64[B, K]):
    """The sum of the embeddings of each bag of tokens."""
    result = np.zeros((B, D), dtype=np.float32)
    for bag in range(B):
        for position in range(K):
            result[bag] += table[tokens[bag, position]]
    return result
