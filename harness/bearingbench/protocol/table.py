"""The input and the output of role assignment."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bearingbench.protocol import EVALUATION

# By record index: the indices of the windows at which the record is cut before it is filtered,
# so that no filter mixes samples of different roles.
type Cuts = dict[int, list[int]]


@dataclass(frozen=True)
class WindowTable:
    """The windows of a dataset, in time order within each bearing or recording.

    Each array has shape (windows,).

    Attributes:
        label: The index in `LABELS`.
        record: The index of the window's record.
        window: The index of the window within its record.
        overlapped: The number of following windows that share samples with the window.
        condition: The ID of the operating condition.
        group: The ID of the bearing if it is known, else of the recording.
        group_names: The name of each group.
        groups_are_bearings: Whether the groups are bearings, and not recordings.
        run_to_failure: Whether the records are snapshots with a time.
        trainable: False for the windows of a clipped record. None if no record is clipped.
        snapshot: Under snapshot decisions, the index of the window's snapshot within its record.
        window_counts: If each row stands for a whole snapshot, the number of its windows.
    """

    label: np.ndarray
    record: np.ndarray
    window: np.ndarray
    overlapped: np.ndarray
    condition: np.ndarray
    group: np.ndarray
    group_names: list[str]
    groups_are_bearings: bool
    run_to_failure: bool
    trainable: np.ndarray | None = None
    snapshot: np.ndarray | None = None
    window_counts: np.ndarray | None = None

    def select_rows(self, rows: np.ndarray) -> WindowTable:
        """Return the windows at the indices `rows`."""
        values = vars(self).items()
        arrays = {name: value[rows] for name, value in values if isinstance(value, np.ndarray)}
        return replace(self, **arrays)


class RoleAssignment(NamedTuple):
    """The role of each window that one unit uses.

    Attributes:
        unit: The name of the unit.
        rows: Row indices into the `WindowTable`, shape (windows,).
        roles: `TRAIN`, `CALIBRATION` or `EVALUATION` for each of `rows`.
        cuts: Where records that have windows of several roles are cut.
    """

    unit: str
    rows: np.ndarray
    roles: np.ndarray
    cuts: Cuts


def iterate_units(table: WindowTable) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Yield the name, row indices and initial roles (all `EVALUATION`) of each unit of `table`.

    Each run-to-failure bearing is a unit. A labelled set is a single unit, named "all".
    """
    all_rows = np.arange(len(table.label))
    if not table.run_to_failure:
        yield "all", all_rows, np.full(len(all_rows), EVALUATION, np.int8)
        return
    for rows in np.split(all_rows, find_run_starts(table.group)[1:]):
        name = table.group_names[table.group[rows[0]]]
        yield name, rows, np.full(len(rows), EVALUATION, np.int8)


def find_run_starts(values: np.ndarray) -> np.ndarray:
    """Return the first index of each run of equal `values`, a 1-D array of integers >= 0."""
    return np.flatnonzero(np.diff(values, prepend=-1))
