import numpy as np


def kernel(temp, q, dp, tsurf, kappa, weight, heating, olr):
    NC = temp.shape[0]
    NL = temp.shape[1]
    NB = kappa.shape[0]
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
