def kernel(steps, x, v, mass, beta, dt):
    for _ in range(steps):
        stretch = x[1:] - x[:-1]
        tension = stretch + beta * stretch * stretch * stretch
        v[1:-1] += dt * (tension[1:] - tension[:-1]) / mass[1:-1]
        x[1:-1] += dt * v[1:-1]
