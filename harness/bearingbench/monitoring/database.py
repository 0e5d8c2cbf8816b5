"""The SQLite file beside a history. docs/reference/monitoring.md states its format."""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple

from bearingbench.api.errors import InputError

type Row = dict[str, Any]

STATE_SUFFIX = ".sqlite"
LOCK_TIMEOUT_SECONDS = 600
_FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"BBms")
_SCHEMA = f"""
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {_FORMAT_VERSION};
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT);
CREATE TABLE series (
    id INTEGER PRIMARY KEY, unit TEXT COLLATE NOCASE, channel TEXT, UNIQUE (unit, channel)
);
CREATE TABLE files (
    id INTEGER PRIMARY KEY AUTOINCREMENT, series_id INTEGER, model TEXT, verdict TEXT,
    sort_time REAL, timestamp REAL, path BLOB, name BLOB, selection TEXT, content TEXT,
    signature TEXT, sample_count INTEGER, sample_digest TEXT, is_reported INTEGER,
    is_acknowledged INTEGER, cells TEXT, read_options TEXT, earlier_cells TEXT
);
CREATE INDEX files_by_path ON files (path, selection);
CREATE INDEX files_by_content ON files (content, name, verdict);
CREATE INDEX files_by_time ON files (series_id, sort_time);
CREATE INDEX files_counted ON files (series_id, model, sort_time)
    WHERE verdict IN ('ok', 'alarm') AND NOT is_acknowledged;
CREATE INDEX files_unreported ON files (id) WHERE NOT is_reported;
CREATE TABLE events (
    id INTEGER PRIMARY KEY, series_id INTEGER, first_alarm TEXT, confirmation TEXT, peak TEXT,
    acknowledgement TEXT
);
CREATE INDEX events_by_series ON events (series_id);
CREATE TABLE running_states (
    series_id INTEGER, model TEXT, file_id INTEGER, detector BLOB, threshold TEXT,
    previous_detector BLOB, previous_threshold TEXT, PRIMARY KEY (series_id, model)
);
"""


class Series(NamedTuple):
    """The files of one `unit`, and of one `channel` if each is monitored separately."""

    unit: str = ""
    channel: str = ""

    @property
    def label(self) -> str:
        """Such as "pump", or "pump [2]" for a channel."""
        return f"{self.unit} [{self.channel}]".strip() if self.channel else self.unit


@dataclass(slots=True, kw_only=True)
class StoredFile:
    """A row of the table `files`.

    Attributes:
        id: The `row_id` of the CSV. It stays when the file is scored again.
        series_id: Its series.
        model: The ID of the model that scored it.
        verdict: As in `cells`.
        sort_time: With `id`, it orders a series. An undated file takes the latest so far.
        timestamp: When it was recorded, in seconds since 1970.
        path: Relative to the history.
        name: The last part of `path`.
        selection: The channels that its manifest selects.
        content: The hash of the file.
        signature: Its size and change times, which spare hashing it again.
        sample_count: Its length, less the last sample, which a logger may have half written.
        sample_digest: The hash of those samples.
        is_reported: Whether a call of `score` has delivered its verdict.
        is_acknowledged: Whether it is an alarm that an acknowledgement has covered.
        cells: Its row in the CSV.
        read_options: The `channels` and `sample_rate` with which it was read.
        earlier_cells: The texts that its row had before it was scored again.
    """

    id: int = 0
    series_id: int
    model: str
    verdict: str
    sort_time: float = 0.0
    timestamp: float
    path: bytes
    name: bytes
    selection: str = ""
    content: str = ""
    signature: str = ""
    sample_count: int = 0
    sample_digest: str = ""
    is_reported: bool = False
    is_acknowledged: bool = False
    cells: Row
    read_options: dict[str, Any] = field(default_factory=dict)
    earlier_cells: list[str] = field(default_factory=list)


_FILE_COLUMNS = [column.name for column in fields(StoredFile)]
_JSON_COLUMNS = ("cells", "read_options", "earlier_cells")
_SAVE_FILE = (
    f"REPLACE INTO files ({', '.join(_FILE_COLUMNS)}) "
    f"VALUES (nullif(?, 0){', ?' * (len(_FILE_COLUMNS) - 1)})"
)


