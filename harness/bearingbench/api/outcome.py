"""The inputs of a metric."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(slots=True)
class Timeline:
    """The evaluation snapshots of a run-to-failure bearing, in time order, without confounders.

    Each array has shape (snapshots,).

    Attributes:
        alarm: Whether most of the snapshot's windows alarm.
        healthy: Whether it is labelled healthy.
        faulty: Whether it is labelled faulty.
        life_left: The remaining fraction of the bearing's life.
        hours_left: The remaining life in hours, or None if the dataset's times have no known unit.
    """

    alarm: np.ndarray
    healthy: np.ndarray
    faulty: np.ndarray
    life_left: np.ndarray
    hours_left: np.ndarray | None = None

    def list_delays(self, in_hours: bool = False) -> np.ndarray | None:
        """Return the delay of a detection at each snapshot, followed by that of a missed fault.

        A delay counts from the first faulty snapshot, and is negative before it. A missed fault
        counts as the whole timeline, which is longer than any detection takes. The result has
        shape (snapshots + 1,), and is None without a faulty snapshot.

        Args:
            in_hours: Count hours instead of snapshots. The result is None if they are unknown.
        """
        snapshot_count = len(self.faulty)
        remaining = self.hours_left if in_hours else np.arange(snapshot_count, 0.0, -1)
        if remaining is None or not self.faulty.any():
            return None
        # Each snapshot represents one interval, including the last.
        duration = np.ptp(remaining) * snapshot_count / max(snapshot_count - 1, 1)
        return np.append(remaining[self.faulty.argmax()] - remaining, duration)


@dataclass(slots=True)
class Life:
    """All windows of a run-to-failure bearing, of every role, in time order, without confounders.

    Under snapshot decisions, each entry is a snapshot. Each array has shape (windows,).

    Attributes:
        score: Each window's score.
        time: Its time, in the dataset's unit.
        faulty: Whether it is labelled faulty.
        evaluated: Whether it has the role evaluation, and is labelled healthy or faulty.
    """

    score: np.ndarray
    time: np.ndarray
    faulty: np.ndarray
    evaluated: np.ndarray


@dataclass(slots=True)
class Curve:
    """The alarm rates under one perturbation. Each array has shape (levels,).

    Attributes:
        levels: The perturbation's levels, in ascending order.
        false_alarms: The fraction of healthy windows that alarm: under a nuisance, or for an
            injected fault in the unperturbed signal.
        recall: The fraction that alarm of the windows with an injected fault, or under a nuisance
            of the windows labelled faulty. NaN where there are none.
    """

    levels: np.ndarray
    false_alarms: np.ndarray
    recall: np.ndarray


@dataclass(slots=True)
class Evidence:
    """What healthy recordings alone show about one pipeline under one rule and threshold.

    Attributes:
        candidate: Its plugins with any parameters that were set, its rule, its threshold and its
            percentile, such as `"band-energy > pyod-knn > single > margin(k=1) > 99"`.
        faults: The `Curve` of each injected fault that needs no faulty recording.
        nuisances: The `Curve` of each nuisance.
    """

    candidate: str
    faults: list[Curve]
    nuisances: list[Curve]


@dataclass(slots=True)
class Outcome:
    """The healthy and faulty evaluation windows of one cell, under one rule and threshold.

    Under snapshot decisions, each entry is a snapshot instead of a window, as in its `Curve`.

    Attributes:
        faulty: Whether each window is labelled faulty, shape (windows,).
        score: Each window's score, shape (windows,).
        alarm: Whether each window alarms. Set where the metric `needs` alarms or events.
        timeline: Set where it needs events.
        trend: The smoothed score of the healthy stage. Set where it needs a trend.
        curve: One perturbation's `Curve`. Set where it needs faults or nuisances.
        confounder_alarm: Whether each window labelled confounder alarms, shape (confounder
            windows,). Set where it needs confounders. No other attribute covers those windows.
        life: The bearing's `Life`. Set where it needs a life.
        lives: The `Life` of each bearing of the dataset. Set where it needs lives: the metric is
            then called once for all of them, and `faulty` and `score` cover them all.
        evidence: The `Evidence` for selecting a detector. Set where it needs evidence.
    """

    faulty: np.ndarray
    score: np.ndarray
    alarm: np.ndarray = None  # type: ignore[assignment]
    timeline: Timeline = None  # type: ignore[assignment]
    trend: np.ndarray = None  # type: ignore[assignment]
    curve: Curve = None  # type: ignore[assignment]
    confounder_alarm: np.ndarray = None  # type: ignore[assignment]
    life: Life = None  # type: ignore[assignment]
    lives: Sequence[Life] = None  # type: ignore[assignment]
    evidence: Evidence = None  # type: ignore[assignment]
