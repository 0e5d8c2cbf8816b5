"""Rendering a figure as image files."""

import io
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib
import matplotlib.figure
from matplotlib.text import Text
from matplotlib.ticker import LogFormatter, LogLocator

from bearingbench.api.figure import Figure

_STYLE = {
    "text.parse_math": False,  # a $ in a detector's name is literal text
    "svg.fonttype": "none",
    "svg.hashsalt": "bearingbench",
    "pdf.fonttype": 42,  # publishers reject the default, Type 3
    "figure.constrained_layout.w_pad": 0.1,
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "0.92",
    "legend.frameon": False,
}
_METADATA_WITHOUT_DATE = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


class StyledFigure(matplotlib.figure.Figure):
    """A figure that is saved with the project's font settings, and that a notebook displays."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        """Save the figure. `arguments` and `options` are those of matplotlib's `savefig`."""
        with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


def draw_figure(figure: Figure) -> StyledFigure:
    """Return a matplotlib figure with the content of `figure`. pyplot does not manage it."""
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        canvas = StyledFigure(figure.size, layout="constrained")
        figure.draw(canvas)
        _label_log_axes(canvas)
        canvas.findobj(Text)  # creates the tick labels, which take their style from this context
    return canvas


def render_figure(
    figure: Figure, formats: Sequence[str], min_font_size: float = 0
) -> dict[str, bytes]:
    """Return the file content of `figure` in each of `formats`, such as "svg".

    Text below `min_font_size`, in points, is enlarged to it.
    """
    images = {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # missing glyphs, which the browser's fonts supply
        canvas = draw_figure(figure)
        for text in canvas.findobj(Text):
            text.set_fontsize(max(float(text.get_fontsize()), min_font_size))
        for image_format in formats:
            buffer = io.BytesIO()
            metadata = _METADATA_WITHOUT_DATE.get(image_format)
            canvas.savefig(buffer, format=image_format, dpi=150, metadata=metadata)
            canvas.set_layout_engine("none")  # reuse the layout for the other formats
            images[image_format] = buffer.getvalue()
    return images


def _label_log_axes(canvas: matplotlib.figure.Figure) -> None:
    """Label each log axis of `canvas` with plain numbers, and at 2 and 5 too if it is short.

    The default labels are formulas, which `text.parse_math` would leave as source text.
    """
    for axes in canvas.axes:
        for axis in (axes.xaxis, axes.yaxis):
            if axis.get_scale() != "log":
                continue
            if isinstance(axis.get_major_formatter(), LogFormatter):
                axis.set_major_formatter("{x:,g}")
            axis.set_minor_formatter("")
            lowest, highest = sorted(axis.get_view_interval())
            if isinstance(axis.get_major_locator(), LogLocator) and highest < 300 * lowest:
                axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
