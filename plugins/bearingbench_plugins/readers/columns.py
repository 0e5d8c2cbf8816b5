"""Classifying the columns of a file as channels, or as time, index and label columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import gt, lt
from typing import NamedTuple

import numpy as np

import bearingbench as bb
from bearingbench_plugins.readers.names import (
    UNITS_PER_SECOND,
    Heading,
    is_non_vibration_unit,
    parse_heading,
)
from bearingbench_plugins.readers.timing import INVALID_RATE, convert_to_rate, is_rate_name

# The reasons for leaving a column out, as `Recording.left_out` reports them.
TEXT = "it holds text"
SPECTRUM = "it is a spectrum or other function, and no time signal"
TIME = "it is the time"
INDEX = "it only rises, as a time or an index does"
RATE = "it is the sample rate"
_FREQUENCY = "it is the axis of a spectrum"
_CONSTANT = "it hardly ever changes, like a label or a setting"
_COUNTDOWN = "it only falls, as a countdown does"

_COUNTER_WORDS = "index", "idx", "id", "counter", "unnamed"
_HEAD_ROW_COUNT = 24  # nearly always enough to show that a column is a waveform


class Column(NamedTuple):
    """A column or array of numbers.

    Attributes:
        name: "" if it has none.
        values: Of shape (samples,).
        unit: The unit, if the file gives it apart from the name.
        rate: The sample rate in Hz, if the format states one per channel.
        full_name: The name with its struct or unit, if that differs. It also selects the column.
        pauses: The indices of the samples that follow a pause, if the format states them.
    """

    name: str
    values: np.ndarray
    unit: str = ""
    rate: float | None = None
    full_name: str = ""
    pauses: Sequence[int] = ()


@dataclass(slots=True)
class ClassifiedColumn:
    """A `column` with its parsed `heading`, and the `reason` to leave it out: "" for a channel."""

    column: Column
    heading: Heading
    reason: str


def split_array(name: str, array: np.ndarray, unit: str = "") -> list[Column]:
    """Split an array into its columns.

    Args:
        name: The array's name, or "". Several columns get it with the suffixes 1, 2 and so on.
        array: Of one or two axes. Time runs along the longer axis.
        unit: The unit of its values, or "".
    """
    array = np.squeeze(array)
    if array.ndim == 1:
        return [Column(name, array, unit)]
    if array.ndim != 2:
        raise ValueError(f"an array of shape {array.shape} is no signal; expected 1 or 2 axes")
    rows = array if len(array) < array.shape[1] else array.T
    return [Column(name and f"{name}{k + 1}", row, unit) for k, row in enumerate(rows)]


def classify_columns(path: str, columns: Sequence[Column]) -> list[ClassifiedColumn]:
    """Decide which of the numeric `columns` of the file at `path` are channels."""
    is_only_column = len(columns) == 1
    entries = [
        _classify_column(path, column, is_only_column) for column in _merge_clock_columns(columns)
    ]
    if any(entry.reason for entry in entries):
        _exclude_spectra(path, entries)
        _restore_dead_sensors(entries)
    return entries


def _classify_column(path: str, column: Column, is_only_column: bool) -> ClassifiedColumn:
    heading = parse_heading(column.name, column.unit)
    has_axis_name = heading.is_time or heading.other_quantity in _COUNTER_WORDS
    if is_only_column and (not has_axis_name or _count_steps(column.values)[1]):
        # The name of a single column is arbitrary, such as that of the test: only its unit counts.
        reason = f"it is in {heading.unit}" if is_non_vibration_unit(heading.unit) else ""
    elif heading.is_time:
        _validate_time_column(path, column)
        reason = TIME
    else:
        reason = _find_exclusion_reason(column, heading)
    return ClassifiedColumn(column, heading, reason)


def _validate_time_column(path: str, column: Column) -> None:
    times = column.values
    is_finite = np.isfinite(times)
    if not is_finite.all():
        raise bb.InputError(f"{path}: the time of sample {is_finite.argmin() + 1} is not a number")
    _, fall_count = _count_steps(times)
    if fall_count > max(len(times) / 100, 1):
        raise bb.InputError(
            f"{path}: its column {column.name!r} is named as the time, but does not rise after "
            f"sample {np.argmin(times[1:] >= times[:-1]) + 1}; are the rows in order?"
        )


def _find_exclusion_reason(column: Column, heading: Heading) -> str:
    """Return the reason why `column` is not a channel, or ""."""
    name, values = column.name, column.values
    is_increasing = is_constant = is_decreasing = False
    if not _is_oscillating(values[:_HEAD_ROW_COUNT].tolist()):  # spares a pass over all values
        rise_count, fall_count = _count_steps(values)
        is_increasing = rise_count > max(10 * fall_count, 1) and fall_count * 100 < len(values)
        is_constant = (rise_count + fall_count) * 100 < len(values) and len(values) > 2
        is_decreasing = fall_count > _HEAD_ROW_COUNT and not rise_count

    if is_constant and is_rate_name(name):
        return RATE if convert_to_rate(name, float(values[0])) else INVALID_RATE
    if heading.other_quantity and not (is_increasing and heading.other_quantity in _COUNTER_WORDS):
        return f"its name says {heading.other_quantity!r}"
    if is_increasing and heading.may_be_time:
        return TIME
    if is_increasing and not is_constant:
        return _FREQUENCY if heading.may_be_frequency else INDEX
    if is_non_vibration_unit(heading.unit):
        return f"it is in {heading.unit}"
    if is_constant:
        return _CONSTANT
    return _COUNTDOWN if is_decreasing else ""


def _is_oscillating(values: list[float]) -> bool:
    """Return whether `values` both rise and fall more than twice."""
    next_values = values[1:]
    return sum(map(lt, values, next_values)) > 2 and sum(map(gt, values, next_values)) > 2


def _count_steps(values: np.ndarray) -> tuple[int, int]:
    """Return the number of rising steps and the number of falling steps."""
    later, earlier = values[1:], values[:-1]
    return int(np.count_nonzero(later > earlier)), int(np.count_nonzero(later < earlier))


def _exclude_spectra(path: str, entries: Sequence[ClassifiedColumn]) -> None:
    """Mark the columns that are functions of an increasing frequency column."""
    axes = [entry.column for entry in entries if entry.reason == _FREQUENCY]
    for axis in axes:
        table = [entry for entry in entries if len(entry.column.values) == len(axis.values)]
        times = [entry for entry in table if entry.reason == TIME]
        spectra = table
        if times:  # a signal and its FFT in one table, or a signal and a swept drive frequency
            spectra = _find_fft_columns(table, times[0], axis)
            spectra += [entry for entry in table if entry.heading.may_be_spectrum]
        for entry in spectra:
            entry.reason = entry.reason or SPECTRUM
        if all(entry.reason for entry in entries):
            raise bb.InputError(f"{path}: it holds a spectrum over {axis.name!r}, no time signal")


def _find_fft_columns(
    table: list[ClassifiedColumn], time: ClassifiedColumn, axis: Column
) -> list[ClassifiedColumn]:
    """Return the columns from `axis` on, in a `table` of time, signals, frequency and spectra."""
    times, frequencies = time.column.values, axis.values
    step = float(times[-1] - times[0]) / (len(times) - 1)
    step_s = step / UNITS_PER_SECOND.get(time.heading.unit, 1)
    # An FFT axis ends between a quarter of the sample rate and all of it.
    if not 0.25 <= frequencies[-1] * step_s <= 1.01:
        return []
    axis_index = next(index for index, entry in enumerate(table) if entry.column is axis)
    has_signal_before_axis = any(not entry.reason for entry in table[:axis_index])
    return table[axis_index:] if has_signal_before_axis else []


def _restore_dead_sensors(entries: Sequence[ClassifiedColumn]) -> None:
    """Mark a constant column as a channel if its name or position shows that it is a sensor."""
    channel_indices = [index for index, entry in enumerate(entries) if not entry.reason]
    name_patterns = {
        entry.heading.name_pattern for entry in entries if not entry.reason and entry.column.name
    }
    for index, entry in enumerate(entries):
        if entry.reason == _CONSTANT and (
            not channel_indices
            or channel_indices[0] < index < channel_indices[-1]
            or entry.column.rate
            or entry.heading.is_sensor
            or entry.heading.name_pattern in name_patterns
        ):
            entry.reason = ""


def _merge_clock_columns(columns: Sequence[Column]) -> Sequence[Column]:
    """Merge four leading unnamed columns of hour, minute, second and microsecond into a time."""
    if len(columns) < 5 or columns[0].name:
        return columns
    if len({len(column.values) for column in columns[:4]}) > 1:
        return columns
    hours, minutes, seconds, microseconds = (column.values for column in columns[:4])
    for values in (hours, minutes, seconds):
        if not 0 <= values.min() <= values.max() < 60 or (values % 1).any():
            return columns
    _, fall_count = _count_steps(microseconds[:_HEAD_ROW_COUNT])
    if fall_count > 1 or not microseconds.max() > 60:
        return columns
    times = hours.astype(float) * 3600 + minutes.astype(float) * 60 + seconds + microseconds / 1e6
    return [Column("time of day", times, "s"), *columns[4:]]
