"""A configured dataset, and the loading of its records into arrays."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bearingbench.api.errors import InputError
from bearingbench.api.readers import Readers, validate_file
from bearingbench.api.records import Record, Recording, is_same_rate, normalize_rate
from bearingbench.api.tags import DatasetTags
from bearingbench.cache import entries
from bearingbench.cache.keys import compute_key
from bearingbench.config.configured import ConfiguredPlugin
from bearingbench.config.framing import Framing

if TYPE_CHECKING:
    from bearingbench.registry.registry import Registry

MAX_CHANNELS = 256
_MIN_INFERRED_RATE_HZ = 100.0  # a lower value is a shaft speed, or a time column in another unit


class LoadedSignal(NamedTuple):
    """The float32 `samples` of a record, of shape (channels, samples), and its file metadata.

    `tachometer` has the shape (samples,). `ParsedRecord` documents the other fields.
    """

    samples: np.ndarray
    sample_rate: float
    channels: list[str]
    available_channels: list[str]
    channel_units: list[str]
    left_out: dict[str, str]
    pauses: list[int]
    rate_note: str
    tachometer: np.ndarray | None = None


@dataclass(frozen=True)
class DatasetSource:
    """Everything that a process needs to open a dataset and load its records.

    Attributes:
        configured: The dataset plugin and its parameters.
        framing: The window length, overlap and channel selection.
        readers: The registered file readers.
        download: Whether the dataset may download missing files.
        key: A hash of `configured` and the channel selection.
    """

    configured: ConfiguredPlugin[DatasetTags]
    framing: Framing
    readers: Readers
    download: bool
    key: str

    @classmethod
    def from_config(
        cls,
        configured: ConfiguredPlugin[DatasetTags],
        framing: Framing,
        registry: Registry,
        download: bool,
    ) -> DatasetSource:
        """Create a source of `configured`, `framing`, `download` and the readers of `registry`."""
        return cls(
            configured=configured,
            framing=framing,
            readers=registry.readers,
            download=download,
            key=compute_key(configured.key, framing.channels),
        )

    def open_dataset(self) -> Any:
        """Instantiate the dataset, passing those of the harness's keywords that it accepts."""
        scratch = Path(entries.get_scratch_directory())
        return self.configured.create_instance(
            readers=self.readers, download=self.download, scratch=scratch
        )

    def read_files(self, dataset: Any, paths: Sequence[str]) -> Iterator[Recording]:
        """Read `paths` with the `read` method of `dataset` if it has one, else with the readers."""
        if not (paths and hasattr(dataset, "read")):
            return self.readers.read(paths)
        for path in paths:
            validate_file(path)
        return iter(dataset.read(paths))

    def load_signals(self, dataset: Any, records: Sequence[Record]) -> Iterator[LoadedSignal]:
        """Yield the signal of each of `records`, which belong to the open `dataset`."""
        file_contents = self.read_files(dataset, list_signal_files(records))
        contents: list[np.ndarray | Recording]
        for record in records:
            if record.signal is None:
                contents = list(islice(file_contents, len(record.files or ())))
            else:
                contents = [record.signal() if callable(record.signal) else record.signal]
            signals = [self._convert_content(record, content) for content in contents]
            yield signals[0] if len(signals) == 1 else _concatenate_signals(record, signals)

    def _convert_content(self, record: Record, content: np.ndarray | Recording) -> LoadedSignal:
        record_name = get_display_name(record)
        recording = content if isinstance(content, Recording) else _wrap_array(content, record_name)
        recording, tachometer_names = _separate_tachometer(recording, record)
        names = select_channels(recording, (record.channels, self.framing.channels), record_name)
        rows = _stack_channels(recording, names, tachometer_names, record_name)
        sample_rate, rate_note = resolve_sample_rate(record, recording)
        return LoadedSignal(
            samples=rows[: len(names)],
            sample_rate=sample_rate,
            channels=names,
            available_channels=list(recording.channels),
            channel_units=[recording.units.get(name, "") for name in names],
            left_out={
                part: reason for part, reason in recording.left_out.items() if part not in names
            },
            pauses=list(map(int, recording.pauses)),
            rate_note=rate_note,
            tachometer=rows[-1] if tachometer_names else None,
        )


def get_display_name(record: Record) -> str:
    """Return the name of `record` for messages: its first file if it is read, else its `name`."""
    if record.signal is None and record.files:
        return os.fspath(record.files[0])
    return record.name


def list_signal_files(records: Iterable[Record]) -> list[str]:
    """Return the paths of the files of those `records` that have no `signal`."""
    return [
        os.fspath(file)
        for record in records
        if record.signal is None
        for file in record.files or ()
    ]


def select_channels(
    recording: Recording, selections: Iterable[Sequence[str | int] | None], path: str
) -> list[str]:
    """Return the names of the selected columns of `recording`.

    Args:
        recording: The content of a file.
        selections: Lists of channel names or indices. Each applies to the result of the previous
            one, and None is skipped.
        path: The file, for error messages.
    """
    names, spare_names = list(recording.channels), list(recording.spare)
    for selection in filter(None, selections):
        names = [_find_channel(names, spare_names, selector, path) for selector in selection]
        spare_names = []
    return names


