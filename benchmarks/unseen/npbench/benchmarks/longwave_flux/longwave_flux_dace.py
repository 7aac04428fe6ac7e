import dace
import numpy as np

NC = dace.symbol("NC", dtype=dace.int64)
NL = dace.symbol("NL", dtype=dace.int64)
NB = dace.symbol("NB", dtype=dace.int64)


@dace.program
def kernel(
    temp: dace.float64[NC, NL],
    q: dace.float64[NC, NL],
    dp: dace.float64[NC, NL],
    tsurf: dace.float64[NC],
    kappa: dace.float64[NB],
    weight: dace.float64[NB],
    heating: dace.float64[NC, NL],
    olr: dace.float64[NC],
):
    up = np.zeros((NC, NL + 1), dtype=np.float64)
    down = np.zeros((NC, NL + 1), dtype=np.float64)
    net = np.zeros((NC, NL + 1), dtype=np.float64)
    planck = 5.67e-8 * temp**4
    for b in range(NB):
        trans = np.exp(-1.66 * kappa[b] * q * dp / 9.81)
        emis = weight[b] * planck * (1.0 - trans)
        for k in range(NL):
            down[:, k + 1] = down[:, k] * trans[:, k] + emis[:, k]
        up[:, NL] = 0.98 * weight[b] * 5.67e-8 * tsurf**4 + 0.02 * down[:, NL]
        for k in range(NL - 1, -1, -1):
            up[:, k] = up[:, k + 1] * trans[:, k] + emis[:, k]
        net += up - down
    heating[:] = 86400.0 * 9.81 / 1004.0 * (net[:, 1:] - net[:, :-1]) / dp
    olr[:] = net[:, 0]
