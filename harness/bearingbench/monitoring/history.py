"""A history: which files are new, and recording their verdicts exactly once."""

import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bearingbench.cache.keys import compute_file_key, compute_key, get_file_signature
from bearingbench.monitoring.database import (
    Database,
    StoredFile,
    make_stored_path,
)
from bearingbench.monitoring.events import format_current_time, update_events
from bearingbench.monitoring.history_csv import ID_COLUMN, invalidate_history
from bearingbench.monitoring.inputs import InputFile
from bearingbench.monitoring.migration import adopt_unit
from bearingbench.monitoring.rows import RowBuilder, get_recording_timestamp
from bearingbench.monitoring.running_state import StateStore
from bearingbench.monitoring.signal_check import CheckedSignal
from bearingbench.monitoring.verdicts import FileClassifier, FileResult
from bearingbench.registry.registry import Registry

HISTORY_COLUMNS = ("scored", "model", "path", "content", ID_COLUMN)
_RETRIED_VERDICTS = ("unreadable", "unknown-regime")  # a whole copy, an option or a model may help
# A model sees its own rows, and all from before its first use. So a new model skips the old files,
# while two models in use side by side each score every file.
_VISIBLE = "selection = ? AND (model = ? OR id <= ?)"


class _Identity(NamedTuple):
    """What a file is known by, as in `StoredFile`, and the latest row of its path."""

    path: bytes
    content: str = ""
    signature: str = ""
    latest: StoredFile | None = None


