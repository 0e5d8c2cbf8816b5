"""The row that describes one file in the results and in the history."""

import math
import os
from datetime import datetime
from typing import Any

import numpy as np

from bearingbench.monitoring.database import Row
from bearingbench.monitoring.inputs import InputFile
from bearingbench.monitoring.signal_check import CheckedSignal
from bearingbench.monitoring.verdicts import FileResult
from bearingbench.monitoring.window_alarms import FileThreshold
from bearingbench.pipeline.metadata import ModelMetadata


def list_score_columns(metadata: ModelMetadata) -> list[str]:
    """Return `score` and `threshold`, or a pair per indicator if the rule of `metadata` is `or`."""
    suffixes = [f"_{name}" for name in metadata.indicators] if metadata.rule == "or" else [""]
    return [name + suffix for suffix in suffixes for name in ("score", "threshold")]


def create_blank_row(metadata: ModelMetadata) -> Row:
    """Return the row of a file that was not scored, with the columns of the model of `metadata`."""
    row: Row = {"file": "", "verdict": "", "event": 0, "unit": "", "time": "", "channel": ""}
    row |= {"windows": 0, "alarms": 0}
    severity_columns = ["relative_score", "level", "rise_db", "velocity_mm_s"]
    numbers = ["share", *list_score_columns(metadata), *severity_columns, "rpm"]
    return row | dict.fromkeys(numbers, math.nan) | {"reason": ""}


class RowBuilder:
    """Builds the rows for the model that has `metadata` and `threshold`."""

    def __init__(self, metadata: ModelMetadata, threshold: FileThreshold) -> None:
        self._blank_row = create_blank_row(metadata)
        self._score_columns = list_score_columns(metadata)
        self._threshold = threshold

    def build_row(
        self, file: InputFile, signal: CheckedSignal | str, result: FileResult, timestamp: float
    ) -> Row:
        """Return the row of `file`, from its `signal`, its `result` and its `timestamp`."""
        record = file.record
        is_numbered = record.time is not None and file.timestamp is None
        row = self._blank_row | {
            "file": record.name,
            "verdict": result.verdict,
            "unit": record.unit,
            "time": f"{record.time:.15g}" if is_numbered else format_timestamp(timestamp),
            "channel": result.channel,
            "reason": " ".join(result.reason.split()),
        }
        if record.shaft_hz is not None:
            row["rpm"] = round(60 * record.shaft_hz, 6)
        if isinstance(signal, CheckedSignal):
            row["level"] = signal.rms
            row["rise_db"] = max(signal.rises_db.values(), default=math.nan)
            row["velocity_mm_s"] = signal.velocity_mm_s
        if result.alarms:
            row |= self._summarize_windows(result.alarms.statistic, result.alarms.is_alarm)
        return row

    def _summarize_windows(self, statistic: np.ndarray, is_alarm: np.ndarray) -> dict[str, Any]:
        window_count, alarm_count = len(is_alarm), int(np.count_nonzero(is_alarm))
        # More than half of the windows are above a limit exactly if the lower median is.
        medians = np.sort(statistic, axis=1)[:, (window_count - 1) // 2]
        pairs = zip(medians.tolist(), self._threshold.limits.tolist(), strict=True)
        values = [value for pair in pairs for value in pair]
        return dict(zip(self._score_columns, values, strict=True)) | {
            "windows": window_count,
            "alarms": alarm_count,
            "share": alarm_count / window_count,
            "relative_score": self._threshold.compute_relative_score(medians),
        }


def get_recording_timestamp(file: InputFile, now: float) -> float:
    """Return the stated time of `file`, else its modification time, else `now`, all in seconds."""
    try:
        return file.timestamp or os.path.getmtime(file.path)
    except OSError:
        return now


def format_timestamp(timestamp: float) -> str:
    """Return `timestamp`, in seconds since 1970, as local time: 2024-01-31 14:05:00."""
    return datetime.fromtimestamp(timestamp).isoformat(" ", "seconds")
