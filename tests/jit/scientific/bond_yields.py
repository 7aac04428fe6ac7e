import numpy as np


def nelson_siegel(t, level, slope, curve, tau):
    x = t / tau
    f = -np.expm1(-x) / x
    return level + slope * f + curve * (f - np.exp(-x))


def bond_yields(coupon, n_payments, spread, curve_params, face=100.0):
    """Price, yield, modified duration and convexity of semi-annual coupon bonds."""
    k = np.arange(1, n_payments.max() + 1)
    t = k / 2
    cash = np.where(k <= n_payments[:, None], face * coupon[:, None] / 2, 0.0)
    cash[np.arange(len(coupon)), n_payments - 1] += face
    zero = nelson_siegel(t, *curve_params)
    price = np.sum(cash * np.exp(-np.add.outer(spread, zero) * t), axis=1)

    y = np.full_like(price, 0.04)
    for _ in range(6):
        pv = cash / (1 + y[:, None] / 2) ** k
        dp = -pv.dot(t) / (1 + y / 2)
        y = y - (pv.sum(1) - price) / dp

    convexity = pv.dot(t * (t + 0.5)) / (price * (1 + y / 2) ** 2)
    return {"price": price, "ytm": y, "duration": -dp / price, "convexity": convexity}


def inputs():
    rng = np.random.default_rng(108)
    n = 4000
    return (
        rng.uniform(0.01, 0.08, n),
        rng.integers(1, 61, n),
        rng.gamma(2.0, 0.004, n),
        (0.042, -0.015, 0.01, 2.2),
    )
