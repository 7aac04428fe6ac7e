import numpy as np


def kernel(tensor, f, g, rate):
    for c in range(f.shape[0]):
        rate[c] = np.einsum("ijk,jk->i", tensor, np.outer(f[c], g[c]))
