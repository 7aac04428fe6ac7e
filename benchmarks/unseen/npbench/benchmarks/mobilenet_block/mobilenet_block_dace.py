import dace
import numpy as np

B = dace.symbol("B", dtype=dace.int64)
H = dace.symbol("H", dtype=dace.int64)
W = dace.symbol("W", dtype=dace.int64)
C = dace.symbol("C", dtype=dace.int64)
F = dace.symbol("F", dtype=dace.int64)


@dace.program
def kernel(
    x: dace.float32[B, H, W, C],
    dw: dace.float32[3, 3, C],
    scale: dace.float32[C],
    shift: dace.float32[C],
    pw: dace.float32[C, F],
    bias: dace.float32[F],
    out: dace.float32[B, H, W, F],
):
    padded = np.zeros((B, H + 2, W + 2, C), dtype=np.float32)
    padded[:, 1:-1, 1:-1, :] = x
    acc = np.zeros((B, H, W, C), dtype=np.float32)
    for i in range(3):
        for j in range(3):
            acc += padded[:, i : i + H, j : j + W, :] * dw[i, j, :]
    act = np.minimum(np.maximum(acc * scale + shift, 0), 6)
    y = np.reshape(act, (B * H * W, C)) @ pw + bias
    out[:] = np.reshape(np.minimum(np.maximum(y, 0), 6), (B, H, W, F))
