"""Tunnelling of an electron wave packet through a barrier, by the split-operator method."""

import numpy as np


def wavepacket_tunnelling(x, potential, x0, k0, width, dt, n_steps, record_every=10):
    """Transmitted probability and mean position against time, and the final density (atomic units)."""
    dx = x[1] - x[0]
    k = 2 * np.pi * np.fft.fftfreq(x.size, dx)
    psi = np.exp(-((x - x0) ** 2) / (4 * width**2) + 1j * k0 * x)
    psi /= np.sqrt(np.sum(np.abs(psi) ** 2) * dx)

    half_kick = np.exp(-0.5j * dt * potential)
    drift = np.exp(-0.5j * dt * k**2)
    beyond = x > x[potential > 0.01 * potential.max()].max()

    transmitted, position = [], []
    for step in range(1, n_steps + 1):
        psi = half_kick * np.fft.ifft(drift * np.fft.fft(half_kick * psi))
        if step % record_every == 0:
            density = np.abs(psi) ** 2
            transmitted.append(density[beyond].sum() * dx)
            position.append(np.sum(x * density) * dx)
    return np.array(transmitted), np.array(position), np.abs(psi) ** 2


def inputs():
    rng = np.random.default_rng(15)
    x = np.linspace(-200, 200, 2048, endpoint=False)
    left, right = rng.normal(0.8, 0.03, 2)
    potential = left * np.exp(-((x + 3) ** 2)) + right * np.exp(-((x - 3) ** 2))
    return x, potential, -50.0, 1.1, 8.0, 0.2, 500
