"""Listing the records of a dataset in batches, and looking up their metadata in the cache."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bearingbench.api.errors import InputError, Unsuitable, suggestion
from bearingbench.api.readers import Reader
from bearingbench.api.records import Record
from bearingbench.cache import entries
from bearingbench.cache.keys import compute_key, get_file_signature, iterate_files
from bearingbench.cache.serialization import SerializedArgument
from bearingbench.cache.sources import get_module_name
from bearingbench.data.ingest import parsing
from bearingbench.data.ingest.source import DatasetSource, list_signal_files
from bearingbench.protocol import LABELS
from bearingbench.registry.registry import Registry

MAX_RECORDS = 1_000_000
_MAX_BATCH_BYTES, _MAX_BATCH_RECORDS = 48 << 20, 256


@dataclass
class RecordBatch:
    """Consecutive records that are parsed together, and become one shard.

    Attributes:
        start: The index of the first record in the dataset.
        records: The records.
        record_signatures: For each record that has files, what identifies it without reading them.
        byte_count: The estimated size of the samples.
        cache_key: The key of the cached `metadata`, or "" if the records must always be read.
        metadata: The result of parsing, or None until it is parsed or found in the cache.
    """

    start: int
    records: list[Record] = field(default_factory=list)
    record_signatures: list[object] = field(default_factory=list)
    byte_count: int = 0
    cache_key: str = ""
    metadata: parsing.BatchMetadata | None = None

    @property
    def record_indices(self) -> range:
        """The indices of the records in the dataset."""
        return range(self.start, self.start + len(self.records))


@dataclass(frozen=True)
class DatasetScan:
    """All records of a dataset, before validation.

    Attributes:
        source: The configured dataset.
        serialized_source: `source`, for worker processes.
        batches: The records, in the dataset's order.
        window: The window length: an int in samples, a float in seconds, text such as "8rev" or
            "record", or None for the default.
        snapshot: Likewise, the length of the pieces of a long recording.
        notes: The dataset's notes for the leaderboard.
        time_in_seconds: Whether the `time` of its records is in seconds.
    """

    source: DatasetSource
    serialized_source: SerializedArgument[DatasetSource]
    batches: list[RecordBatch]
    window: float | str | None
    snapshot: float | str | None
    notes: list[str]
    time_in_seconds: bool


def scan_dataset(source: DatasetSource, registry: Registry) -> DatasetScan:
    """List the records of `source`, and load the cached metadata of each batch that has any.

    `registry` provides the code fingerprints of the readers, which are part of the cache keys.
    """
    label = source.configured.label
    batches = []
    try:
        dataset = source.open_dataset()
        for batch in _split_into_batches(source, dataset.records()):
            # Samples that are already in memory are cached at once, to release that memory.
            if any(isinstance(record.signal, np.ndarray) for record in batch.records):
                batch.metadata = parsing.parse_records(source, dataset, batch.records)
                batch.records = [replace(record, signal=None) for record in batch.records]
            batches.append(batch)
        _load_cached_metadata(batches, source, dataset, registry)
    except entries.StorageError:
        raise
    except (InputError, Unsuitable) as error:
        raise InputError(f"{label}: {error}") from error
    except Exception as error:
        raise InputError(f"{label}: {type(error).__name__}: {error}") from error
    if not batches:
        raise InputError(f"{label}: it has no records")
    return DatasetScan(
        source=source,
        window=source.framing.window or getattr(dataset, "window", None),
        snapshot=source.framing.snapshot or getattr(dataset, "snapshot", None),
        notes=list(getattr(dataset, "notes", ())),
        time_in_seconds=bool(getattr(dataset, "time_in_seconds", False)),
        serialized_source=SerializedArgument(source),
        batches=batches,
    )


def validate_record(record: Record, index: int) -> None:
    """Validate `record`, the one at `index` in its dataset, and normalize its files and name."""
    if not isinstance(record, Record):
        raise InputError(f"records() must yield bb.Record, not {type(record).__name__}")
    if isinstance(record.files, str | os.PathLike):
        record.files = [record.files]
    if not record.name:
        record.name = os.fspath(record.files[0]) if record.files else f"record-{index + 1}"
    if record.signal is None and not record.files:
        raise InputError(f"{record.name} has neither a signal nor files")
    if not 0 < record.pulses_per_revolution < np.inf:
        raise InputError(
            f"{record.name}: pulses_per_revolution must be above 0, not "
            f"{record.pulses_per_revolution}"
        )
    if record.label is None and record.time is None:
        raise InputError(f"{record.name} needs a label, or a unit and a time")
    if record.label is not None and record.label not in LABELS:
        hint = suggestion(str(record.label), LABELS)
        raise InputError(f"{record.name}: unknown label {record.label!r}. {hint}")


def _split_into_batches(source: DatasetSource, records: Iterable[Record]) -> Iterator[RecordBatch]:
    batch = RecordBatch(start=0)
    for index, record in enumerate(records):
        if index == MAX_RECORDS:
            raise InputError(f"it is over the limit of {MAX_RECORDS:,} records")
        validate_record(record, index)
        if batch.records and (
            batch.byte_count >= _MAX_BATCH_BYTES
            or len(batch.records) == _MAX_BATCH_RECORDS
            or record.unit != batch.records[0].unit
        ):
            yield batch
            batch = RecordBatch(start=index)
        batch.records.append(record)
        if isinstance(record.signal, np.ndarray):
            batch.byte_count += record.signal.nbytes
        elif record.files is not None:
            signatures = [get_file_signature(path) for path in _iter_input_files(source, record)]
            batch.record_signatures.append(
                (record.name, record.sample_rate, record.channels, record.tachometer, signatures)
            )
            batch.byte_count += sum(signature[0] for signature in signatures if signature)
        if callable(record.signal) and record.time is None:
            batch.byte_count += _MAX_BATCH_BYTES  # its size is unknown, and may be large
    if batch.records:
        yield batch


def _iter_input_files(source: DatasetSource, record: Record) -> Iterator[str]:
    """Yield the files of `record`, and the companion files that their readers open."""
    for path in map(str, record.files or ()):
        yield path
        reader = source.readers.find(path)
        if reader and reader.companions:
            yield from (os.path.splitext(path)[0] + suffix for suffix in reader.companions)


def _load_cached_metadata(
    batches: list[RecordBatch], source: DatasetSource, dataset: Any, registry: Registry
) -> None:
    """Set the `cache_key` of each batch whose records all have files, and look it up."""
    dataset_key = _compute_dataset_key(batches, source, dataset)
    for batch in batches:
        if batch.metadata is not None or len(batch.record_signatures) < len(batch.records):
            continue
        paths = list_signal_files(batch.records)
        readers = {source.readers.find(path) for path in paths}
        batch.cache_key = compute_key(
            source.configured.declared_key,
            source.framing.channels,
            dataset_key,
            sorted(_compute_reader_key(reader, registry) for reader in readers if reader),
            paths,
            batch.record_signatures,
        )
        entry = entries.read_entry("indexes", batch.cache_key)
        if entry:
            batch.metadata = entry.metadata


def _compute_dataset_key(batches: list[RecordBatch], source: DatasetSource, dataset: Any) -> str:
    """Return a key of the dataset's code and other files if that code reads samples, else ""."""
    records = [record for batch in batches for record in batch.records]
    if not (hasattr(dataset, "read") or any(callable(record.signal) for record in records)):
        return ""
    record_files = {os.fspath(file) for record in records for file in record.files or ()}
    other_files = [
        file for path in source.configured.get_paths() for file in iterate_files(path, record_files)
    ]
    signatures = [get_file_signature(file) for file in other_files]
    return compute_key(source.configured.key, other_files, signatures)


def _compute_reader_key(reader: Reader, registry: Registry) -> str:
    code_key = registry.fingerprinter.compute_fingerprint((get_module_name(reader.read),)).key
    return code_key if reader.cacheable else compute_key(code_key, registry.run_token)
