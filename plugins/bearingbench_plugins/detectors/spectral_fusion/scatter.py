"""The operating points of the training windows, and the noise and drift within them."""

import numpy as np

import bearingbench as bb
from bearingbench_plugins.detectors.operating_points import SPEED_TOLERANCE

_MIN_GROUP_SIZE = 2
_STD_PER_MEAN_DIFFERENCE = np.sqrt(np.pi) / 2  # for independent Gaussian values


class OperatingPoints:
    """The rows of `train`, grouped by condition and speed.

    Recordings and bearings do not divide a group, so their differences count as scatter. If most
    groups would have a single window, the conditions are pooled, and then the speeds too.

    Attributes:
        groups: The row indices of each operating point, in time order.
        degrees_of_freedom: Those of a variance within the groups.
    """

    def __init__(self, train: bb.Windows) -> None:
        zeros = np.zeros(len(train), int)
        speed_ids = zeros if train.shaft_hz is None else _assign_speed_ids(train.shaft_hz)
        condition_ids = zeros if train.condition is None else train.condition
        run_ids = zeros if train.run is None else train.run
        for keys in ([speed_ids, condition_ids], [speed_ids], [zeros]):
            group_ids = np.unique(keys, axis=1, return_inverse=True)[1]
            self.groups = _split_rows(np.arange(len(train)), group_ids)
            if np.median([len(rows) for rows in self.groups]) >= _MIN_GROUP_SIZE:
                break
        else:
            raise bb.Unsuitable(
                f"it needs {_MIN_GROUP_SIZE} training windows or more, and has {len(train)}"
            )
        self.degrees_of_freedom = len(train) - len(self.groups)
        self._runs_by_group = [_split_rows(rows, run_ids[rows]) for rows in self.groups]

    def compute_medians(self, values: np.ndarray) -> np.ndarray:
        """Return the median of `values` (windows, ...) in each group, as (groups, ...)."""
        return np.array([np.median(values[rows], axis=0) for rows in self.groups])

    def estimate_noise(self, values: np.ndarray) -> np.ndarray:
        """Return the standard deviation of `values` (windows, ...) without drift, as (...).

        It comes from the differences between consecutive windows of a run, and between the means
        of consecutive runs.
        """
        runs = [rows for group_runs in self._runs_by_group for rows in group_runs]
        within_variance = _estimate_successive_variance([values[rows] for rows in runs])
        run_means = [
            np.array([values[rows].mean(axis=0) for rows in group_runs])
            for group_runs in self._runs_by_group
        ]
        # The noise within a run also moves that run's mean.
        explained_variance = within_variance * len(runs) / len(values)
        between_variance = _estimate_successive_variance(run_means) - explained_variance
        return np.sqrt(within_variance + np.maximum(between_variance, 0))

    def estimate_drift(self, values: np.ndarray) -> np.ndarray:
        """Return the standard deviation of `values` (windows, ...) beyond the noise, as (...)."""
        square_sum = sum(len(rows) * values[rows].var(axis=0) for rows in self.groups)
        variance = square_sum / self.degrees_of_freedom
        return np.sqrt(np.maximum(variance - self.estimate_noise(values) ** 2, 0))


def _assign_speed_ids(shaft_hz: np.ndarray) -> np.ndarray:
    """Return an ID per window. Each covers the speeds up to `SPEED_TOLERANCE` above its lowest."""
    lowest_speeds: list[float] = []
    for speed in np.unique(shaft_hz).tolist():
        if not lowest_speeds or speed > lowest_speeds[-1] * (1 + SPEED_TOLERANCE):
            lowest_speeds.append(speed)
    return np.searchsorted(lowest_speeds, shaft_hz, "right")


def _split_rows(rows: np.ndarray, ids: np.ndarray) -> list[np.ndarray]:
    """Return `rows` as one array for each value of `ids`, with their order kept."""
    order = np.argsort(ids, kind="stable")
    return np.split(rows[order], np.flatnonzero(np.diff(ids[order])) + 1)


def _estimate_successive_variance(sequences: list[np.ndarray]) -> np.ndarray:
    """Return the variance that successive differences imply, or 0 if no sequence has two rows."""
    differences = np.concatenate([np.diff(sequence, axis=0) for sequence in sequences])
    mean_difference = np.abs(differences).sum(axis=0) / max(1, len(differences))
    return np.square(_STD_PER_MEAN_DIFFERENCE * mean_difference)
