"""The tables of the reference run: rankings with tests, and injected against real faults."""

from collections.abc import Sequence
from dataclasses import replace
from math import nan

import numpy as np
from ga_svdd_tables import LEARNING_SET
from msgspec import structs
from scipy import stats

import bearingbench as bb
from bearingbench.evaluation import significance
from bearingbench.evaluation.paired import get_paired_values
from bearingbench.evaluation.ranking import (
    RankingRow,
    RankingTable,
    build_ranking_tables,
    compute_nanmean,
)
from bearingbench.reporting import leaderboard
from bearingbench.reporting.display import Table
from bearingbench.reporting.notes import build_dataset_notes
from bearingbench.reporting.overall import build_overall_tables
from bearingbench.reporting.pairwise import PairwiseComparison
from bearingbench.reporting.tables import build_label_sensitivity_table
from bearingbench.store.info import RunInfo
from bearingbench.store.stored_run import StoredRun

DISPLAYED_METRICS = ["fpr", "recall", "auroc", "lead-time", "faintest-fault", "nuisance-alarms"]
SENSITIVITY_METRIC = "faintest-fault"
LEAD_TIME_METRIC = "lead-time"
RESAMPLE_COUNT = 1000


def build_leaderboard(run: bb.Run) -> list[Table]:
    """Return the tables of `leaderboard.md` for `run`: fewer columns, with intervals and tests."""
    info = run.stored.info
    tables = build_overall_tables(run.boards, info)
    for dataset in info.datasets:
        for ranking in run.boards:
            if ranking.dataset == dataset:
                tables.append(_build_tested_table(ranking, info))
        notes = build_dataset_notes(run.stored, dataset)
        if notes:
            tables.append(Table(f"Notes on {dataset}", notes=notes))
    failures = leaderboard.build_failure_table(run.stored)
    return [*tables, failures] if failures else tables


def build_tables(run: bb.Run) -> list[Table]:
    """Return the tables of `tables.md` for `run`."""
    info = run.stored.info
    leak_free = [ranking for ranking in run.boards if info.settings.is_leak_free(ranking.split)]
    forward = [ranking for ranking in leak_free if ranking.split == "forward"]
    tables = [_build_prediction_table(ranking, info) for ranking in leak_free]
    tables += [_build_subset_table(ranking, info) for ranking in forward]
    tables += _build_label_sensitivity_tables(run.stored)
    for dataset in info.datasets:
        rankings = [ranking for ranking in run.boards if ranking.dataset == dataset]
        tables += leaderboard.build_leakage_gap_tables(rankings, info)
    return [table for table in tables if table]


def _build_tested_table(ranking: RankingTable, info: RunInfo) -> Table:
    """Return the table of `ranking` with the displayed metrics, intervals and p-values."""
    table = leaderboard.build_leaderboard_table(ranking, info)
    columns = {name: [row[index] for row in table.rows] for index, name in enumerate(table.columns)}
    metrics = [name for name in [ranking.metric, *DISPLAYED_METRICS] if name in info.metrics]
    headings = [leaderboard.format_metric_heading(info, name) for name in metrics]
    names = ["rank", *leaderboard.get_key_columns(info)]
    insert_index = len(names) + 1  # Directly after the ranking metric.
    names += [heading for heading in dict.fromkeys(headings) if heading in columns]

    test_columns, test_caption = _compute_test_columns(ranking, info, len(table.rows))
    columns |= test_columns
    names[insert_index:insert_index] = test_columns
    rows = [list(row) for row in zip(*(columns[name] for name in names), strict=True)]
    return replace(table, columns=names, rows=rows, caption=f"{table.caption} {test_caption}")


def _compute_test_columns(
    ranking: RankingTable, info: RunInfo, row_count: int
) -> tuple[dict[str, list], str]:
    """Return the interval and p-value columns, padded to `row_count` rows, and their caption."""
    ranked_rows, values, _ = get_paired_values(ranking, info)
    unranked_count = row_count - len(ranked_rows)
    columns: dict[str, list] = {}
    if ranked_rows and values.shape[1] >= significance.MIN_UNITS_FOR_INTERVAL:
        intervals = significance.compute_bootstrap_intervals(values)
        formatted = [_format_interval(low, high) for low, high in intervals.T]
        columns["95% interval"] = formatted + [""] * unranked_count
        interval_caption = "The interval is a bootstrap over units."
    else:
        interval_caption = "There are too few units for intervals."

    tests = significance.compare_with_first(values)
    if tests:
        columns["p against first"] = [nan, *tests.p_values.values(), *[nan] * unranked_count]
        significant_count = sum(tests.is_significant(*pair) for pair in tests.p_values)
        test_caption = (
            f"p is from Wilcoxon's test with Holm's correction: {significant_count} of "
            f"{len(tests.p_values)} other rows differ from the first at the 5% level."
        )
    else:
        min_unit_count = significance.compute_min_unit_count(len(ranked_rows) - 1)
        test_caption = (
            f"Tests against the first row need {min_unit_count} units, so no difference is claimed."
        )
    return columns, f"{interval_caption} {test_caption}"


def _format_interval(low: float, high: float) -> str:
    return f"{low:z.3f} to {high:z.3f}"


