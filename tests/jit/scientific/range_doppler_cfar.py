"""Range-Doppler map of one FMCW radar frame and cell-averaging CFAR detection."""

import numpy as np


def box_sum(a, half):
    padded = np.pad(a, half, mode="wrap")
    s = np.pad(padded.cumsum(axis=0).cumsum(axis=1), ((1, 0), (1, 0)))
    k = 2 * half + 1
    return s[k:, k:] - s[:-k, k:] - s[k:, :-k] + s[:-k, :-k]


def range_doppler_cfar(cube, range_res, vel_res, guard=2, train=6, pfa=1e-5):
    n_rx, n_chirp, n_samp = cube.shape
    cube = cube - cube.mean(axis=1, keepdims=True)  # static clutter
    profiles = np.fft.fft(cube * np.hanning(n_samp), axis=2)
    rd = np.fft.fftshift(np.fft.fft(profiles * np.hanning(n_chirp)[:, None], axis=1), axes=1)
    power = np.sum(np.abs(rd) ** 2, axis=0)

    n_train = (2 * (guard + train) + 1) ** 2 - (2 * guard + 1) ** 2
    noise = (box_sum(power, guard + train) - box_sum(power, guard)) / n_train
    alpha = n_train * (pfa ** (-1 / n_train) - 1)
    hits = power > alpha * noise
    for axis in (0, 1):
        hits &= (power > np.roll(power, 1, axis)) & (power > np.roll(power, -1, axis))

    d, r = np.nonzero(hits)
    snapshots = rd[:, d, r]
    dphi = np.angle(np.sum(snapshots[1:] * snapshots[:-1].conj(), axis=0))
    azimuth = np.degrees(np.arcsin(dphi / np.pi))
    snr_db = 10 * np.log10(power[d, r] / noise[d, r])
    return r * range_res, (d - n_chirp // 2) * vel_res, azimuth, snr_db


def inputs():
    rng = np.random.default_rng(16)
    shape = (4, 128, 256)
    rx, chirp, samp = np.ogrid[:4, :128, :256]
    cube = rng.normal(size=shape) + 1j * rng.normal(size=shape)
    for _ in range(14):
        fr, fd, az = rng.uniform(0.05, 0.9), rng.uniform(-0.4, 0.4), rng.uniform(-0.9, 0.9)
        phase = 2 * np.pi * (fr * samp + fd * chirp) + np.pi * np.sin(az) * rx
        cube += rng.uniform(0.1, 0.8) * np.exp(1j * phase)
    return cube, 0.2, 0.13
