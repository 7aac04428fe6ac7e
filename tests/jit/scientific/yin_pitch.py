"""Fundamental frequency contour of a speech recording by the YIN method."""

import numpy as np


def yin_pitch(audio, fs, f_min=75.0, f_max=400.0, threshold=0.15):
    win, hop = int(0.025 * fs), int(0.010 * fs)
    tau_min, tau_max = int(fs / f_max), int(fs / f_min)
    x = audio / 32768.0
    x = x - x.mean()
    frames = np.lib.stride_tricks.sliding_window_view(x, win + tau_max)[::hop]

    diff = np.zeros((len(frames), tau_max + 1))
    for tau in range(1, tau_max + 1):
        diff[:, tau] = np.sum((frames[:, :win] - frames[:, tau : tau + win]) ** 2, axis=1)
    cmnd = np.ones_like(diff)
    cmnd[:, 1:] = diff[:, 1:] * np.arange(1, tau_max + 1) / (np.cumsum(diff[:, 1:], axis=1) + 1e-12)

    # first local minimum below the threshold
    mid = cmnd[:, tau_min:-1]
    dip = (mid < threshold) & (mid < cmnd[:, tau_min - 1 : -2]) & (mid <= cmnd[:, tau_min + 1 :])
    level_db = 10 * np.log10(np.mean(frames**2, axis=1) + 1e-12)
    voiced = dip.any(axis=1) & (level_db > level_db.max() - 30)
    rows = np.flatnonzero(voiced)
    lag = dip[rows].argmax(axis=1) + tau_min

    a, b, c = cmnd[rows, lag - 1], cmnd[rows, lag], cmnd[rows, lag + 1]
    f0 = np.zeros(len(frames))
    f0[rows] = fs / (lag + 0.5 * (a - c) / (a - 2 * b + c))
    median_f0 = np.median(f0[voiced])
    semitones = 12 * np.log2(f0[voiced] / median_f0)
    return f0, voiced, median_f0, semitones.std()


def inputs():
    rng = np.random.default_rng(22)
    fs = 16000
    t = np.arange(2 * fs) / fs
    f0 = 170 - 15 * t + 25 * np.sin(2 * np.pi * 0.9 * t)
    phase = 2 * np.pi * np.cumsum(f0) / fs
    voice = sum(np.sin(h * phase + rng.uniform(0, 2 * np.pi)) / h**1.3 for h in range(1, 13))
    envelope = np.clip(0.5 + np.sin(2 * np.pi * 2.7 * t), 0, 1)
    audio = 7000 * envelope * voice + rng.normal(0, 150, t.size)
    return audio.astype(np.int16), fs
