"""Parsing the lines above a table: titles, a stated sample rate, column names and units."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple

from bearingbench_plugins.readers.cells import WHITESPACE, is_number, is_value, split_cells
from bearingbench_plugins.readers.names import is_unit, normalize_unit, parse_heading
from bearingbench_plugins.readers.timing import (
    RATE_UNIT,
    RATE_VALUE,
    SampleRate,
    convert_to_rate,
    parse_rate,
)

# A rate ends its line, or is followed by another setting such as "lowpass = 900 Hz".
_RATE_SETTING = re.compile(
    r"(?i)(sampl\w*[ _]?(?:rate|freq\w*)|\bfs\b|data[ _]?rate|\bodr\b)"
    rf"[\W_]*{RATE_UNIT}?\W*{RATE_VALUE}[\s,;]*{RATE_UNIT}?"
    r'(?:[\s,;"]*$|\s*[,;|][a-z_ ]+[=:]|\s+[a-z]\w*\s*[=:])'
)
_INVALID_VALUE = re.compile(
    r"(?i)#\S*[!?]|#?n/?a|null|none|overflow|err(or)?|[-+－]?(\d+|\d*[.,]\d\S*)"
)
_SEPARATOR_HINT = re.compile(r"sep=.\r?")  # a first line for Excel
_UNIT_SYNTAX = re.compile(r"[\[(].*[\])]|-|m?[gV]/.*")

# The cells of a row, with "0" for each run of digits.
type RowTemplate = list[str]


class Line(NamedTuple):
    """The `number` of a line, counted from 1, and its `text`."""

    number: int
    text: str


@dataclass(frozen=True)
class Header:
    """The parsed lines above a table.

    Attributes:
        names: One per column, or empty.
        units: From a separate row; as many as `names`.
        rates: The stated sample rates.
        left_out: Pairs of a range of unused lines and the reason.
    """

    names: tuple[str, ...] = ()
    units: tuple[str, ...] = ()
    rates: tuple[SampleRate, ...] = ()
    left_out: tuple[tuple[str, str], ...] = ()


def parse_header(lines: Sequence[Line], separator: str, templates: Sequence[RowTemplate]) -> Header:
    """Parse the lines above a table, or raise a ValueError if data rows are among them.

    Args:
        lines: The non-blank lines above the first data row.
        separator: The separator of the table.
        templates: Those of the first data rows.
    """
    column_count = min(map(_count_columns, templates))
    candidates = _find_heading_rows(lines, separator, column_count)
    if candidates:
        _validate_not_damaged_row(lines[-1], candidates[-1][:column_count], templates)
    elif lines and separator == ",":
        _validate_no_split_numbers(lines[-1], templates)
    if column_count == 1 or not candidates:
        _validate_no_data_rows(lines, separator, templates)

    names: list[str] = []
    units: list[str] = []
    title_lines = lines
    if len(candidates) == 2 and _has_unit_row(*(row[:column_count] for row in candidates)):
        names, units = candidates
        title_lines = lines[:-2]
    elif candidates:
        names = candidates[-1]
        title_lines = lines[:-1]

    headings = list(zip_longest(names, units, fillvalue=""))
    title_rates = {line.number: _parse_rate_setting(line.text) for line in title_lines}
    rates = list(title_rates.values())
    # An oscilloscope writes its time step in the unit row, under a name that has no data column.
    for index, (name, cell) in enumerate(headings):
        if index >= column_count and is_number(cell):
            rates.append(convert_to_rate(name, float(cell.replace(",", "."))))
            headings[index] = "", ""
    _validate_units(headings)

    left_out = []
    unused_numbers = [number for number, rate in title_rates.items() if not rate]
    if unused_numbers:
        left_out.append((_format_line_range(unused_numbers), "text above the table"))
    if names and all(re.match(r"-?\d+\D", name) for name in names):
        name_line = lines[len(title_lines)]
        left_out.append((f"line {name_line.number}", "taken for names, despite the digits"))
    return Header(
        names=tuple(name for name, _ in headings),
        units=tuple(unit for _, unit in headings),
        rates=tuple(filter(None, rates)),
        left_out=tuple(left_out),
    )


def _count_columns(template: RowTemplate) -> int:
    """Return the number of cells up to the last non-empty one, and at least 1."""
    return max((index for index, cell in enumerate(template) if cell), default=0) + 1


def _format_line_range(numbers: list[int]) -> str:
    return f"lines {numbers[0]} to {numbers[-1]}" if len(numbers) > 1 else f"line {numbers[0]}"


def _find_heading_rows(lines: Sequence[Line], separator: str, column_count: int) -> list[list[str]]:
    """Return the cells of the last `lines`, at most two, that may hold names or units."""
    rows: list[list[str]] = []
    for _, text in reversed(lines[-2:]):
        cells = _split_heading_row(text, separator, column_count)
        is_setting = _RATE_SETTING.search(text) or _SEPARATOR_HINT.fullmatch(text)
        if len(cells) < column_count or is_setting:
            break
        rows.insert(0, cells)
    return rows


def _split_heading_row(text: str, separator: str, column_count: int) -> list[str]:
    if not _INVALID_VALUE.match(text):
        text = text.lstrip("#%")
    if separator != WHITESPACE:
        return split_cells(text, separator)
    # Names may contain spaces, so only a split into `column_count` cells is accepted.
    candidates = (
        split_cells(text, WHITESPACE),
        re.split(r"\s+(?![\s\[(])", text.strip()),  # not before a bracketed unit
        re.split(r"\s\s+", text.strip()),
    )
    return next((cells for cells in candidates if len(cells) == column_count), [])


def _parse_rate_setting(text: str) -> SampleRate | None:
    match = _RATE_SETTING.search(text)
    if not match:
        return None
    name, unit_before, value, unit_after = match.groups("")
    unit = unit_before or unit_after
    if name.lower().startswith(("data", "odr")) and not unit:  # it may be in bits per second
        return None
    return parse_rate("fs" if name.lower() == "fs" else "sample rate", f"{value} {unit}")


def _has_unit_row(upper: list[str], lower: list[str]) -> bool:
    """Return whether two rows hold names and units, as opposed to a title and names."""
    non_units = [
        cell for cell in lower if cell and not (is_unit(cell) or _UNIT_SYNTAX.fullmatch(cell))
    ]
    if not non_units:
        return True
    upper_may_be_names = all(upper[1:]) and not any(cell[:1].isdigit() for cell in upper)
    if not upper_may_be_names or any(parse_heading(cell).may_be_time for cell in non_units):
        return False
    certain_units = {cell for cell in lower if cell and cell not in non_units} - {"A", "N"}
    return bool(certain_units) or any(parse_heading(cell).may_be_time for cell in upper)


def _validate_units(headings: list[tuple[str, str]]) -> None:
    for name, unit in headings:
        if is_unit(unit) and parse_heading(name).unit not in ("", normalize_unit(unit)):
            raise ValueError(f"the column {name!r} has another unit below its name: {unit!r}")


def _validate_not_damaged_row(
    line: Line, cells: list[str], templates: Sequence[RowTemplate]
) -> None:
    """Raise a ValueError if the supposed header `line` is a data row with an invalid value."""
    words = [cell for cell in cells if cell and not is_value(cell)]
    if not words or (cells[0] in words and parse_heading(cells[0]).may_be_time):
        return

    def is_sample(index: int, cell: str) -> bool:
        # An integer above a column of decimals is a name.
        has_integers = any(template[index : index + 1] == ["0"] for template in templates)
        return is_value(cell) and (not cell.isdigit() or has_integers)

    has_sample = any(is_sample(index, cell) for index, cell in enumerate(cells))
    if has_sample or _INVALID_VALUE.fullmatch(words[0]):
        raise ValueError(
            f"{words[0][:40]!r}, in the row {line.text.strip()[:80]!r} (line {line.number}), "
            "is not a number"
        )


def _validate_no_split_numbers(line: Line, templates: Sequence[RowTemplate]) -> None:
    """Raise a ValueError if decimal commas have split the rows into more integers than names."""
    names = split_cells(line.text, ",")
    is_header = len(names) > 1 and not any(map(is_value, names))
    if is_header and all(cell == "0" for template in templates for cell in template):
        raise ValueError(
            f"line {line.number} has {len(names)} names, but the rows have "
            f"{max(map(len, templates))} values; are commas both its separator and its "
            "decimal mark?"
        )


def _validate_no_data_rows(
    lines: Sequence[Line], separator: str, templates: Sequence[RowTemplate]
) -> None:
    """Raise a ValueError if a comment follows data rows, which would be dropped as a title."""
    follows_data_row = False
    for line in lines:
        cells = split_cells(line.text, separator)
        is_data_row = [re.sub(r"\d+", "0", cell.lstrip("+-")) for cell in cells] in templates
        if follows_data_row and not is_data_row:
            raise ValueError(
                f"line {line.number}, {line.text.strip()[:40]!r}, stands among the rows and is "
                "not a number"
            )
        follows_data_row = is_data_row
