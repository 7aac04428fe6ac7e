"""Weighted least-squares diffusion tensor fit of an MRI slab, giving FA, MD and colour FA maps."""

import numpy as np


def design_matrix(bvals, bvecs):
    gx, gy, gz = bvecs.T
    quad = np.column_stack([gx * gx, gy * gy, gz * gz, 2 * gx * gy, 2 * gx * gz, 2 * gy * gz])
    return np.column_stack([-bvals[:, None] * quad, np.ones(len(bvals))])


def diffusion_tensor(dwi, bvals, bvecs):
    b0 = dwi[..., bvals < 50].mean(axis=-1)
    mask = b0 > 0.25 * b0.max()
    logs = np.log(np.maximum(dwi[mask].astype(np.float64), 1.0))

    X = design_matrix(bvals / 1000.0, bvecs)
    ols = logs @ np.linalg.pinv(X).T
    w = np.exp(2 * ols @ X.T)
    lhs = np.einsum("vg,gi,gj->vij", w, X, X, optimize=True)
    rhs = (w * logs) @ X
    beta = np.linalg.solve(lhs, rhs[:, :, None])[:, :, 0]

    D = beta[:, [0, 3, 4, 3, 1, 5, 4, 5, 2]].reshape(-1, 3, 3)
    evals, evecs = np.linalg.eigh(D)
    evals = evals.clip(min=1e-6)
    mean_d = evals.mean(axis=1)

    fa, md = np.zeros(mask.shape), np.zeros(mask.shape)
    md[mask] = mean_d * 1e-3
    fa[mask] = np.sqrt(1.5 * ((evals - mean_d[:, None]) ** 2).sum(axis=1) / (evals**2).sum(axis=1))
    rgb = np.zeros(mask.shape + (3,))
    rgb[mask] = np.abs(evecs[:, :, -1]) * fa[mask][:, None]
    return fa, md, rgb


def inputs():
    rng = np.random.default_rng(17)
    shape = (56, 56, 4)
    bvals = np.r_[np.zeros(3), np.full(30, 1000.0)]
    bvecs = rng.normal(size=(33, 3))
    bvecs /= np.linalg.norm(bvecs, axis=1, keepdims=True)
    fibre = rng.normal(size=shape + (3,))
    fibre /= np.linalg.norm(fibre, axis=-1, keepdims=True)
    radial = rng.uniform(0.3e-3, 0.7e-3, shape + (1,))
    adc = radial + (1.5e-3 - radial) * (fibre @ bvecs.T) ** 2
    x, y, _ = np.indices(shape)
    s0 = 900.0 * (((x - 27.5) / 22) ** 2 + ((y - 27.5) / 26) ** 2 < 1)
    signal = s0[..., None] * np.exp(-bvals * adc)
    dwi = np.hypot(signal + rng.normal(0, 20, signal.shape), rng.normal(0, 20, signal.shape))
    return dwi.astype(np.float32), bvals, bvecs
