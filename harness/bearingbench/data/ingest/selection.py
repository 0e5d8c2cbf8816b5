"""Sorting the records of a dataset, and excluding the defective and the duplicate ones."""

from collections.abc import Mapping

from bearingbench.api.errors import InputError
from bearingbench.api.readers import natural_order
from bearingbench.data.ingest.duplicates import remove_duplicates
from bearingbench.data.ingest.notes import format_exclusions
from bearingbench.data.ingest.parsed_record import ParsedRecord, get_parsed_records
from bearingbench.data.ingest.scan import DatasetScan
from bearingbench.data.ingest.signal_quality import SignalDefect, is_usable
from bearingbench.data.ingest.validation import find_defects


def select_records(
    scan: DatasetScan, excluded: dict[str, str], notes: list[str]
) -> tuple[list[ParsedRecord], list[SignalDefect | None]]:
    """Return the records to use, in order, and the tolerated defect of each, or None.

    Args:
        scan: A scan whose batches are all parsed.
        excluded: Receives the reason for each excluded record, by its name.
        notes: Receives notes for the leaderboard.
    """
    records = _sort_records(get_parsed_records(scan))
    defects = find_defects(records, bool(scan.source.framing.channels), notes)
    kept, defect_by_location = [], {}
    for parsed, defect in zip(records, defects, strict=True):
        if defect and _should_exclude(parsed, defect):
            excluded[parsed.record.name] = f"({defect.reason})"
        else:
            kept.append(parsed)
            defect_by_location[parsed.location] = defect
    kept_labels = {parsed.record.label for parsed in kept}
    lost_labels = {parsed.record.label for parsed in records} - kept_labels
    if not kept or lost_labels & {"healthy", "faulty"}:
        raise create_quality_error("faulty" if "healthy" in kept_labels else "healthy", excluded)
    kept = remove_duplicates(kept, excluded)
    return kept, [defect_by_location[parsed.location] for parsed in kept]


def create_quality_error(label: str, reasons: Mapping[str, str]) -> InputError:
    """Return the error that no record of `label` is usable, given the `reasons` by record name."""
    return InputError(f"no {label} recording passes the signal check: {format_exclusions(reasons)}")


def _should_exclude(parsed: ParsedRecord, defect: SignalDefect) -> bool:
    # A standstill detected by its RMS is part of a bearing's life, and is plotted with it.
    record = parsed.record
    is_standstill = defect.kind == "stopped" and record.time is not None and record.shaft_hz != 0
    return not (is_usable(defect) or is_standstill)


def _sort_records(records: list[ParsedRecord]) -> list[ParsedRecord]:
    """Sort snapshots by bearing and time, and other recordings by `order` and name."""
    name_by_has_time = {parsed.record.time is not None: parsed.record.name for parsed in records}
    if len(name_by_has_time) > 1:
        raise InputError(
            f"{name_by_has_time[True]} has a time, but {name_by_has_time[False]} has none"
        )
    if False in name_by_has_time:
        return sorted(
            records, key=lambda parsed: (parsed.record.order, natural_order(parsed.record.name))
        )
    units = {parsed.record.unit for parsed in records}
    unit_keys = {unit: natural_order(unit) for unit in units}
    return sorted(
        records,
        key=lambda parsed: (unit_keys[parsed.record.unit], parsed.record.unit, parsed.record.time),
    )
