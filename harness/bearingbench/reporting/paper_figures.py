"""The report's charts as matplotlib figures, for the export and for `Run`."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, count, product
from math import ceil
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.ticker import PercentFormatter

from bearingbench.api.figure import Figure
from bearingbench.protocol import CONFOUNDER, EVALUATION, HEALTHY
from bearingbench.reporting import critical_differences
from bearingbench.reporting.chart import Axis, Chart
from bearingbench.reporting.contents import ReportContents, View
from bearingbench.reporting.leaderboard import format_metric_heading
from bearingbench.reporting.pairwise import PairwiseComparison
from bearingbench.reporting.selection import DEFAULT_ROW_COUNT
from bearingbench.reporting.timelines import (
    ScoreTimeline,
    UnitTimelines,
    iterate_unit_timelines,
    should_use_log_scale,
)

_SCORE_TITLE = "Health indicator over life"
_CHART_COLUMNS = 2
_LINE_STYLES = ("-", "--", "-.", ":")
_MAX_SCORE_COLUMNS = 5
_MAX_HEAT_MAP_ROWS = 50
_MAX_PANELS, _PANEL_COLUMNS = 18, 3
_STYLES: dict[str, dict[str, Any]] = {
    "line": {"marker": "o", "markersize": 4},
    "curve": {},
    "dots": {"marker": "o", "linestyle": ""},
    "rings": {"marker": "o", "linestyle": "", "markerfacecolor": "white"},
    "span": {"color": "0.7", "zorder": 1},
    "guide": {"color": "0.3", "linestyle": "--", "linewidth": 1},
}


class _ScorePanel(NamedTuple):
    title: str
    unit: UnitTimelines
    timeline: ScoreTimeline


def build_paper_figures(view: View, contents: ReportContents) -> Iterator[Figure]:
    """Yield the charts of `view`, its heat map, and the best row's timelines from `contents`."""
    comparison = view.comparison
    if not comparison.ranked_rows:
        return
    selected_rows = comparison.get_top_indices(DEFAULT_ROW_COUNT)
    for chart in chain.from_iterable(view.charts.values()):
        if chart.title == critical_differences.TITLE:
            groups = comparison.groups
            yield critical_differences.build_critical_difference_figure(comparison, groups)
        else:
            yield build_chart_figure(comparison, [chart], selected_rows)
    if len(comparison.units) > 1:
        height = 1.8 + 0.21 * min(len(comparison.ranked_rows), _MAX_HEAT_MAP_ROWS)
        draw = partial(_draw_heat_map, comparison, comparison.scope)
        yield Figure("Detector by unit", "", draw, (10, height))
    if comparison.info.datasets[comparison.leaderboard.dataset].run_to_failure:
        yield from _build_timeline_figures(comparison, contents)


def build_chart_figure(
    comparison: PairwiseComparison, charts: list[Chart], selected_rows: list[int]
) -> Figure:
    """Return a panel for each of `charts`, with the `selected_rows` of `comparison` in colour."""
    chart = charts[0]
    title = f"{chart.title}, {chart.variant}" if chart.variant else chart.title
    height = 1.6 + 0.24 * len(chart.y.labels) if chart.y.labels else 4
    heading, size = f"{title}: {comparison.scope}", (7.0, min(height, 40))
    if len(charts) > 1:
        heading, size = comparison.scope, (9, 1 + 2.6 * ceil(len(charts) / _CHART_COLUMNS))
    return Figure(title, chart.caption, partial(_draw_charts, charts, selected_rows, heading), size)


