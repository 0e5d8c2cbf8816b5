"""Snapshots as the unit of decision: the majority rule, and roles that go to whole snapshots."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bearingbench.protocol.table import RoleAssignment, WindowTable


def is_majority(alarm_count: Any, window_count: Any) -> Any:
    """Return whether a snapshot alarms, of whose `window_count` windows `alarm_count` alarm.

    Benchmarks and `score` both decide by this rule. The arguments are integers or arrays.
    """
    return 2 * alarm_count > window_count


@dataclass(frozen=True)
class WindowGroups:
    """A partition of consecutive windows, such as that into snapshots.

    Attributes:
        starts: The index of each group's first window, shape (groups,).
        window_count: The number of windows of all groups.
    """

    starts: np.ndarray
    window_count: int

    @classmethod
    def from_keys(cls, *keys: np.ndarray) -> WindowGroups:
        """Start a group wherever any of `keys`, each of shape (windows,), changes."""
        is_start = np.zeros(len(keys[0]), bool)
        is_start[:1] = True
        for key in keys:
            is_start[1:] |= key[1:] != key[:-1]
        return cls(np.flatnonzero(is_start), len(is_start))

    def __len__(self) -> int:
        return len(self.starts)

    @cached_property
    def sizes(self) -> np.ndarray:
        """The number of windows in each group, shape (groups,)."""
        return np.diff(self.starts, append=self.window_count)

    @cached_property
    def group_indices(self) -> np.ndarray:
        """The index of each window's group, shape (windows,)."""
        return np.repeat(np.arange(len(self)), self.sizes)

    def list_windows(self, group_indices: np.ndarray) -> np.ndarray:
        """Return the indices of the windows of each of `group_indices`, concatenated."""
        sizes = self.sizes[group_indices]
        shifts = self.starts[group_indices] - (np.cumsum(sizes) - sizes)
        return np.repeat(shifts, sizes) + np.arange(sizes.sum())

    def reduce_alarms(self, alarm: np.ndarray) -> np.ndarray:
        """Return whether each group alarms, given each window's `alarm`, shape (windows,)."""
        if len(self) == self.window_count:
            return alarm
        return np.asarray(is_majority(np.add.reduceat(alarm, self.starts, dtype=int), self.sizes))

    def reduce_scores(self, scores: np.ndarray) -> np.ndarray:
        """Return the lower median of each group's `scores`: (..., windows) to (..., groups).

        It is above a limit exactly if the majority of the group's scores are.
        """
        if len(self) == self.window_count:
            return scores
        medians = np.empty((*scores.shape[:-1], len(self)), scores.dtype)
        for size in np.unique(self.sizes).tolist():
            has_size = self.sizes == size
            members = scores[..., self.starts[has_size, None] + np.arange(size)]
            medians[..., has_size] = np.sort(members)[..., (size - 1) // 2]
        return medians


class SnapshotTable:
    """The windows of a dataset, with one row for each snapshot, so that a split divides none.

    Args:
        windows: The dataset's table. Without snapshots, each of its windows remains a row.

    Attributes:
        table: The rows to which a split assigns roles.
        first_rows: For each, the row of its first window in `windows`.
    """

    def __init__(self, windows: WindowTable) -> None:
        self.table = windows
        self.first_rows: np.ndarray | slice = slice(None)
        self._groups = None
        if windows.snapshot is None:
            return
        self._groups = WindowGroups.from_keys(windows.record, windows.snapshot)
        self.first_rows = self._groups.starts
        self.table = replace(
            windows.select_rows(self.first_rows),
            window=windows.snapshot[self.first_rows],
            overlapped=np.zeros(len(self._groups), int),
            window_counts=self._groups.sizes,
        )

    def expand_assignment(self, assignment: RoleAssignment) -> RoleAssignment:
        """Return `assignment`, which refers to `table`, for the rows of the windows.

        Snapshots are filtered separately, so the result needs no cuts.
        """
        if self._groups is None:
            return assignment
        roles = np.repeat(assignment.roles, self._groups.sizes[assignment.rows])
        rows = self._groups.list_windows(assignment.rows)
        return RoleAssignment(assignment.unit, rows, roles, cuts={})
