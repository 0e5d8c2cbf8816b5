"""`status` and `acknowledge`: the condition of each machine, and closing its event."""

import json
import math
import os
import re
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

from bearingbench.api.errors import InputError, suggestion
from bearingbench.monitoring.database import STATE_SUFFIX, Database, Row, Series
from bearingbench.monitoring.events import (
    Event,
    acknowledge_event,
    list_consecutive_alarms,
    list_events,
)
from bearingbench.monitoring.history_csv import ID_COLUMN
from bearingbench.monitoring.inputs import expand_pattern
from bearingbench.monitoring.locking import open_history, read_history, validate_history_exists
from bearingbench.monitoring.outputs import STATUS_TITLE, StrPath, validate_page_path
from bearingbench.monitoring.pages import write_page

EXIT_ALARM = 3
EXIT_NOT_OK = 4
# The worst first.
CONDITIONS = (
    "event alarm intermittent no-data stale bad-signal unreadable unknown-regime ok".split()
)
_DURATION = re.compile(r"(\d+(?:\.\d+)?) ?(s|m|min|h|d|w)")
_UNIT_SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}
_BOOKKEEPING_COLUMNS = ("event", "path", "content", ID_COLUMN)


@dataclass(frozen=True)
class StatusResult:
    """The condition of every machine.

    Attributes:
        machines: A dictionary per unit, the worst first, with the keys of the JSON output.
    """

    machines: list[dict[str, Any]]

    @property
    def status(self) -> int:
        """What `--check` exits with: 3 if an event is open, else 4 if any is not `ok`, else 0."""
        conditions = {machine["condition"] for machine in self.machines}
        if "event" in conditions:
            return EXIT_ALARM
        return EXIT_NOT_OK if conditions - {"ok"} else 0

    @property
    def summary(self) -> str:
        """How many machines have each condition, such as "1 event, 4 ok."."""
        counts = Counter(machine["condition"] for machine in self.machines)
        return ", ".join(f"{count} {condition}" for condition, count in counts.items()) + "."

    def to_json(self) -> str:
        """Return `status` and `machines` as JSON."""
        return json.dumps({"status": self.status, "machines": self.machines}, indent=2)


def status(
    histories: StrPath | Iterable[StrPath],
    *,
    max_age: str | timedelta | None = None,
    report: StrPath | None = None,
) -> StatusResult:
    """Return the condition of every machine in the histories, the worst first.

    Args:
        histories: The CSV files that `score` was given as `history`.
        max_age: A machine whose latest recording is older is `stale`: such as "36h" or "2d".
        report: An HTML file to write the status page to.
    """
    max_age_seconds = _parse_max_age(max_age)
    if report:
        validate_page_path(Path(report), STATUS_TITLE)
    arguments = [histories] if isinstance(histories, str | os.PathLike) else histories
    names = [name for argument in arguments for name in expand_pattern(os.fspath(argument))]
    paths = [Path(name.removesuffix(STATE_SUFFIX)) for name in names]
    paths = list({path.resolve(): path for path in paths}.values())
    machines = []
    errors = []
    for path in paths:
        try:
            with read_history(path) as database:
                described = list(
                    describe_series(database, path, path.stem, max_age_seconds).values()
                )
        except (InputError, OSError) as error:  # it must not hide the events of other histories
            errors.append(str(error))
            described = [_describe_missing_data(path, str(error))]
        machines += described or [_describe_missing_data(path, "it has no files yet")]
    if len(errors) == len(paths):
        raise InputError(errors[0] if errors else "no history was given, or matches the pattern")
    result = StatusResult(sorted(machines, key=get_sort_key))
    if report:
        variables = {"title": STATUS_TITLE, "machines": result.machines, "summary": result.summary}
        write_page(Path(report), "status.html", **variables)
    return result


def acknowledge(
    history: StrPath, *, unit: str | None = None, note: str = ""
) -> list[dict[str, Any]]:
    """Close a machine's open event. Return the closed events, as in `status`; there may be none.

    Args:
        history: The CSV file that `score` was given as `history`.
        unit: The machine. It is needed where several have an open event.
        note: What was found or done, which is stored with the event.
    """
    path = Path(history)
    validate_history_exists(path)
    with open_history(path) as database:
        closed = []
        for series_id, series in _select_open_series(database, path, unit).items():
            acknowledge_event(database, series_id, note)
            event = _describe_event(list_events(database, series_id)[-1])
            closed.append({"machine": get_machine_name(series, path.stem), **event})
        database.execute("COMMIT")
    return closed


