"""drift-guard: alarms on a level rise in several bands, or on a new periodicity in the envelope.

Healthy bearings run in, drift and produce isolated impulses. So a decrease never counts, isolated
impulses are trimmed, and each limit has a margin that grows with the drift during training.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import bearingbench as bb
from bearingbench_plugins.common import dsp
from bearingbench_plugins.common.state import ExplicitState, State
from bearingbench_plugins.detectors.operating_points import (
    group_by_operating_point,
    interpolate_limits,
)
from bearingbench_plugins.detectors.parameters import require_window_length

_BAND_COUNT = 16
_HOPS_PER_WINDOW = 20
_TRIMMED_FRACTION = 0.25  # of each band's frames, those with the most power
_CARRIER_WIDTHS = 8  # in the whole frequency range
_ENVELOPE_CLIP = 8  # times the median
_MIN_FUNDAMENTAL_BIN = 7
_MIN_WINDOW_LENGTH = 576  # a shorter window's envelope spectrum ends below that bin's harmonic


@bb.detector("drift-guard", needs="signal", deterministic=True, cacheable=True)
@dataclass
class DriftGuard(ExplicitState):
    """A rise in several bands, or a new periodicity, beyond the drift seen in training.

    Attributes:
        margin_db: The smallest margin of a band's limit over its training median.
        spreads: The margin's other term, in standard deviations of the training values.
        agreeing: The fraction of the bands that must exceed their limits.
        rhythm_margin_db: The smallest margin of a periodicity's limit over its training median.
    """

    margin_db: float = 1.5
    spreads: float = 3.5
    agreeing: float = 0.1
    rhythm_margin_db: float = 3.5

    state_version = 1

    def fit(self, train: bb.Windows) -> None:
        """Learn the baseline and the limits of each operating point in `train`."""
        levels, periodicity = _compute_features(train)
        groups = group_by_operating_point(train)
        shaft_hz = np.full(len(train), np.nan) if train.shaft_hz is None else train.shaft_hz
        self._shaft_hz = np.array([float(np.median(shaft_hz[rows])) for rows in groups])
        self._baseline_levels = np.array([np.median(levels[rows], axis=0) for rows in groups])
        self._level_limits = np.array(
            [self._compute_limits(levels[rows], self.margin_db) for rows in groups]
        )
        self._periodicity_limits = np.array(
            [self._compute_limits(periodicity[rows], self.rhythm_margin_db) for rows in groups]
        )

    def score(self, windows: bb.Windows) -> np.ndarray:
        """Return the dB by which each of `windows` exceeds its limits, or 0 within them."""
        levels, periodicity = _compute_features(windows)
        if windows.shaft_hz is None or np.isnan(self._shaft_hz).any():
            nearest = np.abs(levels[:, None] - self._baseline_levels).sum(axis=2).argmin(axis=1)
            level_limits = self._level_limits[nearest]
            periodicity_limits = self._periodicity_limits[nearest]
        else:
            level_limits = interpolate_limits(windows.shaft_hz, self._shaft_hz, self._level_limits)
            periodicity_limits = interpolate_limits(
                windows.shaft_hz, self._shaft_hz, self._periodicity_limits
            )
        band_count = levels.shape[1]
        agreeing_count = min(band_count, max(1, round(self.agreeing * band_count)))
        level_excess = np.sort(levels - level_limits, axis=1)[:, -agreeing_count]
        periodicity_excess = (periodicity - periodicity_limits).max(axis=1)
        return np.asarray(np.maximum(np.maximum(level_excess, periodicity_excess), 0))

    def _compute_limits(self, values: np.ndarray, margin_db: float) -> np.ndarray:
        """Only drift above the median widens a limit, since a decrease never alarms."""
        median, upper_quartile = np.percentile(values, [50, 75], axis=0)
        std = (upper_quartile - median) / 0.6745  # for Gaussian values
        return np.asarray(median + np.hypot(margin_db, self.spreads * std))

    def _get_fitted_state(self) -> State:
        return {
            "shaft_hz": self._shaft_hz,
            "baseline_levels": self._baseline_levels,
            "level_limits": self._level_limits,
            "periodicity_limits": self._periodicity_limits,
        }

    def _set_fitted_state(self, state: State) -> None:
        self._shaft_hz = state["shaft_hz"]
        self._baseline_levels = state["baseline_levels"]
        self._level_limits = state["level_limits"]
        self._periodicity_limits = state["periodicity_limits"]


def _compute_features(windows: bb.Windows) -> tuple[np.ndarray, np.ndarray]:
    """Return the levels (windows, channels x bands) and periodicities (windows, carriers) in dB."""
    require_window_length(windows[:1].signal.shape[-1], _MIN_WINDOW_LENGTH)
    band_power, periodicity = [], []
    for batch in windows.batches():
        signal = dsp.remove_mean(batch.signal)
        band_power.append(_compute_trimmed_band_power(signal).reshape(len(batch), -1))
        periodicity.append(_compute_periodicity(signal))
    return (
        10 * np.log10(np.vstack(band_power) + dsp.EPSILON),
        10 * np.log10(np.vstack(periodicity) + dsp.EPSILON),
    )


def _compute_trimmed_band_power(signal: np.ndarray) -> np.ndarray:
    """Return each band's power without its strongest frames. A fault raises the rest too."""
    hop_length = signal.shape[-1] // _HOPS_PER_WINDOW
    power = dsp.compute_power(dsp.compute_stft(signal, 2 * hop_length, hop_length))
    band_power = dsp.sum_bands(power[..., 1:], _BAND_COUNT)
    frame_count = round(band_power.shape[-2] * (1 - _TRIMMED_FRACTION))
    return np.asarray(np.sort(band_power, axis=-2)[..., :frame_count, :].mean(axis=-2))


def _compute_periodicity(signal: np.ndarray) -> np.ndarray:
    """Return, per carrier band, the strongest envelope line plus its harmonic, over the floor."""
    spectrum = dsp.compute_rfft(signal)[..., 1:]
    width = spectrum.shape[-1] // _CARRIER_WIDTHS
    # The carrier bands overlap by half, so that no resonance is split between two.
    carriers = sliding_window_view(spectrum, width, axis=-1)[..., :: width // 2, :]
    envelope = dsp.compute_squared_envelope(carriers, 2 * width)
    envelope = dsp.divide_or_zero(envelope, _compute_median(envelope[..., ::2]))
    envelope = np.minimum(envelope, _ENVELOPE_CLIP)
    lines = dsp.compute_power(dsp.compute_rfft(envelope))[..., : width * 2 // 3]
    line_count = lines.shape[-1]
    lines /= 1 - np.arange(line_count, dtype=np.float32) / width  # now flat for white noise
    noise_floor = np.maximum(
        _compute_median(lines[..., 4 : line_count // 2]), _compute_median(lines[..., 4:])
    )
    lines = dsp.divide_or_zero(lines, noise_floor).mean(axis=1)  # a fault modulates every channel
    harmonic_bins = np.arange(2 * _MIN_FUNDAMENTAL_BIN, 2 * (line_count - 1) // 3)
    fundamental_bins = np.rint(harmonic_bins / 2).astype(int)
    pair_power = lines[..., fundamental_bins] + lines[..., harmonic_bins]
    return np.asarray(pair_power.max(axis=-1), float)


def _compute_median(values: np.ndarray) -> np.ndarray:
    """Sorting short rows is several times faster than `np.median`."""
    return np.sort(values, axis=-1)[..., values.shape[-1] // 2, None]
