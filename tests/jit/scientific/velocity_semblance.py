"""Exploration seismology: semblance velocity analysis of a common-midpoint gather."""

import numpy as np


def velocity_semblance(gather, offsets, dt, velocities, window=11, max_stretch=0.5):
    nt, ntraces = gather.shape
    t0 = np.arange(nt) * dt
    cols = np.arange(ntraces)
    box = np.ones(window)
    semblance = np.zeros((nt, len(velocities)))

    for j, v in enumerate(velocities):
        t = np.sqrt(t0[:, None] ** 2 + (offsets[None, :] / v) ** 2)
        i = np.floor(t / dt).astype(int)
        frac = t / dt - i
        live = (i < nt - 1) & (t - t0[:, None] <= max_stretch * t0[:, None])
        i = np.clip(i, 0, nt - 2)
        nmo = (1 - frac) * gather[i, cols] + frac * gather[i + 1, cols]
        nmo[~live] = 0.0

        fold = live.sum(axis=1)
        num = np.convolve(nmo.sum(axis=1) ** 2, box, mode="same")
        den = np.convolve(fold * np.sum(nmo**2, axis=1), box, mode="same")
        semblance[:, j] = num / (den + 1e-10)

    return semblance, semblance.max(axis=1)


def inputs():
    rng = np.random.default_rng(102)
    dt = 0.004
    t = np.arange(600) * dt
    offsets = 110.0 + 47.0 * np.arange(36)
    gather = 0.1 * rng.standard_normal((t.size, offsets.size))
    for t0, v, amp in [(0.5, 1750, 1.0), (0.9, 2050, -0.7), (1.4, 2500, 0.6), (1.9, 2950, 0.5)]:
        arg = (np.pi * 25 * (t[:, None] - np.sqrt(t0**2 + (offsets / v) ** 2))) ** 2
        gather += amp * (1 - 2 * arg) * np.exp(-arg)
    return gather, offsets, dt, np.linspace(1480, 3520, 50)
