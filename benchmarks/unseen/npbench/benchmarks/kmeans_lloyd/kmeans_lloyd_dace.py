import dace
import numpy as np

N = dace.symbol("N", dtype=dace.int64)
D = dace.symbol("D", dtype=dace.int64)
K = dace.symbol("K", dtype=dace.int64)


@dace.program
def kernel(iters: dace.int64, X: dace.float64[N, D], centres: dace.float64[K, D], labels: dace.int64[N]):
    dist = np.empty((N, K), dtype=np.float64)
    for it in range(iters):
        for k in range(K):
            dist[:, k] = np.sum((X - centres[k]) ** 2, axis=1)
        for i in range(N):
            best = 0
            for j in range(1, K):
                if dist[i, j] < dist[i, best]:
                    best = j
            labels[i] = best
        for k in range(K):
            mask = labels == k
            member = mask.astype(np.float64)
            count = np.sum(member)
            if count > 0.0:
                centres[k, :] = (member @ X) / count
