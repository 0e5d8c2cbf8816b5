"""The indicators, their tolerances and their fusion. See docs/methods/spectral-fusion.md."""

import copy
import math
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

import bearingbench as bb
from bearingbench_plugins.common.state import ExplicitState, State
from bearingbench_plugins.detectors.parameters import require_non_negative, require_positive
from bearingbench_plugins.detectors.spectral_fusion.baseline import Baseline
from bearingbench_plugins.detectors.spectral_fusion.features import Features, extract_features
from bearingbench_plugins.detectors.spectral_fusion.levels import BAND_COUNT, select_common_change
from bearingbench_plugins.detectors.spectral_fusion.periodicity import Candidates
from bearingbench_plugins.detectors.spectral_fusion.scatter import OperatingPoints

Indicator = Literal["periodicity", "spectrum", "level", "impulsiveness"]
MetadataField = Literal["condition", "shaft_hz", "fault_orders"]

_SEARCH_FACTOR = 1.25  # the healthy maximum over a range of candidates, over that at fault orders
_MIN_NOISE_DB = 0.05
_DB_PER_LOG_UNIT = 10 / math.log(10)


@bb.detector("spectral-fusion", needs="signal", deterministic=True, cacheable=True)
@dataclass
class SpectralFusion(ExplicitState):
    """Envelope periodicity, band levels and impulsiveness, scaled by the machine's own scatter.

    Attributes:
        indicators: The indicators to fuse. `periodicity` alone is specific to bearing faults.
        periodicity_tolerance: The minimum tolerance of `periodicity`, in natural log units.
        level_tolerance_db: The minimum tolerance of `level` and `impulsiveness`.
        noise_factor: Each indicator's tolerance covers this many of its standard deviations.
        drift_factor: A band's tolerance is its noise plus this many times its drift.
        steady_drift_db: Below this RMS drift over bands, `drift_factor` falls in proportion.
        small_sample_size: The degrees of freedom at which a band's tolerance is doubled.
        decrease_weight: The weight of a band's decrease, relative to an increase.
        gain_tolerance_db: `spectrum` ignores a change of all of a channel's bands up to this size.
        speed_exponent: Off a training speed, amplitudes may change with this power of the speed.
        ignore: The metadata that is treated as unknown.
    """

    indicators: tuple[Indicator, ...] = get_args(Indicator)
    periodicity_tolerance: float = 1.2
    level_tolerance_db: float = 2.5
    noise_factor: float = 4.0
    drift_factor: float = 4.0
    steady_drift_db: float = 0.3
    small_sample_size: float = 8.0
    decrease_weight: float = 0.5
    gain_tolerance_db: float = 1.0
    speed_exponent: float = 2.0
    ignore: tuple[MetadataField, ...] = ()

    boundary = 1.0
    state_version = 1

    def __post_init__(self) -> None:
        if not self.indicators:
            raise bb.InputError(
                f"indicators is empty: choose from {', '.join(get_args(Indicator))}"
            )
        require_positive(
            periodicity_tolerance=self.periodicity_tolerance,
            level_tolerance_db=self.level_tolerance_db,
        )
        require_non_negative(
            noise_factor=self.noise_factor,
            drift_factor=self.drift_factor,
            steady_drift_db=self.steady_drift_db,
            small_sample_size=self.small_sample_size,
            decrease_weight=self.decrease_weight,
            gain_tolerance_db=self.gain_tolerance_db,
            speed_exponent=self.speed_exponent,
        )

    def fit(self, train: bb.Windows) -> None:
        """Learn each operating point's reference, and the tolerances, from the healthy `train`."""
        train = self._remove_ignored_metadata(train)
        points = OperatingPoints(train)
        features, candidates = extract_features(train)
        self._baseline = Baseline(
            references=Features(*map(points.compute_medians, features)),
            shaft_hz=None if train.shaft_hz is None else points.compute_medians(train.shaft_hz),
            candidates=candidates.values,
            tolerances=self._estimate_tolerances(features, candidates, points),
        )
        # An RMS over bands varies little unless their noise is correlated, as under varying load.
        ratios = self._compute_ratios(features, candidates, train.shaft_hz)
        spectrum = _reduce_ratios("spectrum", ratios["spectrum"])
        upper_limit = np.median(spectrum) + self.noise_factor * spectrum.std()
        self._baseline.spectrum_scale = max(1.0, float(upper_limit))

    def score(self, windows: bb.Windows) -> np.ndarray:
        """Return the largest indicator of `windows` up to 1, plus every one's excess over 1."""
        windows = self._remove_ignored_metadata(windows)
        ratios = self._compute_ratios(*extract_features(windows), windows.shaft_hz)
        values = np.array([_reduce_ratios(name, ratios[name]) for name in self.indicators])
        # A maximum alone would hide a fault's growth once `periodicity` has saturated.
        return np.minimum(values.max(axis=0), 1) + np.maximum(values - 1, 0).sum(axis=0)

    def explain_score(self, window: bb.Windows) -> list[bb.Attribution]:
        """Return the indicators of the single `window`, largest first."""
        window = self._remove_ignored_metadata(window)
        features, candidates = extract_features(window)
        ratios = self._compute_ratios(features, candidates, window.shaft_hz)
        attributions = [
            _attribute_indicator(name, ratios[name], window, candidates) for name in self.indicators
        ]
        return sorted(attributions, key=lambda attribution: -attribution.value)

    def _remove_ignored_metadata(self, windows: bb.Windows) -> bb.Windows:
        if self.ignore:
            windows = copy.copy(windows)
            for name in self.ignore:
                setattr(windows, name, None)
        return windows

    def _estimate_tolerances(
        self, features: Features, candidates: Candidates, points: OperatingPoints
    ) -> Features:
        def estimate_tolerance(values: np.ndarray, minimum: float) -> np.ndarray:
            return np.maximum(minimum, self.noise_factor * points.estimate_noise(values))

        search_factor = 1 if candidates.fault_names else _SEARCH_FACTOR
        min_periodicity = search_factor * self.periodicity_tolerance
        return Features(
            bands=self._estimate_band_tolerances(features.bands[:, 0], points),
            level=estimate_tolerance(features.level[:, 0], self.level_tolerance_db),
            impulsiveness=estimate_tolerance(features.impulsiveness, self.level_tolerance_db),
            periodicity=estimate_tolerance(features.periodicity, min_periodicity),
        )

    def _estimate_band_tolerances(self, bands: np.ndarray, points: OperatingPoints) -> np.ndarray:
        """Return (channels, bands) in dB, for `bands` of (windows, channels, bands)."""
        noise = np.maximum(points.estimate_noise(bands), _MIN_NOISE_DB)
        drift = points.estimate_drift(bands)
        rms_drift = np.sqrt(np.mean(drift**2))
        # Shrink toward all bands: one that has been steady so far may drift later.
        drift = np.sqrt((drift**2 + rms_drift**2) / 2)
        if rms_drift < self.steady_drift_db:
            drift *= rms_drift / self.steady_drift_db
        uncertainty_factor = 1 + self.small_sample_size / points.degrees_of_freedom
        return uncertainty_factor * (noise + self.drift_factor * drift)

    def _compute_ratios(
        self, features: Features, candidates: Candidates, shaft_hz: np.ndarray | None
    ) -> dict[Indicator, np.ndarray]:
        """Return each change over its tolerance, as (windows, channels, bands, candidates).

        The last two axes have size 1 where an indicator has no bands or no candidates.
        """
        baseline = self._baseline
        changes, periodicity_tolerance, log_speed_ratio = baseline.compare_features(
            features, candidates, shaft_hz
        )
        tolerances = baseline.tolerances
        log_power_ratio = 2 * self.speed_exponent * log_speed_ratio[:, None]
        speed_db = _DB_PER_LOG_UNIT * log_power_ratio
        spectrum = self._compute_band_changes(changes.bands) / baseline.spectrum_scale
        spectrum /= tolerances.bands + np.abs(speed_db)[..., None]
        level = changes.level.min(axis=1) / (tolerances.level + np.maximum(speed_db, 0))
        periodicity_tolerance = periodicity_tolerance + np.abs(log_power_ratio)[..., None, None]
        return {
            "periodicity": changes.periodicity / periodicity_tolerance,
            "spectrum": spectrum[..., None],
            "level": level[..., None, None],
            "impulsiveness": (changes.impulsiveness / tolerances.impulsiveness)[..., None, None],
        }

    def _compute_band_changes(self, estimates_db: np.ndarray) -> np.ndarray:
        """Return (windows, channels, bands), from `estimates_db` (windows, 2, channels, bands)."""
        mean_db = select_common_change(estimates_db).sum(axis=-1, keepdims=True) / BAND_COUNT
        gain_db = np.minimum(np.maximum(mean_db, -self.gain_tolerance_db), self.gain_tolerance_db)
        changes_db = select_common_change(estimates_db - gain_db[:, None])
        return np.where(changes_db < 0, self.decrease_weight * changes_db, changes_db)

    def _get_fitted_state(self) -> State:
        return {"baseline": self._baseline.get_state()}

    def _set_fitted_state(self, state: State) -> None:
        self._baseline = Baseline.from_state(state["baseline"])


