"""`bearingbench status`."""

from argparse import ArgumentParser
from contextlib import suppress
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bearingbench.monitoring.status import StatusResult

SUMMARY = "show the condition of each monitored machine, the worst first"


def add_arguments(parser: ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    add = parser.add_argument
    add("histories", nargs="+", metavar="HISTORY", help="CSV files that `score --history` keeps")
    add("--check", action="store_true", help="exit with 3 on an open event, or 4 if one is not ok")
    add("--json", dest="as_json", action="store_true", help="print JSON in place of the table")
    add("--report", metavar="HTML", help="write the table as a page")
    add("--max-age", metavar="AGE", help="a machine with no newer file is stale, such as 36h or 2d")


def run_command(histories: list[str], check: bool, as_json: bool, **options: Any) -> int:
    """Print `bb.status` of `histories` and `options`, as a table or `as_json`.

    Return its exit status if `check` is set, and else 0.
    """
    from bearingbench.monitoring.status import status

    result = status(histories, **options)
    with suppress(BrokenPipeError):  # a closed pipe must not change the exit status
        print(result.to_json() if as_json else _format_table(result), flush=True)
    return result.status if check else 0


def _format_table(result: StatusResult) -> str:
    from bearingbench.monitoring.pages import format_age
    from bearingbench.reporting.display import Table

    rows = []
    for machine in result.machines:
        latest = machine["latest"] or {}
        first_alarm = machine["first_alarm"] or {}
        rise_db = latest.get("rise_db")
        rows.append(
            {
                "machine": machine["machine"],
                "condition": machine["condition"],
                "first alarm": first_alarm.get("time", ""),
                "latest file": latest.get("time", ""),
                "age": format_age(machine["age_seconds"]),
                "verdict": latest.get("verdict", ""),
                "channel": latest.get("channel") or first_alarm.get("channel", ""),
                "rise_db": float("nan") if rise_db is None else rise_db,
                "reason": machine["reason"],
            }
        )
    columns = [name for name in rows[0] if any(row[name] != "" for row in rows)]
    cells = [[row[name] for name in columns] for row in rows]
    return Table("Status", columns, cells, notes=[result.summary]).to_markdown()
