"""The data model of a chart. The page draws it with Plotly, and the export with matplotlib."""

from collections.abc import Iterable
from math import floor, isfinite, log10
from typing import Literal

from msgspec import Struct, structs

type Style = Literal["line", "curve", "dots", "rings", "span", "guide"]

_MAX_TICK_COUNT = 6


class Axis(Struct, omit_defaults=True):
    """An axis.

    Attributes:
        labels: If set, it is categorical: a value is an index, and a y axis runs down.
        ceiling: The largest value that its metric can measure.
        ticks: Positions and their labels. `Chart` sets them if a value is above `ceiling`.
    """

    title: str = ""
    labels: list[str] = []
    percent: bool = False
    log: bool = False
    ceiling: float | None = None
    ticks: list[tuple[float, str]] = []


class Series(Struct, omit_defaults=True):
    """A sequence of points, in which None is a missing coordinate.

    Attributes:
        style: A `line` has markers and a `curve` has none. A `span` is grey, a `guide` dashed.
        row: The index of a ranked row. The series is then drawn while that row is selected, and
            in the row's colour.
    """

    name: str
    x: list[float | None]
    y: list[float | None]
    style: Style
    row: int | None = None


class Chart(Struct, omit_defaults=True):
    """A chart. Those with the same `title` are alternatives, which a menu lists by `variant`.

    With `show_unselected`, the series of unselected rows are drawn too, in grey.
    """

    title: str
    caption: str
    x: Axis
    y: Axis
    series: list[Series]
    variant: str = ""
    show_unselected: bool = False
    show_legend: bool = True

    def __post_init__(self) -> None:
        self.x = _apply_ceiling(self.x, [series.x for series in self.series])
        self.y = _apply_ceiling(self.y, [series.y for series in self.series])

    @property
    def is_empty(self) -> bool:
        """Whether no series other than a guide has a complete point."""
        return all(
            None in point
            for series in self.series
            if series.style != "guide"
            for point in zip(series.x, series.y, strict=True)
        )


def make_series(
    name: str, x: Iterable[float], y: Iterable[float], style: Style, row: int | None = None
) -> Series:
    """Return a `Series` of `name`, `style` and `row`, with `x` and `y` rounded to 5 digits."""
    return Series(name, _round_coordinates(x), _round_coordinates(y), style, row)


def _apply_ceiling(axis: Axis, coordinate_lists: list[list[float | None]]) -> Axis:
    """Move the coordinates above `axis.ceiling` to one tick, "> ceiling", and return the new axis.

    Such a value is a placeholder that the metric did not measure, so no number may label it.
    """
    ceiling = axis.ceiling
    values = [value for values in coordinate_lists for value in values if value is not None]
    if ceiling is None or max(values, default=ceiling) <= ceiling:
        return axis
    lowest = min(*values, ceiling)
    min_step = (ceiling - lowest) / _MAX_TICK_COUNT or 1
    steps = (mantissa * 10.0 ** floor(log10(min_step)) for mantissa in (1, 2, 5, 10))
    step = next(step for step in steps if step >= min_step)
    overflow = ceiling + step
    for coordinates in coordinate_lists:
        coordinates[:] = [
            overflow if value is not None and value > ceiling else value for value in coordinates
        ]
    positions = [index * step for index in range(floor(lowest / step), floor(ceiling / step) + 1)]
    ticks = [(position, f"{position:zg}") for position in positions]
    return structs.replace(axis, ticks=[*ticks, (overflow, f"> {ceiling:g}")])


def _round_coordinates(values: Iterable[float]) -> list[float | None]:
    return [float(f"{value:.5g}") if isfinite(value) else None for value in values]