def _reduce_ratios(name: Indicator, ratios: np.ndarray) -> np.ndarray:
    """Return the indicator `name` as (windows,): the RMS of `ratios` or their maximum."""
    rows = ratios.reshape(len(ratios), -1)
    if name == "spectrum":
        return np.sqrt(np.vecdot(rows, rows) / rows.shape[1])
    return rows.max(axis=1)


def _attribute_indicator(
    name: Indicator, ratios: np.ndarray, window: bb.Windows, candidates: Candidates
) -> bb.Attribution:
    """Locate the largest of `ratios`, of shape (1, channels, bands, candidates)."""
    index = (np.abs(ratios) if name == "spectrum" else ratios).argmax()
    _, channel, band, candidate = map(int, np.unravel_index(index, ratios.shape))
    detail = ""
    if name == "spectrum":
        detail = "decrease" if ratios.flat[index] < 0 else "increase"
    elif name == "periodicity" and candidates.fault_names:
        detail = candidates.fault_names[candidate].upper()
    elif name == "periodicity":
        value = candidates.values[candidate]
        detail = f"near {value:.0f} Hz" if window.shaft_hz is None else f"near order {value:.1f}"
    band_width_hz = window.sample_rate / 2 / ratios.shape[2]
    return bb.Attribution(
        indicator=name,
        value=float(_reduce_ratios(name, ratios)[0]),
        channel=channel,
        band_hz=(band * band_width_hz, (band + 1) * band_width_hz),
        detail=detail,
    )
