"""Folds: the windows of one unit under one split, in the form that a worker receives.

A window index counts through the rows of a list of shards, as if they were concatenated.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bearingbench.cache.keys import compute_key
from bearingbench.data.windows.shards import Shard
from bearingbench.protocol import FAULTY, TRAIN
from bearingbench.protocol.segments import group_rows_by_run
from bearingbench.protocol.table import RoleAssignment, find_run_starts

if TYPE_CHECKING:
    from bearingbench.data.windows.index import DatasetIndex
    from bearingbench.data.windows.perturbed import PerturbedShard


class WindowSelection(NamedTuple):
    """Training windows, in time order.

    They are stored as ranges of window indices, since under `grouped` every fold selects most of
    the dataset.

    Attributes:
        shards: The shards that the window indices refer to.
        range_starts: The first window index of each range.
        range_lengths: The number of windows in each range.
        range_runs: The `run` code of each range.
        range_conditions: The `condition` code of each range.
    """

    shards: Sequence[Shard]
    range_starts: np.ndarray
    range_lengths: np.ndarray
    range_runs: np.ndarray
    range_conditions: np.ndarray

    @classmethod
    def from_indices(
        cls,
        shards: Sequence[Shard],
        window_indices: np.ndarray,
        run: np.ndarray,
        condition: np.ndarray,
    ) -> WindowSelection:
        """Select the `window_indices` of `shards`, with their codes. Arrays are (windows,)."""
        follows_gap = np.diff(window_indices, prepend=-2) != 1
        starts_run = np.diff(run, prepend=-1) != 0
        starts_condition = np.diff(condition, prepend=-1) != 0
        starts = np.flatnonzero(follows_gap | starts_run | starts_condition)
        lengths = np.diff(starts, append=len(window_indices))
        return cls(shards, window_indices[starts], lengths, run[starts], condition[starts])

    @property
    def window_count(self) -> int:
        """The number of windows."""
        return int(self.range_lengths.sum())

    @property
    def window_indices(self) -> np.ndarray:
        """The index of each window, of shape (windows,)."""
        shifts = self.range_starts - (np.cumsum(self.range_lengths) - self.range_lengths)
        return np.repeat(shifts, self.range_lengths) + np.arange(self.window_count)

    @property
    def run(self) -> np.ndarray:
        """The run code of each window, of shape (windows,)."""
        return np.repeat(self.range_runs, self.range_lengths)

    @property
    def condition(self) -> np.ndarray:
        """The condition code of each window, of shape (windows,)."""
        return np.repeat(self.range_conditions, self.range_lengths)


@dataclass(frozen=True)
class Fold:
    """The windows to fit on and to score. Labels stay in the parent process.

    Arrays have one entry per scored window, in time order.

    Attributes:
        key: A hash of the windows' content, framing and roles.
        train: The healthy training windows.
        faults: The faulty training windows.
        window_indices: The index of each window in `shards`.
        roles: The role code of each window.
        run: A code for its bearing or, in a labelled set, for its recording.
        condition: A code for its operating condition.
        time_step: A code for its snapshot or, in a labelled set, for the window itself.
        has_snapshots: Whether decisions are made by snapshot. Each is a record of `shards`.
    """

    key: str
    train: WindowSelection
    faults: WindowSelection
    window_indices: np.ndarray
    roles: np.ndarray
    run: np.ndarray
    condition: np.ndarray
    time_step: np.ndarray
    has_snapshots: bool = False

    @property
    def shards(self) -> Sequence[Shard]:
        """The shards that all window indices of this fold refer to."""
        return self.train.shards

    @property
    def decision_step(self) -> np.ndarray:
        """`time_step`, but with one code for each snapshot if decisions are made by snapshot."""
        return self.get_decision_ids(self.window_indices) if self.has_snapshots else self.time_step

    def list_histories(self) -> list[np.ndarray]:
        """Return the rows of each sequence that one copy of a sequential detector scores."""
        is_training = self.roles == TRAIN
        return [
            *group_rows_by_run(self.run, ~is_training),
            *group_rows_by_run(self.run, is_training),
        ]

    def get_decision_ids(self, window_indices: np.ndarray) -> np.ndarray:
        """Return an ID for each of `window_indices`: that of its snapshot, if the fold has any.

        A snapshot has the same ID in the folds of all window lengths.
        """
        if not self.has_snapshots:
            return window_indices
        window_counts = np.concatenate([shard.window_counts for shard in self.shards])
        return np.cumsum(window_counts).searchsorted(window_indices, "right")


class FoldPart(NamedTuple):
    """The windows that one dataset contributes to a fold. Only `transfer` has several parts."""

    dataset_index: DatasetIndex
    assignment: RoleAssignment

    def reframe(self, dataset_index: DatasetIndex) -> FoldPart:
        """Return the same snapshots, with their roles, in the other windows of `dataset_index`."""
        if dataset_index is self.dataset_index:
            return self
        unit, rows, roles, cuts = self.assignment
        old_groups, new_groups = self.dataset_index.snapshot_groups, dataset_index.snapshot_groups
        snapshots, first_indices = np.unique(old_groups.group_indices[rows], return_index=True)
        roles = np.repeat(roles[first_indices], new_groups.sizes[snapshots])
        assignment = RoleAssignment(unit, new_groups.list_windows(snapshots), roles, cuts)
        return FoldPart(dataset_index, assignment)

    def drop_training_rows(self) -> FoldPart:
        """Return this part without its training windows."""
        unit, rows, roles, cuts = self.assignment
        is_kept = roles != TRAIN
        return self._replace(assignment=RoleAssignment(unit, rows[is_kept], roles[is_kept], cuts))


def build_fold(parts: Sequence[FoldPart], scores_training: bool = True) -> Fold:
    """Concatenate `parts` into a fold, which also scores training windows if `scores_training`."""
    shards: list[Shard] = []
    columns, key_parts = [], []
    for part_index, (dataset_index, (_, rows, roles, cuts)) in enumerate(parts):
        table = dataset_index.table
        records = table.record[rows]
        part_shards, window_indices = _select_shards(dataset_index, rows, cuts)
        window_indices += sum(shard.window_count for shard in shards)
        offset = part_index << 40  # keeps the codes of different datasets distinct
        run = (table.group[rows] if table.run_to_failure else records).astype(int) + offset
        time_step = (records if table.run_to_failure else rows) + offset
        is_fault = (roles == TRAIN) & (table.label[rows] == FAULTY)
        condition = table.condition[rows].astype(int) + offset
        columns.append((window_indices, roles, is_fault, run, condition, time_step))
        key_parts += [
            dataset_index.record_signatures[records],
            table.window[rows],
            [*cuts.values()],
        ]
        if dataset_index.snapshots:
            layout = dataset_index.snapshots
            is_used = np.isin(layout.record, records)
            key_parts += [layout.start[is_used], layout.length[is_used]]
        shards += part_shards
    concatenated = map(np.concatenate, zip(*columns, strict=True))
    window_indices, roles, is_fault, run, condition, time_step = concatenated
    run, time_step = _encode_runs(run), _encode_runs(time_step)

    is_train = (roles == TRAIN) & ~is_fault
    scored = slice(None) if scores_training else roles != TRAIN
    key_parts += [roles, is_fault, run, time_step, shards[0].fault_orders, scores_training]

    def select_rows(mask: np.ndarray) -> WindowSelection:
        return WindowSelection.from_indices(
            shards, window_indices[mask], run[mask], condition[mask]
        )

    return Fold(
        key=compute_key(*key_parts),
        train=select_rows(is_train),
        faults=select_rows(is_fault),
        window_indices=window_indices[scored],
        roles=roles[scored],
        run=run[scored],
        condition=condition[scored],
        time_step=time_step[scored],
        has_snapshots=parts[-1].dataset_index.snapshots is not None,
    )


def get_shard_boundaries(shards: Sequence[Shard | PerturbedShard]) -> np.ndarray:
    """Return the first window index of each of `shards`, followed by the total window count."""
    return np.cumsum([0, *(shard.window_count for shard in shards)])


def _select_shards(
    dataset_index: DatasetIndex, rows: np.ndarray, cuts: dict[int, list[int]]
) -> tuple[list[Shard], np.ndarray]:
    """Return the shards that hold the table `rows`, with `cuts` added, and the window indices."""
    shard_indices, inverse = np.unique(dataset_index.shard_index[rows], return_inverse=True)
    shard_by_index = {index: dataset_index.shards[index] for index in shard_indices.tolist()}
    for record_index, windows in cuts.items():
        shard_index, index_in_shard = dataset_index.parsed_records[record_index].location
        shard = shard_by_index.get(shard_index)
        if shard:
            merged = sorted({*shard.cuts.get(index_in_shard, ()), *windows})
            shard_by_index[shard_index] = replace(shard, cuts=shard.cuts | {index_in_shard: merged})
    shards = list(shard_by_index.values())
    return shards, get_shard_boundaries(shards)[inverse] + dataset_index.row_in_shard[rows]


def _encode_runs(values: np.ndarray) -> np.ndarray:
    """Number the runs of equal `values` from 0, and return the number of each value's run."""
    starts = find_run_starts(values)
    return np.repeat(np.arange(len(starts), dtype=np.int32), np.diff(starts, append=len(values)))
