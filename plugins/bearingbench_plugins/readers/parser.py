"""Parsing the rows of text tables into numeric columns, with Polars."""

import mmap
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, islice
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

import bearingbench as bb
from bearingbench_plugins.readers.cells import DATE_ONLY, ColumnType, is_number
from bearingbench_plugins.readers.rows import RawTable, create_raw_table, validate_rows

if TYPE_CHECKING:
    import polars as pl

_MAX_BATCH_BYTES = 8 << 20  # a larger file is memory-mapped and parsed alone
_TIME_OF_DAY = r"(?:(\d+):)?(\d+):(\d+(?:\.\d+)?)"
_NEWLINE = ord("\n")


class ParsedTable(NamedTuple):
    """The numeric columns of a text table.

    Attributes:
        raw: Its text and layout.
        columns: By column index, the values of shape (rows,). An empty cell is NaN.
        empty_counts: By column index, the number of empty cells, for the columns that have any.
        text_columns: The indices of the columns that hold text.
        blank_row_count: The number of skipped blank rows between other rows.
    """

    raw: RawTable
    columns: dict[int, np.ndarray]
    empty_counts: dict[int, int]
    text_columns: list[int]
    blank_row_count: int

    @property
    def path(self) -> str:
        """The path of the table's file."""
        return self.raw.path


