"""Checks of thresholds."""

from typing import Any

import numpy as np

from bearingbench.evaluation.thresholding import compute_running_statistic
from bearingbench.testing.check_context import Check, CheckContext, is_close

_PERCENTILE = 99.0
_HEALTHY_COUNT = 200


def _create_calibration() -> np.ndarray:
    return np.random.default_rng(0).normal(10, 1, 300)


def _create_scores() -> np.ndarray:
    """Return `_HEALTHY_COUNT` scores like those of calibration, and then as many far above them."""
    return np.random.default_rng(1).normal(np.repeat([10, 110], _HEALTHY_COUNT), 1)


def _compute_statistic(threshold: Any, scores: np.ndarray, calibration: np.ndarray) -> np.ndarray:
    if not hasattr(threshold, "statistic"):
        return scores
    return compute_running_statistic(threshold, scores, calibration, _PERCENTILE)


def _compute_excess(threshold: Any, scores: np.ndarray, calibration: np.ndarray) -> np.ndarray:
    """Return how far the statistic of each of `scores` is above the limit."""
    limit = float(threshold.limit(calibration, _PERCENTILE))
    return _compute_statistic(threshold, scores, calibration) - limit


def _apply_new_instance(context: CheckContext, scores: np.ndarray) -> np.ndarray:
    """Return the excess of `scores` for a new instance and the default calibration."""
    return _compute_excess(context.configured.create_instance(), scores, _create_calibration())


def _has_finite_output(context: CheckContext) -> bool:
    return bool(np.isfinite(_apply_new_instance(context, _create_scores())).all())


def _has_correct_alarms(context: CheckContext) -> bool:
    healthy_alarms, faulty_alarms = np.split(_apply_new_instance(context, _create_scores()) > 0, 2)
    return bool(healthy_alarms.mean() < 0.5 and faulty_alarms.any())


def _supports_degenerate_calibration(context: CheckContext) -> bool:
    threshold = context.configured.create_instance()
    calibrations = [np.ones(1), np.arange(2.0), np.zeros(300), np.arange(300.0) // 290]
    with np.errstate(all="ignore"):
        excesses = [_compute_excess(threshold, _create_scores(), values) for values in calibrations]
    return bool(np.isfinite(excesses).all())


def _is_causal(context: CheckContext) -> bool | None:
    """Negate or remove the scores from an index on. The earlier output must not change."""
    if not context.configured.tags.running:
        return None
    expected = _apply_new_instance(context, _create_scores())
    for end in (1, 2, 37, _HEALTHY_COUNT, _HEALTHY_COUNT + 11):
        negated = _create_scores()
        negated[end:] *= -1
        for scores in (negated, negated[:end]):
            if not is_close(expected[:end], _apply_new_instance(context, scores)[:end]):
                return False
    return True


def _is_repeatable(context: CheckContext) -> bool:
    """A run uses one instance for every cell and indicator, and interleaves their calls."""
    threshold = context.configured.create_instance()
    other_calibration = 3 * _create_calibration()
    _compute_excess(threshold, _create_scores(), other_calibration)
    limit = float(threshold.limit(_create_calibration(), _PERCENTILE))
    threshold.limit(other_calibration, _PERCENTILE)
    expected = _apply_new_instance(context, _create_scores())
    statistic = _compute_statistic(threshold, _create_scores(), _create_calibration())
    return is_close(expected, statistic - limit)


def _has_unmodified_inputs(context: CheckContext) -> bool:
    calibration = _create_calibration()
    _compute_excess(context.configured.create_instance(), _create_scores(), calibration)
    return np.array_equal(calibration, _create_calibration())


THRESHOLD_CHECKS = [
    Check(
        "a limit",
        _has_finite_output,
        "limit() must return one finite number, and statistic() one for each score.",
    ),
    Check(
        "alarms",
        _has_correct_alarms,
        "Most healthy scores must stay at or below the limit, and far higher ones must exceed it. "
        "`percentile` is on a scale from 0 to 100.",
    ),
    Check(
        "degenerate calibration",
        _supports_degenerate_calibration,
        "One score, or many equal ones, must still give finite values. Guard each division.",
    ),
    Check(
        "untouched inputs",
        _has_unmodified_inputs,
        "`calibration` is read-only in a run. Copy before sorting.",
    ),
    Check(
        "repeatability",
        _is_repeatable,
        "The same scores gave two results. Seed any generator inside the method, and keep no state "
        "on self between calls: one instance serves every cell.",
        requires=("untouched inputs",),
    ),
    Check(
        "causality",
        _is_causal,
        "A later score changed an earlier value. Take means and scales from `calibration`, and "
        "average over past scores only.",
        requires=("repeatability",),
    ),
]
