"""The ROC and precision-recall curves of a leaderboard, as charts."""

from collections.abc import Iterator

import numpy as np

from bearingbench.evaluation.ground_truth import GroundTruth
from bearingbench.evaluation.ranking import RankingEntry
from bearingbench.reporting.chart import Axis, Chart, Series, make_series
from bearingbench.reporting.pairwise import PairwiseComparison
from bearingbench.reporting.timelines import UnitTimelines

ROC_FALSE_ALARM_RATES = np.geomspace(1e-3, 1, 46)
RECALLS = np.arange(1, 51) / 50

# By dataset, split and entry: the curve of each unit.
type _UnitCurves = dict[tuple[str, str, RankingEntry], list[np.ndarray]]


class RocCurves:
    """Collects each row's ROC and precision-recall curves in each unit, and averages them."""

    def __init__(self) -> None:
        self._recalls: _UnitCurves = {}
        self._precisions: _UnitCurves = {}

    def add_unit(self, unit: UnitTimelines) -> None:
        """Add the curves of each timeline of `unit`, if it has a faulty window."""
        if not unit.ground_truth.is_faulty.any():
            return
        for entry, timeline in unit.timelines.items():
            key = unit.dataset, unit.split, entry
            score = timeline.output.score
            recalls = compute_roc_curve(score, unit.ground_truth, ROC_FALSE_ALARM_RATES)
            self._recalls.setdefault(key, []).append(recalls)
            precisions = compute_precision_curve(score, unit.ground_truth, RECALLS)
            self._precisions.setdefault(key, []).append(precisions)

    def build_roc_chart(self, comparison: PairwiseComparison) -> Chart:
        """Return the ROC curves of the ranked rows of `comparison`."""
        return Chart(
            title="ROC curves",
            caption=(
                f"The fraction of faulty {comparison.info.settings.decision}s that alarm, with the "
                "threshold set for each rate of false alarms. Mean over "
                f"{comparison.unit_noun}s, for the first seed."
            ),
            x=Axis("false alarms", percent=True, log=True),
            y=Axis("recall", percent=True),
            series=list(_iterate_series(comparison, ROC_FALSE_ALARM_RATES, self._recalls)),
        )

    def build_precision_recall_chart(self, comparison: PairwiseComparison) -> Chart:
        """Return the precision-recall curves of the ranked rows of `comparison`."""
        return Chart(
            title="Precision-recall curves",
            caption=(
                f"The fraction of alarming {comparison.info.settings.decision}s that are faulty, "
                "at the highest threshold that reaches each recall. It rises with the fraction of "
                f"faults in the data. Mean over {comparison.unit_noun}s, for the first seed."
            ),
            x=Axis("recall", percent=True),
            y=Axis("precision", percent=True),
            series=list(_iterate_series(comparison, RECALLS, self._precisions)),
        )


def compute_roc_curve(
    score: np.ndarray, ground_truth: GroundTruth, false_alarm_rates: np.ndarray
) -> np.ndarray:
    """Return the recall at each of `false_alarm_rates`, shape (rates,).

    `score` has shape (windows,), and `ground_truth` must have a faulty window.
    """
    healthy_scores, faulty_scores = _sort_scores_by_label(score, ground_truth)
    false_alarm_counts = (false_alarm_rates * len(healthy_scores)).astype(int)
    limits = np.append(healthy_scores[::-1], -np.inf)[false_alarm_counts]
    return 1 - faulty_scores.searchsorted(limits, "right") / len(faulty_scores)


def compute_precision_curve(
    score: np.ndarray, ground_truth: GroundTruth, recalls: np.ndarray
) -> np.ndarray:
    """Return the precision at the highest threshold that reaches each of `recalls`, above 0.

    `score` has shape (windows,), and `ground_truth` must have a faulty window.
    """
    healthy_scores, faulty_scores = _sort_scores_by_label(score, ground_truth)
    required_counts = np.ceil((recalls * len(faulty_scores)).round(9)).astype(int)
    limits = faulty_scores[-required_counts]
    true_alarm_counts = len(faulty_scores) - faulty_scores.searchsorted(limits)
    false_alarm_counts = len(healthy_scores) - healthy_scores.searchsorted(limits)
    return true_alarm_counts / (true_alarm_counts + false_alarm_counts)


def _sort_scores_by_label(
    score: np.ndarray, ground_truth: GroundTruth
) -> tuple[np.ndarray, np.ndarray]:
    """Return the healthy and the faulty evaluation scores, each in ascending order."""
    score = score[ground_truth.evaluated_rows]
    return np.sort(score[~ground_truth.is_faulty]), np.sort(score[ground_truth.is_faulty])


def _iterate_series(
    comparison: PairwiseComparison, x: np.ndarray, curves: _UnitCurves
) -> Iterator[Series]:
    leaderboard = comparison.leaderboard
    for index, row in enumerate(comparison.ranked_rows):
        unit_curves = curves.get((leaderboard.dataset, leaderboard.split, row.entry))
        if unit_curves:
            mean_curve = np.mean(unit_curves, axis=0)
            yield make_series(comparison.names[index], x, mean_curve, "curve", index)
