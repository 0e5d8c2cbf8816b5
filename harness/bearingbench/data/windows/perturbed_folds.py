"""The perturbed windows of a fold, in the form that a worker receives."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bearingbench.data.windows.perturbed import PerturbedShard


class PerturbedWindows(NamedTuple):
    """All perturbed windows of a fold. The arrays have shape (perturbed windows,).

    Attributes:
        shards: The shards that generate the windows, in order.
        rows: The index of each one's unperturbed window, among the fold's scored windows.
        segment: A segment number that is unique across levels and perturbations.
    """

    shards: Sequence[PerturbedShard]
    rows: np.ndarray
    segment: np.ndarray

    def get_shard_mask(self, shards: Sequence[PerturbedShard]) -> np.ndarray:
        """Return whether each window is in one of `shards`."""
        is_selected = np.array([shard in shards for shard in self.shards], bool)
        return is_selected.repeat([shard.window_count for shard in self.shards])


NO_PERTURBED_WINDOWS = PerturbedWindows((), np.zeros(0, int), np.zeros(0, int))
