"""Metrics of the confusion matrix. Faulty is the positive class."""

from math import sqrt
from typing import NamedTuple

from numpy import count_nonzero

import bearingbench as bb


class _WindowCounts(NamedTuple):
    true_positives: int
    false_positives: int
    faulty: int
    healthy: int


def _count_windows(outcome: bb.Outcome) -> _WindowCounts:
    true_positives = int(count_nonzero(outcome.alarm & outcome.faulty))
    false_positives = int(count_nonzero(outcome.alarm)) - true_positives
    faulty = int(count_nonzero(outcome.faulty))
    healthy = len(outcome.faulty) - faulty
    return _WindowCounts(true_positives, false_positives, faulty, healthy)


def _divide_or_none(numerator: int, denominator: int) -> float | None:
    return numerator / denominator if denominator else None


@bb.metric("accuracy")
def compute_accuracy(outcome: bb.Outcome) -> float | None:
    """Fraction of windows that are classified correctly.

    None if `outcome` has no windows.
    """
    counts = _count_windows(outcome)
    true_negatives = counts.healthy - counts.false_positives
    return _divide_or_none(counts.true_positives + true_negatives, counts.faulty + counts.healthy)


@bb.metric("precision")
def compute_precision(outcome: bb.Outcome) -> float | None:
    """Fraction of alarms that are faults.

    None unless `outcome` has both classes and an alarm.
    """
    counts = _count_windows(outcome)
    if not (counts.faulty and counts.healthy):
        return None
    return _divide_or_none(counts.true_positives, counts.true_positives + counts.false_positives)


@bb.metric("recall", per_state=True, percent=True)
def compute_recall(outcome: bb.Outcome) -> float | None:
    """Fraction of faulty windows that alarm.

    None if `outcome` has no faulty windows.
    """
    counts = _count_windows(outcome)
    return _divide_or_none(counts.true_positives, counts.faulty)


@bb.metric("f1")
def compute_f1(outcome: bb.Outcome) -> float | None:
    """Harmonic mean of precision and recall.

    None unless `outcome` has both classes.
    """
    counts = _count_windows(outcome)
    if not (counts.faulty and counts.healthy):
        return None
    alarm_count = counts.true_positives + counts.false_positives
    return 2 * counts.true_positives / (alarm_count + counts.faulty)


@bb.metric("fpr", higher_is_better=False, percent=True)
def compute_fpr(outcome: bb.Outcome) -> float | None:
    """Fraction of healthy windows that alarm.

    None if `outcome` has no healthy windows.
    """
    counts = _count_windows(outcome)
    return _divide_or_none(counts.false_positives, counts.healthy)


@bb.metric("balanced-accuracy")
def compute_balanced_accuracy(outcome: bb.Outcome) -> float | None:
    """Mean of the accuracy on healthy and on faulty windows.

    None unless `outcome` has both classes.
    """
    counts = _count_windows(outcome)
    if not (counts.faulty and counts.healthy):
        return None
    recall = counts.true_positives / counts.faulty
    fpr = counts.false_positives / counts.healthy
    return (recall + 1 - fpr) / 2


@bb.metric("mcc")
def compute_mcc(outcome: bb.Outcome) -> float | None:
    """Matthews correlation coefficient of alarms and labels.

    From Matthews, Biochimica et Biophysica Acta 405(2) (1975). None unless `outcome` has both
    classes, and 0 if all windows alarm or none does.
    """
    counts = _count_windows(outcome)
    if not (counts.faulty and counts.healthy):
        return None
    alarm_count = counts.true_positives + counts.false_positives
    no_alarm_count = counts.faulty + counts.healthy - alarm_count
    covariance = counts.true_positives * counts.healthy - counts.false_positives * counts.faulty
    variance_product = alarm_count * no_alarm_count * counts.faulty * counts.healthy
    return covariance / sqrt(variance_product) if variance_product else 0.0


@bb.metric(
    "confounder-alarms", needs="confounders", higher_is_better=False, percent=True, per_state=True
)
def compute_confounder_alarms(outcome: bb.Outcome) -> float | None:
    """Fraction of confounders that alarm: a healthy bearing, with another fault in the machine.

    None if `outcome` has no confounders.
    """
    alarm = outcome.confounder_alarm
    return _divide_or_none(int(count_nonzero(alarm)), len(alarm))
