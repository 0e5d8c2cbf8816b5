"""Dividing the records of a dataset into snapshots, and cutting those into windows of any length.

Each snapshot becomes a record of its shard. It is therefore filtered, perturbed and cut into
windows on its own, like a file that `score` receives. All window lengths read one cache entry.
"""

import math
from collections import Counter
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from bearingbench.api.errors import InputError
from bearingbench.data.ingest.parsed_record import ParsedRecord
from bearingbench.data.ingest.source import get_display_name
from bearingbench.data.windows.framing import (
    compute_framing,
    list_windows,
    measure_longest_segment,
    resolve_window_seconds,
)
from bearingbench.data.windows.shards import Shard
from bearingbench.protocol import HEALTHY
from bearingbench.protocol.table import find_run_starts

if TYPE_CHECKING:
    from bearingbench.data.windows.index import DatasetIndex

_DEFAULT_SECONDS = 1.0
_MIN_HEALTHY_SNAPSHOTS = 5  # two for training, one for calibration and two for evaluation


@dataclass(frozen=True)
class SnapshotLayout:
    """The snapshots of a dataset, in order. Each array has shape (snapshots,).

    Attributes:
        record: The index of its record in the dataset's `parsed_records`.
        number: Its index within that record.
        start: The index of its first sample in that record.
        length: Its number of samples.
        sample_rate: In Hz.
        shard_index: The index of its shard.
        shard_record: Its index among the records of all shards, as if they were concatenated.
    """

    record: np.ndarray
    number: np.ndarray
    start: np.ndarray
    length: np.ndarray
    sample_rate: np.ndarray
    shard_index: np.ndarray
    shard_record: np.ndarray

    @property
    def seconds(self) -> np.ndarray:
        """The duration of each snapshot."""
        return np.asarray(self.length / self.sample_rate)


def divide_into_snapshots(index: DatasetIndex) -> DatasetIndex:
    """Return `index`, whose windows are cut from whole records, with windows cut from snapshots."""
    notes = list(index.notes)
    seconds = _resolve_snapshot_seconds(index, notes)
    records = index.parsed_records
    order = sorted(range(len(records)), key=lambda record: records[record].location)
    sample_rates = np.empty(len(records))
    sample_rates[order] = np.concatenate([shard.sample_rates for shard in index.shards])
    pieces = list(map(_find_pieces, records, sample_rates * seconds))
    starts, lengths = zip(*pieces, strict=True)
    counts = np.array(list(map(len, starts)))

    shards, relocated = [], list(records)
    first_shard_records = np.empty(len(records), int)
    first_shard_records[order] = np.cumsum(counts[order]) - counts[order]
    shard_bounds = np.cumsum([0, *(len(shard.record_names) for shard in index.shards)])
    for shard, (first, end) in zip(index.shards, pairwise(shard_bounds), strict=True):
        members = order[first:end]
        shards.append(_divide_shard(shard, [pieces[member] for member in members]))
        for member in members:
            index_in_shard = int(first_shard_records[member] - first_shard_records[members[0]])
            if index_in_shard != records[member].index_in_shard:
                relocated[member] = records[member]._replace(index_in_shard=index_in_shard)

    record = np.repeat(np.arange(len(records)), counts)
    number = np.arange(len(record)) - (np.cumsum(counts) - counts)[record]
    layout = SnapshotLayout(
        record=record,
        number=number,
        start=np.concatenate(starts),
        length=np.array(lengths)[record],
        sample_rate=sample_rates[record],
        shard_index=np.array([parsed.shard_index for parsed in records])[record],
        shard_record=first_shard_records[record] + number,
    )
    divided = replace(index, shards=shards, parsed_records=relocated, notes=notes, snapshots=layout)
    return reframe_index(
        divided, "record" if index.scan.window == "record" else index.window_seconds
    )


