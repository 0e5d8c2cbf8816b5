"""The volume under the range-based precision-recall surface (VUS-PR).

From Paparrizos, Boniol, Palpanas, Tsay, Elmore and Franklin, "Volume Under the Surface: A New
Accuracy Evaluation Measure for Time-Series Anomaly Detection", PVLDB 15(11) (2022). The thresholds
and the treatment of the buffer are those of the authors' benchmark, TSB-AD.
"""

import numpy as np

import bearingbench as bb

_THRESHOLD_COUNT = 250
_MAX_BUFFER = 10_000


@bb.metric("vus-pr", needs="life")
def compute_vus_pr(outcome: bb.Outcome, max_buffer: int = 100) -> float | None:
    """Area under the precision-recall curve, averaged over tolerances around the faulty stage.

    The tolerance is a buffer of 0 to `max_buffer` values, half on each side of a faulty range.
    None unless the evaluated part of `outcome.life` has both classes.
    """
    if not 0 <= max_buffer <= _MAX_BUFFER:
        raise bb.InputError(f"max_buffer={max_buffer} must be from 0 to {_MAX_BUFFER:,}")
    life = outcome.life
    score, faulty = life.score[life.evaluated], life.faulty[life.evaluated]
    if faulty.all() or not faulty.any():
        return None
    threshold_ranks = np.linspace(0, len(score) - 1, _THRESHOLD_COUNT).astype(int)
    negated_thresholds = np.sort(-score)[threshold_ranks]
    # For each value, the index of the first of the descending thresholds at which it alarms.
    alarm_indices = negated_thresholds.searchsorted(-score)
    alarm_counts = _sum_by_threshold(alarm_indices)
    faulty_alarm_counts = _sum_by_threshold(alarm_indices[faulty])
    starts, stops = np.flatnonzero(np.diff(faulty, prepend=False, append=False)).reshape(-1, 2).T

    areas = []
    for buffer in range(max_buffer + 1):
        buffer_rows, weights = _compute_buffer_weights(faulty, starts, stops, buffer)
        credit = _sum_by_threshold(alarm_indices[buffer_rows], weights)
        true_positives = faulty_alarm_counts + credit
        recall = np.minimum(true_positives / (faulty_alarm_counts[-1] + credit / 2), 1)
        recall *= _compute_detected_fraction(alarm_indices, starts, stops, buffer // 2)
        areas.append(np.diff(recall, prepend=0) @ (true_positives / alarm_counts))
    return float(np.mean(areas))


def _sum_by_threshold(alarm_indices: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Return the number, or the total of `weights`, of the values that alarm at each threshold."""
    return np.cumsum(np.bincount(alarm_indices, weights, _THRESHOLD_COUNT))


def _compute_buffer_weights(
    faulty: np.ndarray, starts: np.ndarray, stops: np.ndarray, buffer: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the healthy rows within `buffer` / 2 of a faulty range, and their soft labels."""
    distances = np.arange(1, buffer // 2 + 1)
    rows = np.concatenate([starts[:, None] - distances, stops[:, None] - 1 + distances])
    weights = np.broadcast_to(np.sqrt(1 - distances / max(buffer, 1)), rows.shape)
    is_inside = (rows >= 0) & (rows < len(faulty))
    unique_rows, inverse = np.unique(rows[is_inside], return_inverse=True)
    labels = np.minimum(np.bincount(inverse, weights[is_inside]), 1)
    is_healthy = ~faulty[unique_rows]
    return unique_rows[is_healthy], labels[is_healthy]


def _compute_detected_fraction(
    alarm_indices: np.ndarray, starts: np.ndarray, stops: np.ndarray, margin: int
) -> np.ndarray:
    """Return, by threshold, the fraction of ranges with an alarm, each widened by `margin`.

    Ranges that then overlap count as one.
    """
    starts, stops = np.maximum(starts - margin, 0), stops + margin
    is_separate = starts[1:] >= stops[:-1]
    starts, stops = starts[np.append(True, is_separate)], stops[np.append(is_separate, True)]
    ranges = zip(starts, stops, strict=True)
    first_indices = np.array([alarm_indices[start:stop].min() for start, stop in ranges])
    return _sum_by_threshold(first_indices) / len(first_indices)
