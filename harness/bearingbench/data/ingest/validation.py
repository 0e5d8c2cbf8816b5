"""Applying the signal quality check to a dataset's records, and comparing them with each other."""

import os
from collections import Counter
from collections.abc import Sequence

import numpy as np

from bearingbench.api.errors import InputError
from bearingbench.data.ingest.channels import (
    get_channel_units,
    has_per_file_channel_names,
    validate_channels_match,
)
from bearingbench.data.ingest.parsed_record import ParsedRecord
from bearingbench.data.ingest.signal_quality import (
    SignalDefect,
    classify_defect,
    estimate_baseline_rms,
    is_usable,
)
from bearingbench.data.ingest.source import get_display_name
from bearingbench.protocol.onset import get_early_life

_SPEED_BAND_RATIO = 1.03
_MAX_RMS_RATIO = 5  # between formats; g and m/s² differ by a factor of 9.8
_CHANNEL_ADVICE = "Give each sensor one name and position, or choose with `channels` or --channels."


def find_defects(
    records: list[ParsedRecord], has_channel_selection: bool, notes: list[str]
) -> list[SignalDefect | None]:
    """Return the defect of each record, or None.

    Args:
        records: The records, in order.
        has_channel_selection: Whether the user selected the channels, whose names may then differ.
        notes: Receives notes for the leaderboard.

    Raises:
        InputError: The usable records differ in their channels, units or scale.
    """
    reference = _select_reference(records)
    defects = [find_record_defect(parsed, reference) for parsed in records]
    usable_indices = [index for index, defect in enumerate(defects) if is_usable(defect)]
    usable = [records[index] for index in usable_indices]
    validate_channels_match(
        sorted(usable, key=lambda parsed: parsed.location),
        names_may_differ=has_channel_selection or has_per_file_channel_names(usable),
        advice=_CHANNEL_ADVICE,
    )
    _validate_same_scale(usable, notes)
    for index, baseline_rms in zip(usable_indices, _estimate_baselines(usable), strict=True):
        defects[index] = find_record_defect(records[index], reference, baseline_rms)
    return defects


def find_record_defect(
    parsed: ParsedRecord, reference: ParsedRecord, baseline_rms: Sequence[float] | None = None
) -> SignalDefect | None:
    """Apply the signal quality check to a parsed record.

    Args:
        parsed: The record to check.
        reference: An intact record. It reveals a dead channel that the reader left out of `parsed`.
        baseline_rms: The RMS of each channel on the running machine, if it is known.
    """
    if parsed.record.shaft_hz == 0:
        return SignalDefect("stopped", "its speed is 0: a stopped machine")
    has_fewer_channels = len(parsed.available_channels) < len(reference.available_channels)
    if has_fewer_channels and parsed.channels != reference.channels:
        for name, reason in parsed.left_out.items():
            if name not in reference.left_out:
                return SignalDefect("dead", f"the channel {name} is dead: {reason}")
    defect_kinds = parsed.defect_kinds
    if not parsed.record.files:  # samples that a plugin generates cannot be a misread column
        defect_kinds = ["" if kind == "not a waveform" else kind for kind in defect_kinds]
    return classify_defect(parsed.channel_rms, defect_kinds, parsed.channels, baseline_rms)


def assign_speed_bands(records: Sequence[ParsedRecord]) -> list[float]:
    """Return, for each of `records`, the lowest shaft frequency in Hz of its 3% wide band.

    An unknown frequency counts as 0.
    """
    speeds = [parsed.record.shaft_hz or 0.0 for parsed in records]
    band_by_speed: dict[float, float] = {}
    band = -np.inf
    for speed in sorted(set(speeds)):
        if speed > band * _SPEED_BAND_RATIO:
            band = speed
        band_by_speed[speed] = band
    return [band_by_speed[speed] for speed in speeds]


def assign_operating_points(records: Sequence[ParsedRecord]) -> np.ndarray:
    """Return one code per record, equal for `records` of the same condition and speed band."""
    conditions = (parsed.record.condition for parsed in records)
    operating_points = zip(conditions, assign_speed_bands(records), strict=True)
    codes: dict[tuple[str, float], int] = {}
    return np.array([codes.setdefault(point, len(codes)) for point in operating_points], int)


def _select_reference(records: list[ParsedRecord]) -> ParsedRecord:
    """Return the first record with the most common channel count; in a tie, the higher count."""
    channel_counts = [len(parsed.available_channels) for parsed in records]
    frequencies = Counter(channel_counts)
    most_common = max(frequencies, key=lambda count: (frequencies[count], count))
    return records[channel_counts.index(most_common)]


def _estimate_baselines(records: list[ParsedRecord]) -> list[list[float] | None]:
    """Return, for each record, the baseline RMS of its bearing and operating point."""
    keys = [
        ("" if parsed.record.time is None else parsed.record.unit, point)
        for parsed, point in zip(records, assign_operating_points(records).tolist(), strict=True)
    ]
    rms_by_key: dict[tuple[str, int], list[list[float]]] = {}
    for key, parsed in zip(keys, records, strict=True):
        label = parsed.record.label
        if label == "healthy" or (parsed.record.time is not None and label != "confounder"):
            rms_by_key.setdefault(key, []).append(parsed.channel_rms)
    baselines = {key: estimate_baseline_rms(rms) for key, rms in rms_by_key.items()}
    if records and records[0].record.time is not None:
        # Neither a long faulty stage nor a worn bearing at the start may raise the baseline.
        for key, rms in rms_by_key.items():
            early_baseline = estimate_baseline_rms(get_early_life(np.array(rms)))
            baselines[key] = min(baselines[key], early_baseline, key=sum)
    lowest_baseline = min(baselines.values(), key=sum, default=None)
    return [baselines.get(key, lowest_baseline) for key in keys]


def _validate_same_scale(records: list[ParsedRecord], notes: list[str]) -> None:
    """Reject an RMS difference between labels that a difference in format or unit may explain."""
    for parsed in records:
        record = parsed.record
        if not record.files or record.signal is not None or record.time is not None:
            return  # this applies to labelled sets of files only
    healthy = [parsed for parsed in records if parsed.record.label == "healthy"]
    faulty = [parsed for parsed in records if parsed.record.label == "faulty"]
    if not (healthy and faulty) or set(map(_get_format, healthy)) & set(map(_get_format, faulty)):
        return
    if all(all(get_channel_units(parsed)) for parsed in records):
        return
    medians = [np.median([parsed.rms for parsed in group]) for group in (healthy, faulty)]
    if max(medians) > _MAX_RMS_RATIO * min(medians):
        raise InputError(
            f"healthy and faulty recordings, such as {get_display_name(healthy[0].record)} and "
            f"{get_display_name(faulty[0].record)}, differ in format or stated unit, and "
            f"{max(medians) / min(medians):.3g} times in level. That may be another scale, not a "
            "fault. Save them in the same format and unit."
        )
    notes.append(
        "Healthy and faulty recordings differ in format or stated unit. A detector may tell them "
        "apart by that alone."
    )


def _get_format(parsed: ParsedRecord) -> tuple[str, ...]:
    """Return the file suffix, unless it is numeric, followed by the channel units."""
    suffix = os.path.splitext(get_display_name(parsed.record))[1].lower()
    return suffix if suffix[1:2].isalpha() else "", *get_channel_units(parsed)
