"""Removing duplicate recordings, so that no split has the same samples on both sides."""

import os

from bearingbench.api.errors import InputError
from bearingbench.api.records import Record
from bearingbench.data.ingest.fingerprints import find_overlapping_records
from bearingbench.data.ingest.parsed_record import ParsedRecord
from bearingbench.data.ingest.source import get_display_name


def remove_duplicates(records: list[ParsedRecord], excluded: dict[str, str]) -> list[ParsedRecord]:
    """Return `records` without duplicates. Of those that share samples, the first longest is kept.

    Args:
        records: The records, in order.
        excluded: Receives the reason for each removed record, by its name.
    """
    overlaps = find_overlapping_records([parsed.fingerprints for parsed in records])
    overlap_ids: dict[int, list[int]] = {}  # by record index
    for overlap_id, indices in enumerate(overlaps):
        for index in indices:
            overlap_ids.setdefault(index, []).append(overlap_id)

    originals: dict[str | int, ParsedRecord] = {}  # by digest and by overlap ID
    kept_indices = []
    for index in sorted(range(len(records)), key=lambda index: -records[index].sample_count):
        parsed = records[index]
        keys: list[str | int] = [parsed.digest, *overlap_ids.get(index, ())]
        original = next((originals[key] for key in keys if key in originals), None)
        if original:
            _validate_same_label(parsed, original)
            extent = "" if parsed.digest == original.digest else "a part of "
            excluded[parsed.record.name] = f"repeats {extent}{original.record.name}"
        else:
            originals |= dict.fromkeys(keys, parsed)
            kept_indices.append(index)
    records = [records[index] for index in sorted(kept_indices)]
    _validate_no_converted_copies(records)
    return records


def _validate_same_label(duplicate: ParsedRecord, original: ParsedRecord) -> None:
    first, second = original.record, duplicate.record
    if first.label != second.label and second.time is None:
        extent = "" if duplicate.digest == original.digest else ", in part"
        raise InputError(
            f"{get_display_name(first)} ({first.label}) and {get_display_name(second)} "
            f"({second.label}) hold the same samples{extent}"
        )


def _validate_no_converted_copies(records: list[ParsedRecord]) -> None:
    """Reject a copy in another format. It is rounded differently, so compare names and lengths."""
    if len({get_display_name(parsed.record)[-3:] for parsed in records}) < 2:
        return  # fast path: all files have the same format
    first_by_signature: dict[object, tuple[str, Record]] = {}
    for parsed in records:
        record = parsed.record
        stem, suffix = os.path.splitext(get_display_name(record))
        signature = os.path.basename(stem), parsed.sample_count, record.unit, record.label
        first_suffix, first = first_by_signature.setdefault(signature, (suffix, record))
        if first_suffix != suffix and suffix[1:2].isalpha() and record.signal is None:
            raise InputError(
                f"{get_display_name(first)} and {get_display_name(record)} look like one recording "
                "in two formats, which a split could put on both sides. Keep one, or rename one "
                "if they differ."
            )
