"""Thresholds that compute a causal statistic from the scores of one bearing or recording."""

from array import array
from dataclasses import dataclass
from typing import Any

import numpy as np

import bearingbench as bb
from bearingbench_plugins.common.state import ExplicitState
from bearingbench_plugins.thresholds.parameters import validate_range
from bearingbench_plugins.thresholds.summaries import (
    compute_margin_limit,
    compute_percentile,
    compute_sigma_limit,
)

type _State = dict[str, Any]

_MIN_EVENT_LENGTH = 3  # consecutive alarms


class _RunningThreshold(ExplicitState):
    """A threshold whose statistic can be computed piece by piece."""

    def statistic(
        self, scores: np.ndarray, calibration: np.ndarray, percentile: float
    ) -> np.ndarray:
        """Return the statistic after each score, in the shape of `scores`.

        Args:
            scores: In time order, of shape (scores,).
            calibration: The calibration scores in time order, of shape (calibration scores,).
            percentile: From 0 to 100.
        """
        return self.resume_statistic(scores, calibration, percentile, None)[0]

    def resume_statistic(
        self, scores: np.ndarray, calibration: np.ndarray, percentile: float, state: _State | None
    ) -> tuple[np.ndarray, _State | None]:
        """Return `statistic` of `scores`, `calibration` and `percentile`, and the next `state`.

        `state` is what the call for the preceding scores returned, or None at the start. Histories
        store it, so its keys must not change.
        """
        raise NotImplementedError


class _Chart(_RunningThreshold):
    """A control chart, whose limit is a percentile of its statistic over the calibration scores."""

    def limit(self, calibration: np.ndarray, percentile: float) -> float:
        """Return the limit for `calibration`, of shape (scores,), at `percentile` (0 to 100)."""
        statistic = self.statistic(calibration, calibration, percentile)
        return compute_percentile(np.sort(statistic), percentile)


@bb.threshold("ewma")
@dataclass
class Ewma(_Chart):
    """The exponentially weighted moving average of the scores, which starts at the first.

    Attributes:
        weight: The weight of the newest score; 1 gives `percentile`.
    """

    weight: float = 0.2

    state_version = 1

    def __post_init__(self) -> None:
        validate_range("weight", self.weight, minimum=0.001, maximum=1)

    def resume_statistic(
        self, scores: np.ndarray, calibration: np.ndarray, percentile: float, state: _State | None
    ) -> tuple[np.ndarray, _State | None]:
        """Return the moving average of `scores`, of shape (scores,), and the next `state`.

        `calibration` and `percentile` are not used.
        """
        weight = self.weight
        averages = scores.tolist()
        if state:
            averages.insert(0, state["average"])
        for index in range(1, len(averages)):
            previous = averages[index - 1]
            averages[index] = previous + weight * (averages[index] - previous)
        statistic = np.fromiter(averages, float, len(averages))[len(averages) - len(scores) :]
        return statistic, {"average": averages[-1]} if averages else None


@bb.threshold("cusum")
@dataclass
class Cusum(_Chart):
    """The cumulative sum of the scores' excess over a reference value, never below 0.

    Attributes:
        k: The reference value, in standard deviations above the calibration mean.
    """

    k: float = 0.5

    state_version = 1

    def __post_init__(self) -> None:
        validate_range("k", self.k, minimum=0)

    def resume_statistic(
        self, scores: np.ndarray, calibration: np.ndarray, percentile: float, state: _State | None
    ) -> tuple[np.ndarray, _State | None]:
        """Return the one-sided CUSUM of `scores`, of shape (scores,), and the next `state`.

        `calibration` sets the reference value, and `percentile` is not used.
        """
        state = state or {"sum": 0.0, "minimum": 0.0}
        excess = np.subtract(scores, compute_sigma_limit(calibration, self.k), dtype=float)
        excess[:1] += state["sum"]
        cumulative_sum = excess.cumsum()
        minimum = np.minimum.accumulate(np.minimum(cumulative_sum, state["minimum"]))
        if len(scores):
            state = {"sum": float(cumulative_sum[-1]), "minimum": float(minimum[-1])}
        return cumulative_sum - minimum, state


@bb.threshold("tracking")
@dataclass
class Tracking(_RunningThreshold):
    """A `margin` over a lagged baseline of recent scores, which freezes during an event.

    The statistic is each score minus the limit at its time, so it alarms above 0. A score enters
    the baseline unless it belongs to an event: three or more consecutive alarms.

    Attributes:
        baseline: The number of scores that set the limit. Initially, the last calibration scores.
        lag: The limit is updated every `lag` scores, and excludes the latest `lag` scores.
        k: The limit is the baseline's percentile, plus `k` times its distance from the median.
    """

    baseline: int = 100
    lag: int = 20
    k: float = 0.5

    state_version = 1

    def __post_init__(self) -> None:
        validate_range("baseline", self.baseline, minimum=2)
        validate_range("lag", self.lag, minimum=1)
        validate_range("k", self.k, minimum=0)

    def limit(self, calibration: np.ndarray, percentile: float) -> float:
        """Return 0: `statistic` has already applied `calibration` and `percentile`."""
        return 0.0

    def resume_statistic(
        self, scores: np.ndarray, calibration: np.ndarray, percentile: float, state: _State | None
    ) -> tuple[np.ndarray, _State | None]:
        """Return each score minus the limit at its time, and the next `state`.

        `scores` and `calibration` are in time order, and `percentile` is from 0 to 100.
        """
        state = state or self._create_state(calibration, percentile)
        baseline_scores = array("d", state["baseline_scores"])
        # Block i of `lag` scores determines the limit of block i + 2.
        block_limits = list(state["block_limits"])
        consecutive_alarms = list(state["consecutive_alarms"])
        pending_count = len(state["pending_scores"])  # those of an incomplete block
        scores = np.concatenate([state["pending_scores"], scores])
        end = len(scores) - len(scores) % self.lag
        for start in range(0, end, self.lag):
            limit = block_limits[-2]
            for score in scores[start : start + self.lag].tolist():
                if score > limit:
                    consecutive_alarms.append(score)
                    continue
                if consecutive_alarms:
                    if len(consecutive_alarms) < _MIN_EVENT_LENGTH:
                        baseline_scores.extend(consecutive_alarms)
                    consecutive_alarms.clear()
                baseline_scores.append(score)
            sorted_baseline = np.sort(baseline_scores[-self.baseline :])
            block_limits.append(compute_margin_limit(sorted_baseline, percentile, self.k))
        statistic = scores - np.array(block_limits)[np.arange(len(scores)) // self.lag]
        return statistic[pending_count:], {
            "baseline_scores": baseline_scores[-self.baseline :].tolist(),
            "block_limits": block_limits[-2:],
            "consecutive_alarms": consecutive_alarms[:_MIN_EVENT_LENGTH],
            "pending_scores": scores[end:].tolist(),
        }

    def _create_state(self, calibration: np.ndarray, percentile: float) -> _State:
        baseline_scores = calibration[-self.baseline :].tolist()
        limit = compute_margin_limit(np.sort(baseline_scores), percentile, self.k)
        return {
            "baseline_scores": baseline_scores,
            "block_limits": [limit, limit],
            "consecutive_alarms": [],
            "pending_scores": [],
        }
