"""The tables of `leaderboard.md`."""

from collections.abc import Sequence
from math import isnan, nan
from typing import Any, NamedTuple

from bearingbench.evaluation.ranking import (
    RankingEntry,
    RankingRow,
    RankingTable,
    Spread,
    compute_nanmean,
)
from bearingbench.reporting.display import (
    CappedValue,
    Table,
    format_range,
    wrap_difference,
    wrap_value,
)
from bearingbench.reporting.notes import build_leaderboard_notes
from bearingbench.store.info import MetricInfo, RunInfo
from bearingbench.store.rows import CellRow, ResultRow
from bearingbench.store.stored_run import StoredRun
from bearingbench.store.text import format_count, format_ordinal

SPREAD_COLUMNS = ("SD units", "SD seeds")
_MAX_FAILURE_ROWS = 30
_MAX_MESSAGE_LENGTH = 300
_FAILURE_COLUMNS = "dataset split preprocessor detector status stage cells unit cause".split()
_RESERVED_COLUMNS = {
    *"dataset split rank units used_faults ranked_by".split(),
    *RankingEntry._fields,
    *Spread._fields,
}


class Costs(NamedTuple):
    """The mean times and the highest peak memory of a row's cells."""

    fit_seconds: float
    score_seconds_per_window: float
    peak_memory_mb: float


def format_dataset_title(info: RunInfo, dataset: str) -> str:
    """Return the name `dataset`, with the caveats that `info` records for it."""
    caveats = []
    if info.datasets[dataset].simulated:
        caveats.append("simulated")
    if info.datasets[dataset].labels_from_rule:
        caveats.append("labels from the onset rule")
    return f"{dataset} ({', '.join(caveats)})" if caveats else dataset


def get_metric_info(info: RunInfo, column: str) -> MetricInfo:
    """Return the entry of `info.metrics` for a `column` such as "fpr" or "recall: outer"."""
    return info.metrics.get(column) or info.metrics[column.partition(": ")[0]]


def wrap_metric_value(info: RunInfo, column: str, value: float) -> float:
    """Return `value` for a table cell of the metric `column` of `info`: capped, or a percentage."""
    return wrap_value(value, get_metric_info(info, column))


def format_metric_heading(info: RunInfo, column: str) -> str:
    """Return `column`, marked if `info` says that its metric uses perturbations."""
    return f"{column} (injected)" if get_metric_info(info, column).uses_perturbations else column


def get_key_columns(info: RunInfo) -> tuple[str, ...]:
    """Return the columns that identify a row: without the threshold if `info` has the default."""
    has_default_threshold = info.threshold_names == ["percentile"]
    return RankingEntry._fields[:3] if has_default_threshold else RankingEntry._fields


def get_grid_point(info: RunInfo, entry: RankingEntry) -> dict[str, Any]:
    """Return the grid parameters that `info` has for the preprocessors and detector of `entry`.

    A parameter whose name collides with another column gets the prefix "grid: ".
    """
    chain = info.chains.get(entry.preprocessor)
    point = (chain.point if chain else {}) | info.detectors[entry.detector].point
    return {
        f"grid: {name}" if name in _RESERVED_COLUMNS or name in info.metrics else name: value
        for name, value in point.items()
    }


def compute_costs(row: RankingRow) -> Costs:
    """Return the time and memory that the cells of `row` took."""
    return Costs(
        compute_nanmean(cell.fit_seconds for cell in row.cells),
        compute_nanmean(cell.score_seconds_per_window for cell in row.cells),
        max((cell.peak_memory_mb for cell in row.cells), default=nan),
    )


def list_spread_columns(leaderboard: RankingTable) -> tuple[str, ...]:
    """Return `SPREAD_COLUMNS` if a row of `leaderboard` ran with several seeds, else none."""
    has_seeds = any(len({cell.seed for cell in row.cells}) > 1 for row in leaderboard.rows)
    return SPREAD_COLUMNS if has_seeds else ()


def compute_spread_cells(row: RankingRow, column: str, info: RunInfo) -> list[float]:
    """Return the `Spread` of `column` in `row` for table cells, formatted as `info` requires."""
    metric = get_metric_info(info, column)
    if isinstance(wrap_value(row.get_mean(column), metric), CappedValue):
        return [nan, nan]
    return [wrap_difference(deviation, metric) for deviation in row.compute_spread(column)]


