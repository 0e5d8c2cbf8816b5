"""A run's CSV tables, and the archive that keeps them as they were written.

Users sort the CSV files in spreadsheets, which round numbers and retype names on saving. So rows
are read from a file only while it has its checksum, and from the archive otherwise.
"""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
from msgspec import Struct, structs

from bearingbench.cache.keys import compute_file_key
from bearingbench.store.rows import (
    CellRow,
    CurveRow,
    ResultRow,
    parse_records,
    parse_rows,
    write_rows,
)

RESULTS = "results.csv"
CELLS = "cells.csv"
CURVES = "perturbed.csv"
ARCHIVE = "tables.zip"
ROW_TYPES: dict[str, type[Struct]] = {RESULTS: ResultRow, CELLS: CellRow, CURVES: CurveRow}
# Excel saves a number as it displays it: 0.946428571, 2.51E-05, 1.23457E+11.
_RELATIVE_TOLERANCE = 1e-5
_ABSOLUTE_TOLERANCE = 1e-6


def write_tables(directory: Path, tables: Mapping[str, Sequence[Struct]]) -> None:
    """Write the rows of `tables`, by file name, to CSV files and the archive in `directory`."""
    with ZipFile(directory / ARCHIVE, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        for name, rows in tables.items():
            write_rows(directory / name, ROW_TYPES[name], rows)
            archive.write(directory / name, name)


def is_unmodified(path: Path, checksums: Mapping[str, str]) -> bool:
    """Return whether the file at `path` has its entry's value in `checksums`, by file name."""
    return compute_file_key(path) == checksums.get(path.name)


def read_original_rows(path: Path, checksums: Mapping[str, str]) -> list[Any] | None:
    """Return the rows that the run wrote to `path`, or None if no copy matches `checksums`."""
    if is_unmodified(path, checksums):
        return read_rows(path)
    if is_unmodified(path.with_name(ARCHIVE), checksums):
        with ZipFile(path.with_name(ARCHIVE)) as archive:
            text = archive.read(path.name).decode()
        return parse_rows(io.StringIO(text, newline=""), ROW_TYPES[path.name])
    return None


def read_rows(path: Path) -> list[Any]:
    """Return the rows of the table at `path`, in the file's order and without verification."""
    with _open_table(path) as file:
        return parse_rows(file, ROW_TYPES[path.name])


def validate_values(path: Path, expected_rows: Sequence[Struct]) -> None:
    """Raise ValueError unless `path` has the numbers of `expected_rows`, in any order."""
    row_type = ROW_TYPES[path.name]
    with _open_table(path) as file:
        records = list(parse_records(file, row_type))
    if len(records) != len(expected_rows):
        raise ValueError(f"it has {len(records)} rows, and the run has {len(expected_rows)}")
    numeric_columns = [field.name for field in structs.fields(row_type) if field.type is float]
    for column in numeric_columns:
        actual = np.sort([float(record.get(column, "nan")) for record in records])
        expected = np.sort([getattr(row, column) for row in expected_rows])
        if not np.allclose(
            actual, expected, _RELATIVE_TOLERANCE, _ABSOLUTE_TOLERANCE, equal_nan=True
        ):
            raise ValueError(f"its column {column!r} has other values than the run's")


def _open_table(path: Path) -> io.TextIOWrapper:
    return open(path, encoding="utf-8-sig", errors="replace", newline="")
