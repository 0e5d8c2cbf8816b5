"""The input and the output of a split plugin."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


@dataclass(frozen=True)
class SplitTable:
    """The windows of one dataset, in time order within each bearing or recording.

    Under snapshot decisions, each row is a snapshot. Each array has shape (rows,).

    Attributes:
        label: `"healthy"`, `"faulty"`, `"unclear"` or `"confounder"`.
        unit: The name of the row's bearing or, if the dataset names none, of its recording.
        record: The name of its record.
        condition: The record's operating condition, or "".
        state: The record's fault state, or "".
        time: The record's time in the dataset's unit, or NaN in a labelled dataset.
        overlapped: The number of following rows of the record that share samples with the row.
        rows_by_unit: The row indices of each name in `unit`, in ascending order.
        run_to_failure: Whether the records are snapshots of bearings that run to failure.
    """

    label: np.ndarray
    unit: np.ndarray
    record: np.ndarray
    condition: np.ndarray
    state: np.ndarray
    time: np.ndarray
    overlapped: np.ndarray
    rows_by_unit: dict[str, np.ndarray]
    run_to_failure: bool

    def __len__(self) -> int:
        return len(self.label)


class Roles(NamedTuple):
    """One fold. Each field holds row indices of the `SplitTable`, or a mask of all its rows.

    No sample may have two roles. A row without a role is not used.

    Attributes:
        train: Healthy rows to fit on. Faulty ones go only to detectors that have `uses_faults`.
        calibration: Healthy rows from which the alarm limits are computed.
        evaluation: The rows that the metrics count. In run-to-failure data, those of one bearing.
    """

    train: np.ndarray
    calibration: np.ndarray
    evaluation: np.ndarray
