"""Importing a history that has no state file: one of release 0.2.0, with its `.memory` file."""

import math
import os
import re
from contextlib import suppress
from datetime import datetime
from itertools import takewhile
from pathlib import Path

from bearingbench.api.errors import InputError
from bearingbench.cache.keys import compute_key
from bearingbench.monitoring.database import (
    Database,
    Row,
    Series,
    StoredFile,
    get_state_path,
    make_stored_path,
)
from bearingbench.monitoring.events import acknowledge_event, list_events, update_events
from bearingbench.monitoring.history_csv import ID_COLUMN, parse_history
from bearingbench.pipeline.fitted import FittedModel, PipelineState
from bearingbench.pipeline.migration import load_memory_file
from bearingbench.registry.registry import Registry

_REQUIRED_COLUMNS = ("file", "verdict", "windows", "alarms", "scored", "model", "path", "content")
_INTEGER_COLUMNS = ("event", "windows", "alarms")
# Release 0.2.0 lacks these, so in its histories a column of such a name is the user's.
_NEW_TEXT_COLUMNS = ("unit", "time", "channel")
_NEW_FLOAT_COLUMNS = ("relative_score", "rise_db", "velocity_mm_s")
_RETRIED_VERDICTS = ("unreadable", "unknown-regime")
_MODEL_ID = re.compile(r"m[0-9a-f]{8}")
_CHANNEL_SUFFIX = re.compile(r".* \[(.+)\]")
_MAX_MEMORY_KEYS = 20


def import_history(database: Database, path: Path) -> None:
    """Create the tables of `database`, and fill them from the CSV at `path` if there is one."""
    database.create_schema()
    header, rows = parse_history(path.read_bytes() if path.exists() else b"", path)
    if not header:
        return
    for name in _REQUIRED_COLUMNS:
        if name not in header:
            raise InputError(f"{path} is damaged: it has lost the column {name}")
    text_columns = [*_REQUIRED_COLUMNS, "reason"]
    float_columns = ["share", "level", "rpm", *_find_score_columns(header)]
    if ID_COLUMN in header:
        text_columns += _NEW_TEXT_COLUMNS
        float_columns += _NEW_FLOAT_COLUMNS
    else:
        taken = set(header).intersection([*_NEW_TEXT_COLUMNS, *_NEW_FLOAT_COLUMNS])
        database.set_setting("renamed_columns", {name: f"bb_{name}" for name in taken})
        database.set_setting("is_unit_unknown", True)
    indices = {name: index for index, name in reversed(list(enumerate(header)))}
    parsed_rows = [
        _parse_row(row, indices, text_columns, float_columns) for row in rows if any(row)
    ]
    file_rows = [row for row in parsed_rows if row]
    if ID_COLUMN in header:  # the user may have sorted the rows
        file_rows.sort(key=lambda row: row[ID_COLUMN])
    file_rows.sort(key=lambda row: _parse_timestamp(row["scored"]))
    _insert_rows(database, file_rows, path)
    memory_keys = _list_memory_keys(parsed_rows, file_rows)
    if memory_keys:
        memory_path = make_stored_path(f"{path}.memory", path.resolve().parent)
        memory = {"model": file_rows[-1]["model"], "keys": memory_keys, "path": memory_path}
        database.set_setting("memory", memory)


def load_imported_state(
    database: Database, path: Path, model: FittedModel, registry: Registry
) -> PipelineState | None:
    """Return the state in the `.memory` file of an imported history, the first time it is needed.

    Args:
        database: The state of the history.
        path: The history.
        model: Only the model of the last imported row has such a state.
        registry: It has the model's plugins.
    """
    memory = database.get_setting("memory")
    if not memory or memory["model"] != model.model_id:
        return None
    database.set_setting("memory", None)
    memory_path = os.path.normpath(path.resolve().parent / memory["path"])
    # An interrupted call may have left the newer state in `.memory-next`.
    for candidate in filter(Path.exists, map(Path, (f"{memory_path}-next", memory_path))):
        for key in memory["keys"]:
            state = load_memory_file(candidate, key, model, registry)
            if state:
                return state
    raise InputError(
        f"{get_state_path(path)} is missing, and {memory_path} is missing or does not follow the "
        f"rows of {path}. This model keeps state from file to file, so restore them, or start a "
        "new history."
    )


