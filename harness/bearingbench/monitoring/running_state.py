"""Storing each series' running state: that of a sequential detector or a running threshold."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bearingbench.api.errors import InputError
from bearingbench.monitoring.database import Database, get_state_path
from bearingbench.monitoring.migration import load_imported_state
from bearingbench.monitoring.verdicts import FileClassifier, RunningState
from bearingbench.pipeline.allowlist import SerializationError
from bearingbench.pipeline.fitted import PipelineState
from bearingbench.pipeline.model_file import deserialize_state, serialize_state
from bearingbench.registry.registry import Registry


@dataclass
class Checkpoint:
    """The `current` state of a series, and the `previous` one, from before the file `file_id`.

    If a logger was still writing that file, it is scored again from `previous`.
    """

    current: RunningState
    previous: RunningState
    file_id: int = 0
    is_modified: bool = False


class StateStore:
    """The checkpoints of the model of `classifier`, in the `database` of the history at `path`."""

    def __init__(
        self, database: Database, path: Path | None, classifier: FileClassifier, registry: Registry
    ) -> None:
        self._database = database
        self._path = path
        self._classifier = classifier
        self._model = classifier.model
        self._model_id = classifier.model.model_id
        self._registry = registry
        self._checkpoints: dict[int, Checkpoint] = {}
        self._is_stateful = self._model.metadata.sequential or self._model.has_running_threshold
        if path and self._is_stateful:
            self._import_memory(path)

    def get_checkpoint(self, series_id: int) -> Checkpoint:
        """Return the checkpoint of the series `series_id`, which the caller may modify."""
        if series_id not in self._checkpoints:
            self._checkpoints[series_id] = self._load_checkpoint(series_id)
        return self._checkpoints[series_id]

    def save_checkpoints(self) -> None:
        """Write the modified checkpoints, in the current transaction."""
        if not (self._path and self._is_stateful):
            return
        for series_id, checkpoint in self._checkpoints.items():
            if checkpoint.is_modified:
                key = series_id, self._model_id, checkpoint.file_id
                current, previous = map(
                    self._encode_state, (checkpoint.current, checkpoint.previous)
                )
                statement = "REPLACE INTO running_states VALUES (?, ?, ?, ?, ?, ?, ?)"
                self._database.execute(statement, [*key, *current, *previous])

    def _import_memory(self, path: Path) -> None:
        imported = load_imported_state(self._database, path, self._model, self._registry)
        if imported:
            threshold_state = self._classifier.threshold.replay_scores(imported.scores)
            state = RunningState(imported.detector, threshold_state)
            (series_id,) = self._database.execute("SELECT min(id) FROM series").fetchone()
            self._checkpoints[series_id] = Checkpoint(state, state, is_modified=True)

    def _load_checkpoint(self, series_id: int) -> Checkpoint:
        row = self._database.execute(
            "SELECT file_id, detector, threshold, previous_detector, previous_threshold "
            "FROM running_states WHERE series_id = ? AND model = ?",
            [series_id, self._model_id],
        ).fetchone()
        if row is None:
            return Checkpoint(self._classifier.initial_state, self._classifier.initial_state)
        return Checkpoint(self._decode_state(*row[1:3]), self._decode_state(*row[3:]), row[0])

    def _encode_state(self, state: RunningState) -> tuple[bytes, str]:
        try:
            pipeline_state = PipelineState(state.detector, np.zeros((0, 0)))
            detector = serialize_state(pipeline_state, self._model, self._registry)
        except SerializationError as error:
            label = self._model.metadata.label
            raise InputError(f"--history cannot store the state of {label}: {error}") from error
        return detector, json.dumps(state.threshold, default=lambda array: array.tolist())

    def _decode_state(self, detector: bytes, threshold: str) -> RunningState:
        assert self._path
        source = str(get_state_path(self._path))
        pipeline_state = deserialize_state(detector, self._model, self._registry, source)
        return RunningState(pipeline_state.detector, json.loads(threshold))
