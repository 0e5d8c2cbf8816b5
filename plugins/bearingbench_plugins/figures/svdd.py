"""The figures of the GA-SVDD paper: decision boundaries and trend metrics."""

from collections.abc import Iterator
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

import bearingbench as bb
from bearingbench_plugins.detectors.svdd.kernel import Centre
from bearingbench_plugins.figures.titles import format_dataset_name

_MAX_PANEL_COUNT = 3
_SVDD_PLUGINS = {"ga-svdd", "svdd"}
_TREND_METRICS = {
    "Monotonicity": ("mon1", "mon2"),
    "Correlation with time": ("pearson", "spearman"),
}


@bb.hookimpl
def bearingbench_figures(run: bb.Run) -> Iterator[bb.Figure]:
    """Yield the figures of the `ga-svdd` and `svdd` cells in `run`."""
    yield from _iterate_boundary_figures(run)
    yield from _iterate_trend_figures(run)


def _iterate_boundary_figures(run: bb.Run) -> Iterator[bb.Figure]:
    """Yield, for each dataset, the boundaries in its first unit and split with two features."""
    previews_by_dataset: dict[str, list[dict[str, Any]]] = {}
    for preview in run.exhibits:
        if preview.get("plugin") in _SVDD_PLUGINS and len(preview["features"]) == 2:
            previews_by_dataset.setdefault(preview["dataset"], []).append(preview)
    get_fold = itemgetter("unit", "split")
    for dataset, previews in previews_by_dataset.items():
        unit, split = get_fold(previews[0])
        fold_previews = [preview for preview in previews if get_fold(preview) == (unit, split)]
        yield bb.Figure(
            f"SVDD boundary: {format_dataset_name(run, dataset)}",
            f"Training windows of {unit} under {split}, scaled to their range and darker with "
            "age. The line is the boundary; stars make up the centre. Faulty windows within the "
            "plotted range are red.",
            partial(_plot_boundaries, fold_previews[:_MAX_PANEL_COUNT]),
        )


def _iterate_trend_figures(run: bb.Run) -> Iterator[bb.Figure]:
    """Yield the paper's Figures 4 to 7, if `run` has both detectors and the trend metrics."""
    plugin_by_detector = {
        name: detector["plugin"]
        for name, detector in run.info["detectors"].items()
        if detector["plugin"] in _SVDD_PLUGINS
    }
    if set(plugin_by_detector.values()) != _SVDD_PLUGINS:
        return
    for title, metrics in _TREND_METRICS.items():
        if not set(metrics) <= set(run.info["metrics"]):
            continue
        results = run.by_unit[list(metrics)].reset_index().dropna(subset=list(metrics))
        results = results[results["detector"].isin(plugin_by_detector)]
        for (dataset, split), table in results.groupby(["dataset", "split"], sort=False):
            yield bb.Figure(
                f"{title}: {format_dataset_name(run, dataset)}, {split} split",
                "How steadily each detector's smoothed score rises over the healthy stage, as a "
                "mean over seeds. Higher is better. No test is made.",
                partial(_plot_trend_metrics, table, metrics),
                (10, 5),
            )


def _plot_trend_metrics(table: Any, metrics: tuple[str, ...], figure: Any) -> None:
    panels = figure.subplots(len(metrics), sharex=True)
    units = list(table["unit"].unique())
    pipelines = table.groupby(["preprocessor", "detector"], sort=False)
    bar_width = 0.8 / len(pipelines)
    for index, ((preprocessor, detector), rows) in enumerate(pipelines):
        # A trend depends on no threshold or rule, so the first row of a unit is sufficient.
        values = rows.drop_duplicates("unit").set_index("unit").reindex(units)
        x = np.arange(len(units)) - 0.4 + (index + 0.5) * bar_width
        for axes, metric in zip(panels, metrics, strict=True):
            axes.bar(x, values[metric], bar_width, label=f"{detector} on {preprocessor}")
            axes.set_ylabel(metric)
    panels[-1].set_xticks(range(len(units)), units, rotation=45, ha="right")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)


def _plot_boundaries(previews: list[dict[str, Any]], figure: Any) -> None:
    grid = np.linspace(-1.5, 2.5, 120)
    grid_points = np.stack(np.meshgrid(grid, grid), axis=-1).reshape(-1, 2)
    panels = figure.subplots(1, len(previews), squeeze=False)[0]
    for axes, preview in zip(panels, previews, strict=True):
        points, weights, sigma = preview["centre"]
        centre = Centre(np.array(points), np.array(weights), sigma)
        healthy = np.array(preview["healthy"])
        axes.scatter(*healthy.T, s=6, c=np.linspace(0.3, 1, len(healthy)), cmap="Greens", vmin=0)
        if preview.get("faulty"):
            axes.scatter(*np.array(preview["faulty"]).T, s=6, color="#c0392b")
        axes.scatter(*centre.points.T, s=20 + 150 * centre.weights, marker="*", color="black")
        distances = centre.compute_distances(grid_points).reshape(len(grid), -1)
        axes.contour(grid, grid, distances, [preview["boundary"]], colors="black", linewidths=1)
        x_feature, y_feature = preview["features"]
        axes.set(title=preview["detector"], xlabel=x_feature, ylabel=y_feature, aspect="equal")
        axes.set(xlim=grid[[0, -1]], ylim=grid[[0, -1]])
