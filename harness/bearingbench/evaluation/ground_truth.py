"""The labels, fault states and timeline against which all cells of a unit are evaluated."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bearingbench.api.outcome import Life, Timeline
from bearingbench.protocol import (
    CALIBRATION,
    CONFOUNDER,
    EVALUATION,
    FAULTY,
    HEALTHY,
    TRAIN,
    UNCLEAR,
)
from bearingbench.protocol.segments import group_rows_by_run, group_rows_by_segment
from bearingbench.protocol.settings import Split
from bearingbench.protocol.snapshots import WindowGroups
from bearingbench.store.info import DatasetInfo
from bearingbench.store.scores import UnitWindows

_SECONDS_PER_HOUR = 3600


@dataclass(frozen=True)
class GroundTruth:
    """The ground truth of one unit. A row is an index into `windows`.

    Attributes:
        windows: The unit's scored windows.
        dataset: The unit's dataset.
        split: The unit's split.
        bearing_records: As in `UnitInfo`.
    """

    windows: UnitWindows
    dataset: DatasetInfo
    split: Split
    bearing_records: tuple[int, int] | None = None

    @property
    def is_time_ordered(self) -> bool:
        """Whether the split preserves time order, which running thresholds require."""
        return self.split.is_time_ordered

    @cached_property
    def by_decision(self) -> GroundTruth:
        """The ground truth that metrics count: under snapshot decisions, one row per snapshot.

        `windows.decision_groups` reduces the scores and alarms of the windows to those rows.
        """
        if self.windows.snapshot is None:
            return self
        return replace(self, windows=self.windows.select_rows(self.windows.decision_groups.starts))

    @cached_property
    def with_unclear_as_faulty(self) -> GroundTruth:
        """A copy in which unclear windows are labelled faulty."""
        label = np.where(self.windows.label == UNCLEAR, FAULTY, self.windows.label)
        return replace(self, windows=replace(self.windows, label=label))

    @cached_property
    def calibration_rows(self) -> np.ndarray:
        return np.flatnonzero(self.windows.role == CALIBRATION)

    @cached_property
    def evaluated_rows(self) -> np.ndarray:
        """The evaluation windows that are labelled healthy or faulty."""
        has_class = np.isin(self.windows.label, (HEALTHY, FAULTY))
        return np.flatnonzero((self.windows.role == EVALUATION) & has_class)

    @cached_property
    def confounder_rows(self) -> np.ndarray:
        """The windows that are labelled confounder. All have the role evaluation."""
        return np.flatnonzero(self.windows.label == CONFOUNDER)

    @cached_property
    def is_faulty(self) -> np.ndarray:
        """Whether each of `evaluated_rows` is labelled faulty."""
        return make_read_only(self.windows.label[self.evaluated_rows] == FAULTY)

    @cached_property
    def time_steps(self) -> np.ndarray:
        """A code for each window's snapshot or, in a labelled set, for the window itself."""
        if self.dataset.run_to_failure:
            return self.windows.record
        return np.arange(len(self.windows.record))

    @cached_property
    def is_tested_unit(self) -> np.ndarray:
        """Whether each window is from the tested unit, not from one used to train or calibrate."""
        if self.bearing_records:
            start, stop = self.bearing_records
            return (start <= self.windows.record) & (self.windows.record < stop)
        return (self.windows.role == EVALUATION) | (self.split.use not in ("grouped", "transfer"))

    @cached_property
    def state_masks(self) -> dict[str, np.ndarray]:
        """By fault state, a mask of `evaluated_rows`: its windows and all healthy ones."""
        states = self._get_states(self.evaluated_rows)
        fault_states = dict.fromkeys(states[self.is_faulty])
        return {state: ~self.is_faulty | (states == state) for state in fault_states if state}

    @cached_property
    def confounder_state_masks(self) -> dict[str, np.ndarray]:
        """By confounder state, a mask of `confounder_rows`."""
        states = self._get_states(self.confounder_rows)
        return {state: states == state for state in dict.fromkeys(states) if state}

    @cached_property
    def trend_rows(self) -> np.ndarray:
        """The healthy windows over which trend metrics are computed."""
        has_trend = self.is_time_ordered or self.split.use == "half-faults"
        if not (self.dataset.run_to_failure and has_trend):
            return np.zeros(0, int)
        is_included = self.windows.label == HEALTHY
        if self.split.use != "half-faults":
            is_included &= self.windows.role == EVALUATION
        return np.flatnonzero(is_included)

    @cached_property
    def history_rows(self) -> list[np.ndarray]:
        """For each bearing or recording, the rows that a running threshold processes in order."""
        is_included = self.is_tested_unit & (self.windows.role != TRAIN)
        return group_rows_by_run(self._run_numbers, is_included)

    def split_segments(
        self, rows: np.ndarray, segment: np.ndarray
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return, for each perturbed segment, the rows that precede it and its indexes in `rows`.

        Args:
            rows: The perturbed windows.
            segment: The segment number of each of `rows`.
        """
        history_by_run = {self._run_numbers[history[0]]: history for history in self.history_rows}
        segments = []
        for indexes in group_rows_by_segment(self._run_numbers[rows], segment):
            first_row = rows[indexes[0]]
            history = history_by_run[self._run_numbers[first_row]]
            segments.append((history[: history.searchsorted(first_row)], indexes))
        return segments

    @cached_property
    def timeline_rows(self) -> np.ndarray:
        """The windows of a run-to-failure bearing over which events are counted."""
        return np.flatnonzero(
            (self.windows.role == EVALUATION) & (self.windows.label != CONFOUNDER)
        )

    @cached_property
    def timeline_groups(self) -> WindowGroups:
        """The snapshots among `timeline_rows`."""
        return WindowGroups.from_keys(self.windows.record[self.timeline_rows])

    def build_timeline(self, alarm: np.ndarray) -> Timeline:
        """Return the evaluation snapshots, with a majority vote on `alarm`, shape (windows,)."""
        snapshot_alarm = self.timeline_groups.reduce_alarms(alarm[self.timeline_rows])
        return replace(self._empty_timeline, alarm=make_read_only(snapshot_alarm))

    def build_life(self, score: np.ndarray) -> Life:
        """Return the tested bearing's whole life, with `score`, shape (windows,)."""
        windows = self.windows
        rows = np.flatnonzero(self.is_tested_unit & (windows.label != CONFOUNDER))
        return Life(
            score=make_read_only(score[rows]),
            time=make_read_only(windows.time[rows]),
            faulty=make_read_only(windows.label[rows] == FAULTY),
            evaluated=make_read_only(np.isin(rows, self.evaluated_rows)),
        )

    def _get_states(self, rows: np.ndarray) -> np.ndarray:
        record_states = np.array([record.state for record in self.windows.records], object)
        return record_states[self.windows.record[rows]]

    @cached_property
    def _run_numbers(self) -> np.ndarray:
        """Each window's recording, or 0 throughout for a run-to-failure bearing."""
        if self.dataset.run_to_failure:
            return np.zeros_like(self.windows.record)
        return self.windows.record

    @cached_property
    def _empty_timeline(self) -> Timeline:
        windows = self.windows
        first_rows = self.timeline_rows[self.timeline_groups.starts]
        label = windows.label[first_rows]
        life_times = windows.time[self.is_tested_unit]
        time_left = life_times.max() - windows.time[first_rows]
        hours_left = None
        if self.dataset.time_in_seconds:
            hours_left = make_read_only(time_left / _SECONDS_PER_HOUR)
        return Timeline(
            alarm=np.zeros(0, bool),
            healthy=make_read_only(label == HEALTHY),
            faulty=make_read_only(label == FAULTY),
            life_left=make_read_only(time_left / (np.ptp(life_times) or 1.0)),
            hours_left=hours_left,
        )


def make_read_only(array: np.ndarray) -> np.ndarray:
    """Clear the writeable flag of `array`, so that plugins cannot modify it, and return it."""
    array.flags.writeable = False
    return array
