"""The charts of a leaderboard's metric values."""

from collections.abc import Iterator, Mapping, Sequence
from math import nan

from bearingbench.evaluation.ranking import RankingRow
from bearingbench.reporting import critical_differences
from bearingbench.reporting.chart import Axis, Chart, Series, Style, make_series
from bearingbench.reporting.leaderboard import (
    compute_costs,
    format_metric_heading,
    get_grid_point,
    get_metric_info,
)
from bearingbench.reporting.pairwise import PairwiseComparison, format_entry_name
from bearingbench.store.info import RunInfo

_MAX_ROWS = 10
_MIN_LOG_AXIS_RATIO = 30

# By line name: the value of the parameter that varies, and the row that has it.
type _GridLines = dict[str, list[tuple[object, RankingRow]]]


def build_metric_axis(comparison: PairwiseComparison, metric: str) -> Axis:
    """Return the axis of `metric`, with the unit that it has in the run of `comparison`."""
    ranking = comparison.info.ranking
    if metric == ranking.false_alarms:
        return Axis(f"false alarms ({metric})", percent=True)
    heading = format_metric_heading(comparison.info, metric)
    title = f"{heading}, dB" if metric == ranking.injected_fault_metric else heading
    metric_info = get_metric_info(comparison.info, metric)
    return Axis(title, percent=metric_info.percent, ceiling=metric_info.ceiling)


def build_top_row_charts(comparison: PairwiseComparison) -> Iterator[Chart]:
    """Yield the values of the top rows of `comparison`, and their critical difference diagram."""
    if len(comparison.ranked_rows) < 2 or comparison.paired_unit_count < 2:
        return
    yield _build_range_chart(comparison)
    if comparison.groups:
        yield _build_critical_difference_chart(comparison)


def _build_range_chart(comparison: PairwiseComparison) -> Chart:
    indices, metric = comparison.get_top_indices(_MAX_ROWS), comparison.leaderboard.metric
    series = []
    means_by_marker: dict[tuple[str, Style], dict[int, float]] = {}
    for y, index in enumerate(indices):
        values = comparison.paired_values[index]
        series.append(make_series("", [values.min(), values.max()], [y, y], "span"))
        means = means_by_marker.setdefault(_get_marker(comparison, index), {})
        means[y] = comparison.ranked_rows[index].get_mean(metric)
    for (name, style), means in means_by_marker.items():
        series.append(make_series(name, means.values(), means.keys(), style))
    noun = comparison.unit_noun
    return Chart(
        title="The leaders",
        caption=f"Each marker is a mean, and its line runs from the lowest {noun} to the highest.",
        x=build_metric_axis(comparison, metric),
        y=Axis(labels=[comparison.names[index] for index in indices]),
        series=series,
    )


def _get_marker(comparison: PairwiseComparison, index: int) -> tuple[str, Style]:
    """Return the legend entry and the style that show a row's test against the first."""
    if not comparison.tests_against_first:
        return "mean, untested", "dots"
    if index == 0:
        return "first", "dots"
    if comparison.outcomes[index] > 0:
        return "behind the first, by the tests", "rings"
    if comparison.outcomes[index] < 0:
        return "ahead, by the tests", "dots"
    return "cannot be told from the first", "dots"


def _build_critical_difference_chart(comparison: PairwiseComparison) -> Chart:
    indices = sorted({index for group in comparison.groups for index in group})
    labels = [str(number) for number in range(1, len(comparison.groups) + 1)]
    return Chart(
        title=critical_differences.TITLE,
        caption=(
            "In the leaderboard's order. Detectors with a dot in the same group cannot be told "
            "apart. Two that share no group differ, by paired tests over "
            f"{comparison.paired_unit_count} {comparison.unit_noun}s."
        ),
        x=Axis("group", labels=labels),
        y=Axis(labels=[comparison.names[index] for index in indices]),
        series=[
            make_series(f"group {labels[x]}", [x] * len(group), map(indices.index, group), "line")
            for x, group in enumerate(comparison.groups)
        ],
        show_legend=False,
    )


def build_false_alarm_chart(comparison: PairwiseComparison) -> Chart:
    """Return the false alarm rate of each ranked row in each unit of `comparison`."""
    metric, unit_count = comparison.info.ranking.false_alarms, len(comparison.units)
    nominal_rates = [comparison.nominal_rate] * 2
    series = [make_series("nominal", nominal_rates, [-0.5, unit_count - 0.5], "guide")]
    for index, rates in enumerate(comparison.get_unit_values(metric).tolist()):
        series.append(make_series(comparison.names[index], rates, range(unit_count), "dots", index))
    return Chart(
        title=f"False alarms by {comparison.unit_noun}",
        caption=(
            f"The fraction of healthy {comparison.info.settings.decision}s that alarm. Nominal is "
            "the percentile's target."
        ),
        x=build_metric_axis(comparison, metric),
        y=Axis(labels=comparison.units),
        series=series,
    )