def reframe_index(index: DatasetIndex, window: float | str) -> DatasetIndex:
    """Return `index`, which has snapshots, with other windows.

    Args:
        index: The dataset.
        window: The window length, as in `DatasetScan.window`. "record" is the shortest snapshot.

    Raises:
        InputError: A snapshot holds no such window.
    """
    layout, records = index.snapshots, index.parsed_records
    assert layout
    if window == "record":
        seconds = float(layout.seconds.min())
    else:
        seconds = resolve_window_seconds(window, float(layout.sample_rate.min()), records)
    overlap = index.scan.source.framing.overlap
    lengths, hops, counts = compute_framing(layout.length, layout.sample_rate, seconds, overlap)
    if counts.min() < 1:
        shortest = counts.argmin()
        raise InputError(
            f"a window of {lengths[shortest]} samples is longer than a snapshot of "
            f"{get_display_name(records[layout.record[shortest]].record)}, which has "
            f"{layout.length[shortest]}"
        )
    shards = []
    for shard in index.shards:
        window_lengths, hop_lengths, window_counts = compute_framing(
            shard.sample_counts, shard.sample_rates, seconds, overlap
        )
        shards.append(
            replace(
                shard,
                window_lengths=window_lengths,
                hop_lengths=hop_lengths,
                window_counts=window_counts,
            )
        )

    first_snapshots = find_run_starts(layout.record)
    paused_records = {  # a piece spans no pause, so these are whole records
        snapshot: parsed
        for snapshot, parsed in zip(first_snapshots.tolist(), records, strict=True)
        if parsed.pauses and layout.length[snapshot] == parsed.sample_count
    }
    snapshot, window_in_snapshot = list_windows(paused_records, counts, lengths, hops)
    record = layout.record[snapshot]
    record_rows = find_run_starts(index.table.record)[record]
    time = index.time[record_rows]
    if not index.table.run_to_failure:
        starts = layout.start[snapshot] + window_in_snapshot * hops[snapshot]
        time = starts / layout.sample_rate[snapshot]
    first_rows = np.concatenate([shard.first_rows for shard in shards])[layout.shard_record]
    signatures = index.record_signatures.copy()
    record_framing = np.stack([lengths, hops], axis=1)[first_snapshots]
    signatures[:, 2:4] = record_framing.astype(float).view(np.int64)
    return replace(
        index,
        shards=shards,
        table=replace(
            index.table.select_rows(record_rows),
            window=(layout.number * counts)[snapshot] + window_in_snapshot,
            overlapped=((lengths - 1) // hops)[snapshot],
            snapshot=layout.number[snapshot],
        ),
        shard_index=layout.shard_index[snapshot],
        row_in_shard=first_rows[snapshot] + window_in_snapshot,
        time=time,
        record_signatures=signatures,
    )


def _resolve_snapshot_seconds(index: DatasetIndex, notes: list[str]) -> float:
    """Return the duration of a piece, or infinity if records stay whole."""
    scan = index.scan
    requested = scan.source.framing.snapshot
    if index.table.run_to_failure and requested not in (None, "record"):
        raise InputError(
            f"{index.name}: snapshot={requested!r} divides long recordings, but its records have "
            "times, so each is one snapshot. Remove `snapshot`."
        )
    is_record_window = scan.window == "record"
    if index.table.run_to_failure or scan.snapshot == "record":
        return math.inf
    if scan.snapshot is None:
        return math.inf if is_record_window else _get_default_seconds(index, notes)
    min_rate = min(float(shard.sample_rates.min()) for shard in index.shards)
    seconds = resolve_window_seconds(scan.snapshot, min_rate, index.parsed_records)
    if is_record_window:
        return seconds
    if requested and round(seconds * min_rate) < round(index.window_seconds * min_rate):
        raise InputError(
            f"{index.name}: snapshot={requested!r} is shorter than a window of "
            f"{index.window_seconds:.4g} s. Set a longer `snapshot`, or a shorter `window`."
        )
    return max(seconds, index.window_seconds)


def _get_default_seconds(index: DatasetIndex, notes: list[str]) -> float:
    """Return 1 s, or less if the healthy recordings are too few and too short to split."""
    table, window_seconds = index.table, index.window_seconds
    record_rows = find_run_starts(table.record)
    healthy_rows = record_rows[table.label[record_rows] == HEALTHY]
    record_counts = Counter(table.condition[healthy_rows].tolist())
    default_seconds = max(_DEFAULT_SECONDS, window_seconds)
    if not record_counts or max(record_counts.values()) >= _MIN_HEALTHY_SNAPSHOTS:
        return default_seconds
    healthy = [index.parsed_records[record] for record in table.record[healthy_rows].tolist()]
    max_seconds = max(
        min(parsed.sample_count / _MIN_HEALTHY_SNAPSHOTS, measure_longest_segment(parsed))
        / parsed.sample_rate
        for parsed in healthy
    )
    if max_seconds >= default_seconds:
        return default_seconds
    seconds = max(1, math.floor(max_seconds / window_seconds + 1e-9)) * window_seconds
    notes.append(
        f"A snapshot is a piece of {seconds:.4g} s, because the healthy recordings are few "
        "and short."
    )
    return seconds


def _find_pieces(parsed: ParsedRecord, piece_samples: float) -> tuple[np.ndarray, int]:
    """Return the first sample of each piece of a record, and their length.

    Pieces start again after a pause. A record that is too short for two is a single snapshot.
    """
    if piece_samples < parsed.sample_count:
        length = round(piece_samples)
        segments = pairwise([0, *parsed.pauses, parsed.sample_count])
        starts = np.concatenate(
            [np.arange(start, end - length + 1, length) for start, end in segments]
        )
        if len(starts) > 1:
            return starts, length
    return np.zeros(1, int), parsed.sample_count


def _divide_shard(shard: Shard, pieces: list[tuple[np.ndarray, int]]) -> Shard:
    """Return `shard` with a record for each piece. `reframe_index` then sets its windows."""
    starts, lengths = zip(*pieces, strict=True)
    members = np.repeat(np.arange(len(starts)), list(map(len, starts)))
    if len(members) == len(starts):
        return shard
    return replace(
        shard,
        record_names=[shard.record_names[member] for member in members.tolist()],
        channel_counts=shard.channel_counts[members],
        sample_counts=np.array(lengths)[members],
        sample_rates=shard.sample_rates[members],
        shaft_hz=shard.shaft_hz[members],
        pulses_per_revolution=shard.pulses_per_revolution[members],
        stored_offsets=shard.offsets[members] + np.concatenate(starts),
        channel_strides=shard.sample_counts[members],
    )
