"""Choosing the window and hop length of each record, and grouping the records into shards."""

import math
from collections import Counter
from collections.abc import Mapping

import numpy as np

from bearingbench.api.errors import InputError
from bearingbench.api.records import is_same_rate
from bearingbench.config.framing import MIN_WINDOW_SAMPLES, WindowLength
from bearingbench.data.ingest.parsed_record import ParsedRecord
from bearingbench.data.ingest.scan import DatasetScan, RecordBatch
from bearingbench.data.ingest.source import get_display_name
from bearingbench.data.windows.shards import Shard

MAX_WINDOWS = 20_000_000
_MIN_DEFAULT_REVOLUTIONS = 2  # in a default window, so that every rolling element passes a fault


def build_shards(
    scan: DatasetScan, records: list[ParsedRecord], window: float | str | None
) -> tuple[list[ParsedRecord], list[Shard]]:
    """Build one shard for each batch that contains any of `records`.

    Args:
        scan: A scan whose batches are all parsed.
        records: Records from `get_parsed_records(scan)`, in any order.
        window: The window length, as in `DatasetScan.window`.

    Returns:
        `records` in the same order, located by shard instead of by batch, and the shards.
    """
    canonical_rates = _get_canonical_rates(records)
    window_seconds = resolve_window_seconds(window, min(canonical_rates.values()), records)
    indices_by_batch: dict[int, list[int]] = {}
    for index in sorted(range(len(records)), key=lambda index: records[index].location):
        indices_by_batch.setdefault(records[index].shard_index, []).append(index)

    relocated, shards = list(records), []
    for shard_index, (batch_index, indices) in enumerate(indices_by_batch.items()):
        members = [records[index] for index in indices]
        sample_rates = np.array([canonical_rates[parsed.sample_rate] for parsed in members])
        batch = scan.batches[batch_index]
        shards.append(_build_shard(scan, batch, members, sample_rates, window_seconds))
        for index_in_shard, index in enumerate(indices):
            if records[index].location != (shard_index, index_in_shard):
                relocated[index] = records[index]._replace(
                    shard_index=shard_index, index_in_shard=index_in_shard
                )
    return relocated, shards


