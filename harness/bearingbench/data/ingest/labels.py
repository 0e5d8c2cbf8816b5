"""Labelling records: by the dataset, by the onset rule, or as unclear if they have a defect."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from bearingbench.data.ingest.notes import join_truncated
from bearingbench.data.ingest.parsed_record import ParsedRecord
from bearingbench.data.ingest.signal_quality import SignalDefect, mark_defects
from bearingbench.data.ingest.validation import assign_operating_points
from bearingbench.protocol import CONFOUNDER, FAULTY, HEALTHY, LABELS, UNCLEAR, onset

_UNLABELLED = -1


def assign_labels(
    records: list[ParsedRecord], defects: Sequence[SignalDefect | None], notes: list[str]
) -> np.ndarray:
    """Return the label code of each record, as an array of shape (records,).

    Args:
        records: The records, in order.
        defects: The defect of each record, or None.
        notes: Receives notes on the labels that do not come from the dataset.
    """
    names = (parsed.record.label for parsed in records)
    labels = np.array([LABELS.index(name) if name else _UNLABELLED for name in names])
    is_stopped = mark_defects(defects, "stopped")
    is_clipped = mark_defects(defects, "clipped")
    labels[is_stopped] = UNCLEAR
    if records[0].record.time is not None:
        _apply_onset_rule(records, labels, is_stopped, notes)
    labels[is_clipped & (labels == HEALTHY)] = UNCLEAR
    for mask, description in (
        (is_stopped, "Unclear, as snapshots of a stopped machine or a loose cable"),
        (is_clipped & (labels == UNCLEAR), "Clipped, and so unclear"),
        (is_clipped & (labels == FAULTY), "Clipped, and still evaluated as faulty"),
        (is_clipped & (labels == CONFOUNDER), "Clipped, and still evaluated as a confounder"),
    ):
        record_names = [records[index].record.name for index in np.flatnonzero(mask)]
        if record_names:
            notes.append(f"{description}: {join_truncated(record_names)}.")
    return labels


def group_by_bearing(records: Sequence[ParsedRecord]) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the name of each bearing, and the indices of its snapshots in the sorted `records`."""
    for unit, indices in groupby(range(len(records)), lambda index: records[index].record.unit):
        yield unit or "all", np.array(list(indices))


def _apply_onset_rule(
    records: list[ParsedRecord], labels: np.ndarray, is_stopped: np.ndarray, notes: list[str]
) -> None:
    """Fill in the unlabelled entries of `labels`, one bearing at a time."""
    labelled_units, units_without_fault, interruptions = [], [], []
    for unit, indices in group_by_bearing(records):
        # A confounder raises the level while the bearing is healthy.
        running = indices[~is_stopped[indices] & (labels[indices] != CONFOUNDER)]
        is_unlabelled = labels[running] == _UNLABELLED
        if not is_unlabelled.any():
            continue
        snapshots = [records[index] for index in running]
        rms = np.array([snapshot.rms for snapshot in snapshots])
        rule_labels = onset.label_snapshots(rms, assign_operating_points(snapshots))
        labels[running[is_unlabelled]] = rule_labels[is_unlabelled]
        labelled_units.append(unit)
        if not (labels[indices] == FAULTY).any():
            units_without_fault.append(unit)
        healthy = np.flatnonzero(rule_labels == HEALTHY)
        unclear_count = healthy[-1] + 1 - len(healthy) if len(healthy) else 0
        if unclear_count:
            interruptions.append(f"{unclear_count} of {unit}")
    if labelled_units:
        notes.append(
            f"The onset rule labelled {', '.join(labelled_units)}: {onset.RULE_DESCRIPTION}. "
            "It favours detectors that follow the level."
        )
    if units_without_fault:
        notes.append(
            f"The onset rule found no fault in {', '.join(units_without_fault)}, so only false "
            "alarms are measured there. If you know of one, give its onset in an onsets.csv."
        )
    if interruptions:
        notes.append(
            "Snapshots within the healthy stage are unclear, for a raised level or a rare speed: "
            f"{join_truncated(interruptions)}."
        )