def build_score_figure(
    comparison: PairwiseComparison,
    units: Sequence[UnitTimelines],
    row_indices: Sequence[int],
    title: str = _SCORE_TITLE,
) -> Figure:
    """Return the figure `title`, with a panel for each of `units` and the `row_indices`.

    The indices count among the ranked rows of `comparison`.
    """
    heading = comparison.scope
    if len(row_indices) == 1:
        heading = f"{comparison.names[row_indices[0]]}: {heading}"
    panels: list[_ScorePanel] = []
    for unit, index in product(units, row_indices):
        timeline = unit.timelines.get(comparison.ranked_rows[index].entry)
        name = f", {comparison.names[index]}" if len(row_indices) > 1 else ""
        if timeline:
            panels.append(_ScorePanel(unit.unit + name, unit, timeline))
    column_count = min(_PANEL_COLUMNS, len(panels))
    if len(units) == 1:  # the panels have the same time axis
        column_count = 1
    elif 1 < len(row_indices) <= _MAX_SCORE_COLUMNS:  # a row for each unit
        column_count = len(row_indices)
    row_count = ceil(len(panels) / column_count)
    draw = partial(
        _draw_timelines, panels, (row_count, column_count), comparison.percentile, heading
    )
    return Figure(title, "", draw, (max(7, 2.5 + 2.5 * column_count), 1 + 1.7 * row_count))


def _build_timeline_figures(
    comparison: PairwiseComparison, contents: ReportContents
) -> Iterator[Figure]:
    leaderboard = comparison.leaderboard
    entries = {(leaderboard.dataset, leaderboard.split): [comparison.ranked_rows[0].entry]}
    units = [
        unit
        for unit in iterate_unit_timelines(contents.run.stored, contents.registry, entries)
        if unit.timelines and unit.unit in comparison.units
    ]
    for start in range(0, len(units), _MAX_PANELS):
        batch = units[start : start + _MAX_PANELS]
        title = _SCORE_TITLE
        if start:
            title += f", from unit {start + 1}"
        yield build_score_figure(comparison, batch, [0], title)


def _draw_charts(charts: list[Chart], selected_rows: list[int], title: str, figure: Any) -> None:
    shape = ceil(len(charts) / _CHART_COLUMNS), min(len(charts), _CHART_COLUMNS)
    lines: dict[str, Any] = {}
    for number, chart in enumerate(charts, start=1):
        axes = figure.add_subplot(*shape, number)
        lines |= _draw_chart(chart, selected_rows, axes)
        if len(charts) > 1:
            axes.set_title(chart.title)
    figure.suptitle(title, fontsize=9)
    if charts[0].show_legend and lines:
        figure.legend(lines.values(), lines.keys(), loc="outside lower center", ncols=2)


def _draw_chart(chart: Chart, selected_rows: list[int], axes: Any) -> dict[str, Any]:
    """Draw `chart` on the matplotlib `axes`, and return the lines of its legend, by name."""
    color_indices = count()
    lines = {}
    for series in chart.series:
        x, y = np.array(series.x, float), np.array(series.y, float)
        style = _STYLES[series.style]
        if series.row in selected_rows:
            index = selected_rows.index(series.row)
            style = style | {"color": f"C{index}", "zorder": 3}
            # Dashes keep equal curves visible, and distinguish the rows in greyscale print.
            style.setdefault("linestyle", _LINE_STYLES[index % len(_LINE_STYLES)])
            if chart.y.labels:  # offset the rows within a category, so that none hides another
                y += 0.6 * (index + 0.5) / len(selected_rows) - 0.3
        elif series.row is not None:
            if chart.show_unselected:
                axes.plot(x, y, **style, color="0.75", markersize=4)
            continue
        elif "color" not in style:
            style = style | {"color": f"C{next(color_indices)}"}
        (line,) = axes.plot(x, y, label=series.name, **style)
        if series.name:
            lines[series.name] = line
    _configure_axis(axes, "x", chart.x)
    _configure_axis(axes, "y", chart.y)
    return lines


def _configure_axis(axes: Any, name: str, axis: Axis) -> None:
    """Apply `axis` to the "x" or "y" axis of the matplotlib `axes`."""
    axes.set(**{f"{name}label": axis.title, f"{name}scale": "log" if axis.log else "linear"})
    target = getattr(axes, f"{name}axis")
    if axis.labels:
        target.set_ticks(range(len(axis.labels)), axis.labels)
        limits = -0.5, len(axis.labels) - 0.5
        axes.set(**{f"{name}lim": limits[::-1] if name == "y" else limits})
        return
    if axis.ticks:
        target.set_ticks(*zip(*axis.ticks, strict=True))
        return
    scale, suffix = (100, "%") if axis.percent else (1, "")
    target.set_major_formatter(lambda value, _: f"{scale * value:zg}{suffix}")
    target.set_minor_formatter("")


