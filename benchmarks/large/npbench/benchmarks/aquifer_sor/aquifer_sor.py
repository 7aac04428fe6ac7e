import numpy as np


def initialize(NY, NX):
    rng = np.random.default_rng(42)
    head = np.linspace(30.0, 10.0, NX) + rng.uniform(-1.0, 1.0, (NY, NX))
    # Transmissivities of each cell's east and south faces.
    tx = rng.lognormal(0.0, 0.5, (NY, NX))
    ty = rng.lognormal(0.0, 0.5, (NY, NX))
    recharge = rng.uniform(0.0, 0.01, (NY, NX))
    omega = 1.7
    return head, tx, ty, recharge, omega
