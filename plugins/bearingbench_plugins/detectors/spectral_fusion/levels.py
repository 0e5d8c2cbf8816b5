"""Two estimates of each band's power: one that ignores spikes, and one that ignores tones."""

import numpy as np

from bearingbench_plugins.common import dsp

BAND_COUNT = 16
_FRAME_SECONDS = 0.01
_SPIKE_FRAME_FRACTION = 0.1  # one spike per 0.1 s covers 2 of 20 half-overlapping frames
_TONE_BIN_COUNT = 16  # the main lobe and the near side lobes of one tapered tone


class FramePower:
    """The power of each band over short frames, for `window_length` samples at `sample_rate` Hz."""

    def __init__(self, window_length: int, sample_rate: float) -> None:
        from scipy import fft

        frame_length = min(_FRAME_SECONDS * sample_rate, window_length / 4)
        band_width = fft.prev_fast_len(max(1, round(frame_length / 2 / BAND_COUNT)), real=True)
        self._hop_length = BAND_COUNT * band_width
        self._taper = dsp.make_hann_window(2 * self._hop_length)
        self._band_matrix = np.eye(BAND_COUNT, dtype=np.float32).repeat(band_width, axis=1)

    def measure_bands(self, signal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean without the highest frames, and the median, as (..., bands) each.

        Args:
            signal: An array of (..., samples).
        """
        # These are the frames of `dsp.compute_stft`, with less overhead per call.
        length = signal.shape[-1] - signal.shape[-1] % self._hop_length
        halves = signal[..., :length].reshape(*signal.shape[:-1], -1, self._hop_length)
        frames = np.concatenate([halves[..., :-1, :], halves[..., 1:, :]], axis=-1)
        frames *= self._taper
        power = self._band_matrix @ dsp.compute_power(dsp.compute_rfft(frames))[..., 1:].mT
        power.sort()
        frame_count = power.shape[-1]
        kept_count = int((1 - _SPIKE_FRAME_FRACTION) * frame_count)
        return power[..., :kept_count].sum(axis=-1) / kept_count, power[..., frame_count // 2]


def measure_bin_power(spectrum: np.ndarray) -> np.ndarray:
    """Return each band's mean power without its highest bins, as (..., bands).

    Args:
        spectrum: A complex array of (..., bins), where `BAND_COUNT` divides the number of bins.
    """
    power = dsp.compute_power(spectrum).reshape(*spectrum.shape[:-1], BAND_COUNT, -1)
    kept_count = max(power.shape[-1] - _TONE_BIN_COUNT, power.shape[-1] // 2)
    power.partition(kept_count)
    return power[..., :kept_count].sum(axis=-1) / kept_count


def select_common_change(changes: np.ndarray) -> np.ndarray:
    """Return the change that both estimates show: the smaller one, or 0 if their signs differ.

    Args:
        changes: An array of (windows, 2 estimates, ...). The result has no second axis.
    """
    first, second = changes[:, 0], changes[:, 1]
    return np.minimum(np.maximum(np.minimum(first, second), 0), np.maximum(first, second))
