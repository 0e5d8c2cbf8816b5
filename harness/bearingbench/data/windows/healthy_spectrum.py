"""The spectrum of a unit's healthy recordings, from which injected faults take their resonances."""

from collections.abc import Iterable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

_FRAME_LENGTH = 512
_MAX_SAMPLE_COUNT = 1 << 16  # from the start of each recording


def compute_healthy_spectrum(recordings: Iterable[np.ndarray]) -> np.ndarray:
    """Return the median of the Welch power spectra of `recordings`, each (channels, samples).

    The result has shape (channels, bins), from 0 Hz to the Nyquist frequency, on no fixed scale.
    """
    spectra = []
    for recording in recordings:
        samples = np.asarray(recording[:, :_MAX_SAMPLE_COUNT], float)
        frame_length = min(_FRAME_LENGTH, samples.shape[1])
        frames = sliding_window_view(samples, frame_length, axis=1)[:, :: (frame_length + 1) // 2]
        frames = frames - frames.mean(axis=-1, keepdims=True)
        power = np.abs(np.fft.rfft(frames * np.hanning(frame_length), _FRAME_LENGTH)) ** 2
        spectra.append(power.mean(axis=1))
    return np.asarray(np.median(spectra, axis=0))
