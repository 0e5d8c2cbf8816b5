"""The entries of `exhibits.json`: the exhibits of plugins, and the training logs of cells."""

import json
from typing import Any

import msgspec
from msgspec import Struct

from bearingbench.store.stored_run import StoredRun

TRAINING_LOG_KEY = "training_log"


class TrainingCurve(Struct):
    """One loss of one fit. `axis` is "epoch" or "step", and a non-finite value is None."""

    name: str
    axis: str
    positions: list[float]
    values: list[float | None]


class StoredTrainingLog(Struct):
    """What one cell's detector reported while it trained."""

    dataset: str
    unit: str
    split: str
    preprocessor: str
    detector: str
    seed: int
    parameter_count: int | None
    curves: list[TrainingCurve]


def read_exhibits(stored_run: StoredRun) -> list[dict[str, Any]]:
    """Return the data that the detectors and record filters of `stored_run` saved for figures."""
    return [entry for entry in _read_entries(stored_run) if not _is_training_log(entry)]


def read_training_logs(stored_run: StoredRun) -> list[StoredTrainingLog]:
    """Return the log of each cell of `stored_run` that has one, in the order of the cells."""
    entries = filter(_is_training_log, _read_entries(stored_run))
    logs = [entry | entry[TRAINING_LOG_KEY] for entry in entries]
    return msgspec.convert(logs, list[StoredTrainingLog])


def _is_training_log(entry: dict[str, Any]) -> bool:
    """A detector's exhibit may have any key, and always has the key "plugin"."""
    return TRAINING_LOG_KEY in entry and "plugin" not in entry


def _read_entries(stored_run: StoredRun) -> list[dict[str, Any]]:
    if stored_run.published_name:
        return []
    return list(json.loads((stored_run.directory / "exhibits.json").read_bytes()))
