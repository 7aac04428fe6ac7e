import numpy as np


def kernel(x, dw, scale, shift, pw, bias, out):
    B = x.shape[0]
    H = x.shape[1]
    W = x.shape[2]
    C = x.shape[3]
    F = pw.shape[1]
    padded = np.zeros((B, H + 2, W + 2, C), dtype=np.float32)
    padded[:, 1:-1, 1:-1, :] = x
    acc = np.zeros((B, H, W, C), dtype=np.float32)
    for i in range(3):
        for j in range(3):
            acc += padded[:, i : i + H, j : j + W, :] * dw[i, j, :]
    act = np.minimum(np.maximum(acc * scale + shift, 0), 6)
    y = np.reshape(act, (B * H * W, C)) @ pw + bias
    out[:] = np.reshape(np.minimum(np.maximum(y, 0), 6), (B, H, W, F))
