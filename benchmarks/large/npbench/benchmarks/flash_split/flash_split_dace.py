import dace

N = dace.symbol("N", dtype=dace.int64)
NC = dace.symbol("NC", dtype=dace.int64)


@dace.program
def kernel(
    iters: dace.int64,
    feed: dace.float64[N, NC],
    ratio: dace.float64[N, NC],
    vapour: dace.float64[N],
    liquid: dace.float64[N, NC],
):
    for i in range(N):
        lo = 0.0
        hi = 1.0
        for _ in range(iters):
            mid = 0.5 * (lo + hi)
            residual = 0.0
            for c in range(NC):
                residual += feed[i, c] * (ratio[i, c] - 1.0) / (1.0 + mid * (ratio[i, c] - 1.0))
            if residual > 0.0:
                lo = mid
            else:
                hi = mid
        vapour[i] = 0.5 * (lo + hi)
        for c in range(NC):
            liquid[i, c] = feed[i, c] / (1.0 + vapour[i] * (ratio[i, c] - 1.0))
