"""Archaeology: calibration of radiocarbon dates and their site-weighted summed probability distribution."""

import numpy as np


def radiocarbon_spd(ages, errors, site, curve, step=5):
    """curve has three columns: calendar years BP, radiocarbon age and its error."""
    years = np.arange(curve[0, 0], curve[-1, 0] + step, step)
    mu = np.interp(years, curve[:, 0], curve[:, 1])
    tau = np.interp(years, curve[:, 0], curve[:, 2])

    var = errors[:, None] ** 2 + tau**2
    prob = np.exp(-((ages[:, None] - mu) ** 2) / (2 * var)) / np.sqrt(2 * np.pi * var)
    prob[prob < 1e-9] = 0
    prob /= prob.sum(axis=1)[:, None]

    cdf = np.cumsum(prob, axis=1)
    summary = np.column_stack([years[np.argmax(cdf >= q, axis=1)] for q in (0.023, 0.5, 0.977)])

    # every site contributes equally, however many dates it has
    _, inverse, ndates = np.unique(site, return_inverse=True, return_counts=True)
    spd = np.average(prob, axis=0, weights=1 / ndates[inverse]) / step

    half = 100 // step
    smooth = np.convolve(np.pad(spd, half, mode="edge"), np.ones(2 * half + 1) / (2 * half + 1), mode="valid")
    return years, smooth, summary


def inputs():
    rng = np.random.default_rng(111)
    cal = np.arange(2000.0, 9001.0, 20.0)
    c14 = 250 + 0.87 * cal + 40 * np.sin(cal / 70) + np.cumsum(rng.normal(0, 8, cal.size))
    curve = np.column_stack([cal, c14, 12 + cal / 600])
    true_age = rng.triangular(2600, 4500, 8400, 450)
    errors = rng.choice([25.0, 30.0, 40.0, 60.0, 90.0], true_age.size)
    ages = np.round(rng.normal(np.interp(true_age, cal, c14), errors))
    return ages, errors, rng.integers(100, 190, true_age.size), curve
