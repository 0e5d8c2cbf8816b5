"""The three public run-to-failure datasets, read from their directories as published."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import ClassVar

import bearingbench as bb
from bearingbench_plugins.common.state import ExplicitState
from bearingbench_plugins.datasets.onsets import Onsets
from bearingbench_plugins.datasets.public import Public
from bearingbench_plugins.datasets.selection import select_units

# The records of each bearing, by snapshot number from 1.
type _SnapshotsByUnit = Mapping[str, Mapping[int, bb.Record]]

_BEARING_DIRECTORY_PATTERN = re.compile(r"(?i)bearing[123]_\d")
_IMS_FILE_PATTERN = re.compile(r"(\d{4})\.(\d\d)\.(\d\d)\.(\d\d)\.(\d\d)\.(\d\d)(\.\w+)?")
_IMS_TEST_BY_MONTH = {(2003, 10): 1, (2003, 11): 1, (2004, 2): 2, (2004, 3): 3, (2004, 4): 3}
_IMS_BEARINGS_PER_TEST = 4
_IMS_FAULT_ORDERS = bb.compute_fault_orders(
    element_count=16, element_diameter=0.331, pitch_diameter=2.815, contact_degrees=15.17
)
_IMS_FAULT_BY_UNIT = {
    "test1-bearing3": "inner-race",
    "test1-bearing4": "roller",
    "test2-bearing1": "outer-race",
    "test3-bearing3": "outer-race",
}
# Test 3 is reserved for an independent check, so it is read only if `units` names a bearing of it.
_IMS_DEFAULT_UNITS = ("test1-bearing3", "test1-bearing4", "test2-bearing1")


@dataclass
class _PublishedDataset(ExplicitState):
    """Reads `path`, or without one the copy that the `bearing-datasets` package has built.

    Attributes:
        path: The directory with the dataset's files, as published.
        units: The bearings to use.
        onsets: A table that overrides the built-in onsets.
        download: Whether a missing dataset may be downloaded.
        without: Bearings to exclude, if they are present.
    """

    path: Path | None = None
    units: Sequence[str] | None = None
    onsets: Path | None = None
    download: bool = False
    without: Sequence[str] = ()

    name: ClassVar[str]
    public_name: ClassVar[str]  # in the `bearing-datasets` package
    citation: ClassVar[str]
    sample_rate: ClassVar[float]
    time_in_seconds: ClassVar = True

    def records(self) -> Iterator[bb.Record]:
        """Yield the labelled snapshots of each selected bearing, in time order."""
        if self.path and not self.path.is_dir():
            raise bb.InputError(f"{self.path}: no such directory")
        snapshots_by_unit = self._scan_directory(self.path) if self.path else self._load_package()
        if not snapshots_by_unit:
            raise bb.InputError(f"{self.path}: it holds no {self.name} recordings as published")
        selected_units = select_units(self.units, snapshots_by_unit)
        units = [unit for unit in selected_units if unit not in self.without]
        onsets = Onsets(self.name, self.onsets)
        self.notes = [f"Data: {self.citation}.", *onsets.describe_sources(units)]
        for unit in units:
            snapshots = snapshots_by_unit[unit]
            onsets.validate_snapshot_count(unit, max(snapshots))
            for snapshot_number, record in sorted(snapshots.items()):
                record.label = onsets.get_label(unit, snapshot_number)
                yield record

    def _scan_directory(self, path: Path) -> _SnapshotsByUnit:
        raise NotImplementedError

    def _load_package(self) -> _SnapshotsByUnit:
        public_dataset = Public(self.public_name, download=self.download)
        snapshots_by_unit: dict[str, dict[int, bb.Record]] = {}
        for record in public_dataset.list_records(display_name=self.name):
            snapshots = snapshots_by_unit.setdefault(record.unit, {})
            snapshots[len(snapshots) + 1] = record
        return snapshots_by_unit


class _NumberedSnapshotDataset(_PublishedDataset):
    """A dataset with a directory of numbered CSV files for each bearing."""

    file_pattern: ClassVar[re.Pattern[str]]  # its group is the snapshot number
    snapshot_interval_seconds: ClassVar[float]
    signal_columns: ClassVar[tuple[int, int]]
    # The condition's name and rpm, by the first digit of the bearing's name.
    conditions: ClassVar[dict[str, tuple[str, float]]]
    fault_orders: ClassVar[dict[str, float]]
    sample_rate = 25_600.0

    def read(self, paths: Sequence[str]) -> Iterator[bb.Recording]:
        """Yield the horizontal and the vertical acceleration, in g, of each file in `paths`."""
        from bearingbench_plugins.readers import text

        for table in text.read_tables(paths, self.signal_columns):
            channels = zip(("horizontal", "vertical"), table.columns.values(), strict=True)
            yield bb.Recording(dict(channels), self.sample_rate)

    def _scan_directory(self, path: Path) -> _SnapshotsByUnit:
        directory_by_unit: dict[str, str] = {}
        names_by_unit: dict[str, list[str]] = {}
        for directory, subdirectories, names in os.walk(path, followlinks=True):
            # PRONOSTIA's Test_set is a truncated copy of Full_Test_Set that ends before the faults.
            subdirectories[:] = sorted(
                name for name in subdirectories if name.lower() != "test_set"
            )
            unit = os.path.basename(directory).capitalize()
            is_longest_copy = len(names) > len(names_by_unit.get(unit, []))
            if _BEARING_DIRECTORY_PATTERN.fullmatch(unit) and is_longest_copy:
                directory_by_unit[unit] = directory
                names_by_unit[unit] = names
        snapshots_by_unit = {
            unit: self._build_snapshots(unit, directory, names_by_unit[unit])
            for unit, directory in directory_by_unit.items()
        }
        return {unit: snapshots for unit, snapshots in snapshots_by_unit.items() if snapshots}

    def _build_snapshots(self, unit: str, directory: str, names: list[str]) -> dict[int, bb.Record]:
        condition, rpm = self.conditions[unit[len("Bearing")]]
        snapshots = {}
        for match in filter(None, map(self.file_pattern.fullmatch, names)):
            snapshot_number = int(match[1])
            snapshots[snapshot_number] = bb.Record(
                files=[directory + os.sep + match[0]],
                name=f"{unit}/{match[0]}",
                unit=unit,
                # The timestamps in the files are discontinuous, so they are not used.
                time=(snapshot_number - 1) * self.snapshot_interval_seconds,
                condition=condition,
                shaft_hz=rpm / 60,
                fault_orders=self.fault_orders,
            )
        return snapshots


@bb.dataset("pronostia", cacheable=True)
class Pronostia(_NumberedSnapshotDataset):
    """PRONOSTIA (FEMTO): 17 bearings run to failure, 0.1 s every 10 s."""

    name = "pronostia"
    public_name = "femto"
    citation = "PRONOSTIA, Nectoux et al., IEEE PHM 2012"
    file_pattern = re.compile(r"(?i)acc_(\d+)\.csv")
    snapshot_interval_seconds = 10.0
    signal_columns = (4, 5)
    conditions: ClassVar = {
        "1": ("1800rpm4kN", 1800),
        "2": ("1650rpm4.2kN", 1650),
        "3": ("1500rpm5kN", 1500),
    }
    fault_orders = bb.compute_fault_orders(
        element_count=13, element_diameter=3.5, pitch_diameter=25.6
    )
    state_version = 1


@bb.dataset("xjtu-sy", cacheable=True)
class XjtuSy(_NumberedSnapshotDataset):
    """XJTU-SY: 15 bearings run to failure, 1.28 s every minute."""

    name = "xjtu-sy"
    public_name = "xjtu_sy"
    citation = "XJTU-SY, Wang, Lei, Li and Li, IEEE Trans. Reliability 69(1), 2020"
    file_pattern = re.compile(r"(?i)(\d+)\.csv")
    snapshot_interval_seconds = 60.0
    signal_columns = (0, 1)
    conditions: ClassVar = {
        "1": ("35Hz12kN", 2100),
        "2": ("37.5Hz11kN", 2250),
        "3": ("40Hz10kN", 2400),
    }
    fault_orders = bb.compute_fault_orders(
        element_count=8, element_diameter=7.92, pitch_diameter=34.55
    )
    state_version = 1


@bb.dataset("ims", cacheable=True)
class Ims(_PublishedDataset):
    """IMS: three tests of four bearings. By default, those that failed in tests 1 and 2."""

    name = "ims"
    public_name = "ims"
    citation = "IMS, Lee, Qiu, Yu, Lin and Rexnord, NASA, 2007"
    sample_rate = 20_000.0
    state_version = 1

    def read(self, paths: Sequence[str]) -> Iterator[bb.Recording]:
        """Yield the acceleration of all four bearings in each file in `paths`."""
        from bearingbench_plugins.readers import text

        for table in text.read_tables(paths):
            columns = list(table.columns.values())
            if len(columns) not in (4, 8):
                raise bb.InputError(f"{table.path}: it has {len(columns)} columns, not 4 or 8")
            # Test 1 has two sensors per bearing; using the first keeps the tests comparable.
            first_sensors = columns[:: len(columns) // _IMS_BEARINGS_PER_TEST]
            channels = {
                f"bearing{number}": samples for number, samples in enumerate(first_sensors, start=1)
            }
            yield bb.Recording(channels, self.sample_rate)

    def _scan_directory(self, path: Path) -> _SnapshotsByUnit:
        snapshots_by_unit = {}
        for test_number, files_by_time in _find_ims_files(path).items():
            records = _build_ims_records(files_by_time)
            for channel in range(_IMS_BEARINGS_PER_TEST):
                unit = f"test{test_number}-bearing{channel + 1}"
                snapshots_by_unit[unit] = {
                    number: replace(
                        record, channels=[channel], name=f"{unit}/{record.name}", unit=unit
                    )
                    for number, record in enumerate(records, start=1)
                }
        return self._apply_known_faults(snapshots_by_unit)

    def _load_package(self) -> _SnapshotsByUnit:
        return self._apply_known_faults(super()._load_package())

    def _apply_known_faults(self, snapshots_by_unit: _SnapshotsByUnit) -> _SnapshotsByUnit:
        """Set each record's state, and keep only the default bearings unless `units` is given."""
        for unit, snapshots in snapshots_by_unit.items():
            for record in snapshots.values():
                record.state = _IMS_FAULT_BY_UNIT.get(unit, "")
        if self.units or not snapshots_by_unit:
            return snapshots_by_unit
        default_units = [unit for unit in _IMS_DEFAULT_UNITS if unit in snapshots_by_unit]
        if not default_units:
            raise bb.InputError(
                f"{self.path}: it holds only test 3, which is read only by name. Set "
                'units = ["test3-bearing3"].'
            )
        return {unit: snapshots_by_unit[unit] for unit in default_units}


def _find_ims_files(path: Path) -> dict[int, dict[datetime, str]]:
    """Return the files under `path` by test number, and by the timestamp in their names."""
    files_by_test: dict[int, dict[datetime, str]] = {}
    for directory, _, names in os.walk(path, followlinks=True):
        for match in filter(None, map(_IMS_FILE_PATTERN.fullmatch, names)):
            year, month, day, hour, minute, second = map(int, match.groups()[:6])
            test_number = _IMS_TEST_BY_MONTH.get((year, month))
            if test_number:
                timestamp = datetime(year, month, day, hour, minute, second)
                files_by_time = files_by_test.setdefault(test_number, {})
                files_by_time[timestamp] = os.path.join(directory, match[0])
    return files_by_test


def _build_ims_records(files_by_time: Mapping[datetime, str]) -> list[bb.Record]:
    """Return the records of one test in time order, with all channels and no unit."""
    start = min(files_by_time)
    return [
        bb.Record(
            files=[file],
            name=os.path.basename(file),
            time=(timestamp - start).total_seconds(),
            shaft_hz=2000 / 60,
            fault_orders=_IMS_FAULT_ORDERS,
        )
        for timestamp, file in sorted(files_by_time.items())
    ]
