"""A manifest: a table with one row per file, for the metadata that the file does not contain."""

import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path

import bearingbench as bb
from bearingbench_plugins.datasets.dates import has_dates, parse_times
from bearingbench_plugins.datasets.sheets import Row, normalize_keyword, read_sheet
from bearingbench_plugins.readers.timing import SERIAL_DATES

COLUMNS = "path label unit time condition state rpm sample_rate channel recording".split()
_COLUMN_ALIASES = {
    "file": "path",
    "filename": "path",
    "bearing": "unit",
    "channels": "channel",
    "fs": "sample_rate",
    "samplerate": "sample_rate",
    "sampling_rate": "sample_rate",
    "timestamp": "time",
}
_LABEL_KEYWORDS: dict[bb.Label, str] = {
    "healthy": "healthy normal good ok baseline 0 0.0 0,0 false",
    "faulty": "faulty fault bad ng nok damaged defective abnormal anomaly anomalous 1 1.0 1,0 true",
    "unclear": "unclear unknown",
    "confounder": "confounder confounders",
}
LABEL_BY_KEYWORD = {
    keyword: label for label, keywords in _LABEL_KEYWORDS.items() for keyword in keywords.split()
}


def read_manifest_rows(path: Path, allow_empty: bool = False) -> list[Row]:
    """Return the rows of the manifest at `path`, under the canonical column names.

    A manifest without rows is an `InputError`, unless `allow_empty` is true.
    """
    rows = read_sheet(path, ("path",), _COLUMN_ALIASES)
    if rows:
        _validate_column_names(path, rows[0])
    elif not allow_empty:
        raise bb.InputError(f"{path}: it lists no files")
    return rows


def describe_serial_dates(rows: list[Row]) -> list[str]:
    """Return a note if the times of `rows` may be dates that a spreadsheet shows as numbers."""
    timed_rows = [row for row in rows if row["time"]]
    if not timed_rows or has_dates(timed_rows):
        return []
    minimum, maximum = SERIAL_DATES
    times = (row.parse_number("time", may_have_thousands_separator=False) for row in timed_rows)
    if not all(minimum <= (time or 0) < maximum for time in times):
        return []
    return [
        f"Times such as {timed_rows[0]['time']} are read as plain numbers. If they are a "
        "spreadsheet's dates, format the column as dates to get results in hours and days."
    ]


def iterate_manifest_records(path: Path, rows: list[Row] | None = None) -> Iterator[bb.Record]:
    """Yield a record for each recording of the manifest at `path`.

    Pass `rows` if `read_manifest_rows` has already read them.
    """
    rows = rows or read_manifest_rows(path)
    rows_by_recording: dict[str, list[Row]] = {}
    for row in rows:
        name = row["recording"] or append_channel(get_posix_path(row).removeprefix("./"), row)
        rows_by_recording.setdefault(name, []).append(row)
    first_spellings: dict[tuple[str, str], str] = {}

    def get_first_spelling(row: Row, column: str) -> str:
        return first_spellings.setdefault((column, normalize_keyword(row[column])), row[column])

    times = parse_times([recording_rows[0] for recording_rows in rows_by_recording.values()])
    is_run_to_failure = any(row["unit"] and row["time"] for row in rows)
    for (name, recording_rows), time in zip(rows_by_recording.items(), times, strict=True):
        row = recording_rows[0]
        _validate_consistent_rows(name, recording_rows)
        if is_run_to_failure:
            _validate_unit_and_time(row)
        label = _parse_label(row)
        if label is None and not is_run_to_failure:
            raise row.make_error("it needs a label, or a unit and a time")
        shaft_hz = parse_shaft_frequency(row)
        files = [_find_file(recording_row, path.parent) for recording_row in recording_rows]
        yield bb.Record(
            files=list(dict.fromkeys(files)),
            channels=parse_channels(row),
            sample_rate=row.parse_number("sample_rate"),
            name=name,
            label=label,
            unit=get_first_spelling(row, "unit"),
            time=time if is_run_to_failure else None,
            order=time or 0.0,
            condition=get_first_spelling(row, "condition"),
            state=get_first_spelling(row, "state"),
            shaft_hz=shaft_hz,
        )


def get_posix_path(row: Row) -> str:
    """Return the `path` cell of `row`, with forward slashes."""
    return row["path"].replace("\\", "/")


def append_channel(name: str, row: Row) -> str:
    """Return `name`, followed by the `channel` cell of `row` in brackets unless it is blank."""
    return f"{name} [{row['channel']}]" if row["channel"] else name


def parse_channels(row: Row) -> list[str | int] | None:
    """Return the `channel` cell of `row` as a list of one name or index, or None if it is blank."""
    channel = row["channel"]
    if not channel:
        return None
    return [int(channel) if channel.isdecimal() else channel]


def parse_shaft_frequency(row: Row) -> float | None:
    """Return the `rpm` cell of `row` in Hz, or None if it is blank."""
    rpm = row.parse_number("rpm")
    if rpm is None:
        return None
    if rpm < 0:
        raise row.make_error(f"rpm {row['rpm']} is below 0")
    return rpm / 60


def _parse_label(row: Row) -> bb.Label | None:
    text = row["label"]
    label = LABEL_BY_KEYWORD.get(normalize_keyword(text))
    if label is None and text:
        raise row.make_error(f"unknown label {text!r}. {bb.suggestion(text, _LABEL_KEYWORDS)}")
    return label


def _validate_consistent_rows(name: str, recording_rows: list[Row]) -> None:
    """Raise an `InputError` if the rows of one recording differ in any column but `path`."""
    first_row, *other_rows = recording_rows
    for row in other_rows:
        for column in COLUMNS:
            if column != "path" and row[column].casefold() != first_row[column].casefold():
                raise row.make_error(
                    f"{name} is listed before with another {column}: "
                    f"{first_row[column]!r}, not {row[column]!r}"
                )


def _validate_unit_and_time(row: Row) -> None:
    for column in ("unit", "time"):
        if not row[column]:
            raise row.make_error(f"it has no {column}, but other rows have a unit and a time")


def _validate_column_names(path: Path, row: Row) -> None:
    """Reject a misspelled column, which would be ignored like the user's own columns."""
    import difflib

    missing_columns = set(COLUMNS) - set(row.cells)
    for name in set(row.cells) - set(COLUMNS):
        matches = difflib.get_close_matches(name, missing_columns, n=1, cutoff=0.8)
        if matches:
            raise bb.InputError(f"{path}: unknown column {name!r}. Did you mean {matches[0]!r}?")


def _find_file(row: Row, directory: Path) -> str:
    relative_path = get_posix_path(row)
    for form in ("NFC", "NFD"):  # macOS stores file names in decomposed form
        file = os.path.join(directory, unicodedata.normalize(form, relative_path))
        if os.path.isfile(file):
            return file
    raise row.make_error(f"no file {relative_path!r} in {directory}")
