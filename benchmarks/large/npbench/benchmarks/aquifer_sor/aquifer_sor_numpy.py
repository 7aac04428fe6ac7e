def kernel(sweeps, head, tx, ty, recharge, omega):
    ny, nx = head.shape
    for _ in range(sweeps):
        # The two red sublattices, then the two black ones.
        for i0, j0 in ((1, 1), (2, 2), (1, 2), (2, 1)):
            up, i, down = (slice(i0 + d, ny - 1 + d, 2) for d in (-1, 0, 1))
            left, j, right = (slice(j0 + d, nx - 1 + d, 2) for d in (-1, 0, 1))
            w, e, n, s = tx[i, left], tx[i, j], ty[up, j], ty[i, j]
            inflow = w * head[i, left] + e * head[i, right] + n * head[up, j] + s * head[down, j]
            head[i, j] += omega * ((inflow + recharge[i, j]) / (w + e + n + s) - head[i, j])
        # No flow to the north and south; fixed head to the west and east.
        head[0, :] = head[1, :]
        head[-1, :] = head[-2, :]
