import dace
import numpy as np

T = dace.symbol("T", dtype=dace.int64)
K = dace.symbol("K", dtype=dace.int64)
V = dace.symbol("V", dtype=dace.int64)


@dace.program
def kernel(
    log_pi: dace.float64[K],
    log_A: dace.float64[K, K],
    log_B: dace.float64[K, V],
    obs: dace.int64[T],
    path: dace.int64[T],
    score: dace.float64[K],
):
    back = np.zeros((T, K), dtype=np.int64)
    nxt = np.empty((K,), dtype=np.float64)
    score[:] = log_pi + log_B[:, obs[0]]
    for t in range(1, T):
        for j in range(K):
            best = score[0] + log_A[0, j]
            arg = 0
            for i in range(1, K):
                cand = score[i] + log_A[i, j]
                if cand > best:
                    best = cand
                    arg = i
            nxt[j] = best
            back[t, j] = arg
        score[:] = nxt + log_B[:, obs[t]]
    path[T - 1] = np.argmax(score)
    for t in range(T - 1, 0, -1):
        path[t - 1] = back[t, path[t]]
