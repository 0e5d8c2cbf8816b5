"""The healthy reference of each operating point, and the tolerances around it."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from bearingbench_plugins.common.combs import FREQUENCY_TOLERANCE
from bearingbench_plugins.common.state import State
from bearingbench_plugins.detectors.operating_points import SPEED_TOLERANCE
from bearingbench_plugins.detectors.spectral_fusion.features import Features
from bearingbench_plugins.detectors.spectral_fusion.levels import select_common_change
from bearingbench_plugins.detectors.spectral_fusion.periodicity import Candidates


class Comparison(NamedTuple):
    """Some windows, compared with the baseline.

    Attributes:
        changes: Each window's features minus those of its reference.
        periodicity_tolerance: An array that broadcasts to `changes.periodicity`.
        log_speed_ratio: The natural log of each window's speed over that of its reference.
    """

    changes: Features
    periodicity_tolerance: np.ndarray
    log_speed_ratio: np.ndarray


@dataclass
class Baseline:
    """What `spectral-fusion` learns. The field names are stored in model files.

    Attributes:
        references: The median features, with one row per operating point.
        shaft_hz: The speed of each operating point, or None if it is unknown.
        candidates: The `Candidates.values` that the periodicity was measured at.
        tolerances: The tolerance of each feature, without the axes of windows and estimates.
        spectrum_scale: The divisor of the indicator `spectrum`. It is 1 or more.
    """

    references: Features
    shaft_hz: np.ndarray | None
    candidates: np.ndarray
    tolerances: Features
    spectrum_scale: float = 1.0

    def get_state(self) -> State:
        """Return the fields as plain values and arrays."""
        features = {name: getattr(self, name)._asdict() for name in ("references", "tolerances")}
        return vars(self) | features

    @classmethod
    def from_state(cls, state: State) -> Self:
        """Return the baseline that gave `state`."""
        features: State = {name: Features(**state[name]) for name in ("references", "tolerances")}
        return cls(**state | features)

    def compare_features(
        self, features: Features, candidates: Candidates, shaft_hz: np.ndarray | None
    ) -> Comparison:
        """Compare each window with the closest spectrum among the references at the nearest speed.

        Args:
            features: The features of the windows.
            candidates: Those of `features.periodicity`. They may differ from the training ones.
            shaft_hz: The speed in each window, as (windows,), or None.
        """
        window_count = len(features.bands)
        if shaft_hz is None or self.shaft_hz is None:
            log_speed_ratios = np.zeros((window_count, len(self.references.bands)))
        else:
            log_speed_ratios = np.log(shaft_hz[:, None] / self.shaft_hz)
        indices = self._select_references(features.bands, np.abs(log_speed_ratios))
        reference = Features(*(values.take(indices, axis=0) for values in self.references))
        tolerance = self.tolerances.periodicity
        if not self._has_same_candidates(candidates):
            # Nothing is known of these frequencies, so each band's highest values apply.
            reference = reference._replace(periodicity=reference.periodicity.max(-1, keepdims=True))
            tolerance = tolerance.max(axis=-1, keepdims=True)
        return Comparison(
            changes=Features(*map(np.subtract, features, reference)),
            periodicity_tolerance=tolerance,
            log_speed_ratio=log_speed_ratios[np.arange(window_count), indices],
        )

    def _select_references(self, bands: np.ndarray, speed_distances: np.ndarray) -> np.ndarray:
        """Return each window's reference index. `speed_distances` is (windows, references)."""
        if len(self.references.bands) == 1:
            return np.zeros(len(bands), int)
        is_nearest = speed_distances <= speed_distances.min(axis=1, keepdims=True) + SPEED_TOLERANCE
        rows, indices = np.nonzero(is_nearest)
        changes = select_common_change(bands[rows] - self.references.bands[indices])
        distances = np.full(is_nearest.shape, np.inf)
        distances[rows, indices] = np.square(changes).sum(axis=(1, 2))
        return distances.argmin(axis=1)

    def _has_same_candidates(self, candidates: Candidates) -> bool:
        if len(candidates.values) != len(self.candidates):
            return False
        return bool(np.abs(candidates.values / self.candidates - 1).max() < FREQUENCY_TOLERANCE)
