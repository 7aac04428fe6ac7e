import numpy as np


def initialize(NS, NR, NT):
    rng = np.random.default_rng(42)
    # Abundances of NT taxa.
    survey = rng.lognormal(0.0, 1.0, (NS, NT)).astype(np.float32)
    reference = rng.lognormal(0.0, 1.0, (NR, NT)).astype(np.float32)
    dist = np.zeros((NS, NR), dtype=np.float32)
    return survey, reference, dist
