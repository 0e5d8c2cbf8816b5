"""Paragraphs and tables as lines of plain text, at most `MAX_WIDTH` terminal columns wide."""

import textwrap
from collections.abc import Sequence
from unicodedata import east_asian_width

from bearingbench.reporting.display import Table

MAX_WIDTH = 120
_MAX_CELL_WIDTH = 50
_COLUMN_SEPARATOR = "  "
_ELLIPSIS = "..."
# Follows each double-width character during layout, so that a length counts terminal columns.
_FILLER = "\0"


def wrap_paragraph(text: str, max_lines: int, bullet: str = "") -> list[str]:
    """Return `text` in up to `max_lines` lines, as a list item if `bullet` is given."""
    lines = textwrap.wrap(
        _prepare_text(text),
        MAX_WIDTH - 1,  # a break inside a long word may separate a character from its filler
        initial_indent=bullet,
        subsequent_indent=" " * len(bullet),
        max_lines=max_lines,
        placeholder=f" {_ELLIPSIS}",
        break_on_hyphens=False,
    )
    return [line.replace(_FILLER, "") for line in lines]


def format_plain_table(table: Table, optional_columns: Sequence[str] = ()) -> list[str]:
    """Return the header and rows of `table`, without the columns that do not fit.

    The names in `optional_columns` are omitted first, in their order, and then the last columns.
    """
    names = list(table.columns)
    cells_by_column = zip(*table.format_cells(), strict=True)
    columns = list(map(_format_column, names, cells_by_column, table.is_numeric, strict=True))
    while len(_COLUMN_SEPARATOR.join(column[0] for column in columns)) > MAX_WIDTH:
        index = next((names.index(name) for name in optional_columns if name in names), -1)
        del names[index], columns[index]
    lines = (_COLUMN_SEPARATOR.join(row) for row in zip(*columns, strict=True))
    return [line.replace(_FILLER, "").rstrip() for line in lines if line.strip()]


def _format_column(name: str, cells: Sequence[str], is_numeric: bool) -> list[str]:
    """Return two header lines and `cells`, all padded to one width."""
    texts = [_shorten_text(_prepare_text(cell)) for cell in cells]
    header = ["", _prepare_text(name)]
    if len(header[1]) > max(map(len, texts)):
        header = _split_heading(header[1])
    texts[:0] = map(_shorten_text, header)
    width = max(map(len, texts))
    return [text.rjust(width) if is_numeric else text.ljust(width) for text in texts]


def _split_heading(name: str) -> list[str]:
    """Return `name` on two lines, broken after the space or hyphen that makes them narrowest."""
    breaks = [0, *(index + 1 for index, character in enumerate(name) if character in " -")]
    candidates = ([name[:index].rstrip(), name[index:]] for index in breaks)
    return min(candidates, key=lambda lines: max(map(len, lines)))


def _shorten_text(text: str) -> str:
    """Omit the middle of a long `text`, since grid points differ at the end of their names."""
    if len(text) <= _MAX_CELL_WIDTH:
        return text
    kept_length = (_MAX_CELL_WIDTH - len(_ELLIPSIS)) // 2
    head = text[:kept_length] + _FILLER * (text[kept_length] == _FILLER)
    return head + _ELLIPSIS + text[-kept_length:].lstrip(_FILLER)


def _prepare_text(text: str) -> str:
    """Return `text` on one line, with control characters escaped and with `_FILLER` added."""
    text = " ".join(text.split())
    if text.isascii() and text.isprintable():
        return text
    return "".join(map(_prepare_character, text))


def _prepare_character(character: str) -> str:
    if not character.isprintable():
        return ascii(character)[1:-1]
    return character + _FILLER if east_asian_width(character) in "WF" else character
