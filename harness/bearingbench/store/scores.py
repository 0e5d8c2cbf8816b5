"""The raw scores of one unit, which are the only input of thresholds and metrics."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bearingbench.protocol.snapshots import WindowGroups

type UnitNames = tuple[str, str, str]  # dataset, unit and split
type PipelineNames = tuple[str, str]  # preprocessor and detector


class RecordInfo(NamedTuple):
    name: str
    condition: str
    state: str


@dataclass(frozen=True, eq=False)
class UnitWindows:
    """The scored windows of a unit, in time order. Each array has shape (windows,).

    Attributes:
        records: The records that contain the windows.
        record: The index in `records`.
        window: The index of the window within its record.
        time: The time of the window, in the dataset's unit.
        role: The index in `protocol.ROLES`.
        label: The index in `protocol.LABELS`.
        snapshot: Under snapshot decisions, the index of the window's snapshot within its record.
    """

    records: Sequence[RecordInfo]
    record: np.ndarray
    window: np.ndarray
    time: np.ndarray
    role: np.ndarray
    label: np.ndarray
    snapshot: np.ndarray | None = None

    @cached_property
    def decision_groups(self) -> WindowGroups:
        """The windows that share one decision: those of a snapshot, or else each one alone."""
        if self.snapshot is None:
            return WindowGroups(np.arange(len(self.record)), len(self.record))
        return WindowGroups.from_keys(self.record, self.snapshot)

    def select_rows(self, rows: np.ndarray) -> UnitWindows:
        """Return the windows at the indexes `rows`."""
        arrays = {
            name: value[rows] for name, value in vars(self).items() if isinstance(value, np.ndarray)
        }
        return replace(self, **arrays)


class PerturbedScores(NamedTuple):
    """A cell's scores at one level of one perturbation.

    Attributes:
        perturbation: The perturbation's label.
        level: The level in dB, or a fraction for a training perturbation.
        rows: The indexes of the unit's windows that were scored again. For a training
            perturbation, these are the calibration and evaluation windows of a new fit.
        segment: The segment number of each row, shape (rows,).
        values: The scores, shape (indicators, rows).
        boundary: The detector's own limit, if it has one.
    """

    perturbation: str
    level: float
    rows: np.ndarray
    segment: np.ndarray
    values: np.ndarray
    boundary: float | None


@dataclass
class CellScores:
    """The scores of one cell. `values` has shape (indicators, windows).

    The cells of a unit that have the same window length share one `windows`.
    """

    windows: UnitWindows
    indicators: list[str]
    values: np.ndarray
    boundary: float | None = None
    perturbed: list[PerturbedScores] = field(default_factory=list)


@dataclass
class UnitScores:
    """The scores of all successful cells of one unit under one split."""

    names: UnitNames
    cells: dict[tuple[str, str, int], CellScores]  # by preprocessor, detector and seed

    @property
    def first_windows(self) -> UnitWindows:
        """The windows of the first cell. All cells cover the same records and snapshots."""
        return next(iter(self.cells.values())).windows