def build_leakage_gap_charts(
    leak_free: PairwiseComparison, leaky: PairwiseComparison
) -> Iterator[Chart]:
    """Yield each main metric for the top rows of the splits `leak_free` and `leaky`."""
    leaky_rows = {row.entry: row for row in leaky.ranked_rows}
    top_indices = leak_free.get_top_indices(_MAX_ROWS // 2)
    top_entries = {leak_free.ranked_rows[index].entry for index in top_indices}
    top_entries |= {row.entry for row in leaky.ranked_rows[: _MAX_ROWS // 2]}
    top_entries &= leaky_rows.keys()
    rows = [row for row in leak_free.ranked_rows if row.entry in top_entries]
    leaky_split, leak_free_split = leaky.leaderboard.split, leak_free.leaderboard.split
    for metric in leak_free.main_metrics:
        leaky_means = [leaky_rows[row.entry].get_mean(metric) for row in rows]
        leak_free_means = [row.get_mean(metric) for row in rows]
        pairs = zip(leaky_means, leak_free_means, strict=True)
        yield Chart(
            title=f"Leakage gap: {leaky_split}",
            caption=(
                f"The leaders under {leaky_split}, which leaks, and under {leak_free_split}. "
                "Besides leakage, the gap includes drift and the different size of the training "
                "set."
            ),
            x=build_metric_axis(leak_free, metric),
            y=Axis(labels=[format_entry_name(row.entry) for row in rows]),
            series=[
                *(make_series("", pair, [y, y], "span") for y, pair in enumerate(pairs)),
                make_series(leak_free_split, leak_free_means, range(len(rows)), "dots"),
                make_series(leaky_split, leaky_means, range(len(rows)), "rings"),
            ],
            variant=metric,
        )


def build_percentile_charts(
    comparison: PairwiseComparison, by_percentile: Sequence[PairwiseComparison]
) -> Iterator[Chart]:
    """Yield each main metric of `comparison` against the percentile, if the run has several.

    `by_percentile` holds the same leaderboard at each percentile, in ascending order.
    """
    if len(by_percentile) < 2:
        return
    percentiles = [other.percentile for other in by_percentile]
    for metric in comparison.main_metrics:
        series = [
            make_series(comparison.names[index], percentiles, means, "line", index)
            for index, means in enumerate(
                get_means_by_percentile(comparison, by_percentile, metric)
            )
        ]
        if metric == comparison.info.ranking.false_alarms:
            nominal_rates = [other.nominal_rate for other in by_percentile]
            series.append(make_series("nominal", percentiles, nominal_rates, "guide"))
        yield Chart(
            title="Percentile sensitivity",
            caption="The same fits, with the threshold set at each percentile of calibration.",
            x=Axis("percentile"),
            y=build_metric_axis(comparison, metric),
            series=series,
            variant=metric,
        )


def get_means_by_percentile(
    comparison: PairwiseComparison, by_percentile: Sequence[PairwiseComparison], metric: str
) -> list[list[float]]:
    """Return the means of `metric`, shape (ranked rows of `comparison`, `by_percentile`)."""
    columns = [
        {row.entry: row.get_mean(metric) for row in other.ranked_rows} for other in by_percentile
    ]
    return [[means.get(row.entry, nan) for means in columns] for row in comparison.ranked_rows]


def build_cost_chart(comparison: PairwiseComparison) -> Chart:
    """Return the ranking metric of each row of `comparison` against its run time."""
    metric, series = comparison.leaderboard.metric, []
    for index, row in enumerate(comparison.ranked_rows):
        costs = compute_costs(row)
        seconds = costs.fit_seconds + 1000 * costs.score_seconds_per_window
        name, mean = comparison.names[index], row.get_mean(metric)
        series.append(make_series(name, [seconds or nan], [mean], "dots", index))
    return Chart(
        title="Quality against cost",
        caption=(
            "Seconds to fit, and to preprocess and score 1,000 windows. Grey markers are the "
            "detectors that are not selected."
        ),
        x=Axis("seconds", log=True),
        y=build_metric_axis(comparison, metric),
        series=series if len(series) > 1 else [],
        show_unselected=True,
    )


def build_grid_charts(
    comparison: PairwiseComparison, rows: Sequence[RankingRow]
) -> Iterator[Chart]:
    """Yield each metric of `comparison` against each grid parameter. `rows` has every point."""
    for (detector, parameter), lines in _group_grid_rows(comparison.info, rows).items():
        values = {str(value): value for line in lines.values() for value, _ in line}
        if len(values) < 2:
            continue
        axis, coordinates = _build_parameter_axis(parameter, values)
        for metric in comparison.info.metrics:
            series: list[Series] = []
            for name, line in lines.items():
                points = [(coordinates[str(value)], row.get_mean(metric)) for value, row in line]
                x, y = zip(*sorted(points), strict=True)
                series.append(make_series(name, x, y, "line"))
            yield Chart(
                title=f"{detector} against {parameter}",
                caption="Each point is a mean on evaluation data, so the best one is optimistic.",
                x=axis,
                y=build_metric_axis(comparison, metric),
                series=series,
                variant=metric,
            )


def _group_grid_rows(
    info: RunInfo, rows: Sequence[RankingRow]
) -> dict[tuple[str, str], _GridLines]:
    """By detector family and parameter, group the rows that differ only in that parameter."""
    groups: dict[tuple[str, str], _GridLines] = {}
    for row in rows:
        chain = row.entry.preprocessor
        family = row.entry._replace(
            preprocessor=info.chains[chain].family if chain in info.chains else chain,
            detector=info.detectors[row.entry.detector].family,
        )
        point = get_grid_point(info, row.entry)
        for parameter, value in point.items():
            fixed = [f"{other} = {point[other]}" for other in point if other != parameter]
            line_name = ", ".join([format_entry_name(family), *fixed])
            lines = groups.setdefault((family.detector, parameter), {})
            lines.setdefault(line_name, []).append((value, row))
    return groups


def _build_parameter_axis(
    parameter: str, values: Mapping[str, object]
) -> tuple[Axis, dict[str, float]]:
    """Return a numeric or categorical axis for `values`, and their coordinates by text."""
    numbers = {
        text: value
        for text, value in values.items()
        if isinstance(value, int | float) and not isinstance(value, bool)
    }
    if len(numbers) < len(values):
        labels = list(values)
        return Axis(parameter, labels), {label: index for index, label in enumerate(labels)}
    is_log = 0 < _MIN_LOG_AXIS_RATIO * min(numbers.values()) < max(numbers.values())
    return Axis(parameter, log=is_log), numbers
