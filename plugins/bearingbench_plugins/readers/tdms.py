"""The reader of TDMS files. Each segment may restate the properties of a channel."""

from collections import defaultdict
from math import isclose
from typing import Any

import numpy as np

import bearingbench as bb
from bearingbench_plugins.readers.columns import SPECTRUM, Column
from bearingbench_plugins.readers.instruments import (
    build_time_recording,
    convert_step_to_rate,
    is_time_axis,
)
from bearingbench_plugins.readers.timing import RATE_TOLERANCE

_SECOND = np.timedelta64(1, "s")
_CLOCK_RESOLUTION_S = 2e-6  # many writers round timestamps to microseconds
_TRACKED = {"wf_increment", "wf_start_time", "wf_start_offset", "wf_xunit_string", "unit_string"}

# A channel's `_TRACKED` properties, by the index of the sample at which a segment states any.
type PropertyHistory = dict[int, dict[str, Any]]


def read_tdms(path: str) -> bb.Recording:
    """Read the scaled waveforms of every group in the TDMS file at `path`."""
    file, histories = _read_file_with_histories(path)
    if file.file_status.incomplete_final_segment:
        raise ValueError("its last segment is incomplete")
    groups = file.groups()
    columns, left_out, history_by_name = [], {}, {}
    for channel in (channel for group in groups for channel in group.channels()):
        name = f"{channel.group_name}/{channel.name}" if len(groups) > 1 else channel.name
        properties = channel.properties
        axis_unit = properties.get("wf_xunit_string", "")
        if not len(channel):
            left_out[name] = "it is empty"
        elif channel.dtype.kind == "M":
            columns.append(Column("time", (channel[:] - channel[0]) / _SECOND, "s"))
        elif channel.dtype.kind not in "iuf":
            left_out[name] = f"it holds {channel.dtype} values"
        elif not is_time_axis(properties.get("wf_xname", ""), axis_unit):
            left_out[name] = SPECTRUM
        else:
            # Properties that are written after the last sample start no segment.
            history = {
                index: stated
                for index, stated in histories[channel.path].items()
                if index < len(channel)
            }
            history_by_name[name] = history
            rate = convert_step_to_rate(properties.get("wf_increment", 1), axis_unit)
            unit = properties.get("unit_string", "")
            pauses = _find_pauses(history, rate) if rate else ()
            columns.append(Column(name, channel[:], unit, rate, pauses=pauses))
    recording = build_time_recording(path, columns, left_out)
    for name in recording.channels:
        _validate_constant_properties(path, name, history_by_name.get(name, {}))
    return recording


def _read_file_with_histories(path: str) -> tuple[Any, dict[str, PropertyHistory]]:
    """Return the `TdmsFile`, and each channel's history by its path.

    npTDMS keeps only the last value of a property, and has no public access to segments.
    """
    from nptdms import TdmsFile

    histories: dict[str, PropertyHistory] = defaultdict(dict)

    class HistoryRecordingFile(TdmsFile):  # type: ignore[misc]
        def _read_file(self, reader: Any, *args: Any) -> None:
            read_segment = reader._read_segment_metadata

            def read_and_record_segment(*args: Any) -> Any:
                segment, properties = read_segment(*args)
                for object_path, pairs in (properties or {}).items():
                    metadata = reader.object_metadata.get(object_path)
                    sample_count = metadata.num_values if metadata else 0
                    _update_history(histories[object_path], sample_count, pairs)
                return segment, properties

            reader._read_segment_metadata = read_and_record_segment
            try:
                super()._read_file(reader, *args)
            finally:
                del reader._read_segment_metadata  # a reference cycle

    return HistoryRecordingFile(path), histories


def _update_history(history: PropertyHistory, index: int, pairs: list[tuple[str, Any]]) -> None:
    """Record the properties in `pairs` that a segment states at the sample `index`."""
    current = next(reversed(history.values()), {})
    history[index] = current | {key: value for key, value in pairs if key in _TRACKED}


def _find_pauses(history: PropertyHistory, rate: float) -> list[int]:
    """Return the indices at which a segment does not start where the previous one ended."""
    first_index_by_start: dict[tuple[int, float], int] = {}
    for index, properties in history.items():
        time = properties.get("wf_start_time")
        if time is not None and hasattr(time, "second_fractions"):
            fraction = time.second_fractions / 2**64 + properties.get("wf_start_offset", 0)
            # A start time that is restated is that of the waveform, not of the segment.
            first_index_by_start.setdefault((time.seconds, fraction), index)
    if len(first_index_by_start) < 2:
        return []
    indices = np.array(list(first_index_by_start.values()))
    elapsed = np.diff(list(first_index_by_start), axis=0).sum(axis=1)
    durations = np.diff(indices) / rate
    gaps = elapsed - durations
    # Segments cannot overlap, so a negative gap measures the jitter of a software clock.
    jitter = -gaps[(gaps < 0) & (elapsed > 0)].min(initial=0)
    tolerance = max(0.5 / rate + _CLOCK_RESOLUTION_S, 3 * jitter)
    return indices[1:][(elapsed < 0) | (gaps > tolerance)].tolist()


def _validate_constant_properties(path: str, name: str, history: PropertyHistory) -> None:
    """Raise an `InputError` if the rate or the unit of the channel `name` changes in the file."""
    first_rate, first_unit = None, None
    for index, properties in history.items():
        step = properties.get("wf_increment", 1)
        rate = convert_step_to_rate(step, properties.get("wf_xunit_string", ""))
        unit = properties.get("unit_string")
        first_rate = first_rate or rate
        first_unit = first_unit or unit
        if rate and first_rate and not isclose(rate, first_rate, rel_tol=RATE_TOLERANCE):
            change = f"{first_rate:g} Hz to {rate:g} Hz"
        elif unit and unit != first_unit:
            change = f"{first_unit} to {unit}"
        else:
            continue
        raise bb.InputError(
            f"{path}: the channel {name} changes from {change} after sample {index}. Save each "
            "segment as a separate file."
        )