def _build_prediction_table(ranking: RankingTable, info: RunInfo) -> Table | None:
    """Return how well each injected-fault metric predicts the pipelines' order by lead time."""
    ranked_rows = get_paired_values(ranking, info).rows
    if len(ranked_rows) < 3:
        return None
    if not all(ranked_rows[0].get_values(name) for name in (SENSITIVITY_METRIC, LEAD_TIME_METRIC)):
        return None

    predictors = [name for name in ranking.columns if name.partition(": ")[0] == SENSITIVITY_METRIC]
    lead_times = _get_unit_values(ranked_rows, ranking, LEAD_TIME_METRIC)
    rows = []
    for predictor in [*predictors, info.ranking.false_alarms]:
        values = _get_unit_values(ranked_rows, ranking, predictor)
        is_defined = ~np.isnan(values + lead_times).any(axis=0)
        if is_defined.any():
            statistics = _summarize_correlation(values[:, is_defined], lead_times[:, is_defined])
            rows.append([leaderboard.format_metric_heading(info, predictor), *statistics])

    dataset_title = leaderboard.format_dataset_title(info, ranking.dataset)
    title = f"{dataset_title}, {ranking.split}: do injected faults predict the lead time?"
    columns = ["predictor", "bearings", "rank correlation", "95% interval", "within a bearing"]
    caption = (
        f"Spearman's correlation over {len(ranked_rows)} pipelines between a low value of the "
        f"predictor and a long {LEAD_TIME_METRIC} on the real fault; 1 means the same order. The "
        "interval is a bootstrap over bearings. The last column is the mean of the correlations "
        "within each bearing, where they are defined. False alarms degrade both "
        f"{SENSITIVITY_METRIC} and {LEAD_TIME_METRIC}, so the last row shows how much the "
        "false-alarm rate alone predicts."
    )
    return Table(title, columns, rows, caption)


def _get_unit_values(rows: Sequence[RankingRow], ranking: RankingTable, column: str) -> np.ndarray:
    """Return the values of `column`, of shape (rows, units), with NaN where it is undefined."""
    units = [unit.unit for unit in ranking.units]
    return np.array(
        [[row.by_unit.get(unit, {}).get(column, nan) for unit in units] for row in rows]
    )


def _summarize_correlation(values: np.ndarray, lead_times: np.ndarray) -> list[object]:
    """Return the unit count, the correlation of the means, its interval, and its mean per unit.

    `values` and `lead_times` have the shape (pipelines, units).
    """

    def compute_for_units(units: Sequence[int] | np.ndarray) -> float:
        return _compute_correlation(
            values[:, units].mean(axis=1), lead_times[:, units].mean(axis=1)
        )

    unit_count = values.shape[1]
    interval = ""
    if unit_count >= significance.MIN_UNITS_FOR_INTERVAL:
        resamples = np.random.default_rng(0).integers(unit_count, size=(RESAMPLE_COUNT, unit_count))
        correlations = [compute_for_units(units) for units in resamples]
        interval = _format_interval(*np.nanpercentile(correlations, [2.5, 97.5]))
    within_units = compute_nanmean(compute_for_units([unit]) for unit in range(unit_count))
    return [unit_count, compute_for_units(np.arange(unit_count)), interval, within_units]


def _compute_correlation(values: np.ndarray, lead_times: np.ndarray) -> float:
    """Return the rank correlation of low `values` with long `lead_times`, or NaN for a constant."""
    values, lead_times = values.round(12), lead_times.round(12)
    if not np.ptp(values) or not np.ptp(lead_times):
        return nan
    return float(stats.spearmanr(-values, lead_times).statistic)


def _build_label_sensitivity_tables(stored: StoredRun) -> list[Table]:
    """Return the rankings under `forward` with the unclear stage counted as faulty.

    Tuning is disabled, because a run stores that result only for its first threshold method.
    """
    settings = structs.replace(stored.info.settings, tune_on=())
    benchmark = structs.replace(stored.info.benchmark, protocol=settings)
    info = structs.replace(stored.info, benchmark=benchmark)
    scope = f"All units are included, under the threshold method {info.threshold_names[0]}."
    tables = []
    for ranking in build_ranking_tables(replace(stored, info=info)):
        if ranking.split != "forward":
            continue
        table = build_label_sensitivity_table(PairwiseComparison(ranking, info))
        if table:
            tables.append(replace(table, caption=f"{table.caption} {scope}"))
    return tables


def _build_subset_table(ranking: RankingTable, info: RunInfo) -> Table | None:
    """Return the ranking metric on each subset of PRONOSTIA, if `ranking` has units of both."""
    units = {unit.unit for unit in ranking.units}
    subsets = {
        "Full_Test_Set": units.difference(LEARNING_SET),
        "Learning_set": units.intersection(LEARNING_SET),
    }
    if ranking.dataset != "pronostia" or not all(subsets.values()):
        return None
    key_columns = leaderboard.get_key_columns(info)
    rows = []
    for row in get_paired_values(ranking, info).rows:
        means = [row.select_units(subset).get_mean(ranking.metric) for subset in subsets.values()]
        rows.append([*row.entry[: len(key_columns)], *means])
    columns = [*key_columns, *(f"{name} ({len(subset)})" for name, subset in subsets.items())]
    heading = leaderboard.format_metric_heading(info, ranking.metric)
    title = f"pronostia, {ranking.split}: {heading} in each subset"
    return Table(title, columns, rows, "Detectors were developed on the Learning_set bearings.")
