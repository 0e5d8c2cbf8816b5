"""Loading Excel and ODS workbooks within size limits.

python-calamine allocates every cell from A1 to the last one in use, so sheets are measured first.
"""

import os
import re
import struct
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from typing import IO, TYPE_CHECKING, Any, NamedTuple
from xml.parsers import expat

import bearingbench as bb
from bearingbench_plugins.readers.limits import format_size

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

MAX_CELLS = 25_000_000
MAX_SPARSE_CELLS = 1_000_000  # of a workbook with more cells than bytes: nearly all are empty
MAX_COLUMNS = 1024
MAX_UNPACKED_BYTES = 1 << 30

_ZIP_MAGIC, _XLS_MAGIC = b"PK\3\4", b"\xd0\xcf\x11\xe0"
_XLSX_FILLED_CELL = re.compile(rb""" r=["']([A-Z]{1,3})(\d+)["'][^>/]*+>\s*+<(?!/)""")
_XLSB_DIMENSIONS = re.compile(rb"\x94\x01\x10(.{16})", re.DOTALL)  # the record BrtWsDim


class Extent(NamedTuple):
    """The size of a sheet, from A1 to its last row and column in use."""

    row_count: int
    column_count: int


def load_sheets(path: str, load_merged_cells: bool = False) -> Iterator[CalamineSheet]:
    """Yield the sheets of a workbook, or raise an `InputError` that names the cause.

    Args:
        path: The workbook's file.
        load_merged_cells: Whether to load the ranges of merged cells too.
    """
    from python_calamine import CalamineError, PasswordError, load_workbook

    with open(path, "rb") as file:
        magic = file.read(4)
        if magic not in (_ZIP_MAGIC, _XLS_MAGIC):
            raise bb.InputError(
                f"{path}: it is not a workbook, despite its suffix. If it is a text table, rename "
                "it to .csv; otherwise open it in a spreadsheet and save it as .xlsx."
            )
        try:
            if magic == _ZIP_MAGIC:
                _validate_archive(path)
            # Given a path, calamine uses the suffix, but programs save .xlsx as .xls.
            is_misnamed = magic == _ZIP_MAGIC and path.lower().endswith(".xls")
            file.seek(0)
            with load_workbook(file if is_misnamed else path) as book:
                for name in book.sheet_names:
                    sheet = book.get_sheet_by_name(name, load_merged_cells=load_merged_cells)
                    # The format bounds an .xls sheet, so it can be measured once it is loaded.
                    if magic == _XLS_MAGIC and sheet.end:
                        extent = Extent(sheet.end[0] + 1, sheet.end[1] + 1)
                        _validate_extents(path, [extent], os.path.getsize(path))
                    yield sheet
        except PasswordError as error:
            raise bb.InputError(f"{path}: it has a password; save it without one") from error
        except (CalamineError, zipfile.BadZipFile, zlib.error, expat.ExpatError) as error:
            raise bb.InputError(f"{path}: damaged or cut short ({error})") from error


def get_rows(sheet: CalamineSheet) -> list[list[Any]]:
    """Return the cells of `sheet` from A1 on. An error cell, such as #N/A, is a `CellError`."""
    return sheet.to_python(skip_empty_area=False, preserve_errors=True)


def _validate_archive(path: str) -> None:
    """Raise an `InputError` if a zipped workbook exceeds a limit."""
    with zipfile.ZipFile(path) as archive:
        unpacked_bytes = sum(member.file_size for member in archive.infolist())
        if unpacked_bytes > MAX_UNPACKED_BYTES:
            raise bb.InputError(
                f"{path}: unpacked, it is {format_size(unpacked_bytes)}, over the limit of "
                f"{format_size(MAX_UNPACKED_BYTES)} for a workbook. Save the table as CSV."
            )
        _validate_extents(path, _measure_sheets(archive), unpacked_bytes)


def _validate_extents(path: str, extents: Iterable[Extent], unpacked_bytes: int) -> None:
    cell_count = 0
    for row_count, column_count in extents:
        cell_count += row_count * column_count
        if column_count > MAX_COLUMNS:
            limit = f"{MAX_COLUMNS:,} columns"
        elif cell_count > MAX_CELLS:
            limit = f"{MAX_CELLS:,} cells"
        elif cell_count > max(MAX_SPARSE_CELLS, unpacked_bytes):
            limit = f"{MAX_SPARSE_CELLS:,} cells if nearly all are empty"
        else:
            continue
        raise bb.InputError(
            f"{path}: a sheet extends to row {row_count} and column {column_count}, over the "
            f"limit of {limit}. Delete any stray cell outside the table, or save it as CSV."
        )


def _measure_sheets(archive: zipfile.ZipFile) -> Iterator[Extent]:
    for member in archive.infolist():
        name = member.filename.lower()
        with archive.open(member) as part:
            if name == "content.xml":
                yield from _OdsScanner().measure_sheets(part)
            elif "worksheets" in name and name.endswith(".xml"):
                yield _measure_xlsx_sheet(part)
            elif "worksheets" in name and name.endswith(".bin"):
                yield _measure_xlsb_sheet(part)


def _measure_xlsx_sheet(part: IO[bytes]) -> Extent:
    """Scan the cell references: `<dimension>` is optional, and counts formatted empty cells."""
    row_count, columns, overlap = 0, set(), b""
    while block := part.read(1 << 20):
        references = _XLSX_FILLED_CELL.findall(overlap + block)
        overlap = block[-256:]
        columns |= {column for column, _ in references}
        row_count = max([row_count, *map(int, {row for _, row in references})])
    return Extent(row_count, max(map(_parse_column_letters, columns), default=0))


def _parse_column_letters(letters: bytes) -> int:
    """Return 1 for b"A", and 27 for b"AA"."""
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(letters[::-1]))


def _measure_xlsb_sheet(part: IO[bytes]) -> Extent:
    record = _XLSB_DIMENSIONS.search(part.read(4096))
    if not record:
        return Extent(0, 0)
    _, last_row, _, last_column = struct.unpack("<4I", record[1])
    return Extent(last_row + 1, last_column + 1)


class _OdsScanner:
    """Measures the sheets of `content.xml`, in which one element stands for any number of cells."""

    def __init__(self) -> None:
        self._extents: list[Extent] = []
        self._row_number = self._column_number = 0

    def measure_sheets(self, part: IO[bytes]) -> list[Extent]:
        """Return the extent of each sheet in the XML stream `part`."""
        parser = expat.ParserCreate()
        parser.StartElementHandler = self._handle_element
        parser.ParseFile(part)
        return self._extents

    def _handle_element(self, tag: str, attributes: dict[str, str]) -> None:
        if tag == "table:table":
            self._extents.append(Extent(0, 0))
            self._row_number = 0
        elif tag == "table:table-row":
            self._row_number += int(attributes.get("table:number-rows-repeated", 1))
            self._column_number = 0
        elif tag in ("table:table-cell", "table:covered-table-cell"):
            self._column_number += int(attributes.get("table:number-columns-repeated", 1))
            if any(key.startswith("office:") or key == "table:formula" for key in attributes):
                column_count = max(self._extents[-1].column_count, self._column_number)
                self._extents[-1] = Extent(self._row_number, column_count)
