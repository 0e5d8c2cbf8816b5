"""A window's levels and envelopes in each band, without its tones and its strongest segment."""

import numpy as np

from bearingbench_plugins.common import dsp
from bearingbench_plugins.detectors.parameters import require_window_length

_HALF_BAND_COUNT = 16  # each band spans two of these, so it overlaps the next by half
BAND_COUNT = _HALF_BAND_COUNT - 1
_MIN_WINDOW_LENGTH = 512
_TAPER_FRACTION = 0.15  # of a window, at its ends; it keeps a tone within a few bins
# A bin is a tone if its power exceeds `_TONE_RATIO` times the `_TONE_RANK`-th highest of its block.
_MAX_BLOCK_BINS, _TONE_RANK, _TONE_RATIO = 80, 6, 5.0
_LEAKAGE_BINS = 5  # on each side of a tone
_SEGMENT_COUNT, _EXCLUDED_SEGMENT_COUNT = 32, 2
_ENVELOPE_CLIP = 12.0  # times the median


class FilterBank:
    """Overlapping bands, for windows of `window_length` samples.

    Attributes:
        window_length: The number of samples in a window.
        band_width: The number of frequency bins in a band, and of points in its envelope.
        noise_spectrum: The envelope spectrum of white noise in a band, by bin, with a mean of 1.
    """

    def __init__(self, window_length: int) -> None:
        from scipy import fft

        require_window_length(window_length, _MIN_WINDOW_LENGTH)
        self.window_length = window_length
        min_half_width = -(-window_length // (2 * _HALF_BAND_COUNT))
        self.band_width = 2 * fft.next_fast_len(min_half_width, real=True)
        self._fft_length = _HALF_BAND_COUNT * self.band_width
        self._block_bins = max(
            size for size in range(1, _MAX_BLOCK_BINS + 1) if self._fft_length // 2 % size == 0
        )
        self._time_taper = dsp.compute_tukey(
            np.arange(window_length) / window_length, _TAPER_FRACTION
        )
        self._band_taper = np.sqrt(dsp.make_hann_window(self.band_width))
        envelope_times = np.arange(self.band_width) * _HALF_BAND_COUNT / window_length
        self._stationary_envelope = dsp.compute_tukey(envelope_times, _TAPER_FRACTION) ** 2
        self._stationary_envelope /= self._stationary_envelope.sum()
        self._signal_segment_starts = _compute_segment_starts(window_length)
        self._envelope_segment_starts = _compute_segment_starts(self.band_width)
        # Column j sums all segments but `_EXCLUDED_SEGMENT_COUNT` adjacent ones, from the j-th on.
        segments = np.arange(_SEGMENT_COUNT)
        circular_distance = np.subtract.outer(segments, segments) % _SEGMENT_COUNT
        self._exclusion_matrix = (circular_distance >= _EXCLUDED_SEGMENT_COUNT).astype(np.float32)
        noise_spectrum = fft.ifft(dsp.compute_power(fft.fft(self._band_taper**2))).real
        self.noise_spectrum = noise_spectrum / noise_spectrum.mean()

    def measure_bands(self, signal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the levels and the envelopes of `signal` (windows, channels, samples).

        The levels are (windows, 1 + channels x bands) in dB: the broadband level, then each
        channel's bands. The envelopes are (windows, bands, points), summed over channels and
        without their stationary part.
        """
        from scipy import fft

        signal = dsp.remove_mean(signal)
        spectrum = fft.rfft(signal * self._time_taper, self._fft_length)[..., 1:]
        spectrum = _suppress_tones(spectrum, self._block_bins)
        half_bands = spectrum.reshape(*spectrum.shape[:2], _HALF_BAND_COUNT, -1)
        bands = np.concatenate([half_bands[:, :, :-1], half_bands[:, :, 1:]], axis=-1)
        bands *= self._band_taper
        envelopes = dsp.compute_power(fft.ifft(bands, overwrite_x=True))

        broadband_power = np.square(signal).sum(axis=1)
        band_power = envelopes.reshape(len(signal), -1, self.band_width)
        broadband_energy = np.add.reduceat(broadband_power, self._signal_segment_starts, axis=-1)
        band_energy = np.add.reduceat(band_power, self._envelope_segment_starts, axis=-1)
        segment_energy = np.concatenate([broadband_energy[:, None], band_energy], axis=1)
        # Exclude the strongest segment. A fault has more than one impact in a window.
        trimmed_energy = (segment_energy @ self._exclusion_matrix).min(axis=-1)
        levels = dsp.convert_to_db(trimmed_energy)

        median = np.sort(envelopes)[..., self.band_width // 2, None] + dsp.EPSILON
        envelopes = (np.minimum(envelopes, _ENVELOPE_CLIP * median) / median).sum(axis=1)
        return levels, envelopes - envelopes.sum(axis=-1, keepdims=True) * self._stationary_envelope


def _compute_segment_starts(length: int) -> np.ndarray:
    return np.arange(_SEGMENT_COUNT) * length // _SEGMENT_COUNT


def _suppress_tones(spectrum: np.ndarray, block_bins: int) -> np.ndarray:
    """Attenuate isolated peaks to their block's median. Impacts give many peaks, which remain."""
    blocks = spectrum.reshape(-1, block_bins)
    power = dsp.compute_power(blocks)
    sorted_power = np.sort(power)
    tone_indices = np.flatnonzero(power > _TONE_RATIO * sorted_power[:, -_TONE_RANK, None])
    if len(tone_indices):
        bin_count = spectrum.shape[-1]
        rows, tone_bins = np.divmod(tone_indices[:, None], bin_count)
        offsets = np.arange(-_LEAKAGE_BINS, _LEAKAGE_BINS + 1)
        indices = rows * bin_count + np.clip(tone_bins + offsets, 0, bin_count - 1)
        noise_floor = sorted_power[indices // block_bins, block_bins // 2]
        power_gain = np.minimum(noise_floor / (power.flat[indices] + dsp.EPSILON), 1)
        blocks.flat[indices] *= np.sqrt(power_gain)
    return blocks.reshape(spectrum.shape)