def resolve_sample_rate(record: Record, recording: Recording) -> tuple[float, str]:
    """Return the sample rate in Hz, and a note for the user or "".

    A rate that `recording` states overrides that of `record`, which overrides an inferred rate.
    """
    given_rate, file_rate = record.sample_rate, recording.sample_rate
    rate, note = file_rate or given_rate, ""
    if given_rate and file_rate:
        if is_same_rate(given_rate, file_rate):
            rate = given_rate
        elif recording.rate_inferred:
            rate, note = given_rate, f"the given {given_rate:g} Hz is used, not the inferred rate"
        else:
            note = f"the stated {file_rate:g} Hz is used, not the given {given_rate:g} Hz"
    elif file_rate and recording.rate_inferred:
        if file_rate < _MIN_INFERRED_RATE_HZ:
            rate = given_rate
        else:
            note = "the rate is inferred, not stated; --sample-rate overrides it"
    if rate is None:
        raise InputError(
            f"{get_display_name(record)}: the file states no sample rate, or an ambiguous one "
            "such as 25,600. A rate is never guessed: give it with --sample-rate or `sample_rate`."
        )
    if not 0 < rate < np.inf:
        raise InputError(
            f"{get_display_name(record)}: sample_rate must be positive and finite, not {rate}"
        )
    return normalize_rate(rate), note


def _wrap_array(array: np.ndarray, record_name: str) -> Recording:
    array = np.atleast_2d(array)
    if array.ndim > 2 or len(array) > MAX_CHANNELS:
        raise InputError(
            f"{record_name}: the signal's shape {array.shape} is not (channels, samples), with "
            f"at most {MAX_CHANNELS} channels"
        )
    return Recording({f"ch{number}": row for number, row in enumerate(array, start=1)})


def _separate_tachometer(recording: Recording, record: Record) -> tuple[Recording, list[str]]:
    """Return `recording` with the tachometer of `record` as a spare column, and its name if any."""
    if not record.tachometer:
        return recording, []
    channels, spare = dict(recording.channels), dict(recording.spare)
    source = f"{get_display_name(record)}, tachometer"
    name = _find_channel(list(channels), list(spare), str(record.tachometer), source)
    if name in channels:
        spare[name] = channels.pop(name)
    left_out = {part: reason for part, reason in recording.left_out.items() if part != name}
    return replace(recording, channels=channels, spare=spare, left_out=left_out), [name]


def _stack_channels(
    recording: Recording, names: list[str], tachometer_names: list[str], record_name: str
) -> np.ndarray:
    """Return the columns `names`, then `tachometer_names`, as float32 of shape (rows, samples)."""
    if not 1 <= len(names) <= MAX_CHANNELS:
        raise InputError(f"{record_name}: {len(names)} channels; 1 to {MAX_CHANNELS} are read")
    names = names + tachometer_names
    columns = [
        recording.channels[name] if name in recording.channels else recording.spare[name]
        for name in names
    ]
    if len(set(map(len, columns))) > 1:
        lengths = (f"{name} ({len(column)})" for name, column in zip(names, columns, strict=True))
        raise InputError(
            f"{record_name}: it holds signals of different lengths: {', '.join(lengths)}. "
            "Choose with `channels`."
        )
    with np.errstate(over="ignore"):  # `measure_channels` rejects the resulting infinities
        if len(columns) == 1:
            return np.ascontiguousarray(columns[0], np.float32)[None]
        return np.array(columns, np.float32)


def _concatenate_signals(record: Record, signals: list[LoadedSignal]) -> LoadedSignal:
    """Concatenate the signals of the files of `record` in time."""
    first = signals[0]
    pauses: list[int] = []
    left_out: dict[str, str] = {}
    offset = 0
    for number, signal in enumerate(signals, start=1):
        shared_names = set(signal.channels) & set(first.channels)
        if (
            (shared_names and signal.channels != first.channels)
            or signal.sample_rate != first.sample_rate
            or signal.channel_units != first.channel_units
        ):
            raise InputError(
                f"{get_display_name(record)}: its files differ in rate or channels: file 1 has "
                f"{_describe_signal(first)}, and file {number} has {_describe_signal(signal)}"
            )
        pauses += [offset + pause for pause in signal.pauses]
        left_out |= signal.left_out
        offset += signal.samples.shape[1]
    samples = np.hstack([signal.samples for signal in signals])
    tachometers = [signal.tachometer for signal in signals if signal.tachometer is not None]
    tachometer = np.concatenate(tachometers) if tachometers else None
    return first._replace(samples=samples, pauses=pauses, left_out=left_out, tachometer=tachometer)


def _describe_signal(signal: LoadedSignal) -> str:
    pairs = zip(signal.channels, signal.channel_units, strict=True)
    channels = ", ".join(f"{name} in {unit}" if unit else name for name, unit in pairs)
    return f"{channels} at {signal.sample_rate:g} Hz"


def _find_channel(names: list[str], spare_names: list[str], selector: str | int, path: str) -> str:
    """Find a channel by its index, or any column by its name or a unique substring of it."""
    if isinstance(selector, int):
        matches = names[selector : selector + 1] if selector >= 0 else []
    else:
        text = str(selector).lower()
        pattern = f"*{text.replace('[', '[[]')}*"
        matches = (
            [name for name in names + spare_names if name.lower() == text]
            or [name for name in names if fnmatchcase(name.lower(), pattern)]
            or [name for name in spare_names if fnmatchcase(name.lower(), pattern)]
        )
    if len(matches) != 1:
        hint = f". Left out unless named: {', '.join(spare_names)}" if spare_names else ""
        raise InputError(
            f"{path}: the channel {selector!r} matches {len(matches)} of: {', '.join(names)} "
            f"(positions count from 0){hint}"
        )
    return matches[0]
