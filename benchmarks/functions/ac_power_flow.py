"""Newton-Raphson load flow of a meshed transmission grid, in per-unit quantities."""

import numpy as np


def ac_power_flow(from_bus, to_bus, impedance, charging, injection, v_set, is_generator, tol=1e-8):
    """Bus voltage magnitudes and angles, and the loss in each line. Bus 0 is the slack bus."""
    n = len(injection)
    y = 1 / impedance
    ybus = np.zeros((n, n), dtype=complex)
    for a, b in ((from_bus, to_bus), (to_bus, from_bus)):
        np.add.at(ybus, (a, a), y + 0.5j * charging)
        np.add.at(ybus, (a, b), -y)

    free = np.arange(1, n)
    load = free[~is_generator[1:]]
    vm = np.where(is_generator, v_set, 1.0)
    va = np.zeros(n)
    for _ in range(20):
        v = vm * np.exp(1j * va)
        power = v * np.conj(ybus @ v)
        error = injection - power
        mismatch = np.concatenate([error.real[free], error.imag[load]])
        if np.abs(mismatch).max() < tol:
            break
        coupling = v[:, None] * np.conj(ybus * v)
        ds_dva = 1j * (np.diag(power) - coupling)
        ds_dvm = (np.diag(power) + coupling) / vm
        jacobian = np.block(
            [
                [ds_dva.real[np.ix_(free, free)], ds_dvm.real[np.ix_(free, load)]],
                [ds_dva.imag[np.ix_(load, free)], ds_dvm.imag[np.ix_(load, load)]],
            ]
        )
        step = np.linalg.solve(jacobian, mismatch)
        va[free] += step[: n - 1]
        vm[load] += step[n - 1 :]

    losses = np.abs(v[from_bus] - v[to_bus]) ** 2 * y.real
    return vm, np.degrees(va), losses


def inputs():
    rng = np.random.default_rng(12)
    n, n_ties = 118, 68
    ring = np.arange(n)
    ties = rng.integers(0, n, n_ties)
    from_bus = np.concatenate([ring, ties])
    to_bus = np.concatenate([ring + 1, ties + rng.integers(2, 30, n_ties)]) % n
    reactance = rng.uniform(0.03, 0.15, from_bus.size)
    impedance = reactance * (rng.uniform(0.1, 0.3, from_bus.size) + 1j)
    is_generator = ring % 4 == 0
    demand = rng.uniform(0.1, 0.6, n)
    injection = is_generator * 1.01 * demand.sum() / is_generator.sum() - demand * (1 + 0.3j)
    return from_bus, to_bus, impedance, 0.3 * reactance, injection, rng.uniform(1.01, 1.04, n), is_generator
