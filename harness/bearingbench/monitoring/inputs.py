"""Listing the files to score, each with its unit and its time, in time order."""

import glob
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bearingbench.api.errors import InputError
from bearingbench.api.readers import natural_order
from bearingbench.api.records import Record
from bearingbench.monitoring.database import STATE_SUFFIX, Series
from bearingbench.registry.registry import Registry

WINDOWS_HEADER = b"file,window,time,"
_HISTORY_HEADER = b"file,verdict,"
_DATE_RANGE = 1e8, 4.1e9  # seconds since 1970: the years 1973 to 2099


@dataclass(slots=True)
class InputFile:
    """A file to score.

    Attributes:
        record: How to read it, with its `unit` and its `time` if those are stated.
        path: As it was given.
        selection: The channels that its manifest selects, as text, or "".
        series: The unit and channel whose alarms it counts towards.
        error: Why it cannot be scored, or "".
    """

    record: Record
    path: str
    selection: str = ""
    series: Series = Series()  # noqa: RUF009
    error: str = ""

    @property
    def timestamp(self) -> float | None:
        """The record's time in seconds since 1970, or None if it is no date."""
        time = self.record.time
        return time if time is not None and _DATE_RANGE[0] <= time < _DATE_RANGE[1] else None


def list_input_files(
    arguments: Iterable[str | os.PathLike[str]], registry: Registry
) -> list[InputFile]:
    """Return the files that `arguments` name: in time order if all are dated, else as given.

    Args:
        arguments: Files, directories, glob patterns and manifests.
        registry: Has the readers, and the plugins that parse manifests and names.
    """
    lister = _Lister(registry)
    for argument in arguments:
        for path in expand_pattern(os.fspath(argument)):
            if os.path.isdir(path):
                lister.add_directory(path)
            else:
                lister.add_file(path)
    files = list(lister.files.values())
    undated = [file for file in files if file.record.time is None]
    with suppress(InputError):  # the user has given these files an order
        _assign_name_times(undated, [os.path.basename(file.path) for file in undated], registry)
    _assign_series(files)
    return _sort_by_time(files)


def expand_pattern(argument: str) -> list[str]:
    """Return the paths that match `argument` if it is a glob pattern, else `[argument]`.

    A shell passes on a pattern that matches nothing, and on Windows every pattern.
    """
    if "*" not in argument or os.path.lexists(argument):
        return [argument]
    if not os.path.isdir(os.path.dirname(argument.partition("*")[0]) or "."):
        return [argument]
    return sorted(glob.glob(argument), key=natural_order)


def has_header(path: str | Path, *headers: bytes) -> bool:
    """Return whether the file at `path` is a CSV that starts with one of `headers`."""
    with suppress(OSError), open(path, "rb", buffering=0) as file:
        start = file.read(64).removeprefix(b"\xef\xbb\xbf")
        return start.replace(b'"', b"").replace(b";", b",").startswith(headers)
    return False


class _Lister:
    """Collects `files`, by absolute path and channel selection."""

    def __init__(self, registry: Registry) -> None:
        self.files: dict[tuple[str, str], InputFile] = {}
        self._registry = registry
        self._manifest_paths: set[str] = set()  # of the files that a manifest lists

    def add_directory(self, directory: str) -> None:
        readers = self._registry.readers
        paths = []
        units = set()
        for root, names in _walk_directory(directory):
            units |= {record.unit for record in self._add_manifest(root) or ()}
            names = [name for name in names if not readers.is_clutter(name) and readers.find(name)]
            prefix = "" if Path(root) == Path() else os.path.join(Path(root), "")
            paths += [prefix + name for name in names]
        added = (self.add_file(path) for path in sorted(paths, key=natural_order))
        unlisted = [file for file in added if file]
        prefix_length = len(os.path.join(Path(directory), "")) if Path(directory) != Path() else 0
        names = [file.path[prefix_length:] for file in unlisted]
        try:
            _assign_name_times(unlisted, names, self._registry)
        except InputError as error:
            raise InputError(f"{directory}: {error}") from error
        for file in unlisted:
            if len(units) > 1:
                file.error = f"{file.path}: the manifest names several units, and not this file's"
            else:
                file.record.unit = next(iter(units), "")

    def add_file(self, path: str) -> InputFile | None:
        """Add a recording and return it, or add the files that a manifest lists."""
        absolute_path = os.path.abspath(path)
        if absolute_path in self._manifest_paths or _is_monitoring_output(path):
            return None
        if self._add_manifest(path) is not None:
            return None
        file = InputFile(Record(files=[path], name=path), path)
        return self.files.setdefault((absolute_path, ""), file)

    def _add_manifest(self, path: str) -> list[Record] | None:
        manifests = self._registry.hook.bearingbench_manifest(path=Path(path))
        if not manifests:
            return None
        for record in manifests[0]:
            file_path = os.fspath(record.files[0])
            absolute_path = os.path.abspath(file_path)
            selection = ",".join(map(str, record.channels or ()))
            self._manifest_paths.add(absolute_path)
            self.files.pop((absolute_path, ""), None)
            self.files[absolute_path, selection] = InputFile(record, file_path, selection)
        return manifests[0]


def _walk_directory(directory: str) -> Iterator[tuple[str, list[str]]]:
    def raise_input_error(error: OSError) -> None:
        raise InputError(f"{error.filename}: {error.strerror}") from error

    for root, subdirectories, names in os.walk(directory, onerror=raise_input_error):
        visible = (name for name in subdirectories if not name.startswith("."))
        subdirectories[:] = sorted(visible, key=natural_order)
        yield root, names


def _is_monitoring_output(path: str) -> bool:
    if path.endswith((STATE_SUFFIX, ".memory")) or os.path.exists(path + STATE_SUFFIX):
        return True
    return has_header(path, WINDOWS_HEADER, _HISTORY_HEADER)


def _assign_name_times(files: Sequence[InputFile], names: list[str], registry: Registry) -> None:
    times = registry.hook.bearingbench_name_times(names=names) if files else None
    for file, time in zip(files, times or (), strict=False):
        file.record.time = time


def _assign_series(files: list[InputFile]) -> None:
    """Give each channel a series of its own in a unit that lists a file for several channels."""
    listing_counts = Counter((file.record.unit, file.path) for file in files if file.selection)
    split_units = {unit for (unit, _), count in listing_counts.items() if count > 1}
    for file in files:
        unit = file.record.unit
        file.series = Series(unit, file.selection if unit in split_units else "")


def _sort_by_time(files: list[InputFile]) -> list[InputFile]:
    """Sort all `files` if all are dated, else those of each series whose files all are."""

    def sort_if_dated(group: list[InputFile]) -> list[InputFile]:
        if any(file.timestamp is None for file in group):
            return group
        return sorted(group, key=lambda file: file.timestamp or 0)

    files = sort_if_dated(files)
    groups = defaultdict(list)
    for file in files:
        groups[file.series].append(file)
    iterators = {series: iter(sort_if_dated(group)) for series, group in groups.items()}
    return [next(iterators[file.series]) for file in files]
