"""The unparsed rows of a text table: detecting their decimal mark, and finding an invalid line."""

import mmap
import re
from collections.abc import Collection, Iterator
from functools import cache
from typing import NamedTuple

import bearingbench as bb
from bearingbench_plugins.readers.cells import (
    DATE_ONLY,
    WHITESPACE,
    ColumnType,
    is_number,
    is_timestamp,
    split_cells,
)
from bearingbench_plugins.readers.layout import HEAD_BYTES, Layout, detect_layout
from bearingbench_plugins.readers.limits import SAMPLE_BYTES, validate_size

_LINE = re.compile(rb"[^\n]*\n|[^\n]+")
# A number whose point or comma may be a thousands separator.
_GROUPED_NUMBER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_QUOTED_GROUPED_NUMBER = re.compile(rb'"[-+]?[1-9]\d{0,2},\d{3}"')
_MAX_UNCOUNTED_COLUMNS = 64
_BLOCK_BYTES = 1 << 20


class RawTable(NamedTuple):
    """A text table whose layout is known, and whose rows are not yet parsed.

    Attributes:
        path: Its file.
        layout: Its separator, header and column types.
        content: UTF-8 text. A large file that needs no conversion is memory-mapped.
        offset: The byte offset of the first row in `content`.
        has_decimal_comma: Whether its numbers are written like 0,5.
    """

    path: str
    layout: Layout
    content: bytes | mmap.mmap
    offset: int
    has_decimal_comma: bool = False

    def get_body(self) -> memoryview:
        """Return the rows, each with its line end."""
        content = self.content if self.content[-1:] == b"\n" else self.content[:] + b"\n"
        return memoryview(content)[self.offset :]

    def iter_rows(self) -> Iterator[tuple[int, list[str]]]:
        """Yield the line number and the cells of each non-blank row. This is slow."""
        lines = _LINE.finditer(self.content, self.offset)
        for number, line in enumerate(lines, start=self.layout.header_line_count + 1):
            text = line[0].decode(errors="replace").rstrip("\n")
            try:
                cells = split_cells(text, self.layout.separator)
            except ValueError as error:
                raise bb.InputError(f"{self.path}, line {number}: {error}") from error
            if any(cells):
                yield number, cells


def create_raw_table(path: str, content: bytes | mmap.mmap) -> RawTable:
    """Decode the `content` of the file at `path`, and detect the layout of its table."""
    if not content[:4096].isascii() or b"\0" in content[:4]:
        content = bb.decode(content[:]).replace("\N{MINUS SIGN}", "-").encode()
    if content.find(b"\n") < 0:
        content = content[:].replace(b"\r", b"\n")
    try:
        layout, offset = detect_layout(content[: HEAD_BYTES + 1])
    except ValueError as error:
        raise bb.InputError(f"{path}: {error}") from error
    column_count = len(layout.column_types)
    if column_count > _MAX_UNCOUNTED_COLUMNS:  # short rows are padded to the header's width
        starts = range(offset, len(content), _BLOCK_BYTES)
        row_count = sum(content[start : start + _BLOCK_BYTES].count(b"\n") for start in starts)
        validate_size(path, row_count * column_count * SAMPLE_BYTES)
    if layout.separator == WHITESPACE:
        lines = content[offset:].split(b"\n")
        content = b"\n".join(b" ".join(line.split()) for line in lines)
        offset = 0
    table = RawTable(path, layout, content, offset)
    return table._replace(has_decimal_comma=True) if _detect_decimal_comma(table) else table


def validate_rows(
    table: RawTable, required_columns: Collection[int] = (), column_count: int | None = None
) -> None:
    """Raise an `InputError` that names the first line that does not match the layout, if any.

    Args:
        table: The table to check. This is slow, so it serves to explain a failed parse.
        required_columns: The indices of the columns that must have a value in every row.
        column_count: The maximum number of values in a row. By default, that of the layout.
    """
    column_types = table.layout.column_types[:column_count]
    column_count = len(column_types)
    for number, cells in table.iter_rows():
        location = f"{table.path}, line {number}"
        if any(cells[column_count:]):
            raise bb.InputError(
                f"{location}: {len(cells)} values, where other rows have {column_count}"
            )
        for index, column_type in enumerate(column_types):
            cell = cells[index] if index < len(cells) else ""
            if not cell and index in required_columns:
                raise bb.InputError(
                    f"{location}: column {index + 1} has no value; is the file cut short?"
                )
            message = cell and _find_cell_error(cell, index, column_type, table.has_decimal_comma)
            if message:
                raise bb.InputError(f"{location}: {message}")


