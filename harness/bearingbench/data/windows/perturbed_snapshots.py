"""Perturbed snapshots, which are the same signal for every window length."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bearingbench.cache.keys import compute_key, derive_seed
from bearingbench.data.windows.filtering import WindowBlock
from bearingbench.data.windows.folds import Fold
from bearingbench.data.windows.perturbed import PerturbedShard, RecordFilter, apply_perturbation
from bearingbench.data.windows.shards import Shard
from bearingbench.protocol.snapshots import WindowGroups
from bearingbench.registry.generators import seed_everything


@dataclass(frozen=True, eq=False)
class PerturbedSnapshotShard(PerturbedShard):
    """Whole snapshots with one perturbation applied, cut into one detector's windows.

    The inherited attributes refer to the dataset's own windows, and alone determine the signal.

    Attributes:
        first_rows: The index in `window_indices` of each snapshot's first window.
        output_shards: The shards of `target`, with the detector's windows.
        output_indices: The index in `output_shards` of each window to generate.
        output_counts: The number of those windows in each snapshot.
    """

    first_rows: np.ndarray
    output_shards: Sequence[Shard]
    output_indices: np.ndarray
    output_counts: np.ndarray

    @classmethod
    def from_shard(
        cls, shard: PerturbedShard, fold: Fold, output_fold: Fold
    ) -> PerturbedSnapshotShard:
        """Return the snapshots of `shard`, planned on `fold`, in the windows of `output_fold`."""
        snapshot_ids = fold.get_decision_ids(shard.window_indices)
        first_rows = WindowGroups.from_keys(snapshot_ids, shard.levels, shard.segment).starts
        rows, counts = find_snapshot_rows(output_fold, snapshot_ids[first_rows])
        return cls(
            **{field.name: getattr(shard, field.name) for field in fields(PerturbedShard)},
            first_rows=first_rows,
            output_shards=output_fold.shards,
            output_indices=output_fold.window_indices[rows],
            output_counts=counts,
        )

    @cached_property
    def _key(self) -> str:
        shard_keys = [shard.get_key(with_cuts=False) for shard in self.output_shards]
        return compute_key(self.perturbation_key, self.content_key, shard_keys, self.output_indices)

    @property
    def source_shards(self) -> Sequence[Shard]:
        return self.output_shards

    @property
    def window_count(self) -> int:
        return len(self.output_indices)

    @property
    def window_shaft_hz(self) -> np.ndarray:
        shaft_hz = np.concatenate([shard.window_shaft_hz for shard in self.output_shards])
        return shaft_hz[self.output_indices]

    def generate_windows(self, record_filter: RecordFilter | None) -> Iterator[WindowBlock]:
        """Yield the perturbed windows of each snapshot, after `record_filter` if it is given."""
        locations = self.target.locate_windows(self.window_indices[self.first_rows]).tolist()
        output_target = replace(self.target, shards=self.output_shards)
        output_windows = output_target.locate_windows(self.output_indices)[:, 2]
        windows_by_snapshot = np.split(output_windows, np.cumsum(self.output_counts)[:-1])
        baseline_rms = self.target.get_baseline_rms()
        seed_everything(derive_seed(self.content_key))
        with self._wrap_plugin_errors():
            instance = self.perturbation.deserialize().create_instance()
        for first_row, (shard_index, record, _), windows in zip(
            self.first_rows.tolist(), locations, windows_by_snapshot, strict=True
        ):
            shard, output_shard = self.target.shards[shard_index], self.output_shards[shard_index]
            signal = shard.load_record(record)
            seeding = self._create_seeding(signal, shard, record, first_row, baseline_rms)
            with self._wrap_plugin_errors():
                samples = apply_perturbation(instance, signal, seeding)
            window_length = int(output_shard.window_lengths[record])
            if record_filter:
                perturbed = replace(signal, samples=samples.copy(), window=window_length)
                yield record_filter(output_shard, record, perturbed).select_rows(windows)
            else:
                candidates = sliding_window_view(samples, window_length, axis=1).swapaxes(0, 1)
                starts = windows * output_shard.hop_lengths[record]
                yield WindowBlock(candidates[starts], signal.sample_rate)


def find_snapshot_rows(fold: Fold, snapshot_ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the scored rows of `fold` in each of `snapshot_ids` in turn, and the count of each."""
    window_ids = fold.get_decision_ids(fold.window_indices)
    groups = WindowGroups.from_keys(window_ids)
    group_ids = window_ids[groups.starts]
    order = np.argsort(group_ids)
    group_indices = order[group_ids.searchsorted(snapshot_ids, sorter=order)]
    return groups.list_windows(group_indices), groups.sizes[group_indices]
