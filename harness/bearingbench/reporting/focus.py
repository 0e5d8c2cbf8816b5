"""One detector against baselines, paired by unit: the table of `--focus`, and its DataFrame."""

from collections.abc import Iterator, Sequence
from math import isnan
from typing import TYPE_CHECKING

from bearingbench.api.errors import InputError, suggestion
from bearingbench.evaluation import significance
from bearingbench.evaluation.baseline_tests import (
    NO_DIFFERENCE,
    UNTESTED,
    BaselineComparison,
    BaselineTest,
    compare_with_baselines,
    has_detector_name,
    parse_baselines,
)
from bearingbench.evaluation.ranking import RankingTable
from bearingbench.reporting.display import (
    Table,
    format_cell,
    format_interval,
    format_p_value,
    wrap_difference,
)
from bearingbench.reporting.leaderboard import (
    format_dataset_title,
    format_metric_heading,
    get_key_columns,
)
from bearingbench.reporting.pairwise import format_entry_name
from bearingbench.store.info import MetricInfo, RunInfo
from bearingbench.store.text import format_count

if TYPE_CHECKING:
    import pandas as pd

_RESULT_COLUMNS = ("wins", "ties", "losses", "lead", "95% interval", "r", "p", "finding")
_FRAME_KEYS = ("dataset", "split", "metric", "detector", "baseline", "baseline_row", "units")
_PREDICATES = {
    "better": "is significantly better than",
    "worse": "is significantly worse than",
    NO_DIFFERENCE: "does not differ significantly from",
    UNTESTED: "has too few units for a test against",
}


def build_focus_tables(leaderboards: Sequence[RankingTable], info: RunInfo) -> list[Table]:
    """Return a table for each of `leaderboards` that has the detector `info.focus`, if set."""
    return [
        _build_focus_table(leaderboard, info)
        for leaderboard in leaderboards
        if info.focus and any(has_detector_name(row, info.focus, info) for row in leaderboard.rows)
    ]


def build_test_frame(
    leaderboards: Sequence[RankingTable],
    info: RunInfo,
    detector: str,
    against: str | Sequence[str] | None,
    metric: str | None,
) -> pd.DataFrame:
    """Return `Run.get_pairwise_tests` for the `leaderboards` of the run that `info` describes.

    That method documents `detector`, `against` and `metric`.
    """
    import pandas as pd

    baselines = parse_baselines(detector, against, info)
    if metric and metric not in info.metrics:
        raise InputError(f"this run has no metric {metric!r}. {suggestion(metric, info.metrics)}")
    rows = []
    for leaderboard in leaderboards:
        tested_metric = metric or leaderboard.metric
        comparison = compare_with_baselines(leaderboard, info, detector, baselines, tested_metric)
        keys = leaderboard.dataset, leaderboard.split, tested_metric, detector
        unit_count = comparison.values.shape[1]
        for index, row in enumerate(comparison.baseline_rows):
            test, statement = BaselineTest(), ""
            if comparison.tests:
                test = comparison.tests[index]
                statement = _format_statement(leaderboard, info, tested_metric, comparison, index)
            family = info.detectors[row.entry.detector].family
            name = row.entry.detector if row.entry.detector in baselines else family
            rows.append([*keys, name, format_entry_name(row.entry), unit_count, *test, statement])
        rows += [
            [*keys, name, "", 0, *BaselineTest(), ""] for name in comparison.unranked_baselines
        ]
    return pd.DataFrame(rows, columns=[*_FRAME_KEYS, *BaselineTest._fields, "statement"])


