"""The tables that `report.html` has in addition to those of `leaderboard.md`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import isnan, nan
from typing import Any

import numpy as np

from bearingbench.evaluation.ranking import RankingEntry, RankingRow, compute_nanmean
from bearingbench.evaluation.significance import MIN_UNITS_FOR_INTERVAL, compute_bootstrap_intervals
from bearingbench.reporting.display import Table, format_interval
from bearingbench.reporting.leaderboard import (
    build_leaderboard_table,
    format_metric_heading,
    get_key_columns,
    list_spread_columns,
    wrap_metric_value,
)
from bearingbench.reporting.overall import compute_fractional_ranks
from bearingbench.reporting.pairwise import PairwiseComparison, format_entry_name
from bearingbench.reporting.ranking_charts import get_means_by_percentile

INTERVAL_COLUMN = "95% interval"
P_VALUE_COLUMN = "p against first"
FINDING_COLUMN = "against first"
_FINDINGS = {1: "behind", 0: "no clear difference", -1: "ahead"}


def build_leaderboard_with_tests(comparison: PairwiseComparison) -> Table:
    """Return the leaderboard of `comparison`, with intervals and tests where the units suffice."""
    info, leaderboard = comparison.info, comparison.leaderboard
    table = build_leaderboard_table(leaderboard, info)
    if not comparison.ranked_rows or comparison.paired_unit_count < MIN_UNITS_FOR_INTERVAL:
        return replace(table, caption=f"{table.caption} Too few units for intervals.")
    test_columns = _build_test_columns(comparison)
    # The ranking metric and its tests follow the key columns, where they need no scrolling.
    metric_index = table.columns.index(format_metric_heading(info, leaderboard.metric))
    metric_stop = metric_index + 1 + len(list_spread_columns(leaderboard))
    start = 1 + len(get_key_columns(info))

    def insert_tests(row: Sequence[Any], test_cells: Sequence[Any]) -> list[Any]:
        other_cells = [*row[start:metric_index], *row[metric_stop:]]
        return [*row[:start], *row[metric_index:metric_stop], *test_cells, *other_cells]

    rows = list(map(insert_tests, table.rows, zip(*test_columns.values(), strict=True)))
    return replace(table, columns=insert_tests(table.columns, list(test_columns)), rows=rows)


def _build_test_columns(comparison: PairwiseComparison) -> dict[str, list[Any]]:
    """Return the cells of each added column, with empty ones for the rows without a rank."""
    unranked_count = len(comparison.leaderboard.rows) - len(comparison.ranked_rows)
    padding = [""] * unranked_count
    wrap_bound = partial(wrap_metric_value, comparison.info, comparison.leaderboard.metric)
    bounds = compute_bootstrap_intervals(comparison.paired_values).T.tolist()
    intervals = [format_interval(wrap_bound(lower), wrap_bound(upper)) for lower, upper in bounds]
    columns: dict[str, list[Any]] = {INTERVAL_COLUMN: [*intervals, *padding]}
    tests = comparison.tests_against_first
    if tests:
        findings = [_FINDINGS[outcome] for outcome in comparison.outcomes[1:]]
        columns[P_VALUE_COLUMN] = [nan, *tests.p_values.values()] + [nan] * unranked_count
        columns[FINDING_COLUMN] = ["", *findings, *padding]
    return columns


def merge_key_columns(table: Table) -> Table:
    """Replace the key columns of `table` by one, "method", which can stay in view on scrolling."""
    if not {"preprocessor", "detector", "rule"} <= set(table.columns):
        return table
    indices = [table.columns.index(name) for name in RankingEntry._fields if name in table.columns]

    def replace_keys(row: Sequence[Any], name: str) -> list[Any]:
        return [
            name if index == indices[0] else cell
            for index, cell in enumerate(row)
            if index not in indices[1:]
        ]

    rows = []
    for row in table.rows:
        preprocessor, detector, rule, *threshold = (row[index] for index in indices)
        entry = RankingEntry(preprocessor, detector, rule, threshold[0] if threshold else "")
        rows.append(replace_keys(row, format_entry_name(entry)))
    return replace(table, columns=replace_keys(table.columns, "method"), rows=rows)


def build_unit_table(comparison: PairwiseComparison, metric: str) -> Table:
    """Return `metric` for each ranked row and unit of `comparison`."""
    values_by_row = comparison.get_unit_values(metric).tolist()
    rows = [
        [name, *(wrap_metric_value(comparison.info, metric, value) for value in values)]
        for name, values in zip(comparison.names, values_by_row, strict=True)
    ]
    heading = format_metric_heading(comparison.info, metric)
    split = comparison.info.settings.format_split(comparison.leaderboard.split, suffix="")
    title = f"{comparison.title}: {heading} by unit, {split}"
    return Table(title, ["method", *comparison.units], rows)


def build_percentile_table(
    comparison: PairwiseComparison, by_percentile: Sequence[PairwiseComparison]
) -> Table | None:
    """Return the main metrics of `comparison` at each percentile, or None if there is only one.

    `by_percentile` holds the same leaderboard at each percentile, in ascending order.
    """
    if len(by_percentile) < 2:
        return None
    columns = ["method"]
    rows: list[list[Any]] = [[name] for name in comparison.names]
    for metric in comparison.main_metrics:
        heading = format_metric_heading(comparison.info, metric)
        columns += [f"{heading} at {other.percentile:g}" for other in by_percentile]
        means_by_row = get_means_by_percentile(comparison, by_percentile, metric)
        for row, means in zip(rows, means_by_row, strict=True):
            row += [wrap_metric_value(comparison.info, metric, mean) for mean in means]
    split = comparison.info.settings.format_split(comparison.leaderboard.split, suffix="")
    title = f"{comparison.title}: percentile sensitivity, {split}"
    return Table(title, columns, rows, "The same fits at each percentile.")


def build_label_sensitivity_table(comparison: PairwiseComparison) -> Table | None:
    """Return the ranks of `comparison` beside those with the unclear stage counted as faulty.

    Return None if the run has no such value. It stores one per cell: the ranking metric at the
    ranking percentile, under the first rule and the first threshold.
    """
    info, metric = comparison.info, comparison.leaderboard.metric
    if metric != info.ranking.metric:
        return None
    first_rules = _find_first_rules(comparison)
    rows = []
    for row in comparison.ranked_rows:
        entry = row.entry
        is_first_rule = entry.rule == first_rules[entry.preprocessor, entry.detector]
        is_first_threshold = entry.threshold in ("", info.threshold_names[0])
        strict_mean = _compute_strict_mean(row)
        if is_first_rule and is_first_threshold and not isnan(strict_mean):
            means = (
                wrap_metric_value(info, metric, mean)
                for mean in (row.get_mean(metric), strict_mean)
            )
            rows.append([format_entry_name(entry), *means])
    if not rows:
        return None

    losses = -comparison.sign * np.array([row[1:] for row in rows]).T.round(12)  # (2, rows)
    ranks, strict_ranks = (np.sort(values).searchsorted(values) + 1.0 for values in losses)
    caption = "The same scores and thresholds, evaluated with the unclear stage counted as faulty."
    if np.ptp(losses, axis=1).all():
        correlation = np.corrcoef(list(map(compute_fractional_ranks, losses.tolist())))[0, 1]
        caption += f" Rank correlation of the two orders: {correlation:z.2f}."
    title = f"{comparison.title}: how far the order depends on the labels"
    return Table(
        title=info.settings.mark_title(title, comparison.leaderboard.split),
        columns=["rank", "method", metric, "unclear as faulty", "rank then"],
        rows=[
            [rank, *row, strict_rank]
            for rank, row, strict_rank in zip(ranks, rows, strict_ranks, strict=True)
        ],
        caption=caption,
    )


def _find_first_rules(comparison: PairwiseComparison) -> dict[tuple[str, str], str]:
    """Return the first rule, in the protocol's order, of each preprocessor and detector."""
    order = {rule: index for index, rule in enumerate(comparison.info.settings.rules)}
    entries = [row.entry for row in comparison.ranked_rows]
    first_rules: dict[tuple[str, str], str] = {}
    for entry in sorted(entries, key=lambda entry: order.get(entry.rule, len(order))):
        first_rules.setdefault((entry.preprocessor, entry.detector), entry.rule)
    return first_rules


def _compute_strict_mean(row: RankingRow) -> float:
    """Return the mean of `unclear_as_faulty` over seeds and then units."""
    values_by_unit: dict[str, list[float]] = {}
    for cell in row.cells:
        values_by_unit.setdefault(cell.unit, []).append(cell.unclear_as_faulty)
    return compute_nanmean(map(compute_nanmean, values_by_unit.values()))
