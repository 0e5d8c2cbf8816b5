"""Text output: escaping of user input for CSV, Markdown and LaTeX, and ordinal numbers."""

import csv
import re
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import IO, Any

_FORMULA_PREFIXES = frozenset("=+-@\t\r'")
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])")
_LATEX_ESCAPES = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "†": r"\dag{}",
    "‡": r"\ddag{}",
    "§": r"\S{}",
    "µ": r"\textmu{}",
    "±": r"\textpm{}",
}


def write_csv(target: Path | IO[str], header: Iterable[str], rows: Iterable[Iterable[Any]]) -> None:
    """Write `header` and `rows` as CSV to `target`, a path or a text stream.

    NaN is written as an empty cell. Text that a spreadsheet would evaluate as a formula is
    prefixed with an apostrophe.
    """
    if isinstance(target, Path):
        with open(target, "w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            return write_csv(file, header, rows)
    # One expression, since a function call for each cell is measurably slower.
    csv.writer(target, lineterminator="\n").writerows(
        [
            (f"'{cell}" if cell[:1] in _FORMULA_PREFIXES else cell)
            if isinstance(cell, str)
            else ("" if cell != cell else cell)
            for cell in row
        ]
        for row in chain([header], rows)
    )


def escape_markdown(text: str) -> str:
    """Return `text` on one line, with Markdown and HTML syntax escaped."""
    text = " ".join(text.split()).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", text)


def escape_latex(text: str) -> str:
    """Return `text` on one line, with LaTeX syntax escaped."""
    line = " ".join(text.split())
    return "".join(_LATEX_ESCAPES.get(character, character) for character in line)


def format_ordinal(percentile: float) -> str:
    """Return `percentile` as an English ordinal number, such as "99th" or "99.1st"."""
    text = f"{percentile:g}"
    if text.endswith(("11", "12", "13")):
        return f"{text}th"
    return text + {"1": "st", "2": "nd", "3": "rd"}.get(text[-1], "th")


def format_count(count: int, noun: str) -> str:
    """Return `count` and `noun`, which takes a plural "s" unless `count` is 1."""
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"