def _build_focus_table(leaderboard: RankingTable, info: RunInfo) -> Table:
    dataset_title = format_dataset_title(info, leaderboard.dataset)
    scope = "the chosen baselines" if info.against else "each baseline"
    split = info.settings.format_split(leaderboard.split)
    title = f"{dataset_title}: {info.focus} against {scope}, {split}"
    comparison = compare_with_baselines(leaderboard, info, info.focus, info.against)
    if not comparison.detector_rows:
        return Table(title, caption=f"{info.focus} did not finish every cell, so it has no rank.")
    if not comparison.tests:
        return Table(title, caption="No baseline finished the same units.")

    key_columns = get_key_columns(info)
    metric = info.metrics[leaderboard.metric]
    table_rows = [
        [float(row.rank), *row.entry[: len(key_columns)], *_list_result_cells(test, metric)]
        for row, test in zip(comparison.baseline_rows, comparison.tests, strict=True)
    ]
    best_row = comparison.detector_rows[0]
    keys = zip(key_columns, best_row.entry, strict=False)
    description = ", ".join(f"{column} {value}" for column, value in keys if value)
    ranked_count = sum(not isnan(row.rank) for row in leaderboard.rows)
    units = format_count(comparison.values.shape[1], "unit")
    caption = (
        f"{info.focus} is at rank {best_row.rank:g} of {ranked_count} ({description}). It wins a "
        f"unit where its {format_metric_heading(info, leaderboard.metric)} is better than the "
        f"baseline's. The lead is the mean difference over {units}, above 0 where {info.focus} is "
        "ahead, and its interval is a bootstrap over units. r is the rank-biserial correlation. p "
        f"is Wilcoxon's, with Holm's correction for {format_count(len(table_rows), 'baseline')}. "
        "The finding is based on the tests, and not on the interval."
    )
    notes = list(_describe_limits(comparison, metric))
    return Table(title, ["rank", *key_columns, *_RESULT_COLUMNS], table_rows, caption, notes)


def _list_result_cells(test: BaselineTest, metric: MetricInfo) -> list[object]:
    """Return the values of `_RESULT_COLUMNS`."""
    effects = wrap_difference(test.lead, metric), _format_bounds(test, metric), test.rank_biserial
    return [test.wins, test.ties, test.losses, *effects, test.p_value, test.finding]


def _format_bounds(test: BaselineTest, metric: MetricInfo) -> str:
    if isnan(test.lead_low):
        return ""
    low, high = wrap_difference(test.lead_low, metric), wrap_difference(test.lead_high, metric)
    return format_interval(low, high)


def _format_statement(
    leaderboard: RankingTable,
    info: RunInfo,
    metric: str,
    comparison: BaselineComparison,
    index: int,
) -> str:
    """Return the test at `index` of `comparison` as a sentence, followed by its limits."""
    test, metric_info = comparison.tests[index], info.metrics[metric]
    lead = format_cell("", wrap_difference(test.lead, metric_info))
    details = [f"mean lead {lead} over {format_count(comparison.values.shape[1], 'unit')}"]
    if not isnan(test.lead_low):
        details.append(f"95% interval {_format_bounds(test, metric_info)}")
    details.append(f"rank-biserial r = {test.rank_biserial:z.2f}")
    if test.finding != UNTESTED:
        baselines = format_count(len(comparison.tests), "baseline")
        p_value = format_p_value(test.p_value)
        details.append(f"Wilcoxon p = {p_value} with Holm's correction for {baselines}")
    split = info.settings.format_split(leaderboard.split)
    sentence = (
        f"On {format_dataset_title(info, leaderboard.dataset)} under the {split}, "
        f"{format_entry_name(comparison.detector_rows[0].entry)} "
        f"{_PREDICATES[test.finding]} {format_entry_name(comparison.baseline_rows[index].entry)} "
        f"in {format_metric_heading(info, metric)} ({'; '.join(details)})."
    )
    return " ".join([sentence, *_describe_limits(comparison, metric_info)])


def _describe_limits(comparison: BaselineComparison, metric: MetricInfo) -> Iterator[str]:
    tests = comparison.tests
    min_unit_count = significance.compute_min_unit_count(len(tests))
    if comparison.values.shape[1] < min_unit_count:
        yield f"The units are too few for these tests, which take {min_unit_count}."
    if any(test.p_value < significance.ALPHA <= test.friedman_p_value for test in tests):
        yield (
            "Friedman's test finds no difference among them all "
            f"(p = {format_p_value(tests[0].friedman_p_value)}), so no single pair counts."
        )
    if comparison.unranked_baselines:
        yield f"Not tested, for lack of a rank here: {', '.join(comparison.unranked_baselines)}."
    if len(comparison.detector_rows) > 1:
        yield (
            f"This is the best of its {len(comparison.detector_rows)} rows. It was chosen on "
            "evaluation data, so its result is optimistic, and p is not corrected for that."
        )
    ceiling = metric.ceiling
    if ceiling is not None and (comparison.values > ceiling).any():
        yield f"What is shown as > {ceiling:g} counts as a fixed value, so a lead may be larger."
