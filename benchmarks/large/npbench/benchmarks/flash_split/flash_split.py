import numpy as np


def initialize(N, NC):
    rng = np.random.default_rng(42)
    feed = rng.uniform(0.1, 1.0, (N, NC))
    feed /= feed.sum(axis=1, keepdims=True)
    # Equilibrium ratios, from the lightest component to the heaviest.
    ratio = np.exp(np.linspace(2.5, -2.5, NC) + rng.uniform(-0.6, 0.6, (N, 1)))
    vapour = np.zeros(N)
    liquid = np.zeros((N, NC))
    return feed, ratio, vapour, liquid