def adopt_unit(database: Database, listed_series: set[Series]) -> None:
    """Name the series of an imported history, when the first new files, of `listed_series`, come.

    Release 0.2.0 ignored units. Its rows belong to the only unit, or else to none of several.
    """
    if not (listed_series and database.get_setting("is_unit_unknown")):
        return
    database.set_setting("is_unit_unknown", False)
    if len(listed_series) == 1:
        database.execute("UPDATE series SET unit = ?, channel = ?", *listed_series)
    elif Series() not in listed_series:
        database.set_setting("last_retired_id", database.get_last_file_id())


def _find_score_columns(header: list[str]) -> list[str]:
    suffixes = [name.removeprefix("score") for name in header if name.startswith("score")]
    paired = [suffix for suffix in suffixes if f"threshold{suffix}" in header]
    return [name + suffix for suffix in paired for name in ("score", "threshold")]


def _parse_row(
    cells: list[str], indices: dict[str, int], text_columns: list[str], float_columns: list[str]
) -> Row | None:
    """Return our cells of a CSV row, or None if the row is one of the user's."""
    texts = {name: cells[index].removeprefix("'") for name, index in indices.items()}
    if not (_MODEL_ID.fullmatch(texts["model"]) and texts["path"]):
        return None
    row: Row = {name: texts[name] for name in text_columns if name in texts}
    row |= {name: _parse_float(texts[name]) for name in float_columns if name in texts}
    for name in (*_INTEGER_COLUMNS, ID_COLUMN):
        text = texts.get(name, "")
        row[name] = int(text) if text.isdecimal() else 0
    row["verdict"] = _restore_verdict(row)
    return row


def _restore_verdict(row: Row) -> str:
    """Return the verdict that the counts of `row` imply, since its cell may have been retyped."""
    verdict = row["verdict"]
    if not row["windows"]:
        return "bad-signal" if verdict == "bad-signal" else "unreadable"
    if verdict != "unknown-regime" and 2 * row["alarms"] > row["windows"]:
        return "alarm"
    return verdict if verdict in ("unknown-regime", "bad-signal", "intermittent") else "ok"


def _insert_rows(database: Database, rows: list[Row], path: Path) -> None:
    last_index_by_model = {row["model"]: index for index, row in enumerate(rows)}
    source_directory, target_directory = os.path.abspath(path.parent), path.resolve().parent
    for index, row in enumerate(rows):
        absolute_path = os.path.normpath(Path(source_directory, row["path"]))
        suffix = _CHANNEL_SUFFIX.fullmatch(row["file"])
        is_in_name = row["file"].endswith(os.path.basename(absolute_path))
        selection = suffix[1] if suffix and not is_in_name else ""
        file = StoredFile(
            series_id=database.register_series(Series(row.get("unit", ""))),
            model=row["model"],
            verdict=row["verdict"],
            timestamp=_parse_timestamp(row.get("time") or row["scored"]),
            path=os.fsencode(make_stored_path(absolute_path, target_directory)),
            name=os.fsencode(os.path.basename(absolute_path)),
            selection=selection,
            content=row["content"],
            is_reported=True,
            read_options={"channels": [int(selection) if selection.isdecimal() else selection]}
            if selection
            else {},
            cells={name: value for name, value in row.items() if name != ID_COLUMN},
        )
        update_events(database, file)
        database.save_file(file)
        # In release 0.2.0 a new model, exported after maintenance, was what ended an event.
        is_model_replaced = last_index_by_model[file.model] == index < len(rows) - 1
        if is_model_replaced and not row[ID_COLUMN]:
            for event in list_events(database, file.series_id, open_only=True):
                if event.confirmation["model"] == file.model:
                    acknowledge_event(database, file.series_id, "Closed by a new model.")


def _list_memory_keys(parsed_rows: list[Row | None], sorted_rows: list[Row]) -> list[str]:
    """Return the keys under which the memory may have been saved: a note restarted its rows."""
    if not sorted_rows:
        return []
    model_id = sorted_rows[-1]["model"]
    starts = [index + 1 for index, row in enumerate(parsed_rows) if row is None]
    orders = [sorted_rows]
    for start in [0, *starts[-_MAX_MEMORY_KEYS:]]:
        orders.append([row for row in parsed_rows[start:] if row])
    keys = []
    for rows in orders:
        trailing = list(takewhile(lambda row: row["model"] == model_id, reversed(rows)))[::-1]
        followed = [row for row in trailing if row["verdict"] not in _RETRIED_VERDICTS]
        if followed:
            keys.append(compute_key([(model_id, row["content"]) for row in followed]))
    return list(dict.fromkeys(keys))


def _parse_float(text: str) -> float:
    with suppress(ValueError):
        return float(text.replace(",", "."))
    return math.nan


def _parse_timestamp(text: str) -> float:
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(text).timestamp()
    return 0.0
