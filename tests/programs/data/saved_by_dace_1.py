"""Wrote the SDFGs beside it, run with DaCe 1.0.2. Folder names were then removed from their debug info."""

import dace
import numpy as np

N = dace.symbol("N")


@dace.program
def damped(A: dace.float64[N, N], x: dace.float64[N], steps: dace.int32):
    for step in range(steps):
        y = A.T @ x
        if step % 2 == 0:
            x[:] = y / np.sum(y * y)
        else:
            x[1:] = 0.5 * (y[1:] + y[:-1])
    return np.max(A, axis=0)


@dace.program
def clipped_scan(x: dace.float64[N], order: dace.int32[N], out: dace.float64[N]):
    for i in dace.map[0:N]:
        out[i] = x[order[i]]
    for i in range(1, N):
        if out[i - 1] > 0.5:
            out[i] += 0.25 * out[i - 1]


if __name__ == "__main__":
    damped.to_sdfg().save("damped.sdfgz", compress=True)
    damped.to_sdfg(simplify=False).save("damped_unsimplified.sdfgz", compress=True)
    clipped_scan.to_sdfg().save("clipped_scan.sdfg")
