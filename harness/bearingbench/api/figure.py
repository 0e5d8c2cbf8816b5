"""A figure for the report."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Figure:
    """A figure for the report.

    Attributes:
        title: Its heading.
        caption: The text below it.
        draw: A function that receives an empty matplotlib figure to draw on.
        size: Width and height, in inches.
    """

    title: str
    caption: str
    draw: Callable[[Any], object]
    size: tuple[float, float] = (9.0, 4.0)
