"""The summary that `run`, `evaluate` and `compare` print: the verdict, top rows and cautions."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import nan
from pathlib import Path

from bearingbench.evaluation.ranking import RankingRow, RankingTable
from bearingbench.reporting.display import Table
from bearingbench.reporting.focus import build_focus_tables
from bearingbench.reporting.leaderboard import (
    format_metric_heading,
    list_metric_cells,
    list_metric_headings,
    mark_detector,
    wrap_metric_value,
)
from bearingbench.reporting.overall import build_overall_tables, get_main_leaderboard
from bearingbench.reporting.pairwise import PairwiseComparison, format_entry_name
from bearingbench.reporting.tables import merge_key_columns
from bearingbench.reporting.terminal_cautions import list_cautions
from bearingbench.reporting.terminal_text import format_plain_table, wrap_paragraph
from bearingbench.reporting.verdict import build_brief_verdict, has_winner
from bearingbench.store.directory import REPORT_FILE_NAME
from bearingbench.store.stored_run import StoredRun
from bearingbench.store.text import format_count

_MAX_LINES = 47  # with the three lines on standard error, they fit a terminal of 50
_MIN_ROWS, _MAX_ROWS = 5, 10
# Omitted in this order from a wide table of tests, so that no p-value lacks its finding.
_OPTIONAL_TEST_COLUMNS = ("r", "rank", "ties", "95% interval")
_MAX_LOCAL_ROWS = 3
_MAX_OVERALL_ROWS = 3
_MIN_CAUTION_LINES = 10


def format_terminal_summary(
    stored: StoredRun, leaderboards: Sequence[RankingTable], directory: Path
) -> str:
    """Return the summary of a run. Its tables shrink, down to `_MIN_ROWS`, to leave room for notes.

    Args:
        stored: The run.
        leaderboards: Its ranking tables.
        directory: The run directory, as it is to be printed.
    """
    summary = _Summary(stored, leaderboards)
    cautions = [wrap_paragraph(text, max_lines=3, bullet="- ") for text in summary.list_cautions()]
    footer = ["", *wrap_paragraph(_format_footer(stored, directory), max_lines=3)]
    free_line_count = _MAX_LINES - len(footer) - 1  # a blank line precedes the cautions
    caution_line_count = sum(map(len, cautions))
    for row_count in range(_MAX_ROWS, _MIN_ROWS - 1, -1):
        sections = list(summary.iterate_sections(row_count))
        if len(_join_sections(sections)) + caution_line_count <= free_line_count:
            break
    max_body_lines = free_line_count - min(_MIN_CAUTION_LINES, caution_line_count)
    while len(_join_sections(sections)) > max_body_lines:
        sections.pop()
    lines = _join_sections(sections)
    if cautions:
        lines += ["", *_fit_cautions(cautions, free_line_count - len(lines))]
    return "\n".join(lines + footer)


def _join_sections(sections: list[list[str]]) -> list[str]:
    """Return the lines of `sections`, with a blank line between two of them."""
    return [line for section in sections for line in ["", *section]][1:]


def _format_footer(stored: StoredRun, directory: Path) -> str:
    footer = f"All rows, columns and notes: {directory / 'leaderboard.md'}"
    if (stored.directory / REPORT_FILE_NAME).exists():
        footer += f"; charts and tests: {directory / REPORT_FILE_NAME}"
    return footer


def _fit_cautions(cautions: list[list[str]], max_lines: int) -> list[str]:
    """Return the lines of the first `cautions` that fit `max_lines`, and count the others."""
    is_truncated = sum(map(len, cautions)) > max_lines
    lines: list[str] = []
    for index, caution in enumerate(cautions):
        if is_truncated and len(lines) + len(caution) >= max_lines:
            return [*lines, f"- And {format_count(len(cautions) - index, 'more note')}."]
        lines += caution
    return lines


class _Summary:
    """The content of the summary, for the run `stored` and its `leaderboards`.

    The main leaderboard of the first dataset is shown in detail, and the others by their first row.
    """

    def __init__(self, stored: StoredRun, leaderboards: Sequence[RankingTable]) -> None:
        self._stored = stored
        self._info = info = stored.info
        datasets = dict.fromkeys(leaderboard.dataset for leaderboard in leaderboards)
        main_leaderboards = [get_main_leaderboard(leaderboards, info, name) for name in datasets]
        self._main_comparisons = [PairwiseComparison(table, info) for table in main_leaderboards]
        self._other_comparisons = self._main_comparisons[1:] + [
            PairwiseComparison(leaderboard, info)
            for leaderboard in leaderboards
            if not any(leaderboard is main for main in main_leaderboards)
        ]
        self._overall_tables = build_overall_tables(leaderboards, info)
        self._focus_tables = build_focus_tables(main_leaderboards[:1], info)

    def list_cautions(self) -> list[str]:
        """Return the failures, cautions and notes, most important first."""
        rows = self._select_rows(_MAX_ROWS) if self._main_comparisons else []
        return list_cautions(self._stored, self._main_comparisons, rows, self._focus_tables)

    def iterate_sections(self, row_count: int) -> Iterator[list[str]]:
        """Yield the lines of each section, most important first, with about `row_count` rows."""
        benchmark = self._info.benchmark
        title = ": ".join(filter(None, [benchmark.name, benchmark.description]))
        yield wrap_paragraph(title, max_lines=2)
        if self._main_comparisons:
            yield self._format_first_leaderboard(row_count)
        for table in self._focus_tables:
            yield _format_top_rows(
                merge_key_columns(table), row_count, len(table.rows), _OPTIONAL_TEST_COLUMNS
            )
        if self._other_comparisons:
            # The main leaderboards come first, and keep their rows when the tables shrink.
            count = max(row_count, min(len(self._main_comparisons) - 1, _MAX_ROWS))
            table = self._build_winner_table(self._other_comparisons[:count])
            yield _format_top_rows(table, count, len(self._other_comparisons))
        for table in self._overall_tables:
            table = merge_key_columns(table)
            rows = [row[:3] for row in table.rows]  # the rank, the method and its mean rank
            table = Table(f"{table.title}, with no test", table.columns[:3], rows)
            yield _format_top_rows(table, _MAX_OVERALL_ROWS, len(rows))

    def _format_first_leaderboard(self, row_count: int) -> list[str]:
        comparison, info = self._main_comparisons[0], self._info
        leaderboard, verdict = comparison.leaderboard, build_brief_verdict(comparison)
        rows = self._select_rows(row_count)
        units = format_count(len(comparison.units), comparison.unit_noun)
        scope = f"{comparison.title}, {info.settings.format_split(leaderboard.split)}, {units}"
        if len(rows) < len(leaderboard.rows):
            scope += f" ({len(rows)} of {len(leaderboard.rows)} rows)"
        lines = wrap_paragraph(scope, max_lines=1) + wrap_paragraph(verdict.headline, max_lines=2)
        lines += wrap_paragraph(verdict.explanation, max_lines=3)
        if not rows:
            return lines
        injected = [name for name, metric in info.metrics.items() if metric.uses_perturbations]
        metrics = [
            metric
            for metric in dict.fromkeys([*comparison.main_metrics, *injected, *info.metrics])
            if any(row.get_values(metric) for row in rows)
        ]
        metric_cells = list_metric_cells(leaderboard, info, metrics, rows)
        table_rows = [
            [float(row.rank), self._format_name(row), *cells]
            for row, cells in zip(rows, metric_cells, strict=True)
        ]
        headings = list_metric_headings(leaderboard, info, metrics)
        return [
            *lines,
            "",
            *format_plain_table(Table("", ["rank", "method", *headings], table_rows)),
        ]

    def _select_rows(self, row_count: int) -> list[RankingRow]:
        """Return the top rows, and the best row of the baseline and of the user's own detectors."""
        comparison = self._main_comparisons[0]
        rows = comparison.leaderboard.rows
        local_indices: dict[str, int] = {}
        for index, row in enumerate(rows):
            detector = self._info.detectors[row.entry.detector]
            if detector.is_local or self._info.focus in (detector.family, row.entry.detector):
                local_indices.setdefault(detector.family, index)
        indices = {*range(min(row_count, len(rows))), *comparison.get_top_indices(0)}
        indices.update(list(local_indices.values())[:_MAX_LOCAL_ROWS])
        return [rows[index] for index in sorted(indices)]

    def _build_winner_table(self, comparisons: Sequence[PairwiseComparison]) -> Table:
        """Return the first row of each of `comparisons`."""
        info = self._info
        rows: list[list[object]] = []
        for comparison in comparisons:
            leaderboard = comparison.leaderboard
            name, means = "none", [nan, nan]
            if has_winner(comparison):
                first_row = comparison.ranked_rows[0]
                name = self._format_name(first_row)
                means = self._get_means(first_row, [info.ranking.false_alarms, leaderboard.metric])
            leakage = "" if info.settings.is_leak_free(leaderboard.split) else " (leaky)"
            scope = f"{leaderboard.dataset}, {leaderboard.split}{leakage}"
            if info.settings.get_split(leaderboard.split).is_plugin:
                scope += " (non-standard)"  # the full mark does not fit in a cell
            heading = format_metric_heading(info, leaderboard.metric)
            rows.append([scope, name, _format_wins(comparison), *means, heading])
        columns = ["leaderboard", "method", "beats", info.ranking.false_alarms, "value", "of"]
        if len({row[-1] for row in rows}) == 1:
            columns[-2:] = [str(rows[0][-1])]
            rows = [row[:-1] for row in rows]
        return Table("First in the other leaderboards", columns, rows)

    def _format_name(self, row: RankingRow) -> str:
        return format_entry_name(row.entry._replace(detector=mark_detector(row, self._info)))

    def _get_means(self, row: RankingRow, metrics: Sequence[str]) -> list[float]:
        return [wrap_metric_value(self._info, metric, row.get_mean(metric)) for metric in metrics]


def _format_wins(comparison: PairwiseComparison) -> str:
    """Return the number of rows that the first row of `comparison` beats in paired tests."""
    if not has_winner(comparison) or not comparison.tests_against_first:
        return "untested"
    outcomes = comparison.outcomes[1:]
    return f"{outcomes.count(1)} of {len(outcomes)}"


def _format_top_rows(
    table: Table, row_count: int, total_count: int, optional_columns: Sequence[str] = ()
) -> list[str]:
    """Return the title of `table` and its first `row_count` of `total_count` rows, if any."""
    title = table.title
    if total_count > row_count:
        title += f" ({row_count} of {total_count} rows)"
    lines = wrap_paragraph(title, max_lines=1)
    if not table.rows:
        return lines + wrap_paragraph(table.caption, max_lines=1)
    return lines + format_plain_table(replace(table, rows=table.rows[:row_count]), optional_columns)
