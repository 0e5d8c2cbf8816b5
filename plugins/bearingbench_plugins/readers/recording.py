"""Building a `Recording` from the columns of a file: its channels, sample rate and pauses."""

from collections.abc import Mapping, Sequence

import bearingbench as bb
from bearingbench_plugins.readers.columns import (
    INDEX,
    RATE,
    TIME,
    ClassifiedColumn,
    Column,
    classify_columns,
)
from bearingbench_plugins.readers.timing import (
    RATE_TOLERANCE,
    SampleRate,
    convert_to_rate,
    estimate_rate_and_pauses,
    find_lost_packets,
    select_rate,
)


def build_recording(
    path: str,
    columns: Sequence[Column],
    rates: Sequence[SampleRate] = (),
    left_out: Mapping[str, str] | None = None,
) -> bb.Recording:
    """Select the channels among the columns of a file, and determine its sample rate and pauses.

    Args:
        path: The file, for error messages.
        columns: All numeric columns, in file order.
        rates: The sample rates in the file's metadata.
        left_out: The reason for each part of the file that the reader has already left out.
    """
    entries = classify_columns(path, columns)
    signals = [entry.column for entry in entries if not entry.reason]
    lost_packets = _find_counter_gaps(entries, signals)
    pauses = set(lost_packets or ()).union(*(column.pauses for column in signals))
    rates = [*_get_channel_rates(path, signals), *rates]

    channels, spare, reasons = {}, {}, dict(left_out or {})
    units: dict[str, str] = {}
    for index, (name, entry) in enumerate(zip(_assign_names(entries), entries, strict=True)):
        column = entry.column
        if not entry.reason:
            channels[name] = column.values
        else:
            reasons[name] = entry.reason
            if signals and not _has_same_sampling(column, signals):
                continue  # it cannot be selected: the recording's rate would be wrong for it
            spare[name] = column.values
            rate, column_pauses = _extract_timing(entry, index, lost_packets)
            if rate:
                rates.append(rate)
            pauses.update(column_pauses)
        if column.full_name:
            spare[column.full_name] = column.values
        if entry.heading.unit:
            units |= dict.fromkeys(filter(None, (name, column.full_name)), entry.heading.unit)
    if not signals:
        rates += [SampleRate(entry.column.rate) for entry in entries if entry.column.rate]

    rate = select_rate(path, rates)
    return bb.Recording(
        channels=channels,
        sample_rate=round(rate.hertz, 7) if rate else None,
        rate_inferred=bool(rate and rate.source),
        units=units,
        left_out=reasons,
        spare=spare,
        pauses=tuple(sorted(pauses)),
    )


def _get_channel_rates(path: str, signals: Sequence[Column]) -> list[SampleRate]:
    """Return the rates that `signals` state, or raise an `InputError` if they differ."""
    rates_hz = [column.rate for column in signals if column.rate]
    if rates_hz and max(rates_hz) > (1 + RATE_TOLERANCE) * min(rates_hz):
        raise bb.InputError(
            f"{path}: its channels have different sample rates, from {min(rates_hz):g} to "
            f"{max(rates_hz):g} Hz. Save the channels of each rate as a separate file."
        )
    return [SampleRate(hertz) for hertz in rates_hz]


def _has_same_sampling(column: Column, signals: Sequence[Column]) -> bool:
    """Return whether `column` has the length and the rate of any of `signals`."""
    return any(
        len(column.values) == len(signal.values) and column.rate in (None, signal.rate)
        for signal in signals
    )


def _assign_names(entries: Sequence[ClassifiedColumn]) -> list[str]:
    """Return unique names: ch1, ch2 for unnamed channels, and "column 3" for other unnamed ones."""
    names = [""] * len(entries)
    # Channels come first, so that their names do not depend on what is left out.
    order = sorted(range(len(entries)), key=lambda index: bool(entries[index].reason))
    for number, index in enumerate(order, start=1):
        entry = entries[index]
        name = entry.column.name or (f"column {index + 1}" if entry.reason else f"ch{number}")
        names[index] = f"{name} ({number})" if name in names else name
    return names


def _find_counter_gaps(
    entries: Sequence[ClassifiedColumn], signals: Sequence[Column]
) -> list[int] | None:
    """Return the indices that follow lost packets, or None if `signals` have no packet counter."""
    for entry in entries:
        if entry.reason and entry.heading.is_counter and _has_same_sampling(entry.column, signals):
            return find_lost_packets(entry.column.values)
    return None


def _extract_timing(
    entry: ClassifiedColumn, column_index: int, lost_packets: list[int] | None
) -> tuple[SampleRate | None, list[int]]:
    """Return the sample rate and the pauses that a rate, time or index column implies."""
    name, values = entry.column.name, entry.column.values
    if entry.reason == RATE:
        return convert_to_rate(name, float(values[0])), []
    if entry.reason == TIME:
        return estimate_rate_and_pauses(values, entry.heading.unit, lost_packets)
    if entry.reason != INDEX or (name and column_index > 0):
        return None, []
    rate, pauses = estimate_rate_and_pauses(values, entry.heading.unit)
    if not (values % 1).any():  # an integer counter may wrap around
        pauses = [index for index in pauses if values[index] > values[index - 1]]
    may_be_time = name.lower() in ("", "x")
    return (rate if may_be_time else None), pauses
