"""Detecting the layout of a text table from the head of its file.

General CSV sniffers mistake a consistent decimal comma for the separator. For signals, a better
criterion is to choose the separator that yields the most numbers and timestamps.
"""

import re
from functools import lru_cache, partial
from itertools import product
from typing import NamedTuple

from bearingbench_plugins.readers.cells import (
    WHITESPACE,
    ColumnType,
    detect_column_type,
    is_number,
    is_value,
    split_cells,
)
from bearingbench_plugins.readers.header import Header, Line, parse_header

HEAD_BYTES = 1 << 17
_PREFIX_SIZES = 1 << 9, 1 << 12, HEAD_BYTES  # in bytes; the shortest that suffices is examined
_SAMPLE_ROW_COUNT = 8
_BLANK_CHARACTERS = b' \t\r,;|"'
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"000000000")
_SIGN = re.compile(rb"[-+](?<!0[-+])(?=0)")
_ONLY_NUMBERS = re.compile(rb'(?i)(?:[-+\d.,;:/|\s"]++|(?<=[\d.])[etz]|nan|inf)++')
_ANY_NUMBER = re.compile(rb'(?i)(.*[,;\t|])?[ "]*[-+]?\d[-+\d.e]*[ "\r]*([,;\t|].*)?')
_LEADING_NUMBER = re.compile(rb'[ "]*[-+]?\d\S* .*')
_ROW_PATTERNS = _ONLY_NUMBERS, _ANY_NUMBER, _LEADING_NUMBER  # the strictest first


class Layout(NamedTuple):
    """The layout of a text table.

    Attributes:
        separator: One character, or `WHITESPACE`.
        column_types: The type of each column in the first rows.
        is_quoted: Whether cells may be in quotes.
        header: The parsed lines above the rows.
        header_line_count: The number of lines above the rows.
        blank_line_count: How many of those are blank lines between the header and the rows.
    """

    separator: str
    column_types: tuple[ColumnType, ...]
    is_quoted: bool
    header: Header
    header_line_count: int
    blank_line_count: int


def detect_layout(head: bytes) -> tuple[Layout, int]:
    """Return the layout and the byte offset of the first row, or raise a ValueError.

    Args:
        head: The whole file, or more than its first `HEAD_BYTES`.
    """
    lines, first_row = _locate_table(head)
    has_numeric_header = len(lines) > first_row + 1 and _is_numeric_header(
        lines[first_row], lines[first_row + 1]
    )
    if has_numeric_header:
        first_row += 1
    header_lines = lines[:first_row]
    templates = _create_templates(lines[first_row : first_row + _SAMPLE_ROW_COUNT])
    separator = ""
    if _has_ambiguous_comma(templates):
        offset = _count_bytes(header_lines)
        separator = _resolve_ambiguous_comma(head[offset : offset + 4096], header_lines)
    layout = _build_layout(templates, tuple(header_lines), separator, has_numeric_header)
    return layout, _count_bytes(lines[: layout.header_line_count])


def _locate_table(head: bytes) -> tuple[list[bytes], int]:
    """Return the first complete lines of `head`, and the index of the first data row in them."""
    for pattern, size in product(_ROW_PATTERNS, _PREFIX_SIZES):
        is_complete = len(head) <= size
        lines = head[:size].split(b"\n")
        if not is_complete:
            lines.pop()
        first_row = _find_first_row(lines, is_complete, pattern)
        if first_row is None:
            continue
        if is_complete or size == HEAD_BYTES or len(lines) > first_row + _SAMPLE_ROW_COUNT:
            return lines, first_row
    raise ValueError("it holds no table of numbers")


def _find_first_row(
    lines: list[bytes], is_complete: bool, pattern: re.Pattern[bytes]
) -> int | None:
    """Return the index of the first of three consecutive matches of `pattern`, or None.

    One match may be a date or a count in a title. Fewer suffice at the end of a complete file.
    """
    first_row, match_count = None, 0
    for index, line in enumerate(lines):
        if not line.strip(_BLANK_CHARACTERS + b"-"):
            continue
        if not pattern.fullmatch(line):
            first_row, match_count = None, 0
            continue
        if first_row is None:
            first_row = index
        match_count += 1
        if match_count == 3:
            return first_row
    return first_row if is_complete else None


def _is_numeric_header(line: bytes, next_line: bytes) -> bool:
    """Return whether `line` is "0,1,2", the header that pandas writes for unnamed columns."""
    if b"." in line or b"." not in next_line:
        return False
    cells = re.split(rb"[,;\t]", line.strip(b"\r "))
    names = cells if cells[0] else cells[1:]  # an index column has an empty name
    return len(cells) > 1 and names == [b"%d" % index for index in range(len(names))]


