"""Applying a model's threshold to the window scores of one file after another."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from bearingbench.api.errors import InputError
from bearingbench.evaluation.thresholding import apply_threshold, compute_running_statistic
from bearingbench.pipeline.fitted import FittedModel
from bearingbench.protocol.rules import RuleOutput, apply_rules
from bearingbench.protocol.snapshots import is_majority
from bearingbench.workers.tasks import make_failure_reply

# For each indicator, what a running threshold keeps of earlier scores. Empty for other thresholds.
type ThresholdState = list[dict[str, Any] | None]


class WindowAlarms(NamedTuple):
    """What the threshold made of one file.

    Attributes:
        statistic: What is compared with each indicator's limit, shape (indicators, windows).
        is_alarm: Whether any indicator is above its limit, shape (windows,).
    """

    statistic: np.ndarray
    is_alarm: np.ndarray

    @property
    def is_majority(self) -> bool:
        """Whether more than half of the windows alarm."""
        return bool(is_majority(np.count_nonzero(self.is_alarm), len(self.is_alarm)))


class FileThreshold:
    """The threshold of `model`, calibrated once.

    Attributes:
        limits: The limit of each indicator, shape (indicators,).
        false_alarm_rate: The share of a healthy file's windows that may alarm.
        initial_state: The state before the first file.
    """

    def __init__(self, model: FittedModel) -> None:
        self._model = model
        metadata = model.metadata
        self._rows = np.arange(model.calibration_scores.shape[1])
        output = self._apply_rule(model.calibration_scores)
        self._calibration = output.indicators.copy()
        self._calibration.flags.writeable = False
        sequences = [(self._rows[:0], self._rows)]
        with self._wrap_plugin_errors():
            decision = apply_threshold(
                output, model.threshold, metadata.percentile, self._rows, sequences
            )
        self.limits = decision.limits
        self.false_alarm_rate = max(1 - metadata.percentile / 100, float(decision.alarm.mean()))
        median = np.sort(decision.statistic, axis=1)[:, len(self._rows) // 2]
        spread = decision.statistic.std(axis=1)
        fallback_scale = np.where(spread > 0, spread, 1.0)
        self._scales = np.where(self.limits > median, self.limits - median, fallback_scale)
        self.initial_state = self.replay_scores(model.initial_state.scores)

    def replay_scores(self, scores: np.ndarray) -> ThresholdState:
        """Return the state after the detector's `scores`, shape (indicators, windows)."""
        if not self._model.has_running_threshold:
            return []
        state: ThresholdState = [None] * len(self.limits)
        return self.apply_to_scores(scores, state)[1] if scores.size else state

    def apply_to_scores(
        self, scores: np.ndarray, state: ThresholdState
    ) -> tuple[WindowAlarms, ThresholdState]:
        """Return the alarms of `scores`, shape (indicators, windows), and the next `state`."""
        statistic = scores
        if self._model.metadata.rule not in ("single", "own", "or"):
            output = self._apply_rule(np.hstack([self._model.calibration_scores, scores]))
            statistic = output.indicators[:, len(self._rows) :]
        if state:
            with self._wrap_plugin_errors():
                steps = list(map(self._resume_statistic, statistic, self._calibration, state))
            statistic = np.array([values for values, _ in steps])
            state = [indicator_state for _, indicator_state in steps]
        is_alarm = np.asarray((statistic > self.limits[:, None]).any(axis=0))
        return WindowAlarms(statistic, is_alarm), state

    def compute_relative_score(self, scores: np.ndarray) -> float:
        """Return the highest of `scores`, shape (indicators,), on a scale common to all models.

        On it, the median calibration score is 0 and the limit is 1.
        """
        return float((1 + (scores - self.limits) / self._scales).max())

    def _apply_rule(self, scores: np.ndarray) -> RuleOutput:
        """`scores` start with the calibration scores."""
        metadata = self._model.metadata
        outputs = apply_rules(metadata.indicators, scores, self._rows, metadata.boundary)
        return outputs[metadata.rule]

    def _resume_statistic(
        self, scores: np.ndarray, calibration: np.ndarray, state: dict[str, Any] | None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        threshold, percentile = self._model.threshold, self._model.metadata.percentile
        if hasattr(threshold, "resume_statistic"):
            return threshold.resume_statistic(scores, calibration, percentile, state)
        all_scores = np.concatenate([state["scores"] if state else [], scores])
        statistic = compute_running_statistic(threshold, all_scores.copy(), calibration, percentile)
        return statistic[-len(scores) :], {"scores": all_scores}

    @contextmanager
    def _wrap_plugin_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            label = self._model.metadata.threshold_label
            message = make_failure_reply(error).message
            raise InputError(f"the threshold {label}: {message}") from error