def compute_framing(
    sample_counts: np.ndarray, sample_rates: np.ndarray, window_seconds: float, overlap: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the window length, hop length and window count of each record, as (records,) arrays.

    Args:
        sample_counts: The length of each record.
        sample_rates: The rate of each record in Hz.
        window_seconds: The duration of a window.
        overlap: The fraction of a window that the next one repeats.
    """
    window_lengths = np.rint(sample_rates * window_seconds).clip(min=MIN_WINDOW_SAMPLES).astype(int)
    hop_lengths = np.rint(window_lengths * (1 - overlap)).clip(min=1).astype(int)
    return window_lengths, hop_lengths, (sample_counts - window_lengths) // hop_lengths + 1


def list_windows(
    paused_records: Mapping[int, ParsedRecord],
    window_counts: np.ndarray,
    window_lengths: np.ndarray,
    hop_lengths: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the record index of each window that spans no pause, and its index in that record.

    Args:
        paused_records: The records that have pauses, by index.
        window_counts: The number of windows of each record, shape (records,).
        window_lengths: In samples, shape (records,).
        hop_lengths: In samples, shape (records,).
    """
    total_count = window_counts.sum()
    if total_count > MAX_WINDOWS:
        raise InputError(f"{total_count:,} windows are over the limit of {MAX_WINDOWS:,}")
    starts = np.cumsum(window_counts) - window_counts
    is_kept = np.ones(total_count, bool)
    for index, parsed in paused_records.items():
        is_contiguous = mark_contiguous_windows(parsed, window_lengths[index], hop_lengths[index])
        if not is_contiguous.any():
            raise InputError(
                f"{get_display_name(parsed.record)}: each window of {window_lengths[index]} "
                "samples would span a pause. Set a smaller `window`."
            )
        is_kept[starts[index] : starts[index] + window_counts[index]] = is_contiguous
    record_indices = np.repeat(np.arange(len(window_counts)), window_counts)
    window_indices = np.arange(total_count) - starts[record_indices]
    return record_indices[is_kept], window_indices[is_kept]


def mark_contiguous_windows(
    parsed: ParsedRecord, window_length: int, hop_length: int
) -> np.ndarray:
    """Return a mask of the windows that span no pause, of shape (windows,).

    Args:
        parsed: The record.
        window_length: In samples.
        hop_length: The number of samples from the start of one window to the start of the next.
    """
    starts = np.arange(0, parsed.sample_count - window_length + 1, hop_length)
    first_segments = np.searchsorted(parsed.pauses, starts, "right")
    last_segments = np.searchsorted(parsed.pauses, starts + window_length - 1, "right")
    return first_segments == last_segments


def _get_canonical_rates(records: list[ParsedRecord]) -> dict[float, float]:
    """Map each sample rate to the most common one that equals it up to rounding."""
    rates = [rate for rate, _ in Counter(parsed.sample_rate for parsed in records).most_common()]
    return {rate: next(other for other in rates if is_same_rate(rate, other)) for rate in rates}


def _build_shard(
    scan: DatasetScan,
    batch: RecordBatch,
    records: list[ParsedRecord],
    sample_rates: np.ndarray,
    window_seconds: float,
) -> Shard:
    assert batch.metadata
    sample_counts = np.array([parsed.sample_count for parsed in records])
    window_lengths, hop_lengths, window_counts = compute_framing(
        sample_counts, sample_rates, window_seconds, scan.source.framing.overlap
    )
    is_too_short = sample_counts < window_lengths
    if is_too_short.any():
        index = is_too_short.argmax()
        raise InputError(
            f"{get_display_name(records[index].record)}: its {sample_counts[index]} samples are "
            f"shorter than a window of {window_lengths[index]}. If it is complete, set a smaller "
            "`window`."
        )
    fault_orders = records[0].record.fault_orders
    has_same_orders = all(parsed.record.fault_orders == fault_orders for parsed in records)
    has_exclusions = len(records) < len(batch.records)
    return Shard(
        source=scan.serialized_source,
        record_indices=batch.record_indices,
        content_key=batch.metadata["content"],
        record_names=[parsed.record.name for parsed in records],
        channel_counts=np.array([len(parsed.channels) for parsed in records]),
        sample_counts=sample_counts,
        sample_rates=sample_rates,
        window_lengths=window_lengths,
        hop_lengths=hop_lengths,
        window_counts=window_counts,
        shaft_hz=np.array([parsed.record.shaft_hz or np.nan for parsed in records], float),
        pulses_per_revolution=np.array(
            [
                parsed.record.pulses_per_revolution if parsed.tachometer_digest else 0
                for parsed in records
            ],
            float,
        ),
        fault_orders=dict(fault_orders) if fault_orders and has_same_orders else None,
        stored_offsets=_get_stored_offsets(batch, records) if has_exclusions else None,
    )


def _get_stored_offsets(batch: RecordBatch, records: list[ParsedRecord]) -> np.ndarray:
    """Return the offsets of `records` in the cache entry, which holds all records of `batch`."""
    assert batch.metadata
    sizes = [0]
    for record, fields in zip(batch.records, batch.metadata["records"], strict=True):
        stored = ParsedRecord(record, 0, 0, *fields)
        row_count = len(stored.channels) + bool(stored.tachometer_digest)
        sizes.append(stored.sample_count * row_count)
    return np.cumsum(sizes)[[parsed.index_in_shard for parsed in records]]


def resolve_window_seconds(
    window: float | str | None, sample_rate: float, records: list[ParsedRecord]
) -> float:
    """Convert the `window` setting to seconds. `sample_rate` is the lowest one of `records`."""
    if window is None:
        return _get_default_seconds(sample_rate, records)
    if isinstance(window, float):
        return window
    amount, unit = WindowLength.parse(window)
    if unit == "record":
        return _get_record_seconds(sample_rate, records)
    if unit == "turns":
        for parsed in records:
            if not parsed.record.shaft_hz:
                raise InputError(
                    f"a window of {window} needs the shaft speed, and "
                    f"{get_display_name(parsed.record)} has none. Give it with --rpm or `rpm`."
                )
        return amount / _get_min_shaft_hz(records)
    return amount / sample_rate if unit == "samples" else amount


def _get_default_seconds(sample_rate: float, records: list[ParsedRecord]) -> float:
    """Return the default window, extended for the slowest shaft as far as the records allow."""
    base_seconds = 0.5 if sample_rate >= 100_000 else 0.1
    required_seconds = _MIN_DEFAULT_REVOLUTIONS / _get_min_shaft_hz(records)
    if required_seconds <= base_seconds:
        return base_seconds
    max_seconds = min(measure_longest_segment(parsed) / parsed.sample_rate for parsed in records)
    required_length = math.ceil(required_seconds * sample_rate)
    max_length = math.floor(max_seconds * sample_rate + 1e-6)
    return max(base_seconds, min(required_length, max_length) / sample_rate)


def _get_min_shaft_hz(records: list[ParsedRecord]) -> float:
    """Return the lowest known shaft frequency, or infinity if none is known."""
    return min(parsed.record.shaft_hz or np.inf for parsed in records)


def measure_longest_segment(parsed: ParsedRecord) -> int:
    """Return the largest number of samples of `parsed` between pauses."""
    if not parsed.pauses:
        return parsed.sample_count
    return int(np.diff([0, *parsed.pauses, parsed.sample_count]).max())


def _get_record_seconds(sample_rate: float, records: list[ParsedRecord]) -> float:
    """Return the duration of the shortest record, which must be within 1% of the longest."""
    durations = [parsed.sample_count / parsed.sample_rate for parsed in records]
    shortest, longest = records[np.argmin(durations)], records[np.argmax(durations)]
    if min(durations) < 0.99 * longest.sample_count / longest.sample_rate:
        raise InputError(
            'window = "record" needs records of one length, but '
            f"{get_display_name(shortest.record)} has {shortest.sample_count} samples and "
            f"{get_display_name(longest.record)} has {longest.sample_count}"
        )
    if not is_same_rate(sample_rate, shortest.sample_rate):
        sample_rate = shortest.sample_rate
    return shortest.sample_count / sample_rate
