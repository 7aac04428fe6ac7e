import numpy as np


def kernel(sino, theta, img):
    NA = sino.shape[0]
    ND = sino.shape[1]
    N = img.shape[0]
    for a in range(NA):
        c = np.cos(theta[a])
        s = np.sin(theta[a])
        for i in range(N):
            for j in range(N):
                pos = (j - 0.5 * (N - 1)) * c + (i - 0.5 * (N - 1)) * s + 0.5 * (ND - 1)
                if pos >= 0.0 and pos < ND - 1:
                    k = int(pos)
                    w = pos - k
                    img[i, j] += (1.0 - w) * sino[a, k] + w * sino[a, k + 1]
    img *= np.pi / NA
