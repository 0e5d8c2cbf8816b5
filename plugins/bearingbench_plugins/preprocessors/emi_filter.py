"""Removal of the interference of a variable-frequency drive (AADI-AD, section 2.1).

Both of the paper's filters run forward and backward, so together they multiply the spectrum by
a real gain. That gain is applied by overlap-save FFT convolution, with margins that are longer
than the impulse response.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar

import numpy as np

import bearingbench as bb
from bearingbench_plugins.common import dsp
from bearingbench_plugins.common.state import ExplicitState

_WELCH_SEGMENT_LENGTH = 16_384
_BLOCK_LENGTH = 32_768
_BATCH_SAMPLES = 1 << 19
_DECAY_TIME_CONSTANTS = 14  # until an impulse response is below the resolution of float32


@bb.preprocessor("emi-filter", on="records", deterministic=True, cacheable=True)
@dataclass
class EmiFilter(ExplicitState):
    """Notch out a drive's fundamental, high-pass, and interpolate over its harmonics.

    Attributes:
        fundamental_hz: The nominal switching frequency of the drive.
        search_hz: How far from `fundamental_hz` the actual fundamental is searched for.
        peak_ratio: The ratio of peak to median power above which a peak is the fundamental.
        q: The quality factor of the notch filter.
        highpass_hz: The cutoff of the fourth-order Butterworth high-pass filter.
        harmonics: The highest harmonic that is interpolated over.
        half_width_hz: The half-width of the interpolated band; it grows with the harmonic.
        max_half_width_hz: The upper limit of that half-width.
        reference_hz: The width of the reference band on each side of an interpolated band.
        taper: The tapered fraction of the Tukey window.
        emi: Whether to apply the notch filter and the interpolation.
        highpass: Whether to apply the high-pass filter.
    """

    fundamental_hz: float = 15_000.0
    search_hz: float = 500.0
    peak_ratio: float = 5.0
    q: float = 30.0
    highpass_hz: float = 20_000.0
    harmonics: int = 8
    half_width_hz: float = 400.0
    max_half_width_hz: float = 3000.0
    reference_hz: float = 500.0
    taper: float = 0.02
    emi: bool = True
    highpass: bool = True

    check_parameters: ClassVar = {"fundamental_hz": 3000, "highpass_hz": 4000}
    state_version = 1

    def transform(self, signal: bb.Signal) -> bb.Signal:
        """Return `signal` detrended and filtered, as float32 of shape (channels, samples)."""
        self._validate_frequencies(signal.sample_rate)
        filtered = np.empty(signal.samples.shape, np.float32)
        for samples, output in zip(signal.samples, filtered, strict=True):
            _remove_linear_trend(samples, output)
            fundamental_hz = self.find_fundamental(output, signal.sample_rate) if self.emi else None
            if self.emi or self.highpass:
                self._apply_filters(output, signal.sample_rate, fundamental_hz)
            if fundamental_hz:
                self._suppress_harmonics(output, signal, fundamental_hz)
        return bb.Signal(filtered, signal.sample_rate, signal.window)

    def find_fundamental(self, samples: np.ndarray, sample_rate: float) -> float:
        """Return the frequency in Hz of the Welch spectrum's peak near `fundamental_hz`.

        If no peak exceeds `peak_ratio`, the result is `fundamental_hz`.

        Args:
            samples: One channel, of shape (samples,).
            sample_rate: In Hz.
        """
        segment_length = min(_WELCH_SEGMENT_LENGTH, len(samples))
        hop = segment_length // 2
        frequencies = np.fft.rfftfreq(segment_length, 1 / sample_rate)
        max_distance_hz = self.search_hz + frequencies[1] / 2
        search_bins = np.flatnonzero(np.abs(frequencies - self.fundamental_hz) <= max_distance_hz)
        power = np.zeros(len(search_bins))
        for start in range(0, len(samples) - segment_length + 1, _BATCH_SAMPLES):
            batch = samples[start : start + _BATCH_SAMPLES + hop]
            spectra = dsp.compute_stft(batch, segment_length, hop)
            power += dsp.compute_power(spectra[:, search_bins]).sum(axis=0)
        if power.max() > self.peak_ratio * np.median(power):
            return float(frequencies[search_bins[power.argmax()]])
        return self.fundamental_hz

    def _validate_frequencies(self, sample_rate: float) -> None:
        for name, is_used in (("fundamental_hz", self.emi), ("highpass_hz", self.highpass)):
            frequency_hz = getattr(self, name)
            if is_used and not 0 < frequency_hz < sample_rate / 2:
                raise bb.Unsuitable(
                    f"emi-filter: {name} = {frequency_hz:g} is not below the Nyquist "
                    f"frequency of {sample_rate / 2:g} Hz"
                )

    def _apply_filters(
        self, samples: np.ndarray, sample_rate: float, fundamental_hz: float | None
    ) -> None:
        """Apply the notch and the high-pass filter to `samples`, in place."""
        from scipy import fft

        # In cycles per sample; 0 disables a filter.
        notch = fundamental_hz / sample_rate if fundamental_hz else 0.0
        cutoff = self.highpass_hz / sample_rate if self.highpass else 0.0

        notch_decay_rate = np.pi * notch / self.q or 1
        highpass_decay_rate = 2 * min(cutoff, 0.5 - cutoff) or 1
        margin = int(_DECAY_TIME_CONSTANTS / min(notch_decay_rate, highpass_decay_rate)) + 1
        min_fft_length = min(max(_BLOCK_LENGTH, 8 * margin), len(samples) + 2 * margin)
        fft_length = fft.next_fast_len(min_fft_length, real=True)
        hop = fft_length - 2 * margin
        gain = _compute_filter_gain(fft_length, notch, self.q, cutoff)

        end_padding = margin + -len(samples) % hop
        padded = np.pad(samples, (margin, end_padding), "reflect", reflect_type="odd")
        blocks = np.lib.stride_tricks.sliding_window_view(padded, fft_length)[::hop]
        for rows in _iterate_batches(*blocks.shape):
            spectrum = fft.rfft(blocks[rows])
            spectrum *= gain
            filtered = fft.irfft(spectrum, fft_length, overwrite_x=True)[:, margin:-margin]
            for block_index, block in enumerate(filtered, start=rows.start):
                start = block_index * hop
                samples[start : start + hop] = block[: len(samples) - start]

    def _suppress_harmonics(
        self, samples: np.ndarray, signal: bb.Signal, fundamental_hz: float
    ) -> None:
        """Interpolate over the harmonics in each window of `samples`, in place."""
        window_count, remainder = divmod(len(samples), signal.window)
        windows = samples[: window_count * signal.window].reshape(window_count, signal.window)
        # Overlapping windows include the samples after the last complete window.
        if remainder:
            last_window = samples[None, -signal.window :]
            last_window = self._interpolate_bands(last_window, signal.sample_rate, fundamental_hz)
            samples[-remainder:] = last_window[0, -remainder:]
        for rows in _iterate_batches(*windows.shape):
            batch = windows[rows]
            batch[:] = self._interpolate_bands(batch, signal.sample_rate, fundamental_hz)

    def _interpolate_bands(
        self, windows: np.ndarray, sample_rate: float, fundamental_hz: float
    ) -> np.ndarray:
        """Return `windows`, of shape (windows, samples), without the drive's harmonics.

        The magnitudes in each harmonic's band become a line between the median magnitudes of its
        two reference bands. The phases are kept.
        """
        from scipy import fft

        window_length = windows.shape[1]
        spectrum = fft.rfft(windows * _make_tukey_window(window_length, self.taper))
        bins_per_hz = window_length / sample_rate
        bin_count = spectrum.shape[1]
        for harmonic in range(2, self.harmonics + 1):
            centre_hz = harmonic * fundamental_hz
            if centre_hz >= sample_rate / 2:
                break
            width_factor = 1 + 1.5 * (harmonic - 1)
            inner_hz = min(self.half_width_hz * width_factor, self.max_half_width_hz)
            outer_hz = inner_hz + max(self.reference_hz, 2 / bins_per_hz)
            reference_start = max(0, int((centre_hz - outer_hz) * bins_per_hz) + 1)
            band_start = max(0, int(np.ceil((centre_hz - inner_hz) * bins_per_hz)))
            band_stop = min(bin_count, int((centre_hz + inner_hz) * bins_per_hz) + 1)
            reference_stop = min(bin_count, int(np.ceil((centre_hz + outer_hz) * bins_per_hz)))

            below = spectrum[:, reference_start:band_start]
            above = spectrum[:, band_stop:reference_stop]
            medians = [
                np.median(np.abs(reference), axis=1, keepdims=True)
                for reference in (below, above)
                if reference.size
            ]
            if not medians:
                raise bb.Unsuitable(
                    f"emi-filter: the band of ±{inner_hz:g} Hz around harmonic {harmonic} covers "
                    "the whole spectrum. Lower half_width_hz or max_half_width_hz"
                )
            ramp = np.linspace(0, 1, band_stop - band_start, dtype=np.float32)
            magnitudes = medians[0] + (medians[-1] - medians[0]) * ramp
            band = spectrum[:, band_start:band_stop]
            band *= dsp.divide_or_zero(magnitudes, np.abs(band))
        return np.asarray(fft.irfft(spectrum, window_length, overwrite_x=True))


def _iterate_batches(row_count: int, row_length: int) -> Iterator[slice]:
    batch_size = max(4, _BATCH_SAMPLES // row_length // 4 * 4)  # the FFT vectorizes over four rows
    return (slice(start, start + batch_size) for start in range(0, row_count, batch_size))


def _remove_linear_trend(samples: np.ndarray, output: np.ndarray) -> None:
    """Write `samples` minus their least-squares line to `output`, in cache-sized blocks."""
    sample_count = len(samples)
    midpoint = (sample_count - 1) / 2
    ramp = np.arange(_BLOCK_LENGTH, dtype=np.float32)
    block_starts = range(0, sample_count, _BLOCK_LENGTH)
    total = first_moment = 0.0
    for start in block_starts:
        block = samples[start : start + _BLOCK_LENGTH]
        block_sum = float(block.sum())
        total += block_sum
        first_moment += float(block @ ramp[: len(block)]) + (start - midpoint) * block_sum
    slope = first_moment / (sample_count * (sample_count**2 - 1) / 12)
    block_trend = ramp * np.float32(slope)
    for start in block_starts:
        block = output[start : start + _BLOCK_LENGTH]
        np.subtract(samples[start : start + _BLOCK_LENGTH], block_trend[: len(block)], out=block)
        block -= np.float32(total / sample_count + slope * (start - midpoint))


@lru_cache(maxsize=16)
def _compute_filter_gain(fft_length: int, notch: float, q: float, cutoff: float) -> np.ndarray:
    """Return |H|^2 of the notch and the Butterworth filter, for frequencies per sample."""
    omega = 2 * np.pi * np.fft.rfftfreq(fft_length)
    gain = np.ones(len(omega))
    if notch:
        numerator = (np.cos(omega) - np.cos(2 * np.pi * notch)) ** 2
        gain *= numerator / (numerator + (np.tan(np.pi * notch / q) * np.sin(omega)) ** 2)
    if cutoff:
        numerator = np.tan(omega / 2) ** 8
        gain *= numerator / (numerator + np.tan(np.pi * cutoff) ** 8)
    return gain.astype(np.float32)


@lru_cache(maxsize=4)
def _make_tukey_window(length: int, taper: float) -> np.ndarray:
    edge_distance = np.minimum(np.arange(length), np.arange(length)[::-1]) / (length - 1)
    ramp = np.minimum(2 * edge_distance / taper, 1) if taper else np.ones(length)
    return np.asarray((1 - np.cos(np.pi * ramp)) / 2, np.float32)
