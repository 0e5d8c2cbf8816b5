"""The readers of general array and table formats: NumPy, Parquet and workbooks."""

import csv
import io
import math
import zipfile
from dataclasses import replace
from typing import Any

import numpy as np

import bearingbench as bb
from bearingbench_plugins.readers import text
from bearingbench_plugins.readers.columns import Column, split_array
from bearingbench_plugins.readers.limits import SAMPLE_BYTES, get_array_bytes, validate_size
from bearingbench_plugins.readers.recording import build_recording
from bearingbench_plugins.readers.timing import INVALID_RATE, is_rate_name, parse_rate
from bearingbench_plugins.readers.variables import MIN_SIGNAL_LENGTH, read_variables, split_fields
from bearingbench_plugins.readers.workbooks import get_rows, load_sheets


def read_numpy(path: str) -> bb.Recording:
    """Read the array, or the archive of named arrays, in the file at `path`."""
    content = np.load(path, mmap_mode="r")
    if not isinstance(content, np.ndarray):
        with content:
            validate_size(path, _sum_npz_bytes(content.zip))
            return read_variables(path, dict(content))
    validate_size(path, get_array_bytes(content.size, content.itemsize))
    if content.dtype.names:
        return read_variables(path, split_fields(content))
    if content.dtype.kind not in "iuf":
        raise bb.InputError(f"{path}: it holds {content.dtype} values, not real numbers")
    return build_recording(path, split_array("", np.asarray(content)))


def read_parquet(path: str) -> bb.Recording:
    """Read the columns of the Parquet file at `path`, and any sample rate in its metadata."""
    import polars as pl

    rates, columns, left_out = [], [], {}
    for key, value in pl.read_parquet_metadata(path).items():
        rate = parse_rate(key, value)
        if rate:
            rates.append(rate)
        elif is_rate_name(key):
            left_out[key] = INVALID_RATE
    table = pl.scan_parquet(path, glob=False)
    names, row_bytes = [], 0
    for name, dtype in table.collect_schema().items():
        if dtype.is_numeric() or dtype in (pl.Datetime, pl.Duration):
            names.append(name)
            is_narrow = dtype in (pl.Float32, pl.Int32, pl.Int16, pl.UInt16, pl.Int8, pl.UInt8)
            row_bytes += SAMPLE_BYTES if is_narrow else 8
        else:
            left_out[name] = f"it holds {dtype} values"
    validate_size(path, table.select(pl.len()).collect().item() * row_bytes)
    for column in table.select(pl.selectors.by_name(names)).collect():
        if column.dtype.is_temporal():
            elapsed = (column - column[0]).dt.total_nanoseconds()
            columns.append(Column("time", elapsed.to_numpy(), "ns"))
        else:
            numbers = column.cast(float) if column.dtype.is_decimal() else column
            columns.append(Column(column.name, numbers.to_numpy()))
    return build_recording(path, columns, rates, left_out)


def read_workbook(path: str) -> bb.Recording:
    """Read the only sheet that holds a table in the workbook at `path`, as a text table."""
    all_sheets = ((sheet.name, get_rows(sheet)) for sheet in load_sheets(path))
    sheets = {name: rows for name, rows in all_sheets if rows}
    candidates = [name for name, rows in sheets.items() if _is_long_table(rows)] or list(sheets)
    if len(candidates) != 1:
        raise bb.InputError(
            f"{path}: {len(candidates)} of its sheets could be the recording, not one: "
            f"{', '.join(candidates) or 'all are empty'}. Save each recording as a separate file."
        )
    recording = text.read_content(path, _format_as_tsv(sheets.pop(candidates[0])))
    other_sheets = {f"sheet {name}": "it holds no long table of numbers" for name in sheets}
    return replace(recording, left_out={**recording.left_out, **other_sheets})


def _sum_npz_bytes(archive: zipfile.ZipFile) -> int:
    """Return the size of the arrays in `archive`, from their headers alone."""
    npy = np.lib.format
    total_bytes = 0
    for member in archive.infolist():
        array_bytes = 0
        if member.filename.endswith(".npy"):
            with archive.open(member) as file:
                is_v1 = npy.read_magic(file) == (1, 0)
                read_header = npy.read_array_header_1_0 if is_v1 else npy.read_array_header_2_0
                shape, _, dtype = read_header(file)
            array_bytes = get_array_bytes(math.prod(shape), dtype.itemsize)
        total_bytes += max(array_bytes, member.file_size)
    return total_bytes


def _is_long_table(rows: list[list[Any]]) -> bool:
    numeric_row_count = sum(any(isinstance(cell, int | float) for cell in row) for row in rows)
    return numeric_row_count >= MIN_SIGNAL_LENGTH


def _format_as_tsv(rows: list[list[Any]]) -> bytes:
    buffer = io.StringIO()
    writer = csv.writer(buffer, delimiter="\t", lineterminator="\n")
    writer.writerows(map(_format_cell, row) for row in rows)
    return buffer.getvalue().encode()


def _format_cell(cell: Any) -> str:
    """Return `cell` as a spreadsheet exports it: on one line, and an integer without ".0"."""
    return " ".join(cell.split()) if isinstance(cell, str) else str(cell).removesuffix(".0")
