"""Neuroscience: smoothed place-cell rate maps with spatial information and sparsity."""

import numpy as np


def smoothing_matrix(n, sigma):
    i = np.arange(n)
    K = np.exp(-0.5 * ((i[:, None] - i[None, :]) / sigma) ** 2)
    return K / K.sum(axis=1, keepdims=True)


def place_fields(t, x, y, spike_times, spike_unit, arena=100.0, nbins=40, min_speed=2.5):
    dt = np.median(np.diff(t))
    speed = np.hypot(np.gradient(x, dt), np.gradient(y, dt))
    edges = np.linspace(0, arena, nbins + 1)
    K = smoothing_matrix(nbins, 1.5)

    running = speed > min_speed
    occupancy = np.histogram2d(x[running], y[running], bins=[edges, edges])[0] * dt
    visited = occupancy > 0
    occ_smooth = K @ occupancy @ K.T
    p = occupancy[visited] / occupancy.sum()

    maps, info, sparsity = [], [], []
    for unit in np.unique(spike_unit):
        st = spike_times[spike_unit == unit]
        st = st[np.interp(st, t, speed) > min_speed]
        counts, _, _ = np.histogram2d(np.interp(st, t, x), np.interp(st, t, y), bins=[edges, edges])
        rate = (K @ counts @ K.T) / (occ_smooth + 1e-12)
        rate[~visited] = np.nan

        r = rate[visited]
        mean_rate = np.sum(p * r)
        ok = r > 0
        info.append(np.sum(p[ok] * r[ok] / mean_rate * np.log2(r[ok] / mean_rate)))
        sparsity.append(mean_rate**2 / np.sum(p * r**2))
        maps.append(rate)

    return np.array(maps), np.array(info), np.array(sparsity)


def inputs():
    rng = np.random.default_rng(105)
    dt = 0.04
    t = np.arange(22500) * dt
    heading = np.cumsum(rng.normal(0, 0.15, t.size))
    step = 12 * (1 + np.sin(0.21 * t)) * dt
    x = np.abs(np.cumsum(step * np.cos(heading)) % 200 - 100)
    y = np.abs(np.cumsum(step * np.sin(heading)) % 200 - 100)
    centres = rng.uniform(10, 90, (24, 2))
    rate = 0.2 + 15 * np.exp(-((x[:, None] - centres[:, 0]) ** 2 + (y[:, None] - centres[:, 1]) ** 2) / 200)
    frame, spike_unit = np.nonzero(rng.random(rate.shape) < rate * dt)
    return t, x, y, t[frame] + rng.uniform(0, dt, frame.size), spike_unit
