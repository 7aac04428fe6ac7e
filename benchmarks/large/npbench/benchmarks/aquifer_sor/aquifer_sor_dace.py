import dace

NX = dace.symbol("NX", dtype=dace.int64)
NY = dace.symbol("NY", dtype=dace.int64)


@dace.program
def kernel(
    sweeps: dace.int64,
    head: dace.float64[NY, NX],
    tx: dace.float64[NY, NX],
    ty: dace.float64[NY, NX],
    recharge: dace.float64[NY, NX],
    omega: dace.float64,
):
    for _ in range(sweeps):
        for colour in range(2):
            for i in range(1, NY - 1):
                for j in range(1 + (i + colour + 1) % 2, NX - 1, 2):
                    w = tx[i, j - 1]
                    e = tx[i, j]
                    n = ty[i - 1, j]
                    s = ty[i, j]
                    inflow = w * head[i, j - 1] + e * head[i, j + 1] + n * head[i - 1, j] + s * head[i + 1, j]
                    head[i, j] += omega * ((inflow + recharge[i, j]) / (w + e + n + s) - head[i, j])
        # No flow to the north and south; fixed head to the west and east.
        head[0, :] = head[1, :]
        head[-1, :] = head[-2, :]
