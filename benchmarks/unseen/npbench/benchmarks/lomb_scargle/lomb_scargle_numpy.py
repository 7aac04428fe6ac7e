import numpy as np


def kernel(t, y, omega, power):
    N = t.shape[0]
    F = omega.shape[0]
    yc = y - np.mean(y)
    var = np.sum(yc**2) / (N - 1)
    for k in range(F):
        w = omega[k]
        tau = np.arctan2(np.sum(np.sin(2.0 * w * t)), np.sum(np.cos(2.0 * w * t))) / (2.0 * w)
        c = np.cos(w * (t - tau))
        s = np.sin(w * (t - tau))
        power[k] = (np.sum(yc * c) ** 2 / np.sum(c * c) + np.sum(yc * s) ** 2 / np.sum(s * s)) / (2.0 * var)
