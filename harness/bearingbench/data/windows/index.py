"""The index of a dataset: its usable records in order, their labels, and all their windows."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from bearingbench.cache.keys import compute_key
from bearingbench.data.ingest.labels import assign_labels, group_by_bearing
from bearingbench.data.ingest.notes import (
    describe_channels,
    describe_reading,
    describe_short_snapshots,
    join_truncated,
)
from bearingbench.data.ingest.parsed_record import ParsedRecord
from bearingbench.data.ingest.scan import DatasetScan
from bearingbench.data.ingest.selection import create_quality_error, select_records
from bearingbench.data.ingest.signal_quality import mark_defects
from bearingbench.data.ingest.validation import assign_speed_bands
from bearingbench.data.windows.framing import build_shards, list_windows
from bearingbench.data.windows.shards import Shard
from bearingbench.data.windows.snapshots import SnapshotLayout, divide_into_snapshots
from bearingbench.protocol import HEALTHY
from bearingbench.protocol.snapshots import WindowGroups
from bearingbench.protocol.table import WindowTable


@dataclass(frozen=True)
class DatasetIndex:
    """The records and windows of a dataset that a run uses.

    Attributes:
        name: The dataset's name in the benchmark.
        scan: All records that the dataset listed.
        shards: The shards that hold the samples of `parsed_records`.
        parsed_records: The records in use, in order.
        table: One row per window.
        shard_index: The index of each window's shard, of shape (windows,).
        row_in_shard: The row of each window in that shard, of shape (windows,).
        time: The time of each window's snapshot, or else its start in its recording in seconds.
        record_signatures: An int64 array of shape (records, 5), for cache keys: the digest, sample
            rate, window length, hop length and shaft frequency of each record.
        notes: Notes for the leaderboard, which cover everything that is left out.
        labels_from_rule: Whether all labels come from the onset rule.
        excluded_records: The reason for each record that is not in use, by its name.
        snapshots: Under snapshot decisions, where the snapshots lie. A parsed record is then
            located by its first snapshot.
    """

    name: str
    scan: DatasetScan
    shards: list[Shard]
    parsed_records: list[ParsedRecord]
    table: WindowTable
    shard_index: np.ndarray
    row_in_shard: np.ndarray
    time: np.ndarray
    record_signatures: np.ndarray
    notes: list[str]
    labels_from_rule: bool = False
    excluded_records: dict[str, str] = field(default_factory=dict)
    snapshots: SnapshotLayout | None = None

    @property
    def window_seconds(self) -> float:
        """The duration of a window."""
        return float(self.shards[0].window_lengths[0] / self.shards[0].sample_rates[0])

    @cached_property
    def snapshot_groups(self) -> WindowGroups:
        """The rows of `table` in each snapshot, under snapshot decisions."""
        assert self.table.snapshot is not None
        return WindowGroups.from_keys(self.table.record, self.table.snapshot)

    def find_missing_metadata(self, fields: Sequence[str]) -> list[str]:
        """Return those of the `Record` `fields`, such as `shaft_hz`, that any record lacks."""
        return [
            name
            for name in fields
            if not all(getattr(parsed.record, name) for parsed in self.parsed_records)
        ]


def build_dataset_index(scan: DatasetScan) -> DatasetIndex:
    """Validate, sort, label and frame the records of `scan`, whose batches must all be parsed."""
    if not scan.source.framing.has_snapshots:
        return _index_records(scan, scan.window)
    # The length of a "record" window is not known before the records are divided.
    is_snapshot_window = scan.window == "record" and scan.snapshot is not None
    return divide_into_snapshots(_index_records(scan, None if is_snapshot_window else scan.window))


def _index_records(scan: DatasetScan, window_setting: float | str | None) -> DatasetIndex:
    notes = list(scan.notes)
    excluded: dict[str, str] = {}
    records, defects = select_records(scan, excluded, notes)
    records, shards = build_shards(scan, records, window_setting)
    run_to_failure = records[0].record.time is not None
    if not scan.source.configured.plugin.tags.simulated:
        notes += describe_channels(records[0])
    notes += describe_reading(records, excluded)
    if run_to_failure:
        for _, indices in group_by_bearing(records):
            notes += describe_short_snapshots([records[index] for index in indices.tolist()])

    labels = assign_labels(records, defects, notes)
    is_clipped = mark_defects(defects, "clipped")
    if is_clipped.any() and not (labels == HEALTHY).any():
        pairs = zip(records, defects, strict=True)
        reasons = {parsed.record.name: f"({defect.reason})" for parsed, defect in pairs if defect}
        raise create_quality_error("healthy", reasons)

    # These arrays have one entry per record.
    shard_index = np.array([parsed.shard_index for parsed in records])
    first_records = np.cumsum([0, *(len(shard.record_names) for shard in shards)])
    order = first_records[shard_index] + [parsed.index_in_shard for parsed in records]
    sample_rates = np.concatenate([shard.sample_rates for shard in shards])[order]
    window_lengths = np.concatenate([shard.window_lengths for shard in shards])[order]
    hop_lengths = np.concatenate([shard.hop_lengths for shard in shards])[order]
    window_counts = np.concatenate([shard.window_counts for shard in shards])[order]
    shaft_hz = np.concatenate([shard.shaft_hz for shard in shards])[order]
    first_rows = np.concatenate([shard.first_rows for shard in shards])[order]
    digests = np.array(list(map(_compute_record_digest, records)))
    framing = np.stack([sample_rates, window_lengths, hop_lengths, shaft_hz], axis=1)

    # These have one entry per window.
    paused_records = {index: parsed for index, parsed in enumerate(records) if parsed.pauses}
    record, window = list_windows(paused_records, window_counts, window_lengths, hop_lengths)
    if run_to_failure:
        time = np.array([parsed.record.time for parsed in records], float)[record]
    else:
        time = window * (hop_lengths / sample_rates)[record]

    group_names, groups = _assign_groups(records, run_to_failure, notes)
    table = WindowTable(
        label=labels[record],
        record=record,
        window=window,
        overlapped=((window_lengths - 1) // hop_lengths)[record],
        condition=_assign_conditions(records, run_to_failure)[record],
        group=groups[record],
        group_names=group_names,
        groups_are_bearings=run_to_failure or all(parsed.record.unit for parsed in records),
        run_to_failure=run_to_failure,
        trainable=~is_clipped[record] if is_clipped.any() else None,
    )
    return DatasetIndex(
        name=scan.source.configured.label,
        scan=scan,
        shards=shards,
        parsed_records=records,
        table=table,
        shard_index=shard_index[record],
        row_in_shard=first_rows[record] + window,
        time=time,
        record_signatures=np.column_stack([digests, framing.view(np.int64)]),
        notes=notes,
        labels_from_rule=not any(parsed.record.label for parsed in records),
        excluded_records=excluded,
    )


def _compute_record_digest(parsed: ParsedRecord) -> int:
    """Return a 60-bit hash of the samples of `parsed`, and of its tachometer if it has one."""
    digest = parsed.digest
    if parsed.tachometer_digest:
        pulse_count = float(parsed.record.pulses_per_revolution)
        digest = compute_key(digest, parsed.tachometer_digest, pulse_count)
    return int(digest[:15], 16)


def _assign_conditions(records: list[ParsedRecord], run_to_failure: bool) -> np.ndarray:
    """Return the condition code of each record."""
    conditions = [parsed.record.condition for parsed in records]
    if run_to_failure or any(conditions):
        return _factorize_values(conditions)[1]
    # A labelled set without conditions gets one per speed, so that every speed is in training.
    return _factorize_values(assign_speed_bands(records))[1]


def _assign_groups(
    records: list[ParsedRecord], run_to_failure: bool, notes: list[str]
) -> tuple[list[str], np.ndarray]:
    """Return the group names and each record's group code. A group is a bearing, if it is named."""
    if run_to_failure:
        return _factorize_values([parsed.record.unit or "all" for parsed in records])
    names_without_unit = [parsed.record.name for parsed in records if not parsed.record.unit]
    if 0 < len(names_without_unit) < len(records):
        notes.append(
            f"No bearing is named for {join_truncated(names_without_unit)}. `grouped` takes each "
            "as a bearing of its own, which leaks if it is one of the named ones."
        )
    return _factorize_values([parsed.record.unit or parsed.record.name for parsed in records])


def _factorize_values(values: Sequence[Hashable]) -> tuple[list[str], np.ndarray]:
    """Return the distinct `values` as text, in order of appearance, and each value's code."""
    code_by_name: dict[str, int] = {}
    codes = [code_by_name.setdefault(str(value), len(code_by_name)) for value in values]
    return list(code_by_name), np.array(codes, np.int32)
