"""A table with a title, and the text formats of its cells."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import isnan
from numbers import Real
from typing import Any

from bearingbench.store.info import MetricInfo
from bearingbench.store.text import escape_markdown

_INTEGER_COLUMNS = ("rank", "rank then", "seed", "cells", "peak MB")


class CappedValue(float):
    """A value above `ceiling`, the largest that its metric can measure."""

    ceiling: float


class Percentage(float):
    """A fraction that is displayed as a percentage."""


def wrap_value(value: float, metric: MetricInfo) -> float:
    """Return `value` as the type of float that `format_cell` displays as `metric` requires."""
    if metric.ceiling is not None and value > metric.ceiling:
        capped_value = CappedValue(value)
        capped_value.ceiling = metric.ceiling
        return capped_value
    return Percentage(value) if metric.percent else value


def wrap_difference(difference: float, metric: MetricInfo) -> float:
    """Like `wrap_value`, for a `difference` of two values of `metric`, which has no ceiling."""
    return Percentage(difference) if metric.percent else difference


@dataclass(frozen=True)
class Table:
    """A table of unformatted values, with a caption above it and notes below it."""

    title: str
    columns: Sequence[str] = ()
    rows: Sequence[Sequence[Any]] = ()
    caption: str = ""
    notes: list[str] = field(default_factory=list)

    @classmethod
    def from_frame(cls, title: str, frame: Any, caption: str = "") -> Table:
        """Return the values of the pandas `frame` as a table with `title` and `caption`."""
        return cls(title, list(map(str, frame.columns)), frame.to_numpy(object).tolist(), caption)

    @property
    def is_numeric(self) -> list[bool]:
        """For each column, whether it holds numbers only."""
        return [
            all(isinstance(row[index], float | int | Real) for row in self.rows)
            for index in range(len(self.columns))
        ]

    def format_cells(self) -> list[list[str]]:
        """Return the unescaped text of each cell, by row."""
        return [list(map(format_cell, self.columns, row)) for row in self.rows]

    def to_markdown(self) -> str:
        """Return the table as a Markdown section."""
        heading = f"## {escape_markdown(self.title)}"
        notes = "\n".join(f"- {escape_markdown(note)}" for note in self.notes)
        parts = heading, escape_markdown(self.caption), self._format_pipe_table(), notes
        return "\n\n".join(filter(None, parts))

    def _format_pipe_table(self) -> str:
        """Align the columns without `tabulate`, which would take a tenth of a cached run's time."""
        if not self.rows:
            return ""
        cells_by_column = zip(*self.format_cells(), strict=True)
        columns = map(_format_pipe_column, self.columns, cells_by_column, self.is_numeric)
        return "\n".join(f"|{'|'.join(row)}|" for row in zip(*columns, strict=True))


def _format_pipe_column(name: str, cells: Sequence[str], is_numeric: bool) -> list[str]:
    """Return the padded header, delimiter and cells of one Markdown column."""
    texts = [escape_markdown(name), *(cells if is_numeric else map(escape_markdown, cells))]
    width = max(map(len, texts))
    alignment = ">" if is_numeric else "<"
    header, *body = (f" {text:{alignment}{width}} " for text in texts)
    dashes = "-" * (width + 1)
    return [header, f"{dashes}:" if is_numeric else f":{dashes}", *body]


def format_cell(column: str, value: Any) -> str:
    """Return the text of `value`. A `column` with the word "p" in its name holds p-values."""
    if not isinstance(value, float):
        return str(value)
    if isnan(value):
        return ""
    if isinstance(value, CappedValue):
        return f"> {value.ceiling:g}"
    if isinstance(value, Percentage):
        return f"{value:z.1%}"
    if "p" in column.split():
        return format_p_value(value)
    if column.startswith("rank on "):
        return f"{value:g}"
    if column in _INTEGER_COLUMNS or abs(value) >= 1000:
        return f"{value:z.0f}"
    if "µs" in column:
        return f"{value:z.1f}"
    return f"{value:z.2f}" if abs(value) >= 10 else f"{value:z.3f}"


def format_p_value(p_value: float) -> str:
    """Return `p_value` with at least two significant digits, so that it never rounds to zero."""
    return f"{p_value:.3f}" if p_value >= 0.01 else f"{p_value:.2g}"


def format_interval(lower: float, upper: float) -> str:
    """Return the confidence interval from `lower` to `upper`, which may be wrapped."""
    lower_text, upper_text = format_cell("", lower), format_cell("", upper)
    if isinstance(lower, CappedValue):
        return lower_text
    return f"{lower_text} to {upper_text}"


def format_range(values: Sequence[float], format_spec: str) -> str:
    """Return "min to max" of `values` in `format_spec`, or one number if both texts are equal."""
    lowest, highest = format(min(values), format_spec), format(max(values), format_spec)
    return lowest if lowest == highest else f"{lowest} to {highest}"
