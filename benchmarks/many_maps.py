"""A long program: 60 statements that DaCe turns into more than 240 maps.

Usage: hotloop tune benchmarks/many_maps.py:many_maps --symbols N=400 --budget 120 --threads 2 -o out
"""

import dace
import numpy as np

N = dace.symbol("N")


@dace.program
def many_maps(a: dace.float64[N, N], b: dace.float64[N, N], c: dace.float64[N, N], v: dace.float64[N]):
    for k in dace.unroll(range(15)):
        a[1:-1, 1:-1] = (0.1 + k / 50) * (b[:-2, 1:-1] + b[2:, 1:-1]) + 0.25 * c[1:-1, 1:-1]
        c[:] = np.tanh((0.4 - k / 60) * a + b) + 0.5
        v[:] = (0.2 + k / 70) * v + np.sum(a * c, axis=0) / N
        b[:] = (0.3 - k / 80) * a + np.exp(-c) * v
