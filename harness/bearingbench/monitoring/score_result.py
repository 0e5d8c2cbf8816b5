"""What `score` returns."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bearingbench.monitoring.database import Row
from bearingbench.monitoring.rows import create_blank_row, list_score_columns
from bearingbench.monitoring.status import EXIT_ALARM, EXIT_NOT_OK
from bearingbench.monitoring.window_alarms import WindowAlarms
from bearingbench.pipeline.metadata import ModelMetadata
from bearingbench.store.text import write_csv

if TYPE_CHECKING:
    import pandas as pd


class ScoredWindows(NamedTuple):
    """The windows of the file `name`: their `indices`, their `start_times` in s, and `alarms`."""

    name: str
    indices: np.ndarray
    start_times: np.ndarray
    alarms: WindowAlarms


@dataclass
class ScoreResult:
    """The verdicts that `score` has to report.

    Attributes:
        fit: A few sentences on the model that was used.
        rows: `files`, as plain dictionaries.
        skipped: How many files the history already had.
        open_events: The units that have an open event. The unit of files that state none is "".
    """

    fit: str
    rows: list[Row]
    skipped: int
    open_events: list[str]
    _metadata: ModelMetadata
    _limits: list[float]
    _windows: Sequence[ScoredWindows]

    def __repr__(self) -> str:
        return f"<ScoreResult of {len(self.rows)} files, status {self.status}>"

    @property
    def status(self) -> int:
        """What `--check` exits with: 3 if any file alarms, else 4 if any is not `ok`, else 0."""
        verdicts = {row["verdict"] for row in self.rows}
        if "alarm" in verdicts:
            return EXIT_ALARM
        return EXIT_NOT_OK if verdicts - {"ok"} else 0

    @cached_property
    def files(self) -> pd.DataFrame:
        """One row per file, with its `verdict`."""
        import pandas as pd

        return pd.DataFrame(self.rows, columns=list(create_blank_row(self._metadata)))

    @cached_property
    def windows(self) -> pd.DataFrame:
        """One row per scored window: `file`, `window`, `time`, `score`, `threshold` and `alarm`."""
        import pandas as pd

        return pd.DataFrame(self._iterate_window_rows(), columns=self._list_window_columns())

    def format_windows_csv(self) -> str:
        """Return `windows` as the text of a CSV file."""
        buffer = io.StringIO()
        write_csv(buffer, self._list_window_columns(), self._iterate_window_rows())
        return buffer.getvalue()

    def _list_window_columns(self) -> list[str]:
        return ["file", "window", "time", *list_score_columns(self._metadata), "alarm"]

    def _iterate_window_rows(self) -> Iterator[tuple[Any, ...]]:
        for name, indices, start_times, alarms in self._windows:
            columns = [[name] * len(indices), indices.tolist(), start_times.tolist()]
            for scores, limit in zip(alarms.statistic.tolist(), self._limits, strict=True):
                columns += [scores, [limit] * len(scores)]
            yield from zip(*columns, map(int, alarms.is_alarm.tolist()), strict=True)
