"""The figures of the training curves, for the report, the export and `Run`."""

from collections.abc import Iterator, Sequence
from functools import partial
from math import ceil
from typing import Any

import numpy as np

from bearingbench.api.figure import Figure
from bearingbench.evaluation.ranking import RankingEntry, RankingTable
from bearingbench.reporting.leaderboard import format_dataset_title
from bearingbench.reporting.networks import format_count_range
from bearingbench.reporting.overall import get_main_leaderboard
from bearingbench.reporting.pairwise import format_entry_name
from bearingbench.reporting.timelines import should_use_log_scale
from bearingbench.store.exhibits import StoredTrainingLog
from bearingbench.store.info import RunInfo

_PANEL_COLUMNS = 3
_MAX_REPORT_PANELS = 12

# The logs of one pipeline, by unit and seed.
type _Panel = list[StoredTrainingLog]


def group_training_logs(logs: Sequence[StoredTrainingLog], table: RankingTable) -> list[_Panel]:
    """Return the `logs` that have curves, for each pipeline of `table` in its units, in order."""
    panels: dict[tuple[str, str], _Panel] = {
        (row.entry.preprocessor, row.entry.detector): [] for row in table.rows
    }
    units = {(unit.dataset, unit.unit, unit.split) for unit in table.units}
    for log in logs:
        panel = panels.get((log.preprocessor, log.detector))
        if panel is not None and log.curves and (log.dataset, log.unit, log.split) in units:
            panel.append(log)
    return list(filter(None, panels.values()))


def build_training_figure(panels: list[_Panel], info: RunInfo) -> Figure:
    """Return the figure of `panels`, which belong to one dataset and split of the run `info`."""
    dataset = format_dataset_title(info, panels[0][0].dataset)
    split = info.settings.format_split(panels[0][0].split)
    row_count, column_count = ceil(len(panels) / _PANEL_COLUMNS), min(len(panels), _PANEL_COLUMNS)
    return Figure(
        f"Training curves: {dataset}",
        f"A line for each unit and seed under the {split}. Each detector has its own loss, so the "
        "values of different panels are not comparable.",
        partial(_draw_panels, panels, (row_count, column_count), f"{dataset}, {split}"),
        (1.5 + 2.8 * column_count, 0.6 + 2.4 * row_count),
    )


def iterate_training_figures(
    logs: Sequence[StoredTrainingLog], tables: list[RankingTable], info: RunInfo
) -> Iterator[Figure]:
    """Yield the `logs` of the best pipelines in each dataset's main one of `tables`."""
    for dataset in dict.fromkeys(table.dataset for table in tables):
        panels = group_training_logs(logs, get_main_leaderboard(tables, info, dataset))
        if panels:
            yield build_training_figure(panels[:_MAX_REPORT_PANELS], info)


def _draw_panels(panels: list[_Panel], shape: tuple[int, int], title: str, figure: Any) -> None:
    colors: dict[str, str] = {}
    for number, logs in enumerate(panels, start=1):
        axes = figure.add_subplot(*shape, number)
        curves = [curve for log in logs for curve in log.curves]
        style = {"linewidth": 1, "alpha": 1 if len(logs) == 1 else 0.5}
        for curve in curves:
            color = colors.setdefault(curve.name, f"C{len(colors)}")
            marker = "o" if len(curve.values) == 1 else ""
            losses = np.array(curve.values, float)
            axes.plot(curve.positions, losses, marker=marker, c=color, label=curve.name, **style)
        losses = np.concatenate([line.get_ydata() for line in axes.lines])
        is_log = should_use_log_scale(losses[np.isfinite(losses)])
        axis_names = dict.fromkeys(curve.axis for curve in curves)
        axes.set(xlabel=" or ".join(axis_names), ylabel="loss", title=_format_panel_title(logs))
        axes.set_yscale("log" if is_log else "linear")
        axes.locator_params(axis="x", integer=True, nbins=5)
    lines = {line.get_label(): line for axes in figure.axes for line in axes.lines}
    figure.legend(lines.values(), lines.keys(), loc="outside lower center", ncols=4)
    figure.suptitle(title, fontsize=9)


def _format_panel_title(logs: _Panel) -> str:
    name = format_entry_name(RankingEntry(logs[0].preprocessor, logs[0].detector, "", ""))
    counts = {log.parameter_count for log in logs if log.parameter_count is not None}
    return f"{name}\n{format_count_range(counts)} parameters" if counts else name
