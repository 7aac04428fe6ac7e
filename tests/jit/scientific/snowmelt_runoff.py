import numpy as np


def snowmelt_runoff(precip, temp, pet, ddf=3.2, fc=180.0, shape=2.0, k_fast=0.25, k_slow=0.02):
    """Daily discharge from a degree-day snow, soil bucket and two-reservoir model."""
    q = np.zeros(len(precip))
    snow, soil, upper, lower = 0.0, 0.5 * fc, 0.0, 20.0
    for i in range(len(precip)):
        if temp[i] < 0.0:
            snow += precip[i]
            water = 0.0
        else:
            melt = min(snow, ddf * temp[i])
            snow -= melt
            water = precip[i] + melt

        recharge = water * (soil / fc) ** shape
        soil += water - recharge
        if soil > fc:
            recharge += soil - fc
            soil = fc
        soil -= pet[i] * min(1.0, soil / (0.7 * fc))

        upper += recharge
        perc = min(upper, 1.5)
        upper -= perc
        lower += perc
        q[i] = k_fast * upper + k_slow * lower
        upper *= 1 - k_fast
        lower *= 1 - k_slow
    return q


def inputs():
    rng = np.random.default_rng(111)
    n = 30 * 365
    temp = 5 - 11 * np.cos(2 * np.pi * np.arange(n) / 365) + rng.normal(0, 3, n)
    precip = rng.gamma(0.8, 8.0, n) * (rng.random(n) < 0.45)
    return precip, temp, np.maximum(0.17 * temp, 0)
