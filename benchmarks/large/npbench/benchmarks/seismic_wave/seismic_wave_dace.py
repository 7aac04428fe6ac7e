import dace
import numpy as np

NT = dace.symbol("NT", dtype=dace.int64)
NX = dace.symbol("NX", dtype=dace.int64)
NY = dace.symbol("NY", dtype=dace.int64)
NZ = dace.symbol("NZ", dtype=dace.int64)


@dace.program
def kernel(
    p: dace.float32[NZ, NY, NX],
    prev: dace.float32[NZ, NY, NX],
    courant2: dace.float32[NZ, NY, NX],
    coef: dace.float32[5],
    wavelet: dace.float32[NT],
    sz: dace.int64,
    sy: dace.int64,
    sx: dace.int64,
):
    ahead = np.empty_like(p)
    for t in range(NT):
        for z in range(4, NZ - 4):
            for y in range(4, NY - 4):
                for x in range(4, NX - 4):
                    lap = coef[0] * p[z, y, x]
                    for r in range(1, 5):
                        lap += coef[r] * (
                            p[z - r, y, x]
                            + p[z + r, y, x]
                            + p[z, y - r, x]
                            + p[z, y + r, x]
                            + p[z, y, x - r]
                            + p[z, y, x + r]
                        )
                    ahead[z, y, x] = p[z, y, x] + p[z, y, x] - prev[z, y, x] + courant2[z, y, x] * lap
        prev[4:-4, 4:-4, 4:-4] = p[4:-4, 4:-4, 4:-4]
        p[4:-4, 4:-4, 4:-4] = ahead[4:-4, 4:-4, 4:-4]
        p[sz, sy, sx] += wavelet[t]
