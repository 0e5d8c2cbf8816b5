"""The `forward` split: the healthy stage is divided in time order."""

from collections.abc import Iterator

import numpy as np

from bearingbench.protocol import CALIBRATION, EVALUATION, HEALTHY, TRAIN, UNUSED
from bearingbench.protocol.table import (
    Cuts,
    RoleAssignment,
    WindowTable,
    find_run_starts,
    iterate_units,
)

_MIN_WHOLE_RECORDINGS = 5  # two for training, one for calibration and two for evaluation


def assign_forward_roles(table: WindowTable) -> Iterator[RoleAssignment]:
    """Yield the roles of each unit of `table`.

    The first 40% of the healthy windows train and the next 20% calibrate. All other windows are
    evaluated. A labelled set is divided separately for each operating condition.
    """
    for unit, rows, roles in iterate_units(table):
        healthy = np.flatnonzero(table.label[rows] == HEALTHY)
        cuts: Cuts = {}
        if table.run_to_failure:
            roles[healthy] = _assign_by_record(table.record[rows[healthy]])
        else:
            for condition in np.unique(table.condition[healthy]):
                condition_rows = healthy[table.condition[healthy] == condition]
                roles[condition_rows] = _assign_within_condition(table, condition_rows, cuts)
        yield RoleAssignment(unit, rows, roles, dict(sorted(cuts.items())))


def _assign_within_condition(table: WindowTable, rows: np.ndarray, cuts: Cuts) -> np.ndarray:
    """Assign whole recordings. If there are too few, cut the long ones and update `cuts`."""
    records = table.record[rows]
    roles = np.full(len(rows), UNUSED)
    is_uncut = np.ones(len(rows), bool)
    record_starts = find_run_starts(records)
    if len(record_starts) < _MIN_WHOLE_RECORDINGS:
        for indices in np.split(np.arange(len(rows)), record_starts[1:]):
            first = indices[0]
            overlap_count = table.overlapped[rows[first]]
            roles[indices], cut_indices = _assign_within_record(len(indices), overlap_count)
            if cut_indices:
                cuts[int(records[first])] = table.window[rows[indices[cut_indices]]].tolist()
                is_uncut[indices] = False
    roles[is_uncut] = _assign_by_record(records[is_uncut])
    return roles


def _assign_by_record(records: np.ndarray) -> np.ndarray:
    """Return a role for each window, which is the same for all windows of a record."""
    unique_records, record_indices = np.unique(records, return_inverse=True)
    return _assign_in_order(len(unique_records))[record_indices]


def _assign_within_record(window_count: int, overlap_count: int) -> tuple[np.ndarray, list[int]]:
    """Return the roles and the cut indices of one recording, or no cuts if it is too short.

    The `overlap_count` windows after each boundary share samples across it, and are unused.
    """
    roles = _assign_in_order(window_count)
    cut_indices = []
    for boundary in _compute_boundaries(window_count):
        roles[boundary : boundary + overlap_count] = UNUSED
        cut_indices.append(int(boundary + overlap_count))
    if not all((roles == role).any() for role in (TRAIN, CALIBRATION, EVALUATION)):
        return np.full(window_count, UNUSED), []
    return roles, cut_indices


def _assign_in_order(count: int) -> np.ndarray:
    # TRAIN, CALIBRATION and EVALUATION are 0, 1 and 2: the number of boundaries passed.
    return np.searchsorted(_compute_boundaries(count), np.arange(count), "right")


def _compute_boundaries(count: int) -> tuple[int, int]:
    """Return the indices at which calibration and evaluation start, among `count` items."""
    return count * 2 // 5, count * 3 // 5
