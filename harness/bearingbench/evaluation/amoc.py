"""The AMOC curve: the detection delay against false events, as the threshold moves.

AMOC is the activity monitoring operating characteristic (Fawcett and Provost, KDD 1999). Each
point has the values of the metrics `false-events` and `detection-delay` at one constant threshold.
"""

from typing import NamedTuple

import numpy as np

from bearingbench.api.errors import InputError
from bearingbench.evaluation.ground_truth import GroundTruth
from bearingbench.evaluation.results import build_ground_truths
from bearingbench.protocol.rules import apply_rules, select_ranked_rules
from bearingbench.store.stored_run import StoredRun

_EVENT_LENGTH = 3  # consecutive alarming snapshots


class AmocCurve(NamedTuple):
    """The points of an AMOC curve, by descending threshold. Each array has shape (points,).

    Attributes:
        threshold: Each distinct snapshot score, and then -inf. A higher score alarms.
        false_events: The events per 1,000 healthy snapshots.
        delay: The detection delay in snapshots.
        delay_hours: The same in hours, or NaN if the dataset's times have no known unit.
    """

    threshold: np.ndarray
    false_events: np.ndarray
    delay: np.ndarray
    delay_hours: np.ndarray

    def find_operating_points(self, max_false_events: np.ndarray) -> np.ndarray:
        """Return the index of the last point before each of `max_false_events` is first exceeded.

        At still lower thresholds, false events become fewer only because they merge.
        """
        return np.maximum.accumulate(self.false_events).searchsorted(max_false_events, "right") - 1


def compute_amoc_curve(score: np.ndarray, ground_truth: GroundTruth) -> AmocCurve | None:
    """Return the curve of `score`, which has an entry for each window of `ground_truth`.

    It is None unless the unit is a run-to-failure bearing with faulty snapshots.
    """
    if not (ground_truth.dataset.run_to_failure and ground_truth.is_faulty.any()):
        return None
    timeline = ground_truth.build_timeline(np.zeros(len(score), bool))
    score = ground_truth.timeline_groups.reduce_scores(score[ground_truth.timeline_rows])
    thresholds = np.append(np.unique(score)[::-1], -np.inf)

    # An event starts where a snapshot confirms one and the preceding snapshot does not.
    confirming = _compute_confirming_scores(score[timeline.healthy])
    continuing = np.minimum(confirming[1:], confirming[:-1])
    event_counts = _count_above(confirming, thresholds) - _count_above(continuing, thresholds)

    onset = timeline.faulty.argmax()
    confirming = _compute_confirming_scores(np.where(timeline.healthy, -np.inf, score))
    detections = onset + np.maximum.accumulate(confirming[onset:]).searchsorted(thresholds, "right")
    delay, delay_hours = (
        np.full(len(thresholds), np.nan) if delays is None else delays[detections]
        for delays in (timeline.list_delays(), timeline.list_delays(in_hours=True))
    )
    return AmocCurve(thresholds, 1000 * event_counts / timeline.healthy.sum(), delay, delay_hours)


def read_amoc_curve(stored_run: StoredRun, rule: str | None, **cell: object) -> AmocCurve:
    """Return the curve of the first finished cell of `stored_run` that has the values `cell`.

    The default `rule` is the first under which the cell is ranked.
    """
    for row in stored_run.cells:
        if row.status == "ok" and all(getattr(row, key, None) == cell[key] for key in cell):
            break
    else:
        raise InputError(f"no finished cell of this run has {cell}. `Run.cells` lists the cells.")
    units = stored_run.read_unit_scores(False, dataset=row.dataset, unit=row.unit, split=row.split)
    unit = next(units, None)
    scores = unit.cells.get((row.preprocessor, row.detector, row.seed)) if unit else None
    if not (unit and scores):
        raise InputError(f"{row.detector} is a published result, which has no scores")
    ground_truth = build_ground_truths(stored_run.info, unit)[scores.windows]
    outputs = apply_rules(
        scores.indicators, scores.values, ground_truth.calibration_rows, scores.boundary
    )
    rule = rule or select_ranked_rules(outputs, stored_run.info.settings.rules)[0]
    if rule not in outputs:
        raise InputError(f"rule={rule!r} is not a rule of {row.detector}: {', '.join(outputs)}")
    curve = compute_amoc_curve(outputs[rule].score, ground_truth)
    if curve is None:
        raise InputError(
            f"an AMOC curve needs a run-to-failure bearing with faulty snapshots, and the unit "
            f"{row.unit} of {row.dataset} is none"
        )
    return curve


def _compute_confirming_scores(score: np.ndarray) -> np.ndarray:
    """Return, for each snapshot, the score below which a threshold has a confirmed event there."""
    padded = np.append(np.full(_EVENT_LENGTH - 1, -np.inf), score)
    return np.lib.stride_tricks.sliding_window_view(padded, _EVENT_LENGTH).min(axis=1)


def _count_above(values: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    return len(values) - np.sort(values).searchsorted(thresholds, "right")