class HistoryWriter:
    """Scores files with `classifier` into `database`, the state of the history at `path`.

    With no `path`, every file is new.
    """

    def __init__(
        self, database: Database, path: Path | None, classifier: FileClassifier, registry: Registry
    ) -> None:
        self._database = database
        self._directory = path.resolve().parent if path else None
        self._classifier = classifier
        self._model_id = classifier.model.model_id
        self._row_builder = RowBuilder(classifier.model.metadata, classifier.threshold)
        self._states = StateStore(database, path, classifier, registry)
        self._identities: dict[tuple[str, str], _Identity] = {}
        self._now = time.time()
        self._scored_at = format_current_time()
        setting = f"last_id_before_{self._model_id}"
        self._last_inherited_id = database.get_setting(setting, database.get_last_file_id())
        database.set_setting(setting, self._last_inherited_id)

    def select_new_files(self, files: Sequence[InputFile]) -> list[InputFile]:
        """Return those of `files` that have no final verdict yet."""
        if self._directory is None:
            return list(files)
        adopt_unit(self._database, {file.series for file in files})
        new_files = []
        for file in files:
            identity = self._identify_new_file(file, self._directory)
            if identity:
                self._identities[file.path, file.selection] = identity
                new_files.append(file)
        return new_files

    def add_file(self, file: InputFile, signal: CheckedSignal | str) -> tuple[int, FileResult]:
        """Score the `signal` of a new `file`, and return the ID of its row and its result."""
        identity = self._identities.get((file.path, file.selection))
        identity = identity or _Identity(os.fsencode(file.path))
        series_id = self._database.register_series(file.series)
        checkpoint = self._states.get_checkpoint(series_id)
        shorter = self._find_shorter_version(file, identity, signal)
        is_rollback = shorter is not None and shorter.id == checkpoint.file_id
        state = checkpoint.previous if is_rollback else checkpoint.current
        result, next_state = self._classifier.classify_file(signal, state)
        if result.verdict == "unreadable":
            shorter = None
        replaced = shorter or _get_retried_row(identity)
        is_repeat = replaced and (replaced.verdict, replaced.content) == (
            result.verdict,
            identity.content,
        )
        if replaced and is_repeat and identity.content:
            return replaced.id, result
        stored = self._build_stored_file(file, identity, series_id, signal, result)
        if replaced:
            self._replace_row(replaced, stored, file, is_continued=shorter is not None)
        if shorter and identity.latest and identity.latest.id != shorter.id:
            # It was unreadable between two of the logger's writes.
            self._database.execute("DELETE FROM files WHERE id = ?", [identity.latest.id])
        is_open = update_events(self._database, stored)
        stored.cells["event"] = int(is_open)
        self._database.save_file(stored)
        # An older file that has grown must not enter the state a second time.
        if next_state is not state and not (shorter and shorter.id < checkpoint.file_id):
            checkpoint.previous, checkpoint.current = state, next_state
            checkpoint.file_id, checkpoint.is_modified = stored.id, True
        return stored.id, result

    def save_states(self) -> None:
        """Store the running states that the added files have led to, in the same transaction."""
        self._states.save_checkpoints()

    def _identify_new_file(self, file: InputFile, directory: Path) -> _Identity | None:
        """Return None if `file` has its final verdict. It is known by its path and its content."""
        path = os.fsencode(make_stored_path(file.path, directory))
        signature = ",".join(map(str, get_file_signature(file.path)))
        latest = self._find_latest_row(file, path)
        is_final = latest is not None and latest.verdict not in _RETRIED_VERDICTS
        if latest and is_final and signature and signature == latest.signature:
            return None
        try:
            content = compute_file_key(file.path)
        except OSError:
            content = ""
        if latest and is_final and content and content == latest.content:
            statement = "UPDATE files SET signature = ? WHERE id = ?"
            self._database.execute(statement, [signature, latest.id])
            return None
        if content and self._has_copy(file, path, content, directory):
            return None
        return _Identity(path, content, signature, latest)

    def _find_latest_row(
        self, file: InputFile, path: bytes, condition: str = ""
    ) -> StoredFile | None:
        clauses = f"WHERE path = ? AND {_VISIBLE} {condition} ORDER BY id DESC LIMIT 1"
        visibility = file.selection, self._model_id, self._last_inherited_id
        rows = list(self._database.query_files(clauses, path, *visibility))
        return rows[0] if rows else None

    def _has_copy(self, file: InputFile, path: bytes, content: str, directory: Path) -> bool:
        """Return whether `content` was scored under this name, here or where it has moved from.

        Dead sensors all write the same bytes, so only a real signal is recognised in this way.
        """
        rows = self._database.execute(
            "SELECT path FROM files WHERE content = ? AND name = ? "
            f"AND verdict IN ('ok', 'intermittent', 'alarm') AND {_VISIBLE}",
            [
                content,
                os.path.basename(path),
                file.selection,
                self._model_id,
                self._last_inherited_id,
            ],
        )
        return any(
            other == path or not (directory / os.fsdecode(other)).exists() for (other,) in rows
        )

    def _find_shorter_version(
        self, file: InputFile, identity: _Identity, signal: CheckedSignal | str
    ) -> StoredFile | None:
        """Return the row of the start of this recording, if it was scored while being written."""
        row = identity.latest
        if row and row.verdict == "unreadable":
            row = self._find_latest_row(file, identity.path, "AND verdict != 'unreadable'")
        if row is None or isinstance(signal, str) or not row.sample_digest:
            return None
        start = signal.input.samples[:, : row.sample_count]
        return row if compute_key(start) == row.sample_digest else None

    def _build_stored_file(
        self,
        file: InputFile,
        identity: _Identity,
        series_id: int,
        signal: CheckedSignal | str,
        result: FileResult,
    ) -> StoredFile:
        timestamp = get_recording_timestamp(file, self._now)
        stored = StoredFile(
            series_id=series_id,
            model=self._model_id,
            verdict=result.verdict,
            # A date in the future must not make its file the latest for ever.
            sort_time=min(timestamp, self._now),
            timestamp=min(timestamp, self._now),
            path=identity.path,
            name=os.path.basename(identity.path),
            selection=file.selection,
            content=identity.content,
            signature=identity.signature,
            cells=self._row_builder.build_row(file, signal, result, timestamp),
            read_options={"channels": file.record.channels, "sample_rate": file.record.sample_rate},
        )
        if file.timestamp is None:
            stored.sort_time = self._database.get_latest_sort_time(series_id)
        if self._directory:
            values = self._scored_at, self._model_id, os.fsdecode(identity.path), identity.content
            stored.cells |= dict(zip(HISTORY_COLUMNS, values, strict=False))
            if isinstance(signal, CheckedSignal):
                start: np.ndarray = signal.input.samples[:, :-1]
                stored.sample_count, stored.sample_digest = start.shape[1], compute_key(start)
        return stored

    def _replace_row(
        self, old: StoredFile, new: StoredFile, file: InputFile, is_continued: bool
    ) -> None:
        """Give `new` the ID and the position of `old`. The same verdict is not reported twice."""
        new.id = old.id
        if file.timestamp is None and new.series_id == old.series_id:
            new.sort_time = old.sort_time
        if is_continued and new.verdict == old.verdict:
            new.is_reported, new.is_acknowledged = old.is_reported, old.is_acknowledged
        texts = [str(value) for value in old.cells.values() if not isinstance(value, float)]
        new.earlier_cells = list(dict.fromkeys([*texts, *old.earlier_cells]))[:100]
        invalidate_history(self._database)


def _get_retried_row(identity: _Identity) -> StoredFile | None:
    """Return the row of a failed attempt at this file, which its new row replaces."""
    row = identity.latest
    if row and row.verdict == "unreadable":
        return row
    is_retry = row and row.verdict == "unknown-regime" and row.content == identity.content
    return row if is_retry else None
