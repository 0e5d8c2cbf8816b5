"""Building the index of each dataset. Workers read the records that are not in the cache."""

from bearingbench.api.errors import InputError
from bearingbench.cache import entries
from bearingbench.config.benchmark import Benchmark
from bearingbench.data.ingest.parsing import parse_record_range
from bearingbench.data.ingest.scan import DatasetScan, scan_dataset
from bearingbench.data.ingest.source import DatasetSource
from bearingbench.data.windows.index import DatasetIndex, build_dataset_index
from bearingbench.registry.registry import Registry
from bearingbench.workers.session import Session
from bearingbench.workers.tasks import Task


def build_dataset_indexes(
    benchmark: Benchmark, registry: Registry, session: Session
) -> list[DatasetIndex]:
    """Index each dataset of `benchmark`, with the readers of `registry` in `session`'s workers."""
    scans = []
    for entry in benchmark.datasets:
        source = DatasetSource.from_config(*entry, registry, benchmark.download)
        scans.append(scan_dataset(source, registry))
    read_uncached_records(scans, session)
    return [build_dataset_index(scan) for scan in scans]


def read_uncached_records(scans: list[DatasetScan], session: Session) -> None:
    """Read each batch of `scans` that has no metadata in `session`'s workers, and set it."""
    pending = [(scan, batch) for scan in scans for batch in scan.batches if batch.metadata is None]
    tasks = [
        Task(parse_record_range, (scan.serialized_source, batch.record_indices), isolated=False)
        for scan, batch in pending
    ]
    for index, reply in session.run_tasks("reading", tasks):
        scan, batch = pending[index]
        label = scan.source.configured.label
        session.log_reply(f"reading {label}", reply)
        if reply.status != "ok":
            raise InputError(f"{label}: {reply.message}")
        batch.metadata = reply.value
        if batch.cache_key:
            entries.write_entry("indexes", batch.cache_key, reply.value)
