"""`bearingbench score`."""

import sys
from argparse import ArgumentParser
from collections import Counter
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from bearingbench.cli.export import add_selection_options
from bearingbench.cli.options import add_fault_options

if TYPE_CHECKING:
    from bearingbench.monitoring.score_result import ScoreResult

SUMMARY = "give each new recording a verdict"
_COLUMNS = "file unit verdict event channel windows alarms share rise_db reason".split()
_OPTIONAL_COLUMNS = ("unit", "channel", "reason")  # printed if any file has a value


def add_arguments(parser: ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    add = parser.add_argument
    add("model", metavar="MODEL", help="a model file, or a run directory")
    add("files", nargs="+", metavar="FILE", help="recordings, directories of them, or manifests")
    add("--sample-rate", type=float, metavar="HZ", help="for files that state none")
    add("--rpm", type=float, help="shaft speed, where no manifest gives it")
    add("--acceleration-unit", metavar="UNIT", help="g or m/s2, for files that state none")
    add_fault_options(parser)
    add("--out", metavar="CSV", help="each window's score (default: standard output)")
    add("--history", metavar="CSV", help="add a row per file here, and skip files that it has")
    add("--report", metavar="HTML", help="write the trend and the evidence for alarms")
    add("--check", action="store_true", help="exit with 3 on an alarm, or 4 if a file is not ok")
    add_selection_options(parser)


def run_command(model: str, files: list[str], **options: Any) -> int:
    """Call `bb.score` with `model`, `files` and `options`, and return the exit status."""
    from bearingbench.monitoring.scoring import score

    exit_status = 0

    def print_result(result: ScoreResult) -> None:
        nonlocal exit_status
        exit_status = result.status if options["check"] else 0
        summary_stream = sys.stdout
        if not (options["out"] or options["history"]):
            print(result.format_windows_csv(), end="", flush=True)
            summary_stream = sys.stderr
        print(_format_summary(result), file=summary_stream, flush=True)

    # A closed pipe must not change the exit status. The verdicts stay undelivered.
    with suppress(BrokenPipeError):
        score(model, files, deliver=print_result, **options)
    return exit_status


def _format_summary(result: ScoreResult) -> str:
    from bearingbench.reporting.display import Table
    from bearingbench.store.text import format_count

    counts = Counter(row["verdict"] for row in result.rows)
    notes = [", ".join(f"{count} {verdict}" for verdict, count in counts.items()) or "No new files"]
    if result.skipped:
        notes.append(f"The history already has {format_count(result.skipped, 'file')}")
    if result.open_events:
        units = ", ".join(filter(None, result.open_events))
        notes.append(f"An event is open for {units}" if units else "An event is open")
    columns = [
        name
        for name in _COLUMNS
        if name not in _OPTIONAL_COLUMNS or any(row[name] for row in result.rows)
    ]
    rows = [[row[name] for name in columns] for row in result.rows]
    return Table(
        "Verdicts", columns, rows, result.fit, [f"{note}." for note in notes]
    ).to_markdown()
