"""The `commissioning` split: only the first windows are learned from, as in a new installation."""

from collections.abc import Iterator

import numpy as np

from bearingbench.protocol import EVALUATION, HEALTHY, UNUSED
from bearingbench.protocol.table import Cuts, RoleAssignment, WindowTable, iterate_units


def assign_commissioning_roles(table: WindowTable, window_count: int) -> Iterator[RoleAssignment]:
    """Yield the roles of each unit of `table`, whose first `window_count` healthy windows learn.

    A labelled set is commissioned once for each operating condition.
    """
    for unit, rows, roles in iterate_units(table):
        healthy = np.flatnonzero(table.label[rows] == HEALTHY)
        conditions = table.condition[rows[healthy]]
        if table.run_to_failure:
            conditions = np.zeros_like(conditions)
        cuts: Cuts = {}
        for condition in np.unique(conditions):
            indices = healthy[conditions == condition]
            roles[indices] = assign_leading_roles(table, rows[indices], window_count, cuts)
        learning_indices = np.flatnonzero(roles != EVALUATION)
        if table.run_to_failure and len(learning_indices):
            # No window is evaluated before commissioning has ended.
            is_earlier = np.arange(len(rows)) < learning_indices[-1]
            roles[is_earlier & (roles == EVALUATION)] = UNUSED
        yield RoleAssignment(unit, rows, roles, cuts)


def assign_leading_roles(
    table: WindowTable, rows: np.ndarray, window_count: float, cuts: Cuts
) -> np.ndarray:
    """Return the role of each of `rows`: the leading ones train and calibrate, in the ratio 2:1.

    Args:
        table: The windows of the dataset.
        rows: Row indices into `table` in time order, shape (windows,).
        window_count: The number of leading windows. It is rounded up to whole snapshots.
        cuts: Receives the cuts of each recording in which the role changes.
    """
    records = table.record[rows]
    if table.run_to_failure:
        time_steps = np.unique(records, return_inverse=True)[1]
    else:
        time_steps = np.arange(len(rows))
    row_sizes = (
        np.ones(len(rows), int) if table.window_counts is None else table.window_counts[rows]
    )
    last_learning_index = min(int(np.cumsum(row_sizes).searchsorted(window_count)), len(rows) - 1)
    learning_steps = max(2, time_steps[last_learning_index] + 1)
    training_steps = min(round(learning_steps * 2 / 3), learning_steps - 1)
    roles = np.searchsorted([training_steps, learning_steps], time_steps, "right")

    windows = table.window[rows]
    for boundary in np.flatnonzero(np.diff(roles)) + 1:
        record = records[boundary]
        if record != records[boundary - 1]:
            continue
        is_in_record = records == record
        cut = int(windows[boundary] + table.overlapped[rows[boundary]])
        roles[is_in_record & (windows >= windows[boundary]) & (windows < cut)] = UNUSED
        if cut <= windows[is_in_record].max():
            cuts.setdefault(int(record), []).append(cut)
    return roles
