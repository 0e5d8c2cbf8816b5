"""Thirty-five classical statistics; docs/methods/built-ins.md defines each."""

import numpy as np

import bearingbench as bb
from bearingbench_plugins.common import dsp
from bearingbench_plugins.common.state import ExplicitState


@bb.preprocessor("statistics", deterministic=True, cacheable=True)
class Statistics(ExplicitState):
    """Nineteen time and sixteen spectrum statistics of each channel."""

    state_version = 1

    def transform(self, windows: bb.Windows) -> dict[str, np.ndarray]:
        """Return the statistics of `windows` by name, each of shape (windows, channels)."""
        signal = windows.signal
        time_statistics = _compute_time_statistics(signal)
        return time_statistics | _compute_spectrum_statistics(signal, windows.sample_rate)


def _compute_time_statistics(signal: np.ndarray) -> dict[str, np.ndarray]:
    mean, variance, skewness, kurtosis = dsp.compute_moments(signal)
    rms = np.sqrt(variance + mean**2)
    magnitude = np.abs(signal)
    mean_abs = magnitude.mean(axis=-1).astype(float)
    root_amplitude = np.sqrt(magnitude).mean(axis=-1).astype(float) ** 2
    maximum = signal.max(axis=-1).astype(float)
    minimum = signal.min(axis=-1).astype(float)
    peak = np.maximum(maximum, -minimum)
    is_above_mean = signal > mean[..., None].astype(signal.dtype)
    crossing_count = np.count_nonzero(np.diff(is_above_mean), axis=-1)
    difference = np.diff(signal)
    difference_power = dsp.compute_mean_product(difference, difference)
    return {
        "mean": mean,
        "std": np.sqrt(variance),
        "variance": variance,
        "rms": rms,
        "mean-square": rms**2,
        "mean-abs": mean_abs,
        "root-amplitude": root_amplitude,
        "max": maximum,
        "min": minimum,
        "peak": peak,
        "peak-to-peak": maximum - minimum,
        "skewness": skewness,
        "kurtosis": kurtosis,
        "crest": dsp.divide_or_zero(peak, rms),
        "shape": dsp.divide_or_zero(rms, mean_abs),
        "impulse": dsp.divide_or_zero(peak, mean_abs),
        "clearance": dsp.divide_or_zero(peak, root_amplitude),
        "crossing-rate": crossing_count / difference.shape[-1],
        "mobility": np.sqrt(dsp.divide_or_zero(difference_power, variance)),
    }


def _compute_spectrum_statistics(signal: np.ndarray, sample_rate: float) -> dict[str, np.ndarray]:
    window_length = signal.shape[-1]
    amplitude = np.abs(dsp.compute_rfft(dsp.remove_mean(signal))[..., 1:]).astype(float)
    amplitude *= 2 / window_length
    bin_count = amplitude.shape[-1]
    frequencies = np.arange(1, bin_count + 1) * (sample_rate / window_length)
    amplitude_moments = dsp.compute_moments(amplitude)

    # The normalized spectrum is a distribution over frequency; m1 to m4 are its raw moments.
    weights = dsp.divide_or_zero(amplitude, amplitude.sum(axis=-1, keepdims=True))
    log_weights = np.log(weights.astype(np.float32) + dsp.EPSILON)
    m1, m2, m3, m4 = (np.vecdot(weights, frequencies**order) for order in (1, 2, 3, 4))
    frequency_std = np.sqrt(np.maximum(m2 - m1**2, 0))
    third_central_moment = m3 - 3 * m1 * m2 + 2 * m1**3
    fourth_central_moment = m4 - 4 * m1 * m3 + 6 * m1**2 * m2 - 3 * m1**4
    return {
        "spectrum-mean": amplitude_moments.mean,
        "spectrum-variance": amplitude_moments.variance,
        "spectrum-skewness": amplitude_moments.skewness,
        "spectrum-kurtosis": amplitude_moments.kurtosis,
        "spectrum-peak": amplitude.max(axis=-1),
        "peak-frequency": frequencies[amplitude.argmax(axis=-1)],
        "centroid": m1,
        "std-frequency": frequency_std,
        "rms-frequency": np.sqrt(m2),
        "crossing-frequency": np.sqrt(dsp.divide_or_zero(m4, m2)),
        "regularity": dsp.divide_or_zero(m2, np.sqrt(m4)),
        "variation": dsp.divide_or_zero(frequency_std, m1),
        "frequency-skewness": dsp.divide_or_zero(third_central_moment, frequency_std**3),
        "frequency-kurtosis": dsp.divide_or_zero(fourth_central_moment, frequency_std**4),
        "entropy": -np.vecdot(weights, log_weights) / np.log(bin_count),
        "flatness": np.exp(log_weights.mean(axis=-1, dtype=float)) * bin_count,
    }
