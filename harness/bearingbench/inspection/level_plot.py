"""The plot of `inspect`: the RMS and label of each record, and the onsets of each bearing."""

import io
import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np

from bearingbench.protocol import CONFOUNDER, FAULTY, HEALTHY, LABELS

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLOURS = ("#0072b2", "#d55e00", "#999999", "#cc79a7")  # in the order of LABELS
_MAX_COLUMNS, _PANELS_PER_IMAGE = 3, 24


@dataclass(frozen=True)
class Panel:
    """One bearing or one labelled set. Arrays have the shape (records,).

    Attributes:
        name: The title.
        numbers: The number of each record, counted from 1.
        rms: The RMS of each record about its mean.
        labels: The label code of each record.
    """

    name: str
    numbers: np.ndarray
    rms: np.ndarray
    labels: np.ndarray

    @property
    def last_healthy(self) -> int | None:
        """The number of the last healthy snapshot."""
        return max(self.numbers[self.labels == HEALTHY].tolist(), default=None)

    @property
    def first_faulty(self) -> int | None:
        """The number of the first faulty snapshot after the healthy ones."""
        is_later = self.numbers > (self.last_healthy or 0)
        return min(self.numbers[is_later & (self.labels == FAULTY)].tolist(), default=None)

    @property
    def interruptions(self) -> Iterator[tuple[int, int]]:
        """The first and last number of each run of non-healthy snapshots in the healthy stage."""
        stage = np.flatnonzero(self.numbers < (self.last_healthy or 0))
        for is_healthy, indices in groupby(stage, lambda index: self.labels[index] == HEALTHY):
            if not is_healthy:
                numbers = self.numbers[list(indices)].tolist()
                yield numbers[0], numbers[-1]


def render_level_plots(panels: list[Panel], run_to_failure: bool) -> Iterator[bytes]:
    """Yield PNG images that together show all `panels`, with their onsets if `run_to_failure`."""
    from matplotlib.figure import Figure

    for start in range(0, len(panels), _PANELS_PER_IMAGE):
        page = panels[start : start + _PANELS_PER_IMAGE]
        column_count = min(len(page), _MAX_COLUMNS)
        row_count = math.ceil(len(page) / _MAX_COLUMNS)
        figure = Figure(figsize=(3 + 4 * column_count, 0.6 + 2.8 * row_count), layout="constrained")
        for number, panel in enumerate(page, start=1):
            _draw_panel(figure.add_subplot(row_count, column_count, number), panel, run_to_failure)
        lines: dict[str, Any] = {}
        for axes in figure.axes:
            handles, labels = axes.get_legend_handles_labels()
            lines |= dict(zip(labels, handles, strict=True))
        figure.legend(lines.values(), lines.keys(), loc="outside upper center", ncols=len(lines))
        figure.supxlabel("snapshot" if run_to_failure else "recording, by label and then in order")
        figure.supylabel("level (RMS about the mean)")
        image = io.BytesIO()
        figure.savefig(image, format="png", dpi=100)
        yield image.getvalue()


def _draw_panel(axes: Axes, panel: Panel, run_to_failure: bool) -> None:
    from matplotlib.ticker import LogLocator, MaxNLocator

    for code, (label, colour) in enumerate(zip(LABELS, _COLOURS, strict=True)):
        mask = panel.labels == code
        if code == CONFOUNDER and not mask.any():
            continue
        size = 7 if len(mask) < 200 else 3
        axes.plot(panel.numbers[mask], panel.rms[mask], ".", ms=size, color=colour, label=label)
    title = panel.name
    onsets = ("healthy to", panel.last_healthy), ("faulty from", panel.first_faulty)
    for (description, number), colour in zip(onsets, _COLOURS, strict=False):
        if run_to_failure and number:
            axes.axvline(number, color=colour, linewidth=1, linestyle="--")
            title += f", {description} {number}"
    axes.set_title(title, fontsize=10, parse_math=False)
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    if panel.rms.max() > 10 * panel.rms.min():
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.minorticks_off()
    else:
        axes.set_ylim(bottom=0, top=1.1 * panel.rms.max())
