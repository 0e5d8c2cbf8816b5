"""The critical difference diagram (Demšar, JMLR 2006), with groups from Wilcoxon's tests."""

from functools import partial
from math import ceil
from typing import Any

import numpy as np

from bearingbench.api.figure import Figure
from bearingbench.evaluation.significance import compute_mean_ranks
from bearingbench.reporting.leaderboard import format_metric_heading
from bearingbench.reporting.pairwise import PairwiseComparison

TITLE = "Critical difference"
_LINE_INCHES = 0.22
_GROUP_SPACING = 0.6  # in lines


def build_critical_difference_figure(
    comparison: PairwiseComparison, groups: list[list[int]]
) -> Figure:
    """Return the diagram of the rows of `comparison` that are in `groups`, by their row indices."""
    indices = sorted({index for group in groups for index in group})
    losses = -comparison.sign * comparison.paired_values[indices]
    mean_ranks = dict(zip(indices, compute_mean_ranks(losses).tolist(), strict=True))
    names = {index: comparison.names[index] for index in indices}
    bars = sorted(sorted(mean_ranks[index] for index in group) for group in groups if group[1:])
    scope = f"{comparison.paired_unit_count} {comparison.unit_noun}s"
    metric = format_metric_heading(comparison.info, comparison.leaderboard.metric)
    title = f"Mean rank by {metric} over {scope}\n{comparison.scope}"
    line_count = _GROUP_SPACING * len(bars) + ceil(len(indices) / 2)
    return Figure(
        TITLE,
        "Rank 1 is best. A bar joins the detectors, marked by dots, that Wilcoxon's tests with "
        f"Holm's correction cannot tell apart over {scope}.",
        partial(_draw_diagram, mean_ranks, names, bars, title),
        (7, 1.1 + _LINE_INCHES * line_count),
    )


def _draw_diagram(
    mean_ranks: dict[int, float],
    names: dict[int, str],
    bars: list[list[float]],
    title: str,
    figure: Any,
) -> None:
    """The y axis counts lines of text down from the axis of ranks."""
    axes = figure.subplots()
    for number, ranks in enumerate(bars, start=1):
        bar_y = np.full(len(ranks), _GROUP_SPACING * number)
        axes.plot(ranks, bar_y, "o-", color="k", linewidth=2, markersize=5, zorder=3, clip_on=False)
    order = sorted(mean_ranks, key=mean_ranks.__getitem__)
    left_count = ceil(len(order) / 2)
    first_line = _GROUP_SPACING * len(bars) + 1
    sides = (
        (order[:left_count], 0.8, "right", -3),
        (order[left_count:][::-1], len(order) + 0.2, "left", 3),
    )
    for indices, label_x, alignment, offset_points in sides:
        for line, index in enumerate(indices):
            rank, y = mean_ranks[index], first_line + line
            axes.plot([rank, rank, label_x], [0, y, y], color="0.4", linewidth=0.8)
            axes.annotate(
                f"{names[index]} ({rank:.2f})",
                (label_x, y),
                (offset_points, 0),
                textcoords="offset points",
                ha=alignment,
                va="center",
            )
    axes.set(xlim=(0.8, len(order) + 0.2), ylim=(first_line + left_count - 0.5, 0), yticks=[])
    axes.set_xticks(range(1, len(order) + 1))
    axes.xaxis.tick_top()
    axes.spines[["left", "bottom"]].set_visible(False)
    axes.spines["top"].set(visible=True, bounds=(1, len(order)))
    axes.grid(False)
    figure.suptitle(title, fontsize=9)
