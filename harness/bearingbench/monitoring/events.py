"""Events: consecutive alarms open one, and only an acknowledgement closes it."""

import json
import math
from datetime import datetime
from itertools import takewhile
from typing import Any, NamedTuple

from bearingbench.monitoring.database import Database, Row, StoredFile

CONFIRMATION_COUNT = 3  # consecutive alarms
_COUNTED_FILES = (
    "WHERE series_id = ? AND model = ? AND verdict IN ('ok', 'alarm') AND NOT is_acknowledged"
)


class Event(NamedTuple):
    """An event of one series.

    Attributes:
        id: Its row in the table `events`.
        first_alarm: The row of the first of the consecutive alarms.
        confirmation: The row of the alarm that opened it.
        peak: The row of its most severe alarm.
        acknowledgement: Its `time` and `note`, or None while the event is open.
    """

    id: int
    first_alarm: Row
    confirmation: Row
    peak: Row
    acknowledgement: dict[str, str] | None


def list_events(database: Database, series_id: int, open_only: bool = False) -> list[Event]:
    """Return the events of `series_id` in `database`, or with `open_only` just the open one."""
    condition = "AND acknowledgement IS NULL" if open_only else ""
    rows = database.execute(
        "SELECT id, first_alarm, confirmation, peak, ifnull(acknowledgement, 'null') FROM events "
        f"WHERE series_id = ? {condition} ORDER BY id",
        [series_id],
    )
    return [Event(event_id, *map(json.loads, texts)) for event_id, *texts in rows]


def update_events(database: Database, file: StoredFile) -> bool:
    """Apply `file`, before it is saved in `database`. Return whether an event is then open."""
    open_events = list_events(database, file.series_id, open_only=True)
    if file.verdict != "alarm" or file.is_acknowledged:
        return bool(open_events)
    if open_events:
        if _is_more_severe(file.cells, open_events[0].peak):
            statement = "UPDATE events SET peak = ? WHERE id = ?"
            database.execute(statement, [json.dumps(file.cells), open_events[0].id])
        return True
    alarms = list_consecutive_alarms(database, file)
    if len(alarms) < CONFIRMATION_COUNT:
        return False
    peak = alarms[0]
    for alarm in alarms[1:]:
        if _is_more_severe(alarm, peak):
            peak = alarm
    texts = map(json.dumps, (alarms[0], alarms[CONFIRMATION_COUNT - 1], peak))
    statement = (
        "INSERT INTO events (series_id, first_alarm, confirmation, peak) VALUES (?, ?, ?, ?)"
    )
    database.execute(statement, [file.series_id, *texts])
    return True


def acknowledge_event(database: Database, series_id: int, note: str) -> None:
    """Close the open event of the series `series_id` in `database`, with `note`.

    The alarms so far do not count towards the next event.
    """
    acknowledgement = json.dumps({"time": format_current_time(), "note": note})
    database.execute(
        "UPDATE events SET acknowledgement = ? WHERE series_id = ? AND acknowledgement IS NULL",
        [acknowledgement, series_id],
    )
    database.execute(
        "UPDATE files SET is_acknowledged = 1 WHERE series_id = ? AND verdict = 'alarm'",
        [series_id],
    )


def format_current_time() -> str:
    """Return the local time with its UTC offset: 2024-01-31 14:05:00+01:00."""
    return datetime.now().astimezone().isoformat(" ", "seconds")


def list_consecutive_alarms(database: Database, file: StoredFile) -> list[Row]:
    """Return the rows of the alarm `file` and of its neighbours in `database`, up to an `ok`.

    A file that arrives late, or is scored again, has neighbours on both sides.
    """

    def list_neighbours(comparison: str, direction: str) -> list[Row]:
        # One query for equal times and one for the others, so that each is a seek in the index.
        order = f"AND id != ? ORDER BY sort_time {direction}, id {direction} LIMIT ?"
        series = file.series_id, file.model
        limit = file.id, CONFIRMATION_COUNT - 1
        same_time = f"{_COUNTED_FILES} AND sort_time = ? AND id {comparison} ? {order}"
        other_time = f"{_COUNTED_FILES} AND sort_time {comparison} ? {order}"
        file_id = file.id or database.get_last_file_id() + 1
        files = [
            *database.query_files(same_time, *series, file.sort_time, file_id, *limit),
            *database.query_files(other_time, *series, file.sort_time, *limit),
        ]
        alarms = takewhile(lambda other: other.verdict == "alarm", files[: CONFIRMATION_COUNT - 1])
        return [alarm.cells for alarm in alarms]

    return [*reversed(list_neighbours("<", "DESC")), file.cells, *list_neighbours(">", "ASC")]


def _is_more_severe(row: dict[str, Any], other: dict[str, Any]) -> bool:
    # Rows of an earlier release have no relative score.
    column = "relative_score" if "relative_score" in row.keys() & other.keys() else "level"
    return bool(row.get(column, math.nan) > other.get(column, math.nan))
