"""Validating that recordings hold the same sensors, in the same order and units."""

import os
import re
from collections.abc import Iterable, Sequence

from bearingbench.api.errors import InputError
from bearingbench.data.ingest.parsed_record import ParsedRecord
from bearingbench.data.ingest.source import get_display_name

_UNIT_SUFFIX = re.compile(r"\s*[\[(](?:in )?(?!\d+\))([^\[(]*)[\])]$")
_UNIT_ALIASES = {"gs": "g", "ms-2": "m/s2", "m/s/s": "m/s2", "m/sec2": "m/s2", "volts": "v"}
_GENERIC_NAME = re.compile(r"ch\d+|signals?|data|values?|samples|amplitude|acc\w*n|acc|vib\w*n|")


def validate_channels_match(
    records: Iterable[ParsedRecord], names_may_differ: bool, advice: str
) -> None:
    """Raise an `InputError` if two records differ in their sensors or units.

    Args:
        records: The records to compare.
        names_may_differ: Whether a channel may have different names, as when the user selected it
            by index. A channel that has moved to another index is rejected regardless.
        advice: The end of the error message if the sensors differ.
    """
    by_signature: dict[object, ParsedRecord] = {}
    for parsed in records:
        selection = parsed.record.channels or ()
        signature = *parsed.channels, *parsed.available_channels, *parsed.channel_units, *selection
        by_signature.setdefault(signature, parsed)
    # Unnamed channels match any others, so the reference is the record that states the most.
    distinct = sorted(by_signature.values(), key=_get_missing_information)
    first_by_selection: dict[object, ParsedRecord] = {}
    for parsed in distinct:
        peer = first_by_selection.setdefault(tuple(parsed.record.channels or ()), parsed)
        for reference in (distinct[0], peer):
            sensors_differ = _has_different_sensors(reference, parsed, names_may_differ)
            if sensors_differ or _has_different_units(reference, parsed):
                raise InputError(
                    f"{get_display_name(reference.record)} has the channels "
                    f"{format_channels(reference)}, but {get_display_name(parsed.record)} has "
                    f"{format_channels(parsed)}. "
                    + (advice if sensors_differ else "Convert them to one unit.")
                )


def has_per_file_channel_names(records: Sequence[ParsedRecord]) -> bool:
    """Return whether each of three or more `records` has a single channel with a unique name."""
    names = {
        parsed.available_channels[0] for parsed in records if len(parsed.available_channels) == 1
    }
    return len(names) == len(records) > 2


def get_channel_units(parsed: ParsedRecord) -> list[str]:
    """Return the normalized unit of each channel of `parsed`, or "" where none is stated."""
    return list(map(_normalize_unit, parsed.channels, parsed.channel_units))


def format_channels(parsed: ParsedRecord) -> str:
    """Return the channels of `parsed` with their units, such as "x [g], y [g]"."""
    return ", ".join(
        f"{name} [{unit}]" if unit and not _UNIT_SUFFIX.search(name) else name
        for name, unit in zip(parsed.channels, parsed.channel_units, strict=True)
    )


def _normalize_unit(channel: str, unit: str) -> str:
    """Return `unit`, or else the unit in the name `channel`, in a spelling for comparisons."""
    if not unit:
        match = _UNIT_SUFFIX.search(channel)
        unit = match[1] if match else ""
    unit = re.sub(r"[\s^*·'.]", "", unit.casefold().replace("²", "2"))
    return _UNIT_ALIASES.get(unit, unit)


def _get_missing_information(parsed: ParsedRecord) -> tuple[bool, bool]:
    """Return whether `parsed` states no unit, and whether it names no sensor."""
    return not any(get_channel_units(parsed)), not any(_get_sensor_names(parsed))


def _get_sensor_names(parsed: ParsedRecord) -> list[str]:
    """Return the part of each channel name that identifies a sensor, or "" if there is none."""
    # MAT variables are often named after their file.
    file_name = os.path.basename(get_display_name(parsed.record))
    stem = os.path.splitext(file_name)[0].casefold()
    stem_pattern = re.compile(rf"(?<![^\W_]){re.escape(stem)}(?![^\W_])")
    names = []
    for channel in parsed.channels:
        name = _UNIT_SUFFIX.sub("", channel).casefold()
        name = re.sub(r"[\W_]", "", stem_pattern.sub("", name))
        names.append("" if _GENERIC_NAME.fullmatch(name) else name)
    return names


def _has_different_sensors(
    first: ParsedRecord, second: ParsedRecord, names_may_differ: bool
) -> bool:
    if len(first.channels) != len(second.channels):
        return True
    if first.record.channels != second.record.channels:
        # Each record selects its channels itself, so only a different order is an error.
        return first.channels != second.channels and set(first.channels) == set(second.channels)
    for first_name, second_name in zip(first.channels, second.channels, strict=True):
        is_in_both = (
            first_name in second.available_channels or second_name in first.available_channels
        )
        if first_name != second_name and is_in_both:  # a channel has moved
            return True
    if names_may_differ or first.record.channels:
        return False
    return _has_conflict(_get_sensor_names(first), _get_sensor_names(second))


def _has_different_units(first: ParsedRecord, second: ParsedRecord) -> bool:
    return _has_conflict(get_channel_units(first), get_channel_units(second))


def _has_conflict(first: list[str], second: list[str]) -> bool:
    """Return whether the lists differ at an index where neither is ""."""
    return any(left and right and left != right for left, right in zip(first, second, strict=True))
