"""Metrics of the ROC and precision-recall curves, which cover all thresholds."""

import numpy as np

import bearingbench as bb


def _has_both_classes(outcome: bb.Outcome) -> bool:
    return 0 < int(np.count_nonzero(outcome.faulty)) < len(outcome.faulty)


def _count_positives_by_threshold(outcome: bb.Outcome) -> tuple[np.ndarray, np.ndarray]:
    """Return the true and false positives as the threshold falls below each distinct score."""
    order = np.argsort(outcome.score)[::-1]
    last_indices = np.append(np.flatnonzero(np.diff(outcome.score[order])), len(order) - 1)
    true_positives = np.cumsum(outcome.faulty[order])[last_indices]
    false_positives = last_indices + 1 - true_positives
    return np.append(0, true_positives), np.append(0, false_positives)


@bb.metric("auroc", needs="scores")
def compute_auroc(outcome: bb.Outcome) -> float | None:
    """Area under the ROC curve.

    None unless `outcome` has both classes.
    """
    if not _has_both_classes(outcome):
        return None
    healthy = np.sort(outcome.score[~outcome.faulty])
    faulty = np.sort(outcome.score[outcome.faulty])
    # The Mann-Whitney U statistic, in which a tie counts as half.
    doubled_u = (healthy.searchsorted(faulty, "left") + healthy.searchsorted(faulty, "right")).sum()
    return float(doubled_u / (2 * len(healthy) * len(faulty)))


@bb.metric("pauc", needs="scores")
def compute_pauc(outcome: bb.Outcome, max_fpr: float = 0.1) -> float | None:
    """Area under the ROC curve up to 10% false alarms, standardised so that chance is 0.5.

    None unless `outcome` has both classes. `max_fpr` is the false-positive rate, from 0 to 1, at
    which the area ends.
    """
    if not _has_both_classes(outcome):
        return None
    true_positives, false_positives = _count_positives_by_threshold(outcome)
    recall = true_positives / true_positives[-1]
    fpr = false_positives / false_positives[-1]
    stop = fpr.searchsorted(max_fpr, "right")
    recall_at_max_fpr = np.interp(max_fpr, fpr[stop - 1 : stop + 1], recall[stop - 1 : stop + 1])
    area = np.trapezoid(np.append(recall[:stop], recall_at_max_fpr), np.append(fpr[:stop], max_fpr))
    chance_area = max_fpr**2 / 2
    return float((1 + (area - chance_area) / (max_fpr - chance_area)) / 2)


@bb.metric("average-precision", needs="scores")
def compute_average_precision(outcome: bb.Outcome) -> float | None:
    """Precision, averaged over the faulty windows.

    None unless `outcome` has both classes.
    """
    if not _has_both_classes(outcome):
        return None
    true_positives, false_positives = _count_positives_by_threshold(outcome)
    precision = true_positives[1:] / (true_positives + false_positives)[1:]
    return float(np.diff(true_positives) @ precision / true_positives[-1])
