import dace
import numpy as np

NA = dace.symbol("NA", dtype=dace.int64)
ND = dace.symbol("ND", dtype=dace.int64)
N = dace.symbol("N", dtype=dace.int64)


@dace.program
def kernel(sino: dace.float64[NA, ND], theta: dace.float64[NA], img: dace.float64[N, N]):
    for a in range(NA):
        c = np.cos(theta[a])
        s = np.sin(theta[a])
        for i in range(N):
            for j in range(N):
                pos = (j - 0.5 * (N - 1)) * c + (i - 0.5 * (N - 1)) * s + 0.5 * (ND - 1)
                if pos >= 0.0 and pos < ND - 1:
                    k = int(pos)
                    w = pos - k
                    img[i, j] += (1.0 - w) * sino[a, k] + w * sino[a, k + 1]
    img *= np.pi / NA
