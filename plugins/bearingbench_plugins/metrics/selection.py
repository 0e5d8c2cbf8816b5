"""The rule that selects a detector from healthy recordings. See docs/concepts/selection.md."""

import csv
import statistics
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

import bearingbench as bb
from bearingbench_plugins.metrics.perturbations import is_fault_detected

TRACK_RECORD_PATH = Path(__file__).with_name("track_record.csv")


class Weights(NamedTuple):
    """The weight of each rate in the selection score. That of the track record is 1."""

    sensitivity: float
    false_alarms: float
    nuisances: float


WEIGHTS = Weights(sensitivity=1.6, false_alarms=4.0, nuisances=0.1)
_RECORD_SAMPLE_SIZE = 20  # the record's false-alarm rate counts as this many healthy decisions


class TrackRecord[Rate](NamedTuple):
    """A candidate's mean balanced accuracy and false-alarm rate on other machines."""

    accuracy: Rate
    false_alarm_rate: Rate


@bb.metric("selection-score", needs="evidence")
def compute_selection_score(outcome: bb.Outcome) -> float | None:
    """Any record on real faults, plus sensitivity, less false alarms and alarms under nuisances.

    It uses only the healthy recordings of `outcome`, and is at most 1.
    """
    evidence = outcome.evidence
    if not evidence.faults:
        return None
    records, default_record = _load_track_records()
    recall = statistics.fmean(curve.recall.mean() for curve in evidence.faults)
    nuisance_rates = [curve.false_alarms.mean() for curve in evidence.nuisances]
    return combine_evidence(
        record=records.get(evidence.candidate, default_record),
        sensitivity=recall if any(map(is_fault_detected, evidence.faults)) else 0.0,
        false_alarm_rate=float(evidence.faults[0].false_alarms[0]),
        healthy_count=float(np.count_nonzero(~outcome.faulty)),
        nuisance_rate=statistics.fmean(nuisance_rates or [0]),
        weights=WEIGHTS,
    )


def combine_evidence[Rate: (float, np.ndarray)](
    *,
    record: TrackRecord[Rate],
    sensitivity: Rate,
    false_alarm_rate: Rate,
    healthy_count: Rate,
    nuisance_rate: Rate,
    weights: Weights,
) -> Rate:
    """Return the selection score. Each rate is a fraction, or an array of them.

    Args:
        record: The results on other machines.
        sensitivity: The recall of injected faults, averaged over their levels, or 0 if none
            is found reliably.
        false_alarm_rate: On the healthy decisions that neither trained nor calibrated.
        healthy_count: The number of those decisions.
        nuisance_rate: The false-alarm rate with a nuisance added.
        weights: The weights of the rates.
    """
    alarm_count = healthy_count * false_alarm_rate + _RECORD_SAMPLE_SIZE * record.false_alarm_rate
    pooled_rate = alarm_count / (healthy_count + _RECORD_SAMPLE_SIZE)
    gain = record.accuracy + weights.sensitivity * sensitivity
    loss = weights.false_alarms * pooled_rate + weights.nuisances * nuisance_rate
    return (gain - loss) / (1 + weights.sensitivity)


@cache
def _load_track_records() -> tuple[dict[str, TrackRecord[float]], TrackRecord[float]]:
    """Return the record of each published candidate, and the medians, which any other gets."""
    with TRACK_RECORD_PATH.open(encoding="utf-8", newline="") as file:
        records = {
            row["candidate"]: TrackRecord(float(row["accuracy"]), float(row["fpr"]))
            for row in csv.DictReader(file)
        }
    accuracies, rates = zip(*records.values(), strict=True)
    return records, TrackRecord(statistics.median(accuracies), statistics.median(rates))
