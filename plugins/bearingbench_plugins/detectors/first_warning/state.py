"""The running statistics that carry over from one snapshot to the next."""

from dataclasses import dataclass, field

import numpy as np

MIN_SNAPSHOT_COUNT = 3  # for a median


@dataclass
class ExponentialAverage:
    """An exponentially weighted moving average over windows.

    Attributes:
        weight: The weight of the newest window.
        value: The average so far, or None before the first window.
    """

    weight: float
    value: np.ndarray | None = None

    def add_rows(self, rows: np.ndarray, initial: float) -> np.ndarray:
        """Add `rows` (windows, ...) in time order, and return the average after each.

        `initial` is the average before the very first window.
        """
        averages = self.weight * rows
        previous = initial if self.value is None else self.value
        for index in range(len(rows)):
            averages[index] += (1 - self.weight) * previous
            previous = averages[index]
        self.value = averages[-1]
        return averages


@dataclass
class MovingMedian:
    """The median level of the latest snapshots.

    Attributes:
        size: The number of snapshots that are kept.
        count: The number of snapshots so far.
        buffer: A ring buffer of (levels, `size`), allocated at the first snapshot.
    """

    size: int
    count: int = 0
    buffer: np.ndarray = field(default_factory=lambda: np.empty(0, np.float32))

    def add_snapshot(self, levels: np.ndarray) -> None:
        """Replace the oldest snapshot with the mean of `levels` (windows, levels)."""
        if not self.count:
            self.buffer = np.zeros((levels.shape[1], self.size), np.float32)
        self.buffer[:, self.count % self.size] = levels.sum(axis=0) / len(levels)
        self.count += 1

    def get_median(self) -> np.ndarray | None:
        """Return the median of each level, or None before `MIN_SNAPSHOT_COUNT` snapshots."""
        if self.count < MIN_SNAPSHOT_COUNT:
            return None
        sorted_levels = np.sort(self.buffer[:, : self.count])
        return sorted_levels[:, sorted_levels.shape[1] // 2]
