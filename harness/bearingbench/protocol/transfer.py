"""The `transfer` split: train and calibrate on a source, and evaluate on a target."""

import numpy as np

from bearingbench.protocol import CALIBRATION, HEALTHY, TRAIN, UNUSED
from bearingbench.protocol.commissioning import assign_leading_roles
from bearingbench.protocol.grouped import choose_calibration_groups
from bearingbench.protocol.snapshots import SnapshotTable
from bearingbench.protocol.table import Cuts, RoleAssignment, WindowTable

_MIN_WHOLE_GROUPS = 3


def assign_source_roles(table: WindowTable, is_source: np.ndarray, seed: int) -> RoleAssignment:
    """Assign the healthy windows of the source to training and calibration.

    With three or more bearings or recordings, each has a single role. With fewer, each is divided
    in time order.

    Args:
        table: The windows of the source dataset.
        is_source: A mask of the rows of `table` that belong to the source, shape (windows,).
        seed: The random seed of the split.
    """
    snapshots = SnapshotTable(table)
    assignment = _assign_source_rows(snapshots.table, is_source[snapshots.first_rows], seed)
    return snapshots.expand_assignment(assignment)


def _assign_source_rows(table: WindowTable, is_source: np.ndarray, seed: int) -> RoleAssignment:
    rows = np.flatnonzero(is_source & (table.label == HEALTHY))
    row_groups = table.group[rows]
    groups, first_indices = np.unique(row_groups, return_index=True)
    roles = np.full(len(rows), TRAIN, np.int8)
    cuts: Cuts = {}
    if len(groups) >= _MIN_WHOLE_GROUPS:
        rng = np.random.default_rng(seed)
        conditions = table.condition[rows[first_indices]]
        calibration_groups = choose_calibration_groups(table, groups, conditions, rng)
        roles[np.isin(row_groups, calibration_groups)] = CALIBRATION
    else:
        for group in groups:
            is_in_group = row_groups == group
            group_rows = rows[is_in_group]
            roles[is_in_group] = assign_leading_roles(table, group_rows, np.inf, cuts)
    is_used = roles != UNUSED
    return RoleAssignment("", rows[is_used], roles[is_used], cuts)
