"""New files for `score`: their manifest, which needs no labels, and the times in their names."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import bearingbench as bb
from bearingbench_plugins.datasets.dates import parse_times
from bearingbench_plugins.datasets.manifest import (
    append_channel,
    get_posix_path,
    parse_channels,
    parse_shaft_frequency,
    read_manifest_rows,
)
from bearingbench_plugins.datasets.name_order import describe_order_mismatch
from bearingbench_plugins.datasets.name_times import parse_name_times
from bearingbench_plugins.datasets.sheets import (
    SUFFIXES,
    WORKBOOK_SUFFIXES,
    Row,
    find_sheets,
    normalize_keyword,
)

_PATH_COLUMN_PATTERN = re.compile(rb"\b(path|file|filename)\b")


@bb.hookimpl
def bearingbench_manifest(path: Path) -> list[bb.Record] | None:
    """Return the files that the manifest at or in `path` lists, or None if there is no manifest.

    Each has the `unit` and the `time` of its row, and they are sorted by that time.
    """
    if path.is_dir():
        manifests = find_sheets("manifest", path)
        return bearingbench_manifest(manifests[0]) if manifests else None
    rows = _read_rows_if_manifest(path)
    if rows is None:
        return None
    for column in ("unit", "time"):
        blank_rows = [row for row in rows if not row[column]]
        if 0 < len(blank_rows) < len(rows):
            raise blank_rows[0].make_error(f"it has no {column}, and other rows have one")
    records = [_build_record(row, path.parent) for row in rows]
    first_spellings: dict[str, str] = {}
    for record, row, time in zip(records, rows, parse_times(rows, default_zone=None), strict=True):
        record.unit = first_spellings.setdefault(normalize_keyword(row["unit"]), row["unit"])
        record.time = time
    return sorted(records, key=lambda record: record.time or 0.0)


@bb.hookimpl
def bearingbench_name_times(names: Sequence[str]) -> list[float | None]:
    """Return the local time that each of `names` states, in seconds since 1970, or None.

    Raises:
        InputError: If not all state one, and their natural order may not be their order in time.
    """
    times = parse_name_times([os.path.basename(name) for name in names])
    mismatch = describe_order_mismatch(names) if None in times else None
    if mismatch:
        raise bb.InputError(f"{mismatch}. List the files in a manifest.csv with a time column.")
    return times


def _read_rows_if_manifest(path: Path) -> list[Row] | None:
    """Return the rows of a table that is named "manifest" or lists an existing file, else None."""
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        return None
    if path.stem.lower() == "manifest":
        return read_manifest_rows(path, allow_empty=True)
    with suppress(OSError, bb.InputError):
        if suffix in WORKBOOK_SUFFIXES or _has_path_column(path):
            rows = read_manifest_rows(path)
            if any(os.path.isfile(path.parent / get_posix_path(row)) for row in rows):
                return rows
    return None


def _has_path_column(path: Path) -> bool:
    with open(path, "rb", buffering=0) as file:
        prefix = file.read(4096).replace(b"\0", b"").lower()  # UTF-16 pads ASCII with zero bytes
    # Most files are recordings, which the substring tests rule out far faster than the pattern.
    return (b"path" in prefix or b"file" in prefix) and bool(_PATH_COLUMN_PATTERN.search(prefix))


def _build_record(row: Row, directory: Path) -> bb.Record:
    if not row["path"]:
        raise row.make_error("path is blank; it must name a file")
    file = str(directory / get_posix_path(row))
    return bb.Record(
        files=[file],
        name=append_channel(file, row),
        channels=parse_channels(row),
        shaft_hz=parse_shaft_frequency(row),
        sample_rate=row.parse_number("sample_rate"),
    )
