"""Solvent-accessible surface of a protein, per residue, by the Shrake-Rupley method."""

import numpy as np


def sphere_points(n):
    """Nearly uniform points on the unit sphere, along a golden spiral."""
    k = np.arange(n)
    z = 1 - (2 * k + 1) / n
    phi = np.pi * (3 - np.sqrt(5)) * k
    rho = np.sqrt(1 - z**2)
    return np.column_stack([rho * np.cos(phi), rho * np.sin(phi), z])


def solvent_accessible_area(xyz, vdw_radius, residue, probe=1.4, n_points=96):
    """Area of each residue in square angstroms, and the fraction of atoms that are fully buried."""
    sphere = sphere_points(n_points)
    radius = vdw_radius + probe
    dist = np.linalg.norm(xyz[:, None] - xyz[None, :], axis=-1)
    overlaps = dist < radius[:, None] + radius
    np.fill_diagonal(overlaps, False)

    exposed = np.empty(len(xyz))
    for i, centre in enumerate(xyz):
        near = np.flatnonzero(overlaps[i])
        surface = centre + radius[i] * sphere
        d2 = np.sum((surface[:, None, :] - xyz[near]) ** 2, axis=2)
        exposed[i] = np.all(d2 > radius[near] ** 2, axis=1).mean()

    area = 4 * np.pi * radius**2 * exposed
    return np.bincount(residue, weights=area), np.mean(exposed == 0)


def inputs():
    rng = np.random.default_rng(11)
    n_residues, atoms_each = 36, 8
    steps = rng.normal(size=(n_residues, 3))
    steps *= 3.8 / np.linalg.norm(steps, axis=1, keepdims=True)
    residue = np.repeat(np.arange(n_residues), atoms_each)
    xyz = np.cumsum(steps, axis=0)[residue] + rng.normal(0, 1.6, (residue.size, 3))
    vdw_radius = rng.choice([1.70, 1.55, 1.52, 1.80], residue.size, p=[0.63, 0.17, 0.19, 0.01])
    return xyz, vdw_radius, residue
