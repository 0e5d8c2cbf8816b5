"""The failures, cautions and notes of the terminal summary, in order of importance."""

import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from bearingbench.evaluation.ranking import RankingRow
from bearingbench.reporting.display import Table
from bearingbench.reporting.leaderboard import build_failure_table
from bearingbench.reporting.notes import build_dataset_notes, build_leaderboard_notes
from bearingbench.reporting.pairwise import PairwiseComparison
from bearingbench.reporting.verdict import build_brief_verdict
from bearingbench.store.stored_run import StoredRun
from bearingbench.store.text import format_count

_MAX_FAILURE_KINDS = 3
_MAX_CAUSE_LENGTH = 180
# The notes that credit or describe a dataset, and do not qualify a result.
_DESCRIPTIVE_PREFIXES = ("Data: ", "Channels used: ")


def list_cautions(
    stored: StoredRun,
    comparisons: Sequence[PairwiseComparison],
    shown_rows: Sequence[RankingRow],
    test_tables: Sequence[Table],
) -> list[str]:
    """Return the failures and the cautions on verdicts, then notes on the run, data and tables.

    Args:
        stored: The run.
        comparisons: The main leaderboard of each dataset.
        shown_rows: The rows of the first one that are printed. Of the others, it is the first row.
        test_tables: The printed tables of paired tests.
    """
    verdict_cautions, leaderboard_notes = {}, {}
    for index, comparison in enumerate(comparisons):
        leaderboard = comparison.leaderboard
        rows = leaderboard.rows[:1] if index else shown_rows
        verdict_cautions[leaderboard.dataset] = build_brief_verdict(comparison).cautions
        leaderboard_notes[leaderboard.dataset] = build_leaderboard_notes(
            leaderboard, stored.info, rows
        )
    dataset_notes = {}
    for dataset in stored.info.datasets:
        notes = build_dataset_notes(stored, dataset)
        if dataset not in verdict_cautions:
            verdict_cautions[dataset] = ["This dataset has no leaderboard."]
        dataset_notes[dataset] = [
            note for note in notes if not note.startswith(_DESCRIPTIVE_PREFIXES)
        ]
    dataset_count = len(stored.info.datasets)
    return [
        *_describe_failures(stored),
        *_merge_notes(verdict_cautions, dataset_count),
        *(f"On the tests: {note}" for table in test_tables for note in table.notes),
        *stored.info.notes,
        *_merge_notes(dataset_notes, dataset_count),
        *_merge_notes(leaderboard_notes, dataset_count),
    ]


def _describe_failures(stored: StoredRun) -> Iterator[str]:
    """Yield the failures of `stored` by detector, status and stage, each with its first cause."""
    table = build_failure_table(stored, max_rows=None)
    if not table:
        return
    failures_by_kind: dict[tuple[str, str, str], list[dict[str, Any]]] = {}
    for row in table.rows:
        failure = dict(zip(table.columns, row, strict=True))
        kind = failure["detector"], failure["status"], failure["stage"]
        failures_by_kind.setdefault(kind, []).append(failure)
    kinds = list(failures_by_kind.items())
    for (detector, status, stage), failures in kinds[:_MAX_FAILURE_KINDS]:
        cells = format_count(sum(failure["cells"] for failure in failures), "cell")
        location = f"{status} in {stage}" if stage else status
        cause = textwrap.shorten(failures[0]["cause"], _MAX_CAUSE_LENGTH, placeholder=" ...")
        yield f"FAILED: {detector}, {cells} ({location}): {cause}"
    other_detectors = dict.fromkeys(kind[0] for kind, _ in kinds[_MAX_FAILURE_KINDS:])
    if other_detectors:
        yield f"FAILED too, as cells.csv lists: {', '.join(other_detectors)}"


def _merge_notes(notes_by_dataset: Mapping[str, Iterable[str]], dataset_count: int) -> list[str]:
    """Return each distinct note, after the names of its datasets unless all of them have it.

    Of the notes that differ only in their digits, as those on each bearing do, the first remains.
    """
    datasets_by_note: dict[str, dict[str, None]] = {}
    for dataset, notes in notes_by_dataset.items():
        for note in notes:
            datasets_by_note.setdefault(note, {})[dataset] = None
    notes_by_pattern: dict[str, list[str]] = {}
    for note, datasets in datasets_by_note.items():
        prefix = "" if len(datasets) == dataset_count else f"{', '.join(datasets)}: "
        notes_by_pattern.setdefault(re.sub(r"\d+", "", note), []).append(prefix + note)
    return [
        f"{first} ({len(others)} more like this.)" if others else first
        for first, *others in notes_by_pattern.values()
    ]
