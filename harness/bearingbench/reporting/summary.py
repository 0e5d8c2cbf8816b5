"""`leaderboard.md`: which tables it holds, and in what order."""

from collections.abc import Iterator, Sequence

from bearingbench.evaluation.ranking import RankingTable
from bearingbench.reporting.display import Table
from bearingbench.reporting.focus import build_focus_tables
from bearingbench.reporting.leaderboard import (
    build_failure_table,
    build_leaderboard_table,
    build_leakage_gap_tables,
)
from bearingbench.reporting.notes import build_dataset_notes
from bearingbench.reporting.overall import build_overall_tables
from bearingbench.store.stored_run import StoredRun
from bearingbench.store.text import escape_markdown


def format_summary(stored: StoredRun, leaderboards: Sequence[RankingTable]) -> str:
    """Return the text of `leaderboard.md` for the run `stored` and its `leaderboards`."""
    benchmark = stored.info.benchmark
    parts = [f"# {escape_markdown(benchmark.name)}", escape_markdown(benchmark.description)]
    parts += map(escape_markdown, stored.info.notes)
    parts += [table.to_markdown() for table in _iterate_tables(stored, leaderboards)]
    return "\n\n".join(filter(None, parts)) + "\n"


def _iterate_tables(stored: StoredRun, leaderboards: Sequence[RankingTable]) -> Iterator[Table]:
    info = stored.info
    yield from build_overall_tables(leaderboards, info)
    for dataset in info.datasets:
        dataset_leaderboards = [
            leaderboard for leaderboard in leaderboards if leaderboard.dataset == dataset
        ]
        for leaderboard in dataset_leaderboards:
            yield build_leaderboard_table(leaderboard, info)
            yield from build_focus_tables([leaderboard], info)
        yield from build_leakage_gap_tables(dataset_leaderboards, info)
        notes = build_dataset_notes(stored, dataset)
        if notes:
            yield Table(f"Notes on {dataset}", notes=notes)
    failure_table = build_failure_table(stored)
    if failure_table:
        yield failure_table
