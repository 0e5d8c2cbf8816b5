"""Thresholds whose limit is constant after calibration."""

import math
from dataclasses import dataclass

import numpy as np

import bearingbench as bb
from bearingbench_plugins.common.state import ExplicitState
from bearingbench_plugins.thresholds.parameters import validate_range
from bearingbench_plugins.thresholds.summaries import (
    compute_margin_limit,
    compute_percentile,
    compute_sigma_limit,
)


@bb.threshold("percentile")
class Percentile(ExplicitState):
    """The percentile of the calibration scores, by NumPy's linear method."""

    state_version = 1

    def limit(self, calibration: np.ndarray, percentile: float) -> float:
        """Return the limit for `calibration`, of shape (scores,), at `percentile` (0 to 100)."""
        return compute_percentile(np.sort(calibration), percentile)


@bb.threshold("margin")
@dataclass
class Margin(ExplicitState):
    """The percentile, plus `k` times its distance from the calibration median.

    Attributes:
        k: The size of the margin; 0 gives `percentile`.
    """

    k: float = 3.0

    state_version = 1

    def __post_init__(self) -> None:
        validate_range("k", self.k, minimum=0)

    def limit(self, calibration: np.ndarray, percentile: float) -> float:
        """Return the limit for `calibration`, of shape (scores,), at `percentile` (0 to 100)."""
        return compute_margin_limit(np.sort(calibration), percentile, self.k)


@bb.threshold("sigma")
@dataclass
class Sigma(ExplicitState):
    """The mean plus `k` standard deviations, whatever the percentile.

    Attributes:
        k: The number of sample standard deviations.
    """

    k: float = 3.0

    state_version = 1

    def __post_init__(self) -> None:
        validate_range("k", self.k, minimum=0)

    def limit(self, calibration: np.ndarray, percentile: float) -> float:
        """Return the limit for `calibration`, of shape (scores,); `percentile` is not used."""
        return compute_sigma_limit(calibration, self.k)


@bb.threshold("conformal")
class Conformal(ExplicitState):
    """The order statistic that keeps the false-alarm rate for exchangeable scores."""

    state_version = 1

    def limit(self, calibration: np.ndarray, percentile: float) -> float:
        """Return the limit for `calibration`, of shape (scores,), at `percentile` (0 to 100)."""
        score_count = len(calibration)
        rank = math.ceil((score_count + 1) * percentile / 100 - 1e-9)
        rank = min(max(rank, 1), score_count)
        return float(np.sort(calibration)[rank - 1])
