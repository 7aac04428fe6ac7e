import dace

N = dace.symbol("N", dtype=dace.int64)


@dace.program
def kernel(
    steps: dace.int64,
    x: dace.float64[N],
    v: dace.float64[N],
    mass: dace.float64[N],
    beta: dace.float64,
    dt: dace.float64,
):
    for _ in range(steps):
        stretch = x[1:] - x[:-1]
        tension = stretch + beta * stretch * stretch * stretch
        v[1:-1] += dt * (tension[1:] - tension[:-1]) / mass[1:-1]
        x[1:-1] += dt * v[1:-1]