def _create_templates(lines: list[bytes]) -> frozenset[bytes]:
    """Return the distinct `lines`, with "0" for each run of digits and its sign."""
    text = b"\n".join(lines).translate(_DIGITS_TO_ZERO, b"\r")
    while b"00" in text:  # faster than a regular expression, and this runs for every file
        text = text.replace(b"000", b"0").replace(b"00", b"0")
    return frozenset(_SIGN.sub(b"", text).split(b"\n"))


def _count_bytes(lines: list[bytes]) -> int:
    """Return the size of `lines` with their line ends."""
    return sum(map(len, lines)) + len(lines)


def _has_ambiguous_comma(templates: frozenset[bytes]) -> bool:
    """Return whether the rows are like 12,5: two integers, or one number with a decimal comma."""
    return b"0,0" in templates and all(
        template.strip(_BLANK_CHARACTERS) in (b"0,0", b"0", b"") for template in templates
    )


def _resolve_ambiguous_comma(rows: bytes, header_lines: list[bytes]) -> str:
    """Return "," if the comma in `rows` is the separator, or ";" if it is the decimal mark."""
    if re.search(rb",[-+]", rows):
        return ","
    if re.search(rb",0\d", rows):
        return ";"
    header = [line for line in header_lines if line.strip(_BLANK_CHARACTERS)]
    has_two_names = header and len(split_cells(header[-1].decode(errors="replace"), ",")) == 2
    has_minus_zero = b"-0," in rows  # few programs write an integer as -0
    has_fixed_decimals = len(set(map(len, re.findall(rb",(\d+)\s", rows)))) == 1
    if has_two_names and not has_minus_zero:
        return ","
    if not has_two_names and (has_minus_zero or (header and has_fixed_decimals)):
        return ";"
    example = next(row for row in rows.split() if b"," in row).decode(errors="replace")
    raise ValueError(
        f"{example} could be one number with a decimal comma or two whole numbers; give it one "
        "name per column in a header row, or save it with decimal points"
    )


@lru_cache(maxsize=256)  # the templates hold no values, so similar files share an entry
def _build_layout(
    templates: frozenset[bytes],
    header_lines: tuple[bytes, ...],
    separator: str,
    has_numeric_header: bool,
) -> Layout:
    """Return the layout. If `separator` is "", it is detected from `templates`."""
    lines = [line.decode(errors="replace") for line in templates if line.strip(_BLANK_CHARACTERS)]
    separator = separator or _detect_separator(lines)
    rows = [split_cells(line, separator) for line in lines]
    column_types = [
        detect_column_type([row[index] for row in rows if index < len(row) and row[index]])
        for index in range(max(map(len, rows)))
    ]
    if ColumnType.NUMBER not in column_types:
        raise ValueError("it holds no table of numbers")

    text_lines = [
        Line(number, line.decode(errors="replace"))
        for number, line in enumerate(header_lines, start=1)
        if line.strip(_BLANK_CHARACTERS + b"-=")
    ]
    header_line_count = len(header_lines)
    # A data row with a comment in another column does not match the strictest row pattern.
    while text_lines and not has_numeric_header:
        if not _is_data_row(split_cells(text_lines[-1].text, separator), column_types):
            break
        header_line_count = text_lines.pop().number - 1
    header = parse_header(text_lines, separator, rows)
    column_types += [ColumnType.BLANK] * (len(header.names) - len(column_types))
    return Layout(
        separator=separator,
        column_types=tuple(column_types),
        is_quoted=set(column_types) != {ColumnType.NUMBER} or any('"' in line for line in lines),
        header=header,
        header_line_count=header_line_count,
        blank_line_count=header_line_count - (text_lines[-1].number if text_lines else 0),
    )


def _is_data_row(cells: list[str], column_types: list[ColumnType]) -> bool:
    """Return whether `cells` has a value in each number and timestamp column."""
    indices = [
        index
        for index, column_type in enumerate(column_types)
        if column_type in (ColumnType.NUMBER, ColumnType.TIMESTAMP)
    ]
    return len(cells) > indices[-1] and all(is_value(cells[index]) for index in indices)


def _detect_separator(lines: list[str]) -> str:
    # Unlike a comma or a space, these cannot be part of a value.
    candidates = [mark for mark in ";\t|" if all(mark in line.strip() for line in lines)]
    return max(candidates or ";\t|," + WHITESPACE, key=partial(_score_separator, lines))


def _score_separator(lines: list[str], separator: str) -> tuple[bool, float, int, bool]:
    """Return a sort key that is higher the more of the cells of `lines` are values."""
    cells = [cell for line in lines for cell in split_cells(line, separator)]
    non_values = [cell for cell in cells if cell and not is_value(cell)]
    malformed_count = sum(cell[0].isdigit() for cell in non_values)
    has_number = any(map(is_number, cells))
    has_empty_last_column = separator == "\t" and all(line.endswith("\t") for line in lines)
    return has_number, -len(non_values) / len(cells), -malformed_count, has_empty_last_column
