"""The rules that combine a detector's indicators."""

from collections.abc import Container, Sequence
from typing import NamedTuple

import numpy as np

RESERVED_RULES = ("single", "or", "linear", "own")


class RuleOutput(NamedTuple):
    """The indicators as one rule combines them.

    Attributes:
        score: The input of metrics that use no threshold, shape (windows,).
        indicators: Shape (indicators, windows). A window alarms if any indicator is above its
            limit.
        boundary: The detector's built-in limit. It replaces the threshold under the rule `own`.
    """

    score: np.ndarray
    indicators: np.ndarray
    boundary: float | None = None


def apply_rules(
    names: Sequence[str],
    values: np.ndarray,
    is_calibration: np.ndarray,
    boundary: float | None = None,
) -> dict[str, RuleOutput]:
    """Return the output of every applicable rule, by rule name.

    Args:
        names: The names of the indicators.
        values: Their scores, shape (indicators, windows).
        is_calibration: A mask, or the indices, of the calibration windows.
        boundary: The detector's built-in limit, if it has one.
    """
    if len(names) == 1:
        outputs = {"single": RuleOutput(values[0], values)}
        if boundary is not None:
            outputs["own"] = RuleOutput(values[0], values, boundary)
        return outputs

    outputs = {
        name: RuleOutput(values[index], values[index : index + 1])
        for index, name in enumerate(names)
    }
    calibration = values[:, is_calibration]
    mean, std = calibration.mean(axis=1), calibration.std(axis=1)
    standardised = (values - mean[:, None]) / np.where(std > 0, std, 1)[:, None]
    outputs["or"] = RuleOutput(standardised.max(axis=0), values)
    # The weights are absolute values, because a negative weight would invert an indicator.
    weights = np.append(1.0, abs(mean[0]) / (np.abs(mean[1:]) + 1e-8))[:, None]
    weighted_sum = (weights * values).sum(axis=0)
    outputs["linear"] = RuleOutput(weighted_sum, weighted_sum[None])
    return outputs


def select_ranked_rules(available: Container[str], requested: Sequence[str]) -> list[str]:
    """Return the `requested` rules that are `available` for a detector, or else its default."""
    default = "or" if "or" in available else "single"
    return [rule for rule in requested if rule in available] or [default]


def estimate_false_alarm_rate(calibration_count: int, percentile: float) -> float | None:
    """Return the expected false alarm rate if too few windows resolve a percentile, else None.

    Args:
        calibration_count: The number of calibration windows.
        percentile: The percentile of the threshold, up to 100.
    """
    quantile = percentile / 100
    if calibration_count * (1 - quantile) >= 1 - 1e-9:
        return None
    return 1 - (quantile * (calibration_count - 1) + 1) / (calibration_count + 1)


def smooth_trend(trend: np.ndarray) -> np.ndarray:
    """Return the moving average of `trend`, shape (n,), over max(3, n // 50) values, unpadded."""
    width = max(3, len(trend) // 50)
    minimum = trend.min()
    span = np.ptp(trend) or 1.0
    # Fixed-point sums keep the averages of equal values exactly tied, as rank metrics require.
    scale = 2.0 ** (62 - width.bit_length() - np.frexp(span)[1])
    fixed_point = np.rint((trend - minimum) * scale).astype(np.int64)
    cumulative = np.append(0, np.cumsum(fixed_point))
    return np.asarray(minimum + (cumulative[width:] - cumulative[:-width]) / (scale * width))
