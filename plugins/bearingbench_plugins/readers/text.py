"""The reader of text tables, which have one column per channel."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

import bearingbench as bb
from bearingbench_plugins.readers.cells import ColumnType, is_number
from bearingbench_plugins.readers.columns import SPECTRUM, TEXT, Column
from bearingbench_plugins.readers.names import is_non_vibration_unit, normalize_unit, parse_heading
from bearingbench_plugins.readers.parser import ParsedTable, open_table, parse_tables
from bearingbench_plugins.readers.recording import build_recording
from bearingbench_plugins.readers.rows import create_raw_table, validate_rows
from bearingbench_plugins.readers.timing import is_rate_name

_IDENTIFIER_WORD = re.compile(r"(?i)bearing|channel|ch|sensor|run|test|serial|s/?n|no\.?|id")


def read_file(path: str) -> bb.Recording:
    """Read the table in the file at `path`."""
    return next(read_files([path]))


def read_files(paths: Sequence[str]) -> Iterator[bb.Recording]:
    """Read the files at `paths`, with the same results as `read_file`, but faster."""
    return map(_convert_table, parse_tables(map(open_table, paths)))


def read_content(path: str, content: bytes) -> bb.Recording:
    """Read the table in `content`. Error messages attribute it to the file at `path`."""
    return _convert_table(next(parse_tables([create_raw_table(path, content)])))


def read_tables(
    paths: Sequence[str], column_indices: Sequence[int] | None = None
) -> Iterator[ParsedTable]:
    """Yield the numeric columns of each file, without classifying them.

    Args:
        paths: The files.
        column_indices: The columns to read. By default, all.

    Raises:
        InputError: A column has an empty cell, or one of `column_indices` holds text.
    """
    for table in parse_tables(map(open_table, paths), column_indices):
        missing_columns = [index for index in column_indices or () if index not in table.columns]
        if table.empty_counts or missing_columns:
            validate_rows(table.raw, required_columns=column_indices or table.empty_counts)
        if missing_columns:
            raise bb.InputError(
                f"{table.path}: column {missing_columns[0] + 1} has text where numbers should be"
            )
        yield table


def _convert_table(table: ParsedTable) -> bb.Recording:
    layout = table.raw.layout
    header = layout.header
    is_single_column = len(layout.column_types) == 1
    left_out = dict(header.left_out)
    # In a table of one column, a blank line below the header is a missing value.
    if table.blank_row_count or (is_single_column and layout.blank_line_count):
        left_out["blank rows"] = "they hold no values"
    if is_single_column and header.names and table.columns:
        _validate_single_heading(table)
    first_row_extras = _find_first_row_extras(table) if table.empty_counts else []
    spectrum_length = _find_spectrum_length(table) if table.empty_counts else None

    columns, incomplete_columns = [], []
    for index, column_type in enumerate(layout.column_types):
        name, unit = "", ""
        if index < len(header.names):
            name, unit = header.names[index], header.units[index]
        display_name = name or f"column {index + 1}"
        values = table.columns.get(index)
        empty_count = table.empty_counts.get(index, 0)
        if index in table.text_columns:
            left_out[display_name] = TEXT
        elif values is None:
            if name or index < max(table.columns, default=0):
                left_out[display_name] = "it is blank"
        elif is_rate_name(name) and not np.isnan(values[0]):  # often given in the first row only
            columns.append(Column(name, values, unit))
        elif not empty_count:
            columns.append(_create_column(name, values, unit, column_type))
        elif _count_leading_values(values, empty_count) == spectrum_length:
            left_out[display_name] = SPECTRUM
        elif empty_count * 2 > len(values) and name:
            left_out[name] = "most of its cells are blank"
        elif index in first_row_extras:
            left_out[display_name] = "it has a value in the first row only"
        elif empty_count * 2 > len(values):  # a stray value may have shifted the cells of its row
            validate_rows(table.raw, column_count=index)
        else:
            incomplete_columns.append(index)
    if incomplete_columns:
        validate_rows(table.raw, required_columns=incomplete_columns)
    return build_recording(table.path, columns, header.rates, left_out)


def _create_column(name: str, values: np.ndarray, unit: str, column_type: ColumnType) -> Column:
    if column_type == ColumnType.TIMESTAMP:
        # A spreadsheet may write minutes and seconds only, so the clock may wrap every hour.
        name = name if parse_heading(name).is_time else "time of day"
        return Column(name, np.unwrap(values, period=3600), "s")
    bare_unit = unit.strip("[]()-")
    return Column(name, values, unit, full_name=f"{name} [{bare_unit}]" if bare_unit else "")


def _count_leading_values(values: np.ndarray, empty_count: int) -> int:
    """Return the number of filled cells if all `empty_count` empty ones follow them, else 0."""
    filled_count = len(values) - empty_count
    return 0 if np.isnan(values[:filled_count]).any() else filled_count


def _find_first_row_extras(table: ParsedTable) -> list[int]:
    """Return the last columns of a headerless table that only its first row fills.

    Some loggers append constants, such as offsets, to that row. A single extra cell does not
    count: it may be a stray value that has shifted the others.
    """
    extras = []
    for index in sorted(table.columns, reverse=True):
        empty_count = table.empty_counts.get(index, 0)
        if empty_count < 2 or _count_leading_values(table.columns[index], empty_count) != 1:
            break
        extras.append(index)
    return extras if len(extras) > 1 and not table.raw.layout.header.names else []


def _find_spectrum_length(table: ParsedTable) -> int | None:
    """Return the length of a rising frequency column that ends before the table does, or None."""
    for index, name in enumerate(table.raw.layout.header.names):
        if index in table.empty_counts and parse_heading(name).may_be_frequency:
            values = table.columns[index]
            length = _count_leading_values(values, table.empty_counts[index])
            if length > 1 and (np.diff(values[:length]) > 0).all():
                return length
    return None


def _validate_single_heading(table: ParsedTable) -> None:
    """Raise an `InputError` if the only column's name may be a sample, such as "about 2593".

    With more columns, the other cells of the row distinguish a header from a damaged row.
    """
    name, values = table.raw.layout.header.names[0], table.columns[0]
    words = name.lstrip("~≈<>").split()
    numbers = [word for word in words if is_number(word) and word[-1].isdigit()]
    if len(numbers) != 1 or any(map(_IDENTIFIER_WORD.fullmatch, words)):
        return
    has_decimals = not numbers[0].lstrip("+-").isdigit()
    magnitude = abs(float(numbers[0].replace(",", ".")))
    head = values[:4096]
    peak = np.abs(head).max()
    if (
        has_decimals == bool((head % 1).any())
        and (has_decimals or magnitude >= max(10, peak / 20))  # a small integer is an ID
        and magnitude <= 2 * peak
        and not any(is_non_vibration_unit(normalize_unit(word)) for word in words)
    ):
        raise bb.InputError(
            f"{table.path}: the first value, {name[:40]!r}, is not a number. If it is the "
            "column's name, join the number to a word, as in pump_12."
        )
