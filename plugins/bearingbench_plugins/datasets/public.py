"""Any dataset of the `bearing-datasets` package, which downloads and verifies the files.

`signals` is a DataFrame of the package's metadata, with one row per channel of a recording.
`recordings` has the same columns, and one row per recording.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import bearingbench as bb
from bearingbench_plugins.datasets import public_metadata, public_signals
from bearingbench_plugins.datasets.onsets import Onsets
from bearingbench_plugins.datasets.public_build import get_description, open_dataset
from bearingbench_plugins.datasets.selection import select_units

_ONSET_DATASET_NAMES = {"femto": "pronostia", "xjtu_sy": "xjtu-sy"}
_CAUTION_PATTERN = re.compile("confounded|scale differs|not comparable")


@bb.dataset("public", cacheable=True)
@dataclass
class Public:
    """A dataset of the bearing-datasets package, by `name`: cwru, paderborn, uestc and many more.

    Attributes:
        name: The package's name for the dataset.
        path: That package's directory, or a directory with the dataset's files as published.
        units: The bearings to use.
        onsets: A table of onsets, for a run to failure.
        channels: The channels to use, by name or by index among all channels of the dataset.
        download: Whether a missing dataset may be downloaded.
        where: The recordings to use: a value, or a list of them, by column of the package's table.
    """

    name: str
    path: Path | None = None
    units: Sequence[str] | None = None
    onsets: Path | None = None
    channels: Sequence[str | int] | str | int | None = None
    download: bool = False
    where: Mapping[str, Any] | None = None

    def records(self) -> Iterator[bb.Record]:
        """Yield the records of the selected units, with onset labels for a run to failure."""
        records = self.list_records()
        available_units = {record.unit for record in records}
        if not self.units:
            available_units -= self._surviving_units
        units = select_units(self.units, available_units)
        onsets = Onsets(_ONSET_DATASET_NAMES.get(self.name, self.name), self.onsets)
        self.notes += onsets.describe_sources(units)
        snapshot_counts = dict.fromkeys(units, 0)
        for record in records:
            if record.unit not in snapshot_counts:
                continue
            if record.time is not None:
                snapshot_counts[record.unit] += 1
                onset_label = onsets.get_label(record.unit, snapshot_counts[record.unit])
                record.label = onset_label or record.label
            yield record
        for unit, snapshot_count in snapshot_counts.items():
            onsets.validate_snapshot_count(unit, snapshot_count)

    def list_records(self, display_name: str = "") -> list[bb.Record]:
        """Return the records of all units, sorted by unit and time, without onset labels.

        Args:
            display_name: The dataset's name in error messages. By default, `name`.
        """
        dataset = open_dataset(self.name, self.path, self.download, display_name or self.name)
        self.notes = _describe_source(dataset)
        all_signals = dataset.metadata()
        signals, channel_names = self._select_signals(_apply_where(all_signals, self.where or {}))
        recordings = self._select_recordings(signals, all_signals)
        self.time_in_seconds = "time" in recordings and "shaft_cycles" not in recordings
        self._surviving_units = set()
        if "survived" in signals:
            self._surviving_units = set(signals["run_id"][signals["survived"]])
        signals = signals[signals["recording_id"].isin(recordings["recording_id"])]
        target_units = public_signals.find_target_units(signals) if "unit" in signals else {}
        loader = public_signals.RecordingLoader(dataset, channel_names, target_units)
        records = _build_records(recordings, signals, loader)
        return sorted(records, key=lambda record: (record.unit, record.time or 0))

    def _select_signals(self, signals: Any) -> tuple[Any, list[str]]:
        """Return the rows of the channels in use, and the names that `channels` selects from."""
        if self.channels is None:
            if "failed_bearing" in signals:
                signals = public_signals.split_runs_by_bearing(signals)
            channels = channel_names = public_signals.choose_default_channels(signals)
        else:
            channel_names = list(signals["channel"].unique())
            selectors = [self.channels] if isinstance(self.channels, str | int) else self.channels
            channels = public_signals.resolve_channels(channel_names, selectors)
        selected = public_signals.select_channels(signals, channels)
        excluded_count = signals["recording_id"].nunique() - selected["recording_id"].nunique()
        self._report_exclusion(excluded_count, f"without {', '.join(channels)}")
        return selected, channel_names

    def _select_recordings(self, signals: Any, all_signals: Any) -> Any:
        """Return one row for each usable recording, with the columns that a record needs."""
        recordings = signals.drop_duplicates("recording_id").copy()
        fault_columns = recordings["fault_type"], recordings["fault_location"]
        recordings["faults"] = list(map(public_metadata.parse_bearing_faults, *fault_columns))
        recordings["faulty"] = recordings["faults"].astype(bool)
        if public_metadata.is_run_to_failure(recordings):
            recordings = recordings.assign(bearing=recordings["run_id"], label=None)
        else:
            labels = recordings["faulty"].map({True: "faulty", False: "healthy"})
            recordings = recordings.assign(bearing=recordings.get("bearing_id", ""), label=labels)
            is_labelled = recordings["faulty"] | (recordings["fault_type"] == "normal")
            recordings = self._exclude_rows(recordings, ~is_labelled, "with no bearing fault known")
            recordings = self._exclude_faults_at_other_sensors(recordings, signals, all_signals)
            recordings = self._split_machines(recordings)
        times = public_metadata.compute_times(recordings)
        if times is not None:
            recordings = recordings.assign(time=times)
        recordings = recordings.assign(
            condition=public_metadata.format_conditions(recordings, "time" in recordings),
            shaft_hz=public_metadata.compute_shaft_frequencies(recordings),
        )
        self.notes += _describe_unmatched_conditions(recordings)
        return recordings.assign(record_name=public_metadata.format_record_names(recordings))

    def _exclude_faults_at_other_sensors(
        self, recordings: Any, signals: Any, all_signals: Any
    ) -> Any:
        """If the sensors in use are at one faulty bearing, exclude the faults of other bearings."""
        if "sensor_at_fault" not in all_signals:
            return recordings
        ids = recordings["recording_id"]
        signals_at_fault = all_signals[all_signals["sensor_at_fault"]]
        monitored_ids = signals["recording_id"][signals["sensor_at_fault"]]
        is_monitored = recordings["faulty"] & ids.isin(monitored_ids)
        if not is_monitored.any():
            return recordings
        is_excluded = ids.isin(signals_at_fault["recording_id"]) & ~is_monitored
        other_signals = signals_at_fault[signals_at_fault["recording_id"].isin(ids[is_excluded])]
        other_channels = ", ".join(other_signals["channel"].unique())
        reason = f"whose fault is at another sensor; `channels` can choose {other_channels}"
        return self._exclude_rows(recordings, is_excluded, reason)

    def _split_machines(self, recordings: Any) -> Any:
        """Make each machine a unit if it has dates; otherwise `where` must select one machine."""
        has_dates = public_metadata.is_field_history(recordings)
        extra_columns = ["sensor_position"] if has_dates else []
        machines = public_metadata.format_machine_filters(recordings, extra_columns)
        faulty_by_machine = recordings["faulty"].groupby(machines)
        lacks_healthy = faulty_by_machine.transform("all")
        lacks_faulty = ~faulty_by_machine.transform("any") & recordings["faulty"].any()
        is_unusable = lacks_healthy | lacks_faulty
        if is_unusable.all():
            raise bb.InputError(f"name = {self.name!r} has no healthy recordings to train on")
        reason = "of a machine that lacks healthy or faulty ones"
        recordings = self._exclude_rows(recordings, is_unusable, reason)
        if has_dates:
            columns = recordings.filter([*public_metadata.MACHINE_COLUMNS, *extra_columns])
            return recordings.assign(bearing=list(map("-".join, columns.astype(str).to_numpy())))
        usable_machines = machines[~is_unusable].unique()
        if len(usable_machines) > 1:
            choices = " or ".join(f"where = {{ {machine} }}" for machine in usable_machines)
            raise bb.InputError(
                f"name = {self.name!r} holds {len(usable_machines)} machines, and each needs its "
                f"own model. List it once for each, with {choices}"
            )
        return recordings

    def _exclude_rows(self, recordings: Any, is_excluded: Any, reason: str) -> Any:
        self._report_exclusion(is_excluded.sum(), reason)
        return recordings[~is_excluded]

    def _report_exclusion(self, record_count: int, reason: str) -> None:
        if record_count:
            self.notes.append(f"Left out: {record_count} record(s) {reason}.")


def _describe_source(dataset: Any) -> list[str]:
    """Return the citation of `dataset`, and the sentences of its description that are warnings."""
    citation = " ".join(dataset.cite().split())
    sentences = re.split(r"(?<=\.) (?=[A-Z])", get_description(dataset))
    cautions = filter(_CAUTION_PATTERN.search, sentences)
    return [f"Data: {citation}", *(f"Caution, from bearing-datasets: {text}" for text in cautions)]


def _describe_unmatched_conditions(recordings: Any) -> list[str]:
    healthy_conditions = recordings["condition"][~recordings["faulty"]]
    unmatched_count = (~recordings["condition"].isin(healthy_conditions)).sum()
    if not unmatched_count:
        return []
    return [
        f"Caution: {unmatched_count} of {recordings['faulty'].sum()} faulty record(s) have no "
        "healthy one at their condition, so an alarm there may be about the condition."
    ]


def _apply_where(signals: Any, where: Mapping[str, Any]) -> Any:
    """Return the rows of `signals` that have one of the given values in each column of `where`."""
    if not isinstance(where, Mapping):
        raise bb.InputError(f'where must be a table, such as {{ rig = "a" }}, not {where!r}')
    for column, requested in where.items():
        if column not in signals:
            raise bb.InputError(f"where: no column {column!r}. {bb.suggestion(column, signals)}")
        available = signals[column].unique().tolist()
        is_list = isinstance(requested, list | tuple) and len(requested) > 0
        selected = []
        for value in requested if is_list else [requested]:
            matches = [item for item in available if value == item or str(value) == str(item)]
            if not matches:
                hint = bb.suggestion(str(value), list(map(str, available)))
                raise bb.InputError(f"where: no recording has {column} = {value!r}. {hint}")
            selected += matches
        signals = signals[signals[column].isin(selected)]
    return signals


def _build_records(
    recordings: Any, signals: Any, loader: public_signals.RecordingLoader
) -> Iterator[bb.Record]:
    has_times = "time" in recordings
    recordings_by_id = recordings.set_index("recording_id")
    segment_columns = list(signals.filter(public_metadata.SEGMENT_COLUMNS))
    signals = signals.sort_values(segment_columns, kind="stable")
    ids = signals["recording_id"]

    signal_ids_by_record: dict[str, dict[str, list[str]]] = {}
    record_names = ids.map(recordings_by_id["record_name"])
    for record_name, channel, signal_id in zip(
        record_names, signals["channel"], signals["signal_id"], strict=True
    ):
        signal_ids_by_record.setdefault(record_name, {}).setdefault(channel, []).append(signal_id)

    # All records of one model share their fault orders, which therefore cannot leak a label.
    if has_times:
        model_keys = ids.map(recordings_by_id["bearing"])
    else:
        model_keys = public_metadata.make_blank_column(signals)
    orders_by_model = {
        key: public_metadata.find_fault_orders(rows) for key, rows in signals.groupby(model_keys)
    }

    files = [loader.dataset.path / "manifest.json"]  # every build rewrites it
    for row in recordings.drop_duplicates("record_name").itertuples():
        yield bb.Record(
            signal=partial(
                loader.load_recording, signal_ids_by_record[row.record_name], float(row.fs)
            ),
            files=files,
            name=row.record_name,
            label=row.label,
            unit=str(row.bearing),
            time=row.time if has_times else None,
            condition=row.condition,
            state="+".join(name for name, _ in row.faults),
            shaft_hz=row.shaft_hz or None,
            fault_orders=orders_by_model[row.bearing if has_times else ""],
        )
