"""A record together with the metadata that parsing it produced."""

from typing import NamedTuple

from bearingbench.api.records import Record
from bearingbench.data.ingest.scan import DatasetScan


class ParsedRecord(NamedTuple):
    """A record with its parsed metadata and its location, but without its samples.

    Attributes:
        record: The record, as the dataset yielded it.
        shard_index: The index of its shard, or of its batch until shards are built.
        index_in_shard: Its index in that shard or batch.
        digest: A hash of its samples.
        sample_count: The length of each channel.
        sample_rate: In Hz.
        rms: The RMS of all channels, each about its mean.
        channels: The names of the selected channels.
        available_channels: The names of all channels of its file.
        channel_units: The unit of each selected channel, or "".
        left_out: The reason for each unused column or range of rows of its file.
        pauses: The indices of the samples that follow a pause.
        rate_note: A note for the user on the origin of `sample_rate`, or "".
        channel_rms: The RMS of each channel about its mean.
        defect_kinds: The `DefectKind` of each channel, or "".
        fingerprints: The content fingerprints that identify a trimmed copy.
        tachometer_digest: A hash of its tachometer's signal, or "" if it has none.
    """

    record: Record
    shard_index: int
    index_in_shard: int
    digest: str
    sample_count: int
    sample_rate: float
    rms: float
    channels: list[str]
    available_channels: list[str]
    channel_units: list[str]
    left_out: dict[str, str]
    pauses: list[int]
    rate_note: str
    channel_rms: list[float]
    defect_kinds: list[str]
    fingerprints: str
    tachometer_digest: str = ""

    @property
    def location(self) -> tuple[int, int]:
        """`shard_index` and `index_in_shard`, which identify the record and its scan order."""
        return self.shard_index, self.index_in_shard


def get_parsed_records(scan: DatasetScan) -> list[ParsedRecord]:
    """Return the records of the parsed batches of `scan`, located by their batch."""
    return [
        ParsedRecord(record, batch_index, index, *batch.metadata["records"][index])
        for batch_index, batch in enumerate(scan.batches)
        if batch.metadata
        for index, record in enumerate(batch.records)
    ]