def list_metric_headings(
    leaderboard: RankingTable, info: RunInfo, metrics: Sequence[str]
) -> list[str]:
    """Return the headings of `metrics`, with any spread columns after the ranking metric."""
    headings = []
    for name in metrics:
        headings.append(format_metric_heading(info, name))
        if name == leaderboard.metric:
            headings += list_spread_columns(leaderboard)
    return headings


def list_metric_cells(
    leaderboard: RankingTable, info: RunInfo, metrics: Sequence[str], rows: Sequence[RankingRow]
) -> list[list[float]]:
    """Return the values under `list_metric_headings` for each of `rows` of `leaderboard`."""
    has_spread = bool(list_spread_columns(leaderboard))
    cells_by_row = []
    for row in rows:
        cells = []
        for name in metrics:
            cells.append(wrap_metric_value(info, name, row.get_mean(name)))
            if has_spread and name == leaderboard.metric:
                cells += compute_spread_cells(row, name, info)
        cells_by_row.append(cells)
    return cells_by_row


def build_leaderboard_table(leaderboard: RankingTable, info: RunInfo) -> Table:
    """Return `leaderboard` with its caption and notes. `info` describes its run."""
    rows = leaderboard.rows
    metrics = [name for name in leaderboard.columns if any(row.get_values(name) for row in rows)]
    points = [get_grid_point(info, row.entry) for row in rows]
    parameters = list(dict.fromkeys(name for point in points for name in point))
    key_columns = get_key_columns(info)
    table_rows = []
    metric_cells = list_metric_cells(leaderboard, info, metrics, rows)
    for row, point, cells in zip(rows, points, metric_cells, strict=True):
        marked_entry = row.entry._replace(detector=mark_detector(row, info))
        costs = compute_costs(row)
        table_rows.append(
            [
                float(row.rank),
                *marked_entry[: len(key_columns)],
                *(str(point.get(name, "")) for name in parameters),
                *cells,
                f"{len(row.by_unit)}/{len(leaderboard.units)}",
                costs.fit_seconds,
                costs.score_seconds_per_window * 1e6,
                costs.peak_memory_mb,
            ]
        )
    headings = list_metric_headings(leaderboard, info, metrics)
    cost_columns = "fit s", "µs/window", "peak MB"
    dataset_title = format_dataset_title(info, leaderboard.dataset)
    split = info.settings.get_split(leaderboard.split)
    # The order in time of a plugin's roles is verified, but that does not exclude every leak.
    leak_free = "" if split.is_plugin else ", leak-free"
    leakage = leak_free if split.is_time_ordered else ", leaky"
    return Table(
        title=f"{dataset_title}: {info.settings.format_split(split.name)}{leakage}",
        columns=["rank", *key_columns, *parameters, *headings, "units", *cost_columns],
        rows=table_rows,
        caption=_format_caption(leaderboard, info),
        notes=build_leaderboard_notes(leaderboard, info),
    )


def mark_detector(row: RankingRow, info: RunInfo) -> str:
    """Return the detector of `row` with the footnote marks that `notes.py` explains for `info`."""
    name = row.entry.detector
    if any(cell.used_faults for cell in row.cells):
        name += " †"
    if info.detectors[row.entry.detector].altered:
        name += " ‡"
    if row.has_own_threshold:
        name += " §"
    return name


def _format_caption(leaderboard: RankingTable, info: RunInfo) -> str:
    detectors = (info.detectors[row.entry.detector] for row in leaderboard.rows)
    seed_counts = (len(detector.seeds or info.settings.seeds) for detector in detectors)
    seed_count = max(seed_counts, default=len(info.settings.seeds))
    healthy_counts = format_range([unit.healthy for unit in leaderboard.units], ",")
    faulty_counts = format_range([unit.faulty for unit in leaderboard.units], ",")
    confounder_counts = [unit.confounder for unit in leaderboard.units]
    confounders = ""
    if any(confounder_counts):
        confounders = f", and apart from those {format_range(confounder_counts, ',')} confounders"
    spread = ""
    if list_spread_columns(leaderboard):
        spread = " SD is the ranking metric's standard deviation, over units and over seeds."
    return (
        f"Ranked by {format_metric_heading(info, leaderboard.metric)} at the "
        f"{format_ordinal(info.ranking.percentile)} percentile; means over "
        f"{format_count(seed_count, 'seed')}, then {format_count(len(leaderboard.units), 'unit')}. "
        f"Evaluated per unit: {healthy_counts} healthy and {faulty_counts} faulty "
        f"{info.settings.decision}s{confounders}.{spread}"
    )


