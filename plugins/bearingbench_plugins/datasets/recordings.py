"""A user's own recordings: labelled directories, a manifest, or a directory per bearing."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter
from pathlib import Path

import bearingbench as bb
from bearingbench_plugins.datasets.archives import unpack_archive
from bearingbench_plugins.datasets.dates import has_dates
from bearingbench_plugins.datasets.manifest import (
    LABEL_BY_KEYWORD,
    describe_serial_dates,
    iterate_manifest_records,
    read_manifest_rows,
)
from bearingbench_plugins.datasets.name_order import describe_order_mismatch
from bearingbench_plugins.datasets.onsets import Onsets
from bearingbench_plugins.datasets.selection import select_units
from bearingbench_plugins.datasets.sheets import find_sheets

_MAX_LISTED_TIME_RANGES = 20
_HIDDEN_PREFIXES = (".", "_")

# The recordings under each top-level directory, as POSIX paths relative to it.
type _FilesByDirectory = Mapping[Path, list[str]]
type _SnapshotsByUnit = Mapping[str, list[bb.Record]]


@bb.dataset("recordings", cacheable=True)
@dataclass
class Recordings:
    """Your own: healthy/ and faulty/ directories, a manifest, or a directory per bearing.

    Attributes:
        path: A directory, a .zip of one, or a manifest.
        readers: Given by the harness.
        sample_rate: In Hz, for files that state none.
        rpm: The shaft speed, where the manifest gives none.
        fault_orders: Fault frequencies over the shaft's, such as `{ bpfo = 3.58, bpfi = 5.42 }`.
        onsets: A table of onsets. By default, the `onsets.csv` in the directory.
        units: The bearings to use. By default, all.
        tachometer: The name of the column with a tachometer's pulses.
        pulses_per_revolution: Of that tachometer.
        scratch: The directory in which a .zip is unpacked. Given by the harness.
    """

    path: Path
    readers: bb.Readers
    sample_rate: float | None = None
    rpm: float | None = None
    fault_orders: Mapping[str, float] | None = None
    onsets: Path | None = None
    units: Sequence[str] | None = None
    tachometer: str = ""
    pulses_per_revolution: float = 1.0
    scratch: Path | None = None

    def __post_init__(self) -> None:
        for name in ("sample_rate", "rpm", "pulses_per_revolution"):
            value = getattr(self, name)
            if value is not None and not 0 < value < math.inf:
                raise bb.InputError(f"{name} must be above 0, not {value}")
        self.notes: list[str] = []
        self.time_in_seconds = False

    def records(self) -> list[bb.Record]:
        """Return the recordings, and describe in `notes` how the layout was interpreted."""
        self.notes.clear()
        root = self._resolve_root()
        records = list(self._scan_records(root))
        if self.units:
            units = select_units(self.units, {record.unit for record in records})
            records = [record for record in records if record.unit in units]
        for record in records:
            record.sample_rate = record.sample_rate or self.sample_rate
            if record.shaft_hz is None and self.rpm:
                record.shaft_hz = self.rpm / 60
            record.fault_orders = self.fault_orders
            record.tachometer = self.tachometer
            record.pulses_per_revolution = self.pulses_per_revolution
        snapshots_by_unit = _group_snapshots_by_unit(records)
        self.notes += _describe_time_ranges(snapshots_by_unit)
        self._apply_onsets(snapshots_by_unit, root if root.is_dir() else root.parent)
        return records

    def _resolve_root(self) -> Path:
        """Return `path`, or for a zip file the directory with its recordings."""
        if not (self.path.suffix.lower() == ".zip" and self.path.is_file() and self.scratch):
            return self.path
        directory = unpack_archive(self.path, self.scratch)
        entries = _list_visible_entries(directory)
        if len(entries) == 1 and entries[0].is_dir() and not _get_directory_label(entries[0]):
            return entries[0]
        return directory

    def _scan_records(self, root: Path) -> Iterator[bb.Record]:
        if not root.exists():
            raise bb.InputError(f"{root}: no such directory or manifest")
        manifest = root if root.is_file() else self._find_sheet("manifest", root)
        if not manifest:
            return self._scan_directory(root)
        rows = read_manifest_rows(manifest)
        self.time_in_seconds = has_dates(rows)
        self.notes += describe_serial_dates(rows)
        return iterate_manifest_records(manifest, rows)

    def _scan_directory(self, root: Path) -> Iterator[bb.Record]:
        entries = _list_visible_entries(root)
        directories = [
            entry
            for entry in entries
            if entry.is_dir() and entry.name != "runs" and not _is_run_directory(entry)
        ]
        files_by_directory = {}
        for directory in directories:
            files = self._list_recordings(directory)
            if files:
                files_by_directory[directory] = files
        top_level_files = [
            entry.name for entry in entries if self._is_recording(entry.name) and entry.is_file()
        ]
        if files_by_directory and top_level_files:
            self.notes.append(
                f"Left out, as they are outside the subdirectories: {len(top_level_files)} "
                f"file(s), such as {top_level_files[0]}."
            )
        if any(map(_get_directory_label, directories)):
            return self._iterate_labelled_records(files_by_directory)
        if not (files_by_directory or top_level_files):
            raise bb.InputError(
                f"{self.path}: no recordings. It needs healthy/ and faulty/ directories, a "
                f"manifest.csv, or one directory of snapshots per bearing. {' '.join(self.notes)}"
            )
        return self._iterate_snapshots(files_by_directory or {root: self._list_recordings(root)})

    def _find_sheet(self, stem: str, directory: Path) -> Path | None:
        sheets = find_sheets(stem, directory)
        if not sheets:
            return None
        selected, *ignored = sheets
        self.notes += [f"{selected.name} is read, and {sheet.name} is not." for sheet in ignored]
        return selected

    def _iterate_labelled_records(
        self, files_by_directory: _FilesByDirectory
    ) -> Iterator[bb.Record]:
        """Yield records whose subdirectory is the condition if healthy, and else the state."""
        for directory, files in files_by_directory.items():
            label = _get_directory_label(directory)
            if label is None:
                raise bb.InputError(
                    f"{directory} is named neither healthy nor faulty nor confounder. Move it "
                    "into one of those."
                )
            if label == "healthy":
                self.notes += _describe_order_mismatches(directory, files)
            has_state = label in ("faulty", "confounder")
            for file in files:
                subdirectory = file.rpartition("/")[0]
                yield bb.Record(
                    files=[os.path.join(directory, file)],
                    name=f"{directory.name}/{file}",
                    label=label,
                    condition=subdirectory if label == "healthy" else "",
                    state=subdirectory.partition("/")[0] if has_state else "",
                )

    def _iterate_snapshots(self, files_by_directory: _FilesByDirectory) -> Iterator[bb.Record]:
        self.notes.append("Each directory is taken as one bearing, with its files in name order.")
        for directory, files in files_by_directory.items():
            for subdirectory, names in _group_by_subdirectory(files).items():
                mismatch = describe_order_mismatch(names)
                if mismatch:
                    raise bb.InputError(
                        f"{directory / subdirectory}: {mismatch}. List the files in a "
                        "manifest.csv with unit and time."
                    )
                unit = f"{directory.name}/{subdirectory}".rstrip("/")
                unit_directory = os.path.join(directory, subdirectory)
                for index, name in enumerate(names):
                    yield bb.Record(
                        files=[os.path.join(unit_directory, name)],
                        name=f"{unit}/{name}",
                        unit=unit,
                        time=float(index),
                    )

    def _is_recording(self, name: str) -> bool:
        return not self.readers.is_clutter(name) and bool(self.readers.find(name))

    def _list_recordings(self, directory: Path) -> list[str]:
        """Return the recordings under `directory`, as relative POSIX paths in natural order."""
        files = []
        unknown_suffixes = set()
        for parent, subdirectories, names in os.walk(directory, followlinks=True):
            subdirectories[:] = [
                name
                for name in subdirectories
                if not name.startswith(_HIDDEN_PREFIXES)
                and not _is_run_directory(Path(parent, name))
            ]
            prefix = "".join(f"{part}/" for part in Path(parent).relative_to(directory).parts)
            for name in names:
                if self.readers.is_clutter(name):
                    continue
                if self.readers.find(name):
                    files.append(prefix + name)
                else:
                    unknown_suffixes.add(os.path.splitext(name)[1])
        for reader in self.readers.by_suffix.values():
            unknown_suffixes.difference_update(reader.companions)
        if unknown_suffixes:
            suffixes = ", ".join(sorted(unknown_suffixes))
            self.notes.append(f"No reader supports the {suffixes} files in {directory.name}.")
        return sorted(files, key=bb.natural_order)

    def _apply_onsets(self, snapshots_by_unit: _SnapshotsByUnit, directory: Path) -> None:
        """Label the unlabelled snapshots from `onsets`, or from the table in `directory`."""
        if not snapshots_by_unit:
            if self.onsets:
                raise bb.InputError(
                    f"onsets = {self.onsets} labels run-to-failure bearings, but the records in "
                    f"{self.path} have no unit and time"
                )
            return
        onsets_path = self.onsets or self._find_sheet("onsets", directory)
        if onsets_path is None:
            return
        onsets = Onsets("recordings", onsets_path)
        for unit, snapshots in snapshots_by_unit.items():
            onsets.validate_snapshot_count(unit, len(snapshots))
            for snapshot_number, record in enumerate(snapshots, start=1):
                record.label = record.label or onsets.get_label(unit, snapshot_number)
        self.notes += onsets.describe_sources(snapshots_by_unit)


def _list_visible_entries(directory: Path) -> list[Path]:
    entries = directory.iterdir()
    return sorted(entry for entry in entries if not entry.name.startswith(_HIDDEN_PREFIXES))


def _get_directory_label(directory: Path) -> bb.Label | None:
    """Return the label that `directory` is named after. Names such as 0 and 1 are bearings."""
    return LABEL_BY_KEYWORD.get(directory.name.lower()) if directory.name[0].isalpha() else None


def _is_run_directory(directory: Path) -> bool:
    """Return whether `directory` holds a stored run. A test rig may also write a run.json."""
    try:
        with open(directory / "run.json", "rb") as file:
            return b'"bearingbench_version"' in file.read(256)
    except OSError:
        return False


def _group_by_subdirectory(files: list[str]) -> dict[str, list[str]]:
    names_by_subdirectory: dict[str, list[str]] = {}
    for file in files:
        subdirectory, _, name = file.rpartition("/")
        names_by_subdirectory.setdefault(subdirectory, []).append(name)
    return names_by_subdirectory


def _group_snapshots_by_unit(records: list[bb.Record]) -> _SnapshotsByUnit:
    """Return the `records` that have a time, by unit and in time order."""
    snapshots = [record for record in records if record.time is not None]
    snapshots.sort(key=attrgetter("unit", "time"))
    return {unit: list(group) for unit, group in groupby(snapshots, attrgetter("unit"))}


def _describe_order_mismatches(directory: Path, files: list[str]) -> Iterator[str]:
    for subdirectory, names in _group_by_subdirectory(files).items():
        mismatch = describe_order_mismatch(names)
        if mismatch:
            yield (
                f"In {directory.name}/{subdirectory}, {mismatch}. `forward` takes them in name "
                "order; a manifest with a time column gives another."
            )


def _describe_time_ranges(snapshots_by_unit: _SnapshotsByUnit) -> list[str]:
    ranges = [f"{records[0].name} to {records[-1].name}" for records in snapshots_by_unit.values()]
    if len(ranges) > _MAX_LISTED_TIME_RANGES:
        ranges[_MAX_LISTED_TIME_RANGES:] = ["..."]
    return [f"Time runs from {'; '.join(ranges)}."] if ranges else []
