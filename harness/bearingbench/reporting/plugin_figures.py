"""The figures that plugins provide, rendered as image files."""

import base64
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pluggy

from bearingbench.api import hookspecs
from bearingbench.api.figure import Figure
from bearingbench.registry.registry import Registry
from bearingbench.reporting.run import Run
from bearingbench.reporting.training_curves import iterate_training_figures
from bearingbench.store.exhibits import read_training_logs

_MIN_PRINTED_POINTS = 7.1
_PRINTED_INCHES = 700 / 96, 800 / 96  # the largest width and height of an image in print.css


@dataclass(frozen=True)
class RenderedFigure:
    """`images` holds the file by format. After an error it is empty, and `caption` says why."""

    title: str
    caption: str
    images: dict[str, bytes]

    @property
    def data_url(self) -> str:
        return "data:image/svg+xml;base64," + base64.b64encode(self.images["svg"]).decode()


def render_plugin_figures(
    run: Run, registry: Registry, formats: Sequence[str]
) -> Iterator[RenderedFigure]:
    """Yield the figures that the plugins of `registry` provide for `run`, in `formats`.

    The training curves that its detectors reported come first. Each plugin's hook is called
    separately, so that an exception affects no other plugin.
    """
    training_logs = read_training_logs(run.stored)
    for figure in iterate_training_figures(training_logs, run.boards, run.stored.info):
        yield try_render_figure(figure, formats, _compute_min_font_size(figure))
    for hook_impl in registry.hook.bearingbench_figures.get_hookimpls():
        manager = pluggy.PluginManager("bearingbench")
        manager.add_hookspecs(hookspecs)
        manager.register(hook_impl.plugin, hook_impl.plugin_name)
        try:
            for figures in manager.hook.bearingbench_figures(run=run):
                for figure in figures:
                    yield try_render_figure(figure, formats, _compute_min_font_size(figure))
        except (Exception, SystemExit) as error:
            plugin_name = hook_impl.plugin_name.rpartition(":")[0]
            yield _describe_failure(f"Figures of {plugin_name}", error)


def _compute_min_font_size(figure: Figure) -> float:
    """Return the size in points that is `_MIN_PRINTED_POINTS` after `figure` is fitted to paper."""
    ratios = (size / limit for size, limit in zip(figure.size, _PRINTED_INCHES, strict=True))
    return _MIN_PRINTED_POINTS * max(1, *ratios)


def try_render_figure(
    figure: Figure, formats: Sequence[str], min_font_size: float = 0
) -> RenderedFigure:
    """Return `figure` in `formats`, with no text below `min_font_size`, or its drawing error."""
    from bearingbench.reporting.drawing import render_figure

    try:
        images = render_figure(figure, formats, min_font_size)
        return RenderedFigure(figure.title, figure.caption, images)
    except (Exception, SystemExit) as error:
        return _describe_failure(figure.title, error)


def _describe_failure(title: str, error: BaseException) -> RenderedFigure:
    return RenderedFigure(title, f"Could not be drawn: {type(error).__name__}: {error}", {})
