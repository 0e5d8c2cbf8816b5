"""The objectives that the two centre searches maximize, for many candidate centres at once.

A candidate is a few healthy windows, its vertices, with weights that sum to 1.
"""

from typing import Protocol

import numpy as np

from bearingbench_plugins.common.inversions import count_inversions
from bearingbench_plugins.detectors.svdd.kernel import compute_kernel, compute_similarity

_MAX_TREND_LENGTH = 4096


class Objective(Protocol):
    """A fitness function over the vertices in `healthy` (windows, features)."""

    healthy: np.ndarray

    def __call__(self, vertices: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return each candidate's fitness. `vertices` and `weights` are (candidates, vertices)."""


class Monotonicity:
    """Minus the inversions of the health indicator in time order, within each run (equation 9).

    Beyond 4,096 windows, they are counted on that many, evenly spaced in time.

    Args:
        healthy: The features in time order, of shape (windows, features).
        run_ids: The number of each window's bearing or recording.
        sigma: The kernel's width.
    """

    def __init__(self, healthy: np.ndarray, run_ids: np.ndarray, sigma: float) -> None:
        self.healthy = healthy
        self._sigma = sigma
        trend_length = min(len(healthy), _MAX_TREND_LENGTH)
        trend_indices = np.linspace(0, len(healthy) - 1, trend_length).astype(int)
        self._trend_rows = np.asfortranarray(healthy[trend_indices])
        self._run_starts = np.flatnonzero(np.diff(run_ids[trend_indices])) + 1
        self._cache = np.empty((trend_length, trend_length), np.float32)
        self._cache_index = np.full(len(healthy), -1)  # each vertex's row in the cache, if any
        self._cached_count = 0

    def __call__(self, vertices: np.ndarray, weights: np.ndarray) -> np.ndarray:
        # The indicator is a constant plus twice this, so both have the same inversions.
        dissimilarity = self._get_dissimilarity(vertices)
        trends = np.matmul(weights[:, None, :].astype(np.float32), dissimilarity)[:, 0]
        runs = np.split(trends, self._run_starts, axis=1)
        return np.asarray(-sum(count_inversions(run) for run in runs))

    def _get_dissimilarity(self, vertices: np.ndarray) -> np.ndarray:
        """Return 1 - kernel between each vertex and the trend's windows, through the cache."""
        missing = np.unique(vertices[self._cache_index[vertices] < 0])
        if self._cached_count + len(missing) > len(self._cache):
            missing = np.unique(vertices)
            row_count = max(len(missing), len(self._cache))
            self._cache = np.empty((row_count, self._cache.shape[1]), np.float32)
            self._cache_index[:] = -1
            self._cached_count = 0
        self._cache_index[missing] = self._cached_count + np.arange(len(missing))
        kernel = compute_kernel(self.healthy[missing], self._trend_rows, self._sigma)
        self._cache[self._cache_index[missing]] = 1 - kernel
        self._cached_count += len(missing)
        return self._cache[self._cache_index[vertices]]


class Separation:
    """The mean squared distance of the faulty training windows from the centre (equation 13).

    Args:
        healthy: The healthy features, of shape (windows, features).
        faults: The faulty features, likewise.
        sigma: The kernel's width.
    """

    def __init__(self, healthy: np.ndarray, faults: np.ndarray, sigma: float) -> None:
        self.healthy = healthy
        self._sigma = sigma
        uniform_weights = np.full(len(faults), 1 / len(faults))
        self._fault_similarity = compute_similarity(healthy, faults, uniform_weights, sigma)

    def __call__(self, vertices: np.ndarray, weights: np.ndarray) -> np.ndarray:
        points = self.healthy[vertices]
        squared_distances = np.square(points[:, :, None] - points[:, None]).sum(axis=-1)
        gram = np.exp(-squared_distances / (2 * self._sigma**2))
        squared_norm = np.einsum("ci,cij,cj->c", weights, gram, weights)
        similarity = np.vecdot(weights, self._fault_similarity[vertices])
        return np.asarray(1 - 2 * similarity + squared_norm)
