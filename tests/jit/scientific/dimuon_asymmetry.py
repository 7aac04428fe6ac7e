"""Dimuon mass spectrum and forward-backward asymmetry in the Collins-Soper frame."""

import numpy as np

M_MU = 0.1056584


def four_vector(pt, eta, phi):
    px, py, pz = pt * np.cos(phi), pt * np.sin(phi), pt * np.sinh(eta)
    return np.sqrt(px**2 + py**2 + pz**2 + M_MU**2), px, py, pz


def dimuon_asymmetry(pt, eta, phi, charge, iso, weight, mass_edges):
    good = (pt > 20) & (np.abs(eta) < 2.4) & (iso < 0.15)
    sel = good.all(axis=1) & (pt.max(axis=1) > 26) & (charge[:, 0] != charge[:, 1])
    E, px, py, pz = four_vector(pt[sel], eta[sel], phi[sel])
    w = weight[sel]

    qz = pz.sum(axis=1)
    qt2 = px.sum(axis=1) ** 2 + py.sum(axis=1) ** 2
    mass = np.sqrt(np.maximum(E.sum(axis=1) ** 2 - qt2 - qz**2, 1e-6))

    plus, minus = (E + pz) / np.sqrt(2), (E - pz) / np.sqrt(2)
    cos_cs = 2 * (plus[:, 0] * minus[:, 1] - minus[:, 0] * plus[:, 1])
    cos_cs *= -charge[sel, 0] * np.sign(qz) / (mass * np.sqrt(mass**2 + qt2))

    fwd = cos_cs > 0
    nf, _ = np.histogram(mass[fwd], bins=mass_edges, weights=w[fwd])
    nb, _ = np.histogram(mass[~fwd], bins=mass_edges, weights=w[~fwd])
    sumw2, _ = np.histogram(mass, bins=mass_edges, weights=w**2)
    total = nf + nb
    afb = (nf - nb) / total
    afb_err = np.sqrt((1 - afb**2) * sumw2) / total
    return total, afb, afb_err, w.sum() / weight.sum()


def inputs():
    rng = np.random.default_rng(14)
    n = 60_000
    m = np.clip(91.19 + 1.25 * rng.standard_cauchy(n), 50, 200)
    cos_t = rng.uniform(-0.98, 0.98, n)
    pt = (0.5 * m * np.sqrt(1 - cos_t**2))[:, None] * rng.normal(1, 0.03, (n, 2))
    eta = rng.normal(0, 1.3, (n, 1)) + np.arctanh(cos_t)[:, None] * np.array([1, -1])
    phi = rng.uniform(-np.pi, 0, (n, 1)) + np.array([0, np.pi]) + rng.normal(0, 0.12, (n, 2))
    q = rng.choice([-1, 1], n)
    charge = np.column_stack([q, np.where(rng.random(n) < 0.03, q, -q)])
    iso = rng.exponential(0.05, (n, 2))
    edges = np.array([60.0, 70, 78, 84, 87, 89, 91, 93, 95, 98, 104, 112, 120])
    return pt, eta, phi, charge, iso, rng.normal(1, 0.1, n), edges
