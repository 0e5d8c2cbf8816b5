"""Checks of datasets. They list every record, and read a sample of them."""

from dataclasses import replace
from functools import cached_property

from bearingbench.api.records import Record
from bearingbench.cache.keys import compute_key
from bearingbench.config.framing import Framing
from bearingbench.data.ingest.parsing import describe_record
from bearingbench.data.ingest.scan import validate_record
from bearingbench.data.ingest.source import DatasetSource
from bearingbench.testing.check_context import WORKER_ADVICE, Check, CheckContext

_LEADING_RECORD_COUNT = 40  # these are read, and later ones only if their index is a power of 2

# Each record without its signal, and the hash of that signal, or "" if it was not read.
type DatasetSummary = list[tuple[Record, str]]


class DatasetCheckContext(CheckContext):
    """A dataset under test, which is read once for all checks."""

    @cached_property
    def source(self) -> DatasetSource:
        return DatasetSource.from_config(self.configured, Framing(), self.registry, download=False)

    @cached_property
    def summary(self) -> DatasetSummary:
        return _summarize_dataset(self.source)


def _summarize_dataset(source: DatasetSource) -> DatasetSummary:
    dataset = source.open_dataset()
    records, sampled_records = [], {}
    for index, record in enumerate(dataset.records()):
        validate_record(record, index)
        records.append(replace(record, signal=None))
        if index < _LEADING_RECORD_COUNT or index.bit_count() == 1:
            sampled_records[index] = record
    digests = {}
    for index, record in sampled_records.items():  # as in a run, loading follows the whole listing
        (signal,) = source.load_signals(dataset, [record])
        digests[index] = compute_key(describe_record(record, signal))
    return [(record, digests.get(index, "")) for index, record in enumerate(records)]


def _has_distinct_records(context: DatasetCheckContext) -> bool:
    digests = [digest for _, digest in context.summary if digest]
    names = {record.name for record, _ in context.summary}
    return len(set(digests)) == len(digests) and len(names) == len(context.summary)


DATASET_CHECKS = [
    Check(
        "records",
        lambda context: bool(context.summary),
        "records() must yield bb.Record objects, each with finite samples and a sample rate.",
    ),
    Check(
        "healthy records",
        lambda context: any(record.label in ("healthy", None) for record, _ in context.summary),
        'Detectors train on healthy records. Give some records label="healthy".',
    ),
    Check(
        "distinct records",
        _has_distinct_records,
        "Two records have the same name or the same samples. In a loop, bind the loader's "
        "arguments with functools.partial.",
    ),
    Check(
        "repeatability",
        lambda context: _summarize_dataset(context.source) == context.summary,
        "A second call of records() gave other records. Sort file lists, and seed a generator for "
        "each record.",
    ),
    Check(
        "travel to a worker",
        lambda context: (
            context.run_in_worker(_summarize_dataset, context.source) == context.summary
        ),
        WORKER_ADVICE,
        requires=("repeatability",),
    ),
]