def _find_cell_error(
    cell: str, column_index: int, column_type: ColumnType, has_decimal_comma: bool
) -> str:
    """Return an error message if `cell` is not a value of `column_type`, else ""."""
    excerpt = cell[:40]
    if column_type == ColumnType.TIMESTAMP and not (
        is_timestamp(cell) or re.match(DATE_ONLY, cell)
    ):
        return f"{excerpt!r} is not a time of day"
    if column_type != ColumnType.NUMBER:
        return ""
    if not is_number(cell):
        if re.match(r"\W?\d", cell):
            return f"{excerpt!r}, in column {column_index + 1}, is not a plain number"
        return f"{excerpt!r} is not a number"
    other_mark = "." if has_decimal_comma else ","
    if other_mark in cell:
        return f"{excerpt!r} shows that the numbers have both points and commas; save them plain"
    return ""


def _detect_decimal_comma(table: RawTable) -> bool:
    """Decide by the first number whose mark cannot be a thousands separator, such as 0,5."""
    content, offset, separator = table.content, table.offset, table.layout.separator
    match = _compile_unambiguous_decimal(separator).search(b"\n" + content[offset : offset + 512])
    if match:
        has_decimal_comma = b"," in match[0][1:]
    else:
        marks = ".," if separator != "," or table.layout.is_quoted else "."
        if any(_has_grouped_number(table, mark) for mark in marks):
            _validate_no_thousands_separator(table)
        pattern = re.compile(rb'"[-+\d]*,\d' if separator == "," else rb",(?<!:\d\d,)")
        has_decimal_comma = "," in marks and bool(pattern.search(content, offset))
    if has_decimal_comma and _compile_decimal_point(separator).search(content, offset):
        validate_rows(table._replace(has_decimal_comma=True))
    return has_decimal_comma


def _has_grouped_number(table: RawTable, mark: str) -> bool:
    """Return whether a cell has one to three digits, then `mark`, then three digits."""
    boundary = rf'[-+\s"{table.layout.separator}]'
    mark = re.escape(mark)
    lookbehinds = "|".join(
        rf"(?<={boundary}\d{{{count}}}{mark})|(?<=\A\d{{{count}}}{mark})" for count in (1, 2, 3)
    )
    # A pattern that starts with the literal mark is much faster to search.
    pattern = re.compile(rf"{mark}(?:{lookbehinds})\d{{3}}(?!\d)".encode())
    return bool(pattern.search(table.content, table.offset))


def _validate_no_thousands_separator(table: RawTable) -> None:
    """Reject 3,218 among integers, and "3,218" in quotes, unless another number is unambiguous."""
    first_grouped: dict[int, tuple[int, str]] = {}  # by column index: the line number and the cell
    integer_columns: set[int] = set()
    for number, cells in table.iter_rows():
        for index, cell in enumerate(cells):
            if _GROUPED_NUMBER.fullmatch(cell):
                first_grouped.setdefault(index, (number, cell))
            elif cell.lstrip("+-").isdigit():
                integer_columns.add(index)
            elif is_number(cell) and re.search("[.,]", cell):
                return
    ambiguous_columns = integer_columns & first_grouped.keys()
    # A spreadsheet quotes a thousands comma, but has no need to quote a decimal comma.
    if not ambiguous_columns and _QUOTED_GROUPED_NUMBER.search(table.content, table.offset):
        is_semicolon_table = table.layout.separator == ";" and len(table.layout.column_types) > 1
        ambiguous_columns = set() if is_semicolon_table else set(first_grouped)
    if ambiguous_columns:
        number, cell = min(first_grouped[index] for index in ambiguous_columns)
        raise bb.InputError(
            f"{table.path}, line {number}: {cell} may have a thousands mark, so it is ambiguous: "
            f"{cell.replace(',', '.')} or {re.sub('[.,]', '', cell)}? "
            "Save the numbers without thousands separators, or all with decimal points."
        )


@cache
def _compile_unambiguous_decimal(separator: str) -> re.Pattern[bytes]:
    """Return a pattern for a cell such as 0.125, 12.5 or 1.250e3, but not 1.250."""
    boundary = rf'[\s"{separator}]'
    number = r"[-+]?(?![1-9]\d{0,2}MARK\d{3}(?![\deE]))\d*+MARK\d++(?:[eE][-+]?\d+)?"
    point_number, comma_number = (number.replace("MARK", mark) for mark in (r"\.", ","))
    point_cell = f"{boundary}{point_number}(?={boundary})"
    comma_cell = f"{boundary}{comma_number}(?={boundary})"
    if separator == ",":  # only a quoted cell can contain the separator
        comma_cell = f'"{comma_number}"'
    return re.compile(f"{point_cell}|{comma_cell}".encode())


@cache
def _compile_decimal_point(separator: str) -> re.Pattern[bytes]:
    """Return a pattern for the point of a number, but not those of a date such as 31.01.2024."""
    return re.compile(
        rf'\.(?<!\.\d\d\.)(?<!\.\d\.)\d*+(?:[eE][-+]?\d+)?(?:[\s"{separator}]|\Z)'.encode()
    )
