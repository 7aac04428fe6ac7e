import dace

NX = dace.symbol("NX", dtype=dace.int64)
NY = dace.symbol("NY", dtype=dace.int64)


@dace.program
def kernel(
    steps: dace.int64,
    a: dace.float64[NY, NX],
    b: dace.float64[NY, NX],
    c: dace.float64[NY, NX],
    diff: dace.float64,
    sigma: dace.float64,
    dt: dace.float64,
):
    for _ in range(steps):
        lap_a = a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:] - 4.0 * a[1:-1, 1:-1]
        lap_b = b[:-2, 1:-1] + b[2:, 1:-1] + b[1:-1, :-2] + b[1:-1, 2:] - 4.0 * b[1:-1, 1:-1]
        lap_c = c[:-2, 1:-1] + c[2:, 1:-1] + c[1:-1, :-2] + c[1:-1, 2:] - 4.0 * c[1:-1, 1:-1]
        free = 1.0 - a[1:-1, 1:-1] - b[1:-1, 1:-1] - c[1:-1, 1:-1]
        da = diff * lap_a + a[1:-1, 1:-1] * (free - sigma * c[1:-1, 1:-1])
        db = diff * lap_b + b[1:-1, 1:-1] * (free - sigma * a[1:-1, 1:-1])
        dc = diff * lap_c + c[1:-1, 1:-1] * (free - sigma * b[1:-1, 1:-1])
        a[1:-1, 1:-1] += dt * da
        b[1:-1, 1:-1] += dt * db
        c[1:-1, 1:-1] += dt * dc
        # Periodic ghost cells.
        a[0, :] = a[-2, :]
        a[-1, :] = a[1, :]
        a[:, 0] = a[:, -2]
        a[:, -1] = a[:, 1]
        b[0, :] = b[-2, :]
        b[-1, :] = b[1, :]
        b[:, 0] = b[:, -2]
        b[:, -1] = b[:, 1]
        c[0, :] = c[-2, :]
        c[-1, :] = c[1, :]
        c[:, 0] = c[:, -2]
        c[:, -1] = c[:, 1]
