"""Reading a batch of records into one cache entry, and computing the metadata of each."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np

from bearingbench.api.errors import InputError
from bearingbench.api.records import Record
from bearingbench.cache import entries
from bearingbench.cache.keys import compute_key
from bearingbench.data.ingest.fingerprints import compute_fingerprints
from bearingbench.data.ingest.signal_quality import compute_overall_rms, measure_channels
from bearingbench.data.ingest.source import DatasetSource, LoadedSignal, get_display_name

# JSON values. "content" is the key of the cached samples, and "records" holds the result of
# `describe_record` for each record.
type BatchMetadata = dict[str, Any]

# By source key, the dataset and its records. None replaces a record that holds its samples.
_record_lists: dict[str, tuple[Any, list[Record | None]]] = {}


def parse_record_range(source: DatasetSource, indices: range) -> BatchMetadata:
    """Parse and cache the records of `source` at `indices`, and return their metadata."""
    dataset, records = list_record_range(source, indices)
    return parse_records(source, dataset, records)


def parse_records(source: DatasetSource, dataset: Any, records: Sequence[Record]) -> BatchMetadata:
    """Parse and cache `records` of the open `dataset` of `source`, and return their metadata."""
    metadata, _ = parse_with_samples(source, dataset, records)
    return metadata


def parse_with_samples(
    source: DatasetSource, dataset: Any, records: Sequence[Record]
) -> tuple[BatchMetadata, list[np.ndarray]]:
    """Parse and cache `records` of the open `dataset` of `source`.

    Returns:
        Their metadata, and the samples of each, of shape (channels, samples). A record's
        tachometer follows its channels as one more row.
    """
    signals, descriptions = [], []
    for record, loaded in zip(records, source.load_signals(dataset, records), strict=True):
        signals.append(loaded.samples)
        if loaded.tachometer is not None:
            signals.append(loaded.tachometer[None])
        descriptions.append(describe_record(record, loaded))
    content_key = compute_key([digest + tachometer for digest, *_, tachometer in descriptions])
    entries.write_entry("signals", content_key, {}, signals)
    return {"content": content_key, "records": descriptions}, signals


def describe_record(record: Record, loaded: LoadedSignal) -> list[Any]:
    """Return the fields of a `ParsedRecord` from `digest` on, for the `loaded` signal of `record`.

    Raises:
        InputError: There are no samples, or a sample is not finite.
    """
    samples = loaded.samples
    if loaded.tachometer is not None and not np.isfinite(loaded.tachometer).all():
        raise InputError(f"{get_display_name(record)}: its tachometer has NaN or infinite samples")
    channel_rms, defect_kinds = measure_channels(samples, get_display_name(record))
    return [
        compute_key(samples),
        samples.shape[1],
        loaded.sample_rate,
        compute_overall_rms(channel_rms),
        loaded.channels,
        loaded.available_channels,
        loaded.channel_units,
        loaded.left_out,
        loaded.pauses,
        loaded.rate_note,
        channel_rms,
        defect_kinds,
        compute_fingerprints(samples[0]),
        "" if loaded.tachometer is None else compute_key(loaded.tachometer),
    ]


def list_record_range(source: DatasetSource, indices: range) -> tuple[Any, list[Record]]:
    """Return the open dataset of `source`, and its records at `indices`.

    The dataset is listed once per process, except for records that hold their samples.
    """
    if source.key not in _record_lists:
        dataset = source.open_dataset()
        lazy_records = [
            None if isinstance(record.signal, np.ndarray) else record
            for record in dataset.records()
        ]
        _record_lists[source.key] = dataset, lazy_records
    dataset, lazy_records = _record_lists[source.key]
    records = [record for record in lazy_records[indices.start : indices.stop] if record]
    if len(records) < len(indices):
        records = list(islice(dataset.records(), indices.start, indices.stop))
    return dataset, records


def clear_record_lists() -> None:
    """Discard the datasets that `list_record_range` has listed in this process."""
    _record_lists.clear()
