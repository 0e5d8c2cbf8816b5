"""The healthy baseline of a fit: the records that trained or calibrated it, and their spectra."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bearingbench import __version__
from bearingbench.cache import entries
from bearingbench.cache.keys import compute_key
from bearingbench.data.ingest.parsed_record import ParsedRecord
from bearingbench.data.ingest.validation import assign_operating_points
from bearingbench.data.windows.folds import FoldPart
from bearingbench.data.windows.index import DatasetIndex
from bearingbench.pipeline.diagnosis import describe_baseline_fault
from bearingbench.pipeline.fitted import ModelInput
from bearingbench.pipeline.spectra import Spectra, average_spectra, compute_spectra
from bearingbench.planning.plan import Plan, Unit
from bearingbench.protocol import EVALUATION, HEALTHY

_MAX_OPERATING_POINTS = 12  # that get spectra
_MAX_AVERAGED_RECORDS = 8  # per operating point
_TACHOMETER_REVOLUTIONS = 10  # in a healthy window that keeps its tachometer
_ASSUMED_SHAFT_HZ = 5.0  # for that length, if no speed is stated


class BaselineRecord(NamedTuple):
    """A healthy record that trained or calibrated, and the index of its dataset."""

    dataset_index: DatasetIndex
    parsed: ParsedRecord

    def load_input(self) -> ModelInput:
        """Return the record's samples, as a model takes them."""
        parsed = self.parsed
        shard = self.dataset_index.shards[parsed.shard_index]
        signal = shard.load_record(parsed.index_in_shard)
        tachometer = shard.load_tachometer(parsed.index_in_shard)
        return ModelInput(
            name=parsed.record.name,
            samples=np.asarray(signal.samples),
            sample_rate=signal.sample_rate,
            shaft_hz=parsed.record.shaft_hz,
            digest=parsed.digest,
            tachometer=None if tachometer is None else np.array(tachometer),
        )

    def load_first_window(self, with_tachometer: bool) -> ModelInput:
        """Return a copy of the record's first window.

        `with_tachometer` keeps the tachometer, and adds windows until it has enough pulses.
        """
        shard = self.dataset_index.shards[self.parsed.shard_index]
        window_length = int(shard.window_lengths[self.parsed.index_in_shard])
        recording = self.load_input()
        if not with_tachometer:
            return recording._replace(tachometer=None).truncate(window_length)
        seconds = _TACHOMETER_REVOLUTIONS / (recording.shaft_hz or _ASSUMED_SHAFT_HZ)
        window_count = math.ceil(seconds * recording.sample_rate / window_length)
        return recording.truncate(window_count * window_length)


def list_records(part: FoldPart, mask: np.ndarray | slice = slice(None)) -> list[ParsedRecord]:
    """Return the records of the windows of `part` that `mask` selects; by default, of all."""
    index = part.dataset_index
    record_indices = np.unique(index.table.record[part.assignment.rows[mask]])
    return [index.parsed_records[record_index] for record_index in record_indices.tolist()]


def list_baseline_records(parts: Sequence[FoldPart]) -> list[BaselineRecord]:
    """Return the healthy records that train or calibrate in `parts`."""
    baseline = []
    for part in parts:
        index, assignment = part
        is_healthy = index.table.label[assignment.rows] == HEALTHY
        records = list_records(part, is_healthy & (assignment.roles != EVALUATION))
        baseline += [BaselineRecord(index, parsed) for parsed in records]
    return baseline


def group_by_operating_point(records: Sequence[BaselineRecord]) -> list[list[BaselineRecord]]:
    """Group `records` by condition and speed, the slowest group first."""
    group_ids = assign_operating_points([record.parsed for record in records])
    groups: dict[int, list[BaselineRecord]] = {}
    for group_id, record in zip(group_ids.tolist(), records, strict=True):
        groups.setdefault(group_id, []).append(record)
    return sorted(groups.values(), key=lambda group: group[0].parsed.record.shaft_hz or 0)


def compute_baseline_spectra(records: Sequence[BaselineRecord]) -> list[Spectra]:
    """Return the average spectra of `records` at each operating point, the slowest first."""
    groups = _sample_evenly(group_by_operating_point(records), _MAX_OPERATING_POINTS)
    return [_average_records(group) for group in groups]


def load_healthy_windows(
    records: Sequence[BaselineRecord], with_tachometer: bool
) -> list[ModelInput]:
    """Return the first window of a few of `records`, spread over their operating points.

    `with_tachometer` is for a model that reads one.
    """
    groups = _sample_evenly(group_by_operating_point(records), _MAX_OPERATING_POINTS)
    count = max(2, _MAX_AVERAGED_RECORDS // len(groups))
    sampled = (record for group in groups for record in _sample_evenly(group[::-1], count))
    return [record.load_first_window(with_tachometer) for record in sampled]


def add_baseline_notes(plan: Plan) -> None:
    """Note in `plan` each unit whose healthy recordings show a fault frequency."""
    is_leak_free = plan.benchmark.settings.is_leak_free
    for index in plan.dataset_indexes:
        units = [unit for unit in plan.units if unit.names[0] == index.name]
        split = max((unit.names[2] for unit in units), key=is_leak_free, default=None)
        units = [unit for unit in units if unit.names[2] == split]
        if not index.table.run_to_failure:  # its folds share their healthy recordings
            units = units[:1]
        for unit in units:
            finding = _check_baseline(unit)
            if finding:
                prefix = f"{unit.names[1]}: " if index.table.run_to_failure else ""
                plan.notes[index.name].append(prefix + finding)


def _check_baseline(unit: Unit) -> str:
    fault_orders = unit.fold.shards[-1].fault_orders
    if not fault_orders:
        return ""
    key = compute_key("baseline", __version__, unit.fold.key)
    entry = entries.read_entry("indexes", key)
    if entry:
        return entry.metadata["finding"]
    spectra = compute_baseline_spectra(list_baseline_records(unit.parts))
    finding = describe_baseline_fault(spectra, fault_orders)
    entries.write_entry("indexes", key, {"finding": finding})
    return finding


def _average_records(records: list[BaselineRecord]) -> Spectra:
    nyquist_hz = min(record.parsed.sample_rate for record in records) / 2
    spectra = []
    for record in _sample_evenly(records, _MAX_AVERAGED_RECORDS):
        signal = record.load_input()
        spectra.append(
            compute_spectra(signal.samples, signal.sample_rate, signal.shaft_hz, nyquist_hz)
        )
    return average_spectra(spectra)


def _sample_evenly[T](values: list[T], max_count: int) -> list[T]:
    indices = np.linspace(0, len(values) - 1, min(max_count, len(values)), dtype=int)
    return [values[index] for index in indices]
