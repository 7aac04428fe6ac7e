import numpy as np


def _segment_spectra(x, window, step):
    nseg = (x.shape[-1] - window.size) // step + 1
    idx = step * np.arange(nseg)[:, None] + np.arange(window.size)
    seg = x[..., idx]
    seg = seg - seg.mean(axis=-1, keepdims=True)
    return np.fft.rfft(seg * window, axis=-1)


def welch_coherence(eeg, emg, fs, nperseg=512, band=(15.0, 30.0)):
    """Coherence of every EEG channel with an EMG trace, and its beta-band average."""
    window = np.hanning(nperseg)
    X = _segment_spectra(eeg, window, nperseg // 2)
    Y = _segment_spectra(emg, window, nperseg // 2)
    pxx = np.mean(np.abs(X) ** 2, axis=1)
    pyy = np.mean(np.abs(Y) ** 2, axis=0)
    pxy = np.mean(X * np.conj(Y), axis=1)
    coh = np.abs(pxy) ** 2 / (pxx * pyy)
    f = np.fft.rfftfreq(nperseg, 1 / fs)
    sel = (f >= band[0]) & (f <= band[1])
    return f, coh, coh[:, sel].mean(axis=1)


def inputs():
    rng = np.random.default_rng(105)
    t = np.arange(20000) / 500.0
    drive = np.sin(2 * np.pi * 21 * t + np.cumsum(rng.normal(0, 0.08, t.size)))
    eeg = rng.normal(size=(20, t.size)) + rng.random((20, 1)) * drive
    return eeg, drive + rng.normal(size=t.size), 500.0