def _draw_heat_map(comparison: PairwiseComparison, title: str, figure: Any) -> None:
    metric = comparison.leaderboard.metric
    values = comparison.get_unit_values(metric)[:_MAX_HEAT_MAP_ROWS]
    row_count, unit_count = values.shape
    axes = figure.subplots()
    ceiling, percent = (
        comparison.info.metrics[metric].ceiling,
        comparison.info.metrics[metric].percent,
    )
    colormap = colormaps["Blues_r" if comparison.sign > 0 else "Blues"].with_extremes(over="0.6")
    limits = {}
    if ceiling is not None and (values > ceiling).any():
        limits = {"vmin": min(np.nanmin(values), ceiling - 1), "vmax": ceiling}
    mesh = axes.pcolormesh(values, cmap=colormap, **limits)
    axes.set_xticks(np.arange(unit_count) + 0.5, comparison.units, rotation=60, ha="right")
    axes.set_yticks(np.arange(row_count) + 0.5, comparison.names[:row_count])
    axes.set_title(f"The first {row_count} of {len(comparison.ranked_rows)}: {title}")
    axes.invert_yaxis()
    axes.grid(False)
    label = format_metric_heading(comparison.info, metric)
    if limits:
        label += f"; grey is > {ceiling:g}"
    figure.colorbar(mesh, label=label, aspect=40, format=PercentFormatter(1) if percent else None)


def _draw_timelines(
    panels: list[_ScorePanel], shape: tuple[int, int], percentile: float, title: str, figure: Any
) -> None:
    for number, panel in enumerate(panels, start=1):
        _draw_timeline(panel, percentile, figure.add_subplot(*shape, number))
    lines = {line.get_label(): line for axes in figure.axes for line in axes.lines}
    figure.legend(lines.values(), lines.keys(), loc="outside right center", markerscale=4)
    figure.suptitle(title, fontsize=9)
    figure.supxlabel(panels[0].unit.time_axis.title, fontsize=9)
    figure.supylabel("score", fontsize=9)


def _draw_timeline(panel: _ScorePanel, percentile: float, axes: Any) -> None:
    title, unit, timeline = panel
    windows, is_tested_unit = unit.ground_truth.windows, unit.ground_truth.is_tested_unit
    time, score = unit.time_axis.values, timeline.output.score
    decision = timeline.decisions.get(percentile)
    if decision and len(decision.limits) == 1:  # several indicators have no common limit
        score = decision.statistic[0]
        axes.axhline(decision.limits[0], color="k", ls="--", lw=0.8, label="threshold")
    is_evaluated = windows.role == EVALUATION
    is_alarm = is_evaluated & (decision.alarm if decision else False)
    for label, color, mask in (
        ("trained or calibrated", "0.7", is_tested_unit & ~is_evaluated),
        ("no alarm" if decision else "score", "C0", is_evaluated & ~is_alarm),
        ("alarm", "C1", is_alarm & ~np.isin(windows.label, (HEALTHY, CONFOUNDER))),
        ("false alarm", "C3", is_alarm & (windows.label == HEALTHY)),
        ("alarm on a confounder", "C4", is_alarm & (windows.label == CONFOUNDER)),
    ):
        if mask.any():
            axes.plot(time[mask], score[mask], ".", c=color, ms=2, label=label, rasterized=True)
    for stage, onset in unit.onsets.items():
        line_style = "-" if stage == "faulty" else ":"
        axes.axvline(onset, color="k", ls=line_style, lw=0.8, label=f"{stage} from here")
    is_log = should_use_log_scale(score[is_tested_unit & np.isfinite(score)])
    _configure_axis(axes, "y", Axis(log=is_log))
    axes.set_title(title)
    axes.locator_params(axis="x", nbins=4)
