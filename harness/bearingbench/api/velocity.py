"""The vibration velocity that ISO 20816 uses as its measure of severity."""

import numpy as np

from bearingbench.api.errors import Unsuitable

_LOW_HZ, _HIGH_HZ = 10.0, 1000.0


def compute_velocity_rms(acceleration: np.ndarray, sample_rate: float) -> np.ndarray:
    """Return the velocity RMS from 10 to 1,000 Hz, of shape (...).

    Its unit is that of `acceleration` times 1 s: m/s for m/s².

    Args:
        acceleration: An array of (..., samples).
        sample_rate: In Hz.

    Raises:
        Unsuitable: If the signal is shorter than 0.1 s, or `sample_rate` is below 2,000 Hz.
    """
    length = acceleration.shape[-1]
    if sample_rate < 2 * _HIGH_HZ or length < round(sample_rate / _LOW_HZ):
        raise Unsuitable(
            f"the velocity from {_LOW_HZ:g} to {_HIGH_HZ:g} Hz needs {1 / _LOW_HZ:g} s at "
            f"{2 * _HIGH_HZ:g} Hz or more, not {length / sample_rate:g} s at {sample_rate:g} Hz"
        )
    taper = np.hanning(length + 1)[:-1]  # keeps motion below the band from leaking into it
    tapered = (acceleration - acceleration.mean(axis=-1, keepdims=True, dtype=float)) * taper
    frequencies_hz = np.arange(length // 2 + 1) * sample_rate / length
    in_band = (frequencies_hz >= _LOW_HZ) & (frequencies_hz <= _HIGH_HZ)
    velocity = np.abs(np.fft.rfft(tapered)[..., in_band]) / (2 * np.pi * frequencies_hz[in_band])
    return np.sqrt(2 * np.vecdot(velocity, velocity) / (length * (taper @ taper)))