def describe_series(
    database: Database, path: Path, default_name: str, max_age_seconds: float = math.inf
) -> dict[int, dict[str, Any]]:
    """Describe each series as a machine of `StatusResult`, by ID.

    Args:
        database: The state of the history.
        path: The history.
        default_name: For a series without a unit.
        max_age_seconds: A series whose latest recording is older is stale.
    """
    machines = {}
    last_retired_id = database.get_setting("last_retired_id", 0)
    for series_id, series in database.list_series().items():
        (latest,) = database.list_latest_files(series_id, 1)
        events = list_events(database, series_id)
        has_open_event = bool(events) and events[-1].acknowledgement is None
        if latest.id <= last_retired_id and not has_open_event:
            continue
        first_alarm = events[-1].first_alarm if has_open_event else None
        if not has_open_event and latest.verdict == "alarm" and not latest.is_acknowledged:
            first_alarm = list_consecutive_alarms(database, latest)[0]
        age_seconds = max(0, round(time.time() - latest.timestamp))
        is_stale = age_seconds > max_age_seconds
        conditions = {"event": has_open_event, "stale": is_stale, latest.verdict: True}
        machines[series_id] = {
            "machine": get_machine_name(series, default_name),
            "history": str(path),
            "unit": series.unit,
            "condition": next(name for name in CONDITIONS if conditions.get(name)),
            "reason": latest.cells.get("reason", ""),
            "age_seconds": age_seconds,
            "is_stale": is_stale,
            "latest": describe_file(latest.cells),
            "first_alarm": first_alarm and describe_file(first_alarm),
            "events": list(map(_describe_event, events)),
        }
    return machines


def describe_file(cells: Row) -> Row:
    """Return a file's `cells` as JSON can hold them, with None for a missing number."""
    row = {"time": cells.get("scored", "")}  # a row of release 0.2.0 has no other time
    for name, value in cells.items():
        if name not in _BOOKKEEPING_COLUMNS:
            row[name] = None if isinstance(value, float) and not math.isfinite(value) else value
    return row


def get_machine_name(series: Series, default: str) -> str:
    """Return the name of `series`, with `default` in place of a unit that has no name."""
    return Series(series.unit or default, series.channel).label


def get_sort_key(machine: dict[str, Any]) -> tuple[int, float]:
    """Return the key that sorts a `machine` by condition and then by its rise, the worst first."""
    rise_db = (machine["latest"] or {}).get("rise_db")
    return CONDITIONS.index(machine["condition"]), math.inf if rise_db is None else -rise_db


def _describe_event(event: Event) -> dict[str, Any]:
    return {
        "first_alarm": describe_file(event.first_alarm),
        "confirmation": describe_file(event.confirmation),
        "peak": describe_file(event.peak),
        "acknowledgement": event.acknowledgement,
    }


def _describe_missing_data(path: Path, reason: str) -> dict[str, Any]:
    return {
        "machine": path.stem,
        "history": str(path),
        "unit": "",
        "condition": "no-data",
        "reason": reason,
        "age_seconds": None,
        "is_stale": False,
        "latest": None,
        "first_alarm": None,
        "events": [],
    }


def _select_open_series(database: Database, path: Path, unit: str | None) -> dict[int, Series]:
    """Return the series that `unit` names and that have an open event, by ID."""
    selected = database.list_series()
    names = {key: get_machine_name(series, path.stem) for key, series in selected.items()}
    if unit is not None:
        selected = {
            key: series
            for key, series in selected.items()
            if unit.casefold() in (series.unit.casefold(), names[key].casefold())
        }
        if not selected:
            raise InputError(f"--unit {unit}: not in {path}. {suggestion(unit, names.values())}")
    open_ids = [key for key in selected if list_events(database, key, open_only=True)]
    if unit is None and len(open_ids) > 1:
        raise InputError(
            f"{path} has several open events: name one with --unit: "
            + ", ".join(names[key] for key in open_ids)
        )
    return {key: selected[key] for key in open_ids}


def _parse_max_age(max_age: str | timedelta | None) -> float:
    if max_age is None:
        return math.inf
    if isinstance(max_age, timedelta):
        return max_age.total_seconds()
    match = _DURATION.fullmatch(str(max_age).strip().lower())
    if not match:
        raise InputError(
            f"--max-age must be a number and one of s, min, h, d and w, such as 2d, not {max_age!r}"
        )
    return float(match[1]) * _UNIT_SECONDS[match[2]]
