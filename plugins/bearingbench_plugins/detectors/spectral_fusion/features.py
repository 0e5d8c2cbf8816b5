"""The measurements of a window. They need no training."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

import bearingbench as bb
from bearingbench_plugins.common import dsp
from bearingbench_plugins.detectors.parameters import require_window_length
from bearingbench_plugins.detectors.spectral_fusion.levels import (
    BAND_COUNT,
    FramePower,
    measure_bin_power,
)
from bearingbench_plugins.detectors.spectral_fusion.periodicity import (
    ENVELOPE_BAND_COUNT,
    Candidates,
    EnvelopeAnalyzer,
)

_MIN_WINDOW_LENGTH = 512
_TAPER_FRACTION = 0.5
_BATCH_BYTES = 1 << 19


class Features(NamedTuple):
    """The measurements of some windows. The field names are stored in model files.

    Attributes:
        bands: In dB, as (windows, 2, channels, bands): without spikes, and without tones.
        level: The same two estimates over all bands, as (windows, 2, channels).
        impulsiveness: The mean frame power over the median in dB, as (windows, channels).
        periodicity: In natural log units, as (windows, channels, envelope bands, candidates).
    """

    bands: np.ndarray
    level: np.ndarray
    impulsiveness: np.ndarray
    periodicity: np.ndarray


def extract_features(windows: bb.Windows) -> tuple[Features, Candidates]:
    """Return the features of `windows`, and the candidates that their periodicity refers to."""
    batches = []
    for batch in windows.batches(_BATCH_BYTES):
        signal = batch.signal
        extractor = _create_extractor(signal.shape[-1], windows.sample_rate)
        has_speed = batch.shaft_hz is not None
        candidates = extractor.envelope_analyzer.list_candidates(has_speed, batch.fault_orders)
        batches.append(extractor.measure_signal(signal, candidates, batch.shaft_hz))
    if len(batches) == 1:
        return batches[0], candidates
    return Features(*map(np.concatenate, zip(*batches, strict=True))), candidates


class _FeatureExtractor:
    """Samples beyond the longest FFT length that is fast and gives equal bands are not used."""

    def __init__(self, window_length: int, sample_rate: float) -> None:
        from scipy import fft

        require_window_length(window_length, _MIN_WINDOW_LENGTH)
        band_width = fft.prev_fast_len(window_length // (2 * BAND_COUNT), real=True)
        self._length = 2 * BAND_COUNT * band_width
        self._taper = dsp.compute_tukey(np.arange(self._length) / self._length, _TAPER_FRACTION)
        self._frame_power = FramePower(self._length, sample_rate)
        envelope_taper = self._taper[:: 2 * ENVELOPE_BAND_COUNT].copy()
        self.envelope_analyzer = EnvelopeAnalyzer(self._length / sample_rate, envelope_taper)

    def measure_signal(
        self, signal: np.ndarray, candidates: Candidates, shaft_hz: np.ndarray | None
    ) -> Features:
        signal = dsp.remove_mean(signal[..., : self._length]).astype(np.float32, copy=False)
        frame_mean, frame_median = self._frame_power.measure_bands(signal)
        signal *= self._taper
        spectrum = dsp.compute_rfft(signal)[..., 1:]
        bin_mean = measure_bin_power(spectrum)
        # The level uses the mean over frames, since the median omits the power of impacts.
        power = np.array([frame_mean, bin_mean, frame_median, bin_mean]).swapaxes(0, 1)
        total_db = dsp.convert_to_db(power.sum(axis=-1))
        return Features(
            bands=dsp.convert_to_db(power[:, 2:]),
            level=total_db[:, :2],
            impulsiveness=total_db[:, 0] - total_db[:, 2],
            periodicity=self.envelope_analyzer.measure_periodicity(spectrum, candidates, shaft_hz),
        )


_create_extractor = lru_cache(maxsize=4)(_FeatureExtractor)