def build_leakage_gap_tables(leaderboards: Sequence[RankingTable], info: RunInfo) -> list[Table]:
    """Compare each leaky split with the first leak-free one.

    Args:
        leaderboards: Those of one dataset.
        info: The description of their run.
    """
    leak_free: list[RankingTable] = []
    leaky: list[RankingTable] = []
    for leaderboard in leaderboards:
        group = leak_free if info.settings.is_leak_free(leaderboard.split) else leaky
        group.append(leaderboard)
    if not leak_free:
        return []
    tables = (_build_leakage_gap_table(leak_free[0], other, info) for other in leaky)
    return [table for table in tables if table.rows]


def _build_leakage_gap_table(leak_free: RankingTable, leaky: RankingTable, info: RunInfo) -> Table:
    metrics = list(dict.fromkeys([leak_free.metric, info.ranking.false_alarms]))
    leaky_rows = {row.entry: row for row in leaky.rows if not isnan(row.rank)}
    key_columns = get_key_columns(info)
    table_rows = []
    for row in leak_free.rows:
        if row.entry not in leaky_rows or isnan(row.rank):
            continue
        means = [
            wrap_metric_value(info, metric, split_row.get_mean(metric))
            for metric in metrics
            for split_row in (leaky_rows[row.entry], row)
        ]
        gap = wrap_difference(means[0] - means[1], info.metrics[leak_free.metric])
        is_measured = not any(isinstance(mean, CappedValue) for mean in means[:2])
        table_rows.append([*row.entry[: len(key_columns)], *means, gap if is_measured else nan])
    metric_columns = [
        f"{format_metric_heading(info, metric)}, {split}"
        for metric in metrics
        for split in (leaky.split, leak_free.split)
    ]
    notes = []
    omitted = [row.entry.detector for row in leak_free.rows if row.entry not in leaky_rows]
    if omitted and leak_free.tuned_on:
        notes.append(
            f"Omitted, with no rank or another configuration selected under {leaky.split}: "
            f"{', '.join(dict.fromkeys(omitted))}."
        )
    dataset_title = format_dataset_title(info, leak_free.dataset)
    split_names = [info.settings.format_split(table.split, "") for table in (leaky, leak_free)]
    return Table(
        title=f"{dataset_title}: leakage gap, {' against '.join(split_names)}",
        columns=[*key_columns, *metric_columns, "gap"],
        rows=table_rows,
        caption=(
            f"The gap is {metrics[0]} under {leaky.split} minus that under {leak_free.split}. "
            "Besides leakage, it includes healthy drift and the different size of the training set."
        ),
        notes=notes,
    )


def build_failure_table(
    stored: StoredRun, max_rows: int | None = _MAX_FAILURE_ROWS
) -> Table | None:
    """Return a row for each kind of failure in `stored`, up to `max_rows`, or None if none."""
    failures: list[tuple[CellRow | ResultRow, str]] = [
        (cell, cell.stage) for cell in stored.cells if cell.status not in ("ok", "skipped")
    ]
    failures += [
        (result, f"metric {result.metric}")
        for result in stored.results
        if result.status != "ok" and result.rule
    ]
    messages_by_kind: dict[tuple[str, ...], dict[tuple[str, int], str]] = {}
    for row, stage in failures:
        kind = row.dataset, row.split, row.preprocessor, row.detector, row.status, stage
        messages = messages_by_kind.setdefault(kind, {})
        messages.setdefault((row.unit, row.seed), row.message[:_MAX_MESSAGE_LENGTH])
    table_rows = []
    for key, messages in messages_by_kind.items():
        unit, seed = min(messages)
        table_rows.append([*key, len(messages), unit, messages[unit, seed]])
    if not table_rows:
        return None
    caption = (
        "The first unit and cause of each kind. cells.csv lists all; cells.log has tracebacks."
    )
    return Table("Failed cells", _FAILURE_COLUMNS, table_rows[:max_rows], caption)