def open_table(path: str) -> RawTable:
    """Read or memory-map the file at `path`, and detect the layout of its table."""
    with open(path, "rb", buffering=0) as file:
        if os.fstat(file.fileno()).st_size > _MAX_BATCH_BYTES:
            return create_raw_table(path, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        return create_raw_table(path, file.readall())


def parse_tables(
    tables: Iterable[RawTable], column_indices: Sequence[int] | None = None
) -> Iterator[ParsedTable]:
    """Parse each of `tables`: all its columns, or only those at `column_indices`.

    Small tables of one dialect are parsed in one call, since the call costs more than their rows.
    """
    for _, group in groupby(tables, _get_dialect):
        batch: list[RawTable] = []
        batch_bytes = 0
        for table in group:
            if batch and batch_bytes + len(table.content) > _MAX_BATCH_BYTES:
                yield from _parse_batch(batch, column_indices)
                batch, batch_bytes = [], 0
            batch.append(table)
            batch_bytes += len(table.content)
        yield from _parse_batch(batch, column_indices)


def _get_dialect(table: RawTable) -> tuple[object, ...]:
    layout = table.layout
    return layout.separator, layout.column_types, layout.is_quoted, table.has_decimal_comma


def _parse_batch(
    tables: list[RawTable], column_indices: Sequence[int] | None
) -> Iterator[ParsedTable]:
    first = tables[0]
    column_count = len(first.layout.column_types)
    if column_indices and max(column_indices) >= column_count:
        raise bb.InputError(
            f"{first.path}: it has {column_count} columns, not {max(column_indices) + 1}"
        )
    if len(tables) == 1:
        yield _parse_table(first, column_indices)
        return

    bodies = [table.get_body() for table in tables]
    row_counts = [
        int(np.count_nonzero(np.frombuffer(body, np.uint8) == _NEWLINE)) for body in bodies
    ]
    frame = _try_read_frame(first, bodies, column_indices)
    if frame is None or len(frame) != sum(row_counts):  # no file may affect how another is parsed
        yield from (_parse_table(table, column_indices) for table in tables)
        return
    is_dense = all(column.dtype.is_float() and not column.has_nulls() for column in frame)
    arrays = {int(column.name): column.to_numpy() for column in frame} if is_dense else {}
    start = 0
    for table, row_count in zip(tables, row_counts, strict=True):
        rows = slice(start, start + row_count)
        start += row_count
        if is_dense:
            columns = {index: array[rows] for index, array in arrays.items()}
            yield ParsedTable(table, columns, empty_counts={}, text_columns=[], blank_row_count=0)
        else:
            yield _convert_frame(table, frame[rows])


def _parse_table(table: RawTable, column_indices: Sequence[int] | None) -> ParsedTable:
    bodies = None if isinstance(table.content, mmap.mmap) else [table.get_body()]
    frame = _try_read_frame(table, bodies, column_indices)
    if frame is None:  # retry, allowing for padding, quotes in later rows and trailing separators
        quoted = table._replace(layout=table.layout._replace(is_quoted=True))
        frame = _try_read_frame(quoted, [_strip_padding(table)], column_indices)
    if frame is None:
        validate_rows(table)
        raise bb.InputError(f"{table.path}: its rows cannot be read; is a quote left open?")
    return _convert_frame(table, frame)


def _strip_padding(table: RawTable) -> bytes:
    """Return the rows without spaces around their cells, and without trailing separators."""
    separator = re.escape(table.layout.separator).encode()
    padding = rb"(?m)(?:^|(?<=%b)) +| +(?=%b|\r*$)" % (separator, separator)
    body = re.sub(padding, b"", table.get_body())
    return re.sub(rb"(?m)%b+\r*$" % separator, b"", body)


def _try_read_frame(
    table: RawTable,
    bodies: Sequence[bytes | memoryview] | None,
    column_indices: Sequence[int] | None,
) -> pl.DataFrame | None:
    """Parse `bodies`, or else the file, with the layout of `table`. Return None on failure."""
    import polars as pl

    layout = table.layout
    # Single precision halves the memory of a large file, but is too coarse for a time column.
    is_large = len(table.content) > _MAX_BATCH_BYTES
    float32_columns = _find_waveform_columns(table) if is_large else ()
    schema = {}
    for index, column_type in enumerate(layout.column_types):
        float_type = pl.Float32 if index in float32_columns else pl.Float64
        schema[str(index)] = float_type if column_type == ColumnType.NUMBER else pl.String
    header_row = layout.separator.join(schema).encode() + b"\n"
    try:
        return pl.read_csv(
            b"".join([header_row, *bodies]) if bodies else table.path,
            glob=False,
            has_header=bool(bodies),
            skip_lines=0 if bodies else layout.header_line_count,
            separator=layout.separator,
            decimal_comma=table.has_decimal_comma,
            quote_char='"' if layout.is_quoted else None,
            schema=schema,
            columns=list(column_indices) if column_indices else None,
            encoding="utf8" if set(layout.column_types) == {ColumnType.NUMBER} else "utf8-lossy",
        )
    except pl.exceptions.PolarsError:
        return None


def _find_waveform_columns(table: RawTable) -> list[int]:
    """Return the indices of the columns that both rise and fall in their first rows."""
    rows = (cells for _, cells in islice(table.iter_rows(), 32))
    indices = []
    for index, cells in enumerate(zip(*rows, strict=False)):
        steps = np.diff([float(cell.replace(",", ".")) for cell in cells if is_number(cell)])
        if min((steps < 0).sum(), (steps > 0).sum()) > 2:
            indices.append(index)
    return indices


def _convert_frame(raw: RawTable, frame: pl.DataFrame) -> ParsedTable:
    """Drop the blank rows of `frame`, and convert its columns to arrays."""
    import polars as pl

    column_types = raw.layout.column_types
    blank_row_count = 0
    if pl.String in frame.dtypes:
        frame = frame.with_columns(pl.col(pl.String).str.strip_chars().replace("", None))
    if all(column.has_nulls() for column in frame):
        has_values = frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
        if frame.width < len(column_types):  # a row may have values in the unselected columns
            validate_rows(raw, required_columns=list(map(int, frame.columns)))
        frame = frame.filter(has_values)
        if len(frame):
            blank_row_count = int(has_values.arg_true()[-1]) + 1 - len(frame)

    columns, empty_counts, text_columns = {}, {}, []
    for cells in frame:
        index = int(cells.name)
        numbers = cells if cells.dtype.is_float() else _parse_strings(cells, column_types[index])
        if numbers is None:
            text_columns.append(index)
        elif numbers.null_count() < len(numbers):
            columns[index] = numbers.to_numpy()
            if numbers.has_nulls():
                empty_counts[index] = numbers.null_count()
    return ParsedTable(raw, columns, empty_counts, text_columns, blank_row_count)


def _parse_strings(cells: pl.Series, column_type: ColumnType) -> pl.Series | None:
    """Return a string column as numbers, with timestamps in seconds, or None if it holds text."""
    if column_type == ColumnType.TEXT:
        return None
    cells = cells.str.replace(",", ".", literal=True)
    if column_type == ColumnType.TIMESTAMP:  # the date is ignored, so its format does not matter
        cells = cells.str.replace(DATE_ONLY, "0:0:0")
        fields = cells.str.extract_groups(_TIME_OF_DAY).struct.unnest()
        hours, minutes, seconds = (field.cast(float) for field in fields)
        return hours.fill_null(0) * 3600 + minutes * 60 + seconds
    numbers = cells.cast(float, strict=False)
    return numbers if numbers.null_count() == cells.null_count() else None
