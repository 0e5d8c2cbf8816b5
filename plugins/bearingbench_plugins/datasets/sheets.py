"""Reading of small, manually edited tables: manifests and onset files."""

import csv
import io
import math
import os
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import bearingbench as bb
from bearingbench_plugins.readers.workbooks import get_rows, load_sheets

WORKBOOK_SUFFIXES = (".xlsx", ".xls")
SUFFIXES = (".csv", ".tsv", *WORKBOOK_SUFFIXES)
_DELIMITERS = ",;\t|"
_MAX_BYTES = 256 << 20
_MAX_PREAMBLE_LINES = 100
_BLANK_OR_UNIT_PATTERN = re.compile(r"\s*([\[(].*[\])]|-|s|h|Hz|rpm|1/min)?\s*")
_AMBIGUOUS_NUMBER_PATTERN = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_ERROR_CELL_PATTERN = re.compile(r"#(N/A|NAME\?|DIV/0!|(VALUE|REF|NUM|NULL|SPILL|CALC)!)")

type NumberedLines = Iterator[tuple[int, list[str]]]


@dataclass(frozen=True)
class Row:
    """One line of a table.

    Attributes:
        location: The file and the line number, for error messages.
        cells: The text of each cell, by column name.
    """

    location: str
    cells: Mapping[str, str]

    def __getitem__(self, column: str) -> str:
        text = self.cells.get(column, "")
        if _ERROR_CELL_PATTERN.fullmatch(text):
            raise self.make_error(f"{column} is the spreadsheet error {text}")
        return text

    def parse_number(self, column: str, may_have_thousands_separator: bool = True) -> float | None:
        """Return the number in `column`, with either decimal separator, or None if it is blank.

        If `may_have_thousands_separator` is true, text such as "1.800" is an `InputError`.
        """
        text = self[column]
        if not text:
            return None
        if may_have_thousands_separator and _AMBIGUOUS_NUMBER_PATTERN.fullmatch(text):
            raise self.make_error(
                f"{column} {text} could have a decimal or a thousands separator; write it without"
            )
        try:
            value = float(re.sub(r"\s", "", text).replace(",", "."))
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise self.make_error(f"{column} {text!r} is not a number")
        return value

    def make_error(self, message: str) -> bb.InputError:
        """Return an `InputError` with the location of this row and `message`."""
        return bb.InputError(f"{self.location}: {message}")


def read_sheet(
    path: Path, required_columns: Sequence[str], aliases: Mapping[str, str]
) -> list[Row]:
    """Return the data rows below the header of a table. Rows of units or blanks are skipped.

    Args:
        path: A delimited text file or a workbook.
        required_columns: The header is the first line that names all of these.
        aliases: The canonical column name, by alternative name.
    """
    if not path.is_file():
        raise bb.InputError(f"{path}: no such file")
    if path.stat().st_size > _MAX_BYTES:
        raise bb.InputError(f"{path}: over the limit of {_MAX_BYTES >> 20} MB for a table")
    is_workbook = path.suffix.lower() in WORKBOOK_SUFFIXES
    candidates = _iterate_worksheets(path) if is_workbook else _split_by_each_delimiter(path)
    for lines in candidates:
        columns = _find_header(lines, required_columns, aliases)
        if columns:
            return [
                _build_row(f"{path}, line {line_number}", columns, cells)
                for line_number, cells in lines
                if not all(map(_BLANK_OR_UNIT_PATTERN.fullmatch, cells))
            ]
    raise bb.InputError(f"{path}: no header row names the column(s) {', '.join(required_columns)}")


def normalize_keyword(text: str) -> str:
    """Return a key for `text` under which "Pump", "pump." and its full-width spelling are equal."""
    return unicodedata.normalize("NFKC", text).casefold().rstrip(".")


def find_sheets(stem: str, directory: Path) -> list[Path]:
    """Return the tables named `stem` in `directory`, in any letter case, with text files first."""
    names_by_lowercase = {name.lower(): name for name in os.listdir(directory)}
    names = (names_by_lowercase.get(stem + suffix) for suffix in SUFFIXES)
    return [directory / name for name in names if name]


def _find_header(
    lines: NumberedLines, required_columns: Sequence[str], aliases: Mapping[str, str]
) -> list[str] | None:
    """Consume `lines` through the header, and return its column names, or None if it has none."""
    for line_number, cells in lines:
        columns = [aliases.get(name, name) for name in map(_normalize_column_name, cells)]
        if set(required_columns) <= set(columns):
            return columns
        if line_number > _MAX_PREAMBLE_LINES:
            break
    return None


def _split_by_each_delimiter(path: Path) -> Iterator[NumberedLines]:
    """Yield the lines of the text file at `path`, once for each of `_DELIMITERS`."""
    text = bb.decode(path.read_bytes())

    def split_lines(delimiter: str) -> NumberedLines:
        stream = io.StringIO(text, newline=None)
        reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=True)
        try:
            yield from ((reader.line_num, cells) for cells in reader)
        except csv.Error as error:
            raise bb.InputError(f"{path}, line {reader.line_num}: {error}") from error

    return map(split_lines, _DELIMITERS)


def _iterate_worksheets(path: Path) -> Iterator[NumberedLines]:
    for sheet in load_sheets(str(path), load_merged_cells=True):
        rows = [list(map(_format_cell, row)) for row in get_rows(sheet)]
        # A bearing's name is often one cell, merged vertically over all its rows.
        for (top, left), (bottom, _) in sheet.merged_cell_ranges:
            for row in rows[top + 1 : bottom + 1]:
                row[left : left + 1] = rows[top][left : left + 1]
        yield enumerate(rows, start=1)


def _format_cell(cell: object) -> str:
    if not isinstance(cell, float):
        return str(cell)
    text = f"{cell:.15g}"
    # A workbook's number is unambiguous, so a fourth decimal rules out a thousands separator.
    return f"{text}0" if _AMBIGUOUS_NUMBER_PATTERN.fullmatch(text) else text


def _normalize_column_name(cell: str) -> str:
    without_unit = re.sub(r"[\[(].*", "", cell)
    return re.sub(r"[\s_-]+", "_", without_unit.strip().lower())


def _build_row(location: str, columns: list[str], cells: list[str]) -> Row:
    if "".join(cells[len(columns) :]).strip():
        raise bb.InputError(f"{location}: {len(cells)} values under {len(columns)} column names")
    duplicates = [column for column in columns if column and columns.count(column) > 1]
    if duplicates:
        raise bb.InputError(f"{location}: the header names the column {duplicates[0]} twice")
    texts = (unicodedata.normalize("NFC", cell.strip()) for cell in cells)
    return Row(location, dict(zip(columns, texts, strict=False)))
