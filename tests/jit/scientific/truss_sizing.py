"""Fully stressed design of a plane steel truss under several load cases, with Euler buckling."""

import numpy as np


def truss_sizing(nodes, bars, fixed_dofs, loads, E, sigma_allow, n_iter):
    n_dof = nodes.size
    delta = nodes[bars[:, 1]] - nodes[bars[:, 0]]
    length = np.hypot(delta[:, 0], delta[:, 1])
    cosines = delta / length[:, None]
    b = np.hstack([-cosines, cosines])
    dofs = (2 * bars[:, :, None] + np.arange(2)).reshape(-1, 4)
    free = np.setdiff1d(np.arange(n_dof), fixed_dofs)

    area = np.full(len(bars), 5e-3)
    mass = []
    for _ in range(n_iter):
        k = E * area / length
        ke = k[:, None, None] * b[:, :, None] * b[:, None, :]
        K = np.zeros((n_dof, n_dof))
        np.add.at(K, (dofs[:, :, None], dofs[:, None, :]), ke)

        u = np.zeros_like(loads)
        u[free] = np.linalg.solve(K[np.ix_(free, free)], loads[free])
        force = k[:, None] * np.einsum("ei,eic->ec", b, u[dofs])

        for_stress = np.abs(force).max(axis=1) / sigma_allow
        compression = np.maximum(-force.min(axis=1), 0)
        # thin-walled tubes, I = 0.8 A^2, safety factor 2
        for_buckling = length * np.sqrt(2 * compression / (0.8 * np.pi**2 * E))
        required = np.maximum(np.maximum(for_stress, for_buckling), 3e-4)
        area = 0.3 * area + 0.7 * required
        mass.append(7850 * np.sum(area * length))

    return area, force, np.abs(u[1::2]).max(axis=0), np.array(mass)


def inputs():
    rng = np.random.default_rng(18)
    n = 41
    x = np.linspace(0, 120, n)
    top = 3.5 + 2.0 * np.sin(np.pi * x / 120)
    nodes = np.vstack([np.column_stack([x, np.zeros(n)]), np.column_stack([x, top])])
    bars = [(i, n + i) for i in range(n)]
    for i in range(n - 1):
        bars += [(i, i + 1), (n + i, n + i + 1), (i, n + i + 1), (i + 1, n + i)]
    loads = np.zeros((4 * n, 6))
    loads[1 : 2 * n : 2] = -25e3 - 40e3 * rng.random((n, 6))
    loads[2 * n :: 2] = rng.normal(0, 2e3, (n, 6))
    fixed = np.array([0, 1, 2 * (n // 2) + 1, 2 * n - 1])
    return nodes, np.array(bars), fixed, loads, 210e9, 160e6, 25
