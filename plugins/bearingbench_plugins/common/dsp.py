"""Signal processing that several plugins share. Every function works along the last axis."""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np

EPSILON = 1e-30  # keeps the logarithm of zero power finite


class Moments(NamedTuple):
    """The first four moments. Gaussian noise has kurtosis 3, and a constant signal 0."""

    mean: np.ndarray
    variance: np.ndarray
    skewness: np.ndarray
    kurtosis: np.ndarray


def divide_or_zero(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Return `numerator / denominator`, broadcast, with 0 where `denominator` is not positive."""
    shape = np.broadcast_shapes(numerator.shape, denominator.shape)
    zeros = np.zeros(shape, np.result_type(numerator, denominator))
    return np.divide(numerator, denominator, out=zeros, where=denominator > 0)


def compute_mean_product(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the mean of `first * second` in float64, as (...) for inputs of (..., samples)."""
    return np.asarray(np.vecdot(first, second), float) / first.shape[-1]


def remove_mean(signal: np.ndarray) -> np.ndarray:
    """Return `signal` (..., samples) minus its mean."""
    return np.asarray(signal - signal.mean(axis=-1, keepdims=True))


def compute_moments(signal: np.ndarray) -> Moments:
    """Return the moments of `signal` (..., samples), each of shape (...)."""
    deviation = signal.astype(float)  # fourth powers of raw ADC counts overflow float32
    mean = deviation.mean(axis=-1)
    deviation -= mean[..., None]
    square = deviation * deviation
    variance = square.mean(axis=-1)
    skewness = divide_or_zero(compute_mean_product(square, deviation), variance**1.5)
    kurtosis = divide_or_zero(compute_mean_product(square, square), variance**2)
    return Moments(mean, variance, skewness, kurtosis)


def compute_rfft(signal: np.ndarray, length: int | None = None) -> np.ndarray:
    """Return the real FFT of `signal` (..., samples), as (..., `length` // 2 + 1).

    The signal is zero-padded to `length`, which is by default its own length.
    """
    from scipy import fft  # unlike NumPy's, it transforms several rows at once

    return np.asarray(fft.rfft(signal, length))


def compute_power(spectrum: np.ndarray) -> np.ndarray:
    """Return the squared magnitude of each element of the complex array `spectrum`."""
    return np.asarray(spectrum.real**2 + spectrum.imag**2)


def convert_to_db(power: np.ndarray) -> np.ndarray:
    """Return each element of `power` in dB. The result is finite for zero power."""
    return 10 * np.log10(power + EPSILON)


@lru_cache(maxsize=16)
def make_hann_window(length: int) -> np.ndarray:
    """Return a periodic Hann window of `length` samples, in float32. It is shared and read-only."""
    window = np.hanning(length + 1)[:-1].astype(np.float32)
    window.flags.writeable = False
    return window


def compute_tukey(positions: np.ndarray, taper_fraction: float) -> np.ndarray:
    """Return a Tukey window at `positions` from 0 to 1, in float32.

    `taper_fraction` is the part of the window that its two ramps cover together.
    """
    ramp = np.clip(np.minimum(positions, 1 - positions) / (taper_fraction / 2), 0, 1)
    return (np.sin(np.pi / 2 * ramp) ** 2).astype(np.float32)


def compute_power_spectrum(signal: np.ndarray) -> np.ndarray:
    """Return the power of `signal` (..., samples) in each bin above 0 Hz, as (..., samples // 2).

    The bins sum to the variance.
    """
    length = signal.shape[-1]
    power = compute_power(compute_rfft(remove_mean(signal))[..., 1:]) * np.float32(2 / length**2)
    if length % 2 == 0:
        power[..., -1] /= 2  # the Nyquist bin has no negative frequency
    return power


def sum_bands(bins: np.ndarray, band_count: int) -> np.ndarray:
    """Sum `bins` (..., bins) into `band_count` equally wide bands, or one per bin if fewer."""
    bin_count = bins.shape[-1]
    band_count = min(band_count, bin_count)
    band_starts = np.arange(band_count) * bin_count // band_count
    return np.add.reduceat(bins, band_starts, axis=-1).astype(float)


def compute_squared_envelope(spectrum: np.ndarray, length: int) -> np.ndarray:
    """Return |analytic signal|^2 of the adjacent rfft bins in `spectrum`, as (..., `length`)."""
    from scipy import fft

    return compute_power(fft.ifft(spectrum, length, norm="forward"))


def compute_stft(signal: np.ndarray, frame_length: int, hop_length: int) -> np.ndarray:
    """Return the STFT of `signal` (..., samples) with a Hann window, as (..., frames, bins).

    `frame_length` and `hop_length` are in samples.
    """
    frames = np.lib.stride_tricks.sliding_window_view(signal, frame_length, axis=-1)
    return compute_rfft(frames[..., ::hop_length, :] * make_hann_window(frame_length))


def get_impact_orders(fault_orders: Mapping[str, float] | None) -> dict[str, float]:
    """Return the impacts per shaft revolution of each fault in `fault_orders`, by its name.

    A damaged ball hits both races in one spin. The cage frequency is too low for one window.
    """
    orders = {name.lower(): order for name, order in (fault_orders or {}).items()}
    orders.pop("ftf", None)
    return {name: order * (2 if name == "bsf" else 1) for name, order in orders.items()}
