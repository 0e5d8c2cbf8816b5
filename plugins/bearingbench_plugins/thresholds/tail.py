"""A limit from extreme value theory."""

import math
from dataclasses import dataclass

import numpy as np

import bearingbench as bb
from bearingbench_plugins.common.state import ExplicitState
from bearingbench_plugins.thresholds.parameters import validate_range
from bearingbench_plugins.thresholds.summaries import compute_percentile

_MIN_PEAK_COUNT = 10
_MAX_RETURN_PERIOD = 100  # the tail is extrapolated to one alarm in this many calibration sets


@bb.threshold("pot")
@dataclass
class Pot(ExplicitState):
    """Peaks over threshold: the percentile of a generalised Pareto tail.

    Attributes:
        tail: The fraction of the calibration scores, from the top, to which the tail is fitted.
            At least ten scores are used.
    """

    tail: float = 0.1

    state_version = 1

    def __post_init__(self) -> None:
        validate_range("tail", self.tail, minimum=0, maximum=0.5)

    def limit(self, calibration: np.ndarray, percentile: float) -> float:
        """Return the limit for `calibration`, of shape (scores,), at `percentile` (0 to 100)."""
        sorted_scores = np.sort(calibration)
        score_count = len(calibration)
        empirical_limit = compute_percentile(sorted_scores, percentile)
        tail_count = max(_MIN_PEAK_COUNT, round(self.tail * score_count))
        if 2 * tail_count > score_count + 1:
            return empirical_limit

        location = sorted_scores.item(-tail_count - 1)
        first_peak_index = sorted_scores.searchsorted(location, "right")
        peaks = sorted_scores[first_peak_index:].astype(float) - location
        peak_probability = (len(peaks) + 1) / (score_count + 1)
        alarm_probability = max(1 - percentile / 100, 1 / (_MAX_RETURN_PERIOD * score_count))
        is_degenerate = len(peaks) < _MIN_PEAK_COUNT or peaks[0] == peaks[-1]
        if is_degenerate or alarm_probability >= peak_probability:
            return empirical_limit

        shape, scale = fit_pareto(peaks)
        log_ratio = math.log(peak_probability / alarm_probability)
        standard_quantile = math.expm1(shape * log_ratio) / shape if shape else log_ratio
        fitted_limit = location + scale * standard_quantile
        return max(fitted_limit, empirical_limit) if percentile == 100 else fitted_limit


def fit_pareto(peaks: np.ndarray) -> tuple[float, float]:
    """Return the generalised Pareto shape and scale that match the first two L-moments.

    Args:
        peaks: The excesses over the tail's location in ascending order, of shape (peaks,).
    """
    peak_count = len(peaks)
    mean = float(peaks.sum()) / peak_count
    weights = np.arange(1.0 - peak_count, peak_count, 2)
    l_scale = float(weights @ (peaks - peaks[0])) / (peak_count * (peak_count - 1))
    shape = 2 - mean / l_scale
    return shape, mean * (1 - shape)
