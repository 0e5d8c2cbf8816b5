"""Applying a threshold to scores. Benchmarks, reports and monitoring all use `apply_threshold`."""

import math
import pickle
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bearingbench.evaluation.ground_truth import make_read_only
from bearingbench.protocol.rules import RuleOutput

# The input of a running threshold, as two arrays of window indexes in time order: the preceding
# windows, which only initialize its state, and the windows whose statistic is computed.
type ScoreSequence = tuple[np.ndarray, np.ndarray]


class Decision(NamedTuple):
    """The result of applying a threshold.

    Attributes:
        statistic: The values that are compared with the limits, shape (indicators, windows).
        limits: The limit of each indicator, shape (indicators,).
        alarm: Whether any indicator is above its limit, shape (windows,).
    """

    statistic: np.ndarray
    limits: np.ndarray
    alarm: np.ndarray


def apply_threshold(
    rule_output: RuleOutput,
    threshold: Any,
    percentile: float,
    calibration_rows: np.ndarray,
    sequences: Sequence[ScoreSequence] = (),
) -> Decision:
    """Estimate each indicator's limit from the calibration windows, and return the alarms.

    Args:
        rule_output: The scores. If it has a `boundary`, that is the limit, and the other
            arguments are ignored.
        threshold: An instance of a threshold plugin.
        percentile: The percentile to pass to `threshold`, from 0 to 100.
        calibration_rows: The indexes or the boolean mask of the calibration windows.
        sequences: The window sequences over which a running threshold computes its statistic.
    """
    statistic = rule_output.indicators
    if rule_output.boundary is not None:
        limits = np.array([rule_output.boundary])
    else:
        calibration = make_read_only(statistic[:, calibration_rows])
        limits = np.array([_compute_limit(threshold, scores, percentile) for scores in calibration])
        if hasattr(threshold, "statistic"):
            statistic = _compute_sequence_statistics(
                threshold, statistic, calibration, percentile, sequences
            )
    alarm = np.asarray((statistic > limits[:, None]).any(axis=0))
    return Decision(statistic, limits, alarm)


def is_thresholded(scores: np.ndarray, calibration_rows: np.ndarray, percentile: float) -> bool:
    """Return whether a detector has applied a threshold of its own to `scores`, shape (windows,).

    It has if they take at most two values, or if those at `calibration_rows` are tied at their
    minimum up to `percentile`, as under `max(0, score - limit)`.
    """
    if ((scores == scores.min()) | (scores == scores.max())).all():
        return True
    calibration = scores[calibration_rows]
    tied_count = np.count_nonzero(calibration == calibration.min())
    return bool(tied_count > max(1, math.floor(percentile / 100 * (len(calibration) - 1))))


def compute_running_statistic(
    threshold: Any, scores: np.ndarray, calibration: np.ndarray, percentile: float
) -> np.ndarray:
    """Return the validated result of a running threshold's `statistic`, shape (windows,).

    Args:
        threshold: An instance of a threshold plugin that has a `statistic` method.
        scores: The scores of one bearing or recording in time order, shape (windows,).
        calibration: The calibration scores, shape (calibration windows,).
        percentile: The percentile to pass to `threshold`, from 0 to 100.
    """
    return _validate_statistic(threshold.statistic(scores, calibration, percentile), scores)


def _validate_statistic(statistic: Any, scores: np.ndarray) -> np.ndarray:
    values = np.asarray(statistic, float)
    if values.shape != scores.shape or np.isnan(values).any():
        raise ValueError(
            f"statistic() must return one number for each score: expected shape {scores.shape} "
            f"without NaN, got shape {values.shape} with {np.isnan(values).sum()} NaN"
        )
    return values


def _compute_limit(threshold: Any, calibration: np.ndarray, percentile: float) -> float:
    limit = float(threshold.limit(calibration, percentile))
    if math.isnan(limit):
        raise ValueError(f"its limit is NaN at percentile={percentile:g}; expected a number")
    return limit


def _compute_sequence_statistics(
    threshold: Any,
    scores: np.ndarray,
    calibration: np.ndarray,
    percentile: float,
    sequences: Sequence[ScoreSequence],
) -> np.ndarray:
    """Return the running statistic of `scores`, shape (indicators, windows).

    Windows outside `sequences`, such as training windows, are NaN and never alarm.
    """
    statistic = np.full(scores.shape, np.nan)
    if hasattr(threshold, "resume_statistic"):
        for arrays in zip(scores, calibration, statistic, strict=True):
            _fill_resumed_statistics(threshold, *arrays, percentile, sequences)
        return statistic
    for index, indicator in enumerate(scores):
        for preceding_rows, rows in sequences:
            series = indicator[np.concatenate([preceding_rows, rows])]
            values = compute_running_statistic(threshold, series, calibration[index], percentile)
            statistic[index, rows] = values[len(preceding_rows) :]
    return statistic


def _fill_resumed_statistics(
    threshold: Any,
    scores: np.ndarray,
    calibration: np.ndarray,
    statistic: np.ndarray,
    percentile: float,
    sequences: Sequence[ScoreSequence],
) -> None:
    """Fill one indicator's `statistic`. Sequences with the same preceding rows share a state."""
    pickled_states = {b"": pickle.dumps(None)}  # a plugin may modify the state that it receives
    for preceding_rows, rows in sequences:
        key = preceding_rows.tobytes()
        if key not in pickled_states:
            preceding_scores = scores[preceding_rows]
            _, state = threshold.resume_statistic(preceding_scores, calibration, percentile, None)
            pickled_states[key] = pickle.dumps(state)
        series, state = scores[rows], pickle.loads(pickled_states[key])
        values, _ = threshold.resume_statistic(series, calibration, percentile, state)
        statistic[rows] = _validate_statistic(values, series)