class Database:
    """The state of one history, on an open `connection`."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.execute = connection.execute
        self._connection = connection
        self._series_ids: dict[Series, int] = {}

    @property
    def has_schema(self) -> bool:
        """False for a new file, and for one whose first transaction was interrupted."""
        return bool(self.query_value("PRAGMA user_version"))

    def create_schema(self) -> None:
        """Create the tables, inside the current transaction."""
        self._connection.executescript(_SCHEMA)

    def query_value(self, statement: str, *parameters: Any) -> Any:
        """Return the first value that `statement` selects with `parameters`, or None."""
        row = self.execute(statement, parameters).fetchone()
        return row[0] if row else None

    def get_setting(self, name: str, default: Any = None) -> Any:
        """Return the setting `name`, or `default` if there is none."""
        text = self.query_value("SELECT value FROM settings WHERE name = ?", name)
        return default if text is None else json.loads(text)

    def set_setting(self, name: str, value: Any) -> None:
        """Store `value`, which JSON can hold, as the setting `name`."""
        self.execute("REPLACE INTO settings VALUES (?, ?)", (name, json.dumps(value)))

    def register_series(self, series: Series) -> int:
        """Return the ID of `series`, which is added if it is new."""
        if series not in self._series_ids:
            self.execute("INSERT OR IGNORE INTO series (unit, channel) VALUES (?, ?)", series)
            statement = "SELECT id FROM series WHERE unit = ? AND channel = ?"
            self._series_ids[series] = self.query_value(statement, *series)
        return self._series_ids[series]

    def list_series(self) -> dict[int, Series]:
        """Return every series that has a file, by ID."""
        rows = self.execute(
            "SELECT id, unit, channel FROM series "
            "WHERE EXISTS (SELECT 1 FROM files WHERE series_id = series.id)"
        )
        return {series_id: Series(unit, channel) for series_id, unit, channel in rows}

    def save_file(self, file: StoredFile) -> None:
        """Store `file`, in place of the row with its ID. If that is 0, it gets a new one."""
        values = [
            json.dumps(getattr(file, name)) if name in _JSON_COLUMNS else getattr(file, name)
            for name in _FILE_COLUMNS
        ]
        file.id = self.execute(_SAVE_FILE, values).lastrowid or 0

    def query_files(self, clauses: str, *parameters: Any) -> Iterator[StoredFile]:
        """Yield the files that SQL `clauses`, such as "WHERE id > ?", select with `parameters`."""
        for row in self.execute(f"SELECT * FROM files {clauses}", parameters):
            values = dict(zip(_FILE_COLUMNS, row, strict=True))
            for name in _JSON_COLUMNS:
                values[name] = json.loads(values[name])
            yield StoredFile(**values)

    def list_latest_files(self, series_id: int, count: int) -> list[StoredFile]:
        """Return the latest `count` files of the series `series_id`, the latest first."""
        clauses = "WHERE series_id = ? ORDER BY sort_time DESC, id DESC LIMIT ?"
        return list(self.query_files(clauses, series_id, count))

    def get_unreported_cells(self) -> dict[int, Row]:
        """Return the cells of each file whose verdict has not been delivered, by ID."""
        rows = self.execute("SELECT id, cells FROM files WHERE NOT is_reported ORDER BY id")
        return {file_id: json.loads(cells) for file_id, cells in rows}

    def get_latest_sort_time(self, series_id: int) -> float:
        """Return the `sort_time` of the latest file of the series `series_id`, or 0."""
        statement = "SELECT max(sort_time) FROM files WHERE series_id = ?"
        return self.query_value(statement, series_id) or 0.0

    def get_last_file_id(self) -> int:
        """Return the highest ID that a file has had, or 0."""
        return self.query_value("SELECT seq FROM sqlite_sequence WHERE name = 'files'") or 0


def get_state_path(history_path: Path) -> Path:
    """Return the path of the state of the history at `history_path`, through any symbolic link."""
    return Path(f"{history_path.resolve()}{STATE_SUFFIX}")


def make_stored_path(path: str, history_directory: Path) -> str:
    """Return `path` relative to `history_directory`, whichever directory links lead to it."""
    directory, name = os.path.split(path)
    path = os.path.join(os.path.realpath(directory), name)
    with suppress(ValueError):  # it is on another drive
        path = os.path.relpath(path, history_directory)
    return path.replace(os.sep, "/")


@contextmanager
def open_database(path: Path | None) -> Iterator[Database]:
    """Yield the database at `path`, or one in memory. What is not committed is rolled back."""
    try:
        connection = sqlite3.connect(
            path or ":memory:", timeout=LOCK_TIMEOUT_SECONDS, autocommit=True
        )
        with closing(connection):
            database = Database(connection)
            database.execute("PRAGMA cache_spill = OFF")  # a spill would lock `status` out
            _validate_format(database, path)
            yield database
    except sqlite3.Error as error:
        raise InputError(f"{path}: {error}") from error


def _validate_format(database: Database, path: Path | None) -> None:
    if not database.query_value("SELECT count(*) FROM sqlite_master"):
        return
    if database.query_value("PRAGMA application_id") != _APPLICATION_ID:
        raise InputError(f"{path} exists and holds something else. Choose another history.")
    version = database.query_value("PRAGMA user_version")
    if version > _FORMAT_VERSION:
        raise InputError(
            f"{path} has format {version}, of a newer bearingbench; upgrade to open it"
        )
