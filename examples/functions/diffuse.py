"""A function for a plain suite: the file has its name, and `inputs()` gives its arguments."""

import numpy as np


def diffuse(u, rate, steps=20):
    for _ in range(steps):
        u = u + rate * (np.roll(u, 1, 0) + np.roll(u, -1, 0) + np.roll(u, 1, 1) + np.roll(u, -1, 1) - 4 * u)
    return u


def inputs():
    return np.random.default_rng(0).random((400, 400)), 0.1
