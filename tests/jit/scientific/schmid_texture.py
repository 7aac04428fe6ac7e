"""Schmid factors and neighbour misorientations of an EBSD map of a face-centred cubic metal."""

import numpy as np


def bunge_matrix(euler):
    c1, c, c2 = np.moveaxis(np.cos(euler), -1, 0)
    s1, s, s2 = np.moveaxis(np.sin(euler), -1, 0)
    g = np.array(
        [
            [c1 * c2 - s1 * s2 * c, s1 * c2 + c1 * s2 * c, s2 * s],
            [-c1 * s2 - s1 * c2 * c, -s1 * s2 + c1 * c2 * c, c2 * s],
            [s1 * s, -c1 * s, c],
        ]
    )
    return np.moveaxis(g, (0, 1), (-2, -1))


def misorientation(ga, gb, sym):
    dg = ga @ np.swapaxes(gb, -1, -2)
    traces = np.tensordot(dg, sym, axes=([-2, -1], [2, 1]))
    return np.degrees(np.arccos(np.clip((traces.max(axis=-1) - 1) / 2, -1, 1)))


def schmid_texture(euler_deg, load_dir, sym, threshold):
    planes = np.array([[1, 1, 1], [-1, 1, 1], [1, -1, 1], [1, 1, -1]])
    directions = np.array([[1, -1, 0], [1, 0, -1], [0, 1, -1], [1, 1, 0], [1, 0, 1], [0, 1, 1]])
    ip, idir = np.where(planes @ directions.T == 0)
    normal, slip = planes[ip] / np.sqrt(3), directions[idir] / np.sqrt(2)

    g = bunge_matrix(np.deg2rad(euler_deg))
    axis = g @ (load_dir / np.linalg.norm(load_dir))
    m = np.abs((axis @ normal.T) * (axis @ slip.T))

    right = misorientation(g[:-1, :-1], g[:-1, 1:], sym)
    down = misorientation(g[:-1, :-1], g[1:, :-1], sym)
    angles = np.stack([right, down])
    inside = angles < threshold
    kam = (angles * inside).sum(axis=0) / np.maximum(inside.sum(axis=0), 1)
    boundary_hist = np.bincount((angles[~inside] // 2.5).astype(int), minlength=26)
    return m.max(axis=-1), m.argmax(axis=-1), kam, boundary_hist


def inputs():
    rng = np.random.default_rng(21)
    ny, nx, n_grains = 140, 180, 60
    seeds = rng.random((n_grains, 2)) * [ny, nx]
    yy, xx = np.mgrid[:ny, :nx]
    grain = np.argmin((yy[..., None] - seeds[:, 0]) ** 2 + (xx[..., None] - seeds[:, 1]) ** 2, axis=-1)
    euler = rng.uniform(0, 360, (n_grains, 3))
    euler[:, 1] = np.degrees(np.arccos(rng.uniform(-1, 1, n_grains)))
    sym = []
    for perm in ([0, 1, 2], [1, 2, 0], [2, 0, 1], [0, 2, 1], [2, 1, 0], [1, 0, 2]):
        for signs in np.ndindex(2, 2, 2):
            op = np.eye(3)[perm] * (1 - 2 * np.array(signs))
            if np.linalg.det(op) > 0:
                sym.append(op)
    return euler[grain] + rng.normal(0, 0.3, (ny, nx, 3)), np.array([1.0, 0, 0]), np.array(sym), 5.0
