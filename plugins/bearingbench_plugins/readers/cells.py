"""Splitting the lines of a text table into cells, and classifying those cells."""

import csv
import re
from enum import Enum, auto

WHITESPACE = " "  # as a separator, it stands for any run of whitespace

_NUMBER = re.compile(r"(?ai)[-+]?((\d+\.?\d*|\d*[.,]\d+)(e[-+]?\d+)?|nan|inf)")
_DATE = r"\d+([-/.]\d+[-/.]|[-/. ]*[A-Za-z]{3,9}[-/. ]*)\d+"
DATE_ONLY = rf"^{_DATE}$"  # in a timestamp column, it means midnight
_ZONE = r"( ?[AP]M)?( ?(Z|UTC|[-+]?\d[\d:]*))?"
_TIMESTAMP = re.compile(rf"({_DATE}[ T]+)?(\d+:\d+:\d+([.,]\d+)?|\d+:\d+[.,]\d+){_ZONE}")
_COARSE_TIMESTAMP = re.compile(rf"{_DATE}|({_DATE}[ T]+)?\d+:\d+{_ZONE}")


class ColumnType(Enum):
    """The type of the values in the first rows of a column."""

    NUMBER = auto()
    TIMESTAMP = auto()  # a time of day, to the second or finer
    TEXT = auto()
    BLANK = auto()


def split_cells(line: str, separator: str) -> list[str]:
    """Split `line` at `separator`, and return the cells without their quotes and padding."""
    line = " ".join(line.split()) if separator == WHITESPACE else line.replace("\r", "")
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error as error:
        raise ValueError(f"it holds no table of numbers ({error})") from error
    return [cell.strip() for cell in cells]


def is_number(cell: str) -> bool:
    """Return whether `cell` is one number, with a decimal point or a decimal comma."""
    return bool(_NUMBER.fullmatch(cell))


def is_timestamp(cell: str) -> bool:
    """Return whether `cell` is a time of day, with or without a date."""
    return bool(_TIMESTAMP.fullmatch(cell))


def is_value(cell: str) -> bool:
    """Return whether `cell` is a number, a time or a date."""
    return is_number(cell) or is_timestamp(cell) or bool(_COARSE_TIMESTAMP.fullmatch(cell))


def detect_column_type(cells: list[str]) -> ColumnType:
    """Return the type of a column from its non-empty `cells`.

    An ambiguous column is numeric, so that parsing rejects it instead of dropping it as text.
    """
    if not cells:
        return ColumnType.BLANK
    if any(map(is_number, cells)):
        return ColumnType.NUMBER
    if any(map(is_timestamp, cells)):
        return ColumnType.TIMESTAMP
    if any(is_value(cell) or not re.match(r"\W?\d", cell) for cell in cells):
        return ColumnType.TEXT
    return ColumnType.NUMBER
