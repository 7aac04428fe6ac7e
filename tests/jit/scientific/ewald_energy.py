import numpy as np


def ewald_energy(pos, q, box, alpha=0.35, kmax=6):
    """Reciprocal-space and self Ewald energy of point charges, with the forces."""
    n = np.arange(-kmax, kmax + 1)
    hkl = np.stack(np.meshgrid(n, n, n, indexing="ij"), axis=-1).reshape(-1, 3)
    n2 = np.sum(hkl**2, axis=1)
    k = 2 * np.pi * hkl[(n2 > 0) & (n2 <= kmax**2)] / box
    k2 = np.einsum("ij,ij->i", k, k)
    volume = np.prod(box)
    ak = 4 * np.pi / volume * np.exp(-k2 / (4 * alpha**2)) / k2

    phase = np.exp(1j * (pos @ k.T))
    sk = q @ phase
    energy = 0.5 * np.sum(ak * np.abs(sk) ** 2) - alpha / np.sqrt(np.pi) * np.dot(q, q)
    forces = q[:, None] * (((phase * sk.conj()).imag * ak) @ k)
    return energy, forces


def inputs():
    rng = np.random.default_rng(103)
    box = np.array([22.0, 24.0, 26.0])
    return rng.random((360, 3)) * box, np.tile([1.0, -1.0], 180), box
