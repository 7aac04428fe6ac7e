import dace

NC = dace.symbol("NC", dtype=dace.int64)
NM = dace.symbol("NM", dtype=dace.int64)


@dace.program
def kernel(
    tensor: dace.float64[NM, NM, NM],
    f: dace.float64[NC, NM],
    g: dace.float64[NC, NM],
    rate: dace.float64[NC, NM],
):
    for c in range(NC):
        for i in range(NM):
            total = 0.0
            for j in range(NM):
                for k in range(NM):
                    total += tensor[i, j, k] * (f[c, j] * g[c, k])
            rate[c, i] = total
