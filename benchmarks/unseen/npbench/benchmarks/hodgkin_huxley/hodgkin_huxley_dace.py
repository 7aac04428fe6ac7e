import dace
import numpy as np

N = dace.symbol("N", dtype=dace.int64)


@dace.program
def kernel(
    steps: dace.int64,
    V: dace.float64[N],
    m: dace.float64[N],
    h: dace.float64[N],
    n: dace.float64[N],
    Iext: dace.float64[N],
    spikes: dace.int64[N],
    dt: dace.float64,
):
    for t in range(steps):
        am = 0.1 * (V + 40.0) / (1.0 - np.exp(-(V + 40.0) / 10.0))
        bm = 4.0 * np.exp(-(V + 65.0) / 18.0)
        ah = 0.07 * np.exp(-(V + 65.0) / 20.0)
        bh = 1.0 / (1.0 + np.exp(-(V + 35.0) / 10.0))
        an = 0.01 * (V + 55.0) / (1.0 - np.exp(-(V + 55.0) / 10.0))
        bn = 0.125 * np.exp(-(V + 65.0) / 80.0)
        m += dt * (am * (1.0 - m) - bm * m)
        h += dt * (ah * (1.0 - h) - bh * h)
        n += dt * (an * (1.0 - n) - bn * n)
        Iion = 120.0 * m**3 * h * (V - 50.0) + 36.0 * n**4 * (V + 77.0) + 0.3 * (V + 54.4)
        Vnew = V + dt * (Iext - Iion)
        spikes[(V < 0.0) & (Vnew >= 0.0)] += 1
        V[:] = Vnew
