"""Reading new files in the way that a model's training files were read."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bearingbench.api.plugin import Plugin
from bearingbench.api.records import Record, Recording
from bearingbench.config.configured import ConfiguredPlugin
from bearingbench.config.framing import Framing
from bearingbench.data.ingest.source import DatasetSource, LoadedSignal
from bearingbench.monitoring.inputs import InputFile
from bearingbench.pipeline.fitted import FittedModel
from bearingbench.pipeline.metadata import SensorMetadata
from bearingbench.registry.registry import Registry
from bearingbench.workers.tasks import make_failure_reply

# Each file with its signal, or with the reason why it cannot be read.
type Batch = list[tuple[InputFile, LoadedSignal | str]]

_BATCH_BYTES = 8 << 20  # small files are read faster together
_UNNAMED_COLUMN = re.compile(r"column (\d+)")


def get_default_record(model: FittedModel) -> Record:
    """Return the channels, tachometer, rate and speed given to the training files of `model`."""
    sensors = model.metadata.sensors
    return Record(
        channels=sensors.picked,
        tachometer=sensors.tachometer,
        sample_rate=sensors.given_rate,
        shaft_hz=model.metadata.shaft_hz,
    )


def fill_record(
    record: Record, default: Record, sample_rate: float | None, rpm: float | None
) -> None:
    """Fill in what `record` does not state: from `sample_rate` in Hz and `rpm`, else `default`."""
    record.channels = record.channels or default.channels
    record.tachometer = default.tachometer
    record.sample_rate = record.sample_rate or sample_rate or default.sample_rate
    if record.shaft_hz is None:
        record.shaft_hz = default.shaft_hz if rpm is None else rpm / 60


def read_batches(
    files: Sequence[InputFile], model: FittedModel, registry: Registry
) -> Iterator[Batch]:
    """Yield `files` in batches, read for `model` with the readers of `registry`."""
    sensors = model.metadata.sensors
    source = _NewFileSource(
        configured=ConfiguredPlugin(Plugin("dataset", "", object)),
        framing=Framing(sensors.chosen),
        readers=registry.readers,
        download=False,
        key="",
        sensors=sensors,
    )
    start = byte_count = 0
    for end, file in enumerate(files, start=1):
        with suppress(OSError):
            byte_count += os.path.getsize(file.path)
        if byte_count >= _BATCH_BYTES or end == len(files):
            yield _read_batch(files[start:end], source, model.dataset)
            start, byte_count = end, 0


def _read_batch(files: Sequence[InputFile], source: DatasetSource, dataset: Any) -> Batch:
    try:
        signals = list(source.load_signals(dataset, [file.record for file in files]))
    except Exception as error:  # a plugin's reader may raise anything
        if len(files) == 1:
            return [(files[0], make_failure_reply(error).message)]
        return [pair for file in files for pair in _read_batch([file], source, dataset)]
    return [(file, file.error or signal) for file, signal in zip(files, signals, strict=True)]


@dataclass(frozen=True)
class _NewFileSource(DatasetSource):
    sensors: SensorMetadata

    def read_files(self, dataset: Any, paths: Sequence[str]) -> Iterator[Recording]:
        for recording in super().read_files(dataset, paths):
            yield _restore_dead_channels(recording, self.sensors)


def _restore_dead_channels(recording: Recording, sensors: SensorMetadata) -> Recording:
    """Put back the channels of `sensors` that the reader left out as constant or blank.

    Otherwise their neighbours would shift to other positions, and could not be scored.
    """
    expected_names = sensors.offered
    missing_count = len(expected_names) - len(recording.channels)
    if missing_count <= 0:
        return recording
    skipped_numbers = [_parse_column_number(name) for name in sensors.left_out]
    names_by_index = {}
    for name in recording.left_out.keys() - sensors.left_out.keys():
        number = _parse_column_number(name)
        if name in expected_names:
            names_by_index[expected_names.index(name)] = name
        elif number:
            skipped_count = sum(0 < skipped < number for skipped in skipped_numbers)
            names_by_index[number - 1 - skipped_count] = name
    columns = list(recording.channels.items())
    available = [*recording.channels.values(), *recording.spare.values()]
    if len(names_by_index) != missing_count or not available:
        return recording
    for index, name in sorted(names_by_index.items()):
        columns.insert(index, (name, recording.spare.get(name, np.zeros(len(available[0])))))
    channels = dict(columns)
    if any(map(_parse_column_number, channels)):  # a file without a header names by position
        channels = dict(zip(expected_names, channels.values(), strict=True))
    return replace(recording, channels=channels)


def _parse_column_number(name: str) -> int:
    """Return 3 for "column 3", as a reader calls a column that has no name, and else 0."""
    match = _UNNAMED_COLUMN.fullmatch(name)
    return int(match[1]) if match else 0
