"""The Gaussian kernel, and a centre in its feature space. No full kernel matrix is ever held."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

_BLOCK_ENTRIES = 1 << 18


def compute_kernel(left: np.ndarray, right: np.ndarray, sigma: float) -> np.ndarray:
    """Return the kernel of width `sigma` as (m, n), for `left` (m, d) and `right` (n, d)."""
    exponent = np.zeros((len(left), len(right)))
    # Unlike the expansion into dot products, differences stay exact far from the origin.
    for left_column, right_column in zip(left.T, right.T, strict=True):
        exponent += np.square(np.subtract.outer(left_column, right_column))
    exponent *= -0.5 / sigma**2
    return np.exp(exponent, out=exponent)


def compute_similarity(
    rows: np.ndarray, points: np.ndarray, weights: np.ndarray, sigma: float
) -> np.ndarray:
    """Return the kernel of width `sigma` of `rows` (m, d) and `points` (n, d), times `weights`."""
    block_size = max(1, _BLOCK_ENTRIES // len(points))
    blocks = (rows[start : start + block_size] for start in range(0, len(rows), block_size))
    kernels = (compute_kernel(block, points, sigma) for block in blocks)
    return np.concatenate([np.vecdot(kernel, weights) for kernel in kernels])


@dataclass(frozen=True)
class Centre:
    """A convex combination of healthy windows in the kernel's feature space.

    Attributes:
        points: The windows' features, of shape (points, features).
        weights: Their weights, which sum to 1.
        sigma: The kernel's width.
    """

    points: np.ndarray
    weights: np.ndarray
    sigma: float

    @classmethod
    def from_weights(cls, rows: np.ndarray, weights: np.ndarray, sigma: float) -> Self:
        """Return the centre of those `rows` whose `weights` are positive, for the width `sigma`."""
        return cls(rows[weights > 0], weights[weights > 0], sigma)

    def compute_distances(self, rows: np.ndarray) -> np.ndarray:
        """Return the squared distances of `rows` (rows, features): the indicator of equation 5."""
        similarity = compute_similarity(rows, self.points, self.weights, self.sigma)
        return 1 - 2 * similarity + self.squared_norm

    @cached_property
    def squared_norm(self) -> float:
        """The centre's squared norm in the feature space."""
        similarity = compute_similarity(self.points, self.points, self.weights, self.sigma)
        return float(similarity @ self.weights)


def compute_support_weights(distances: np.ndarray, max_weight: float) -> np.ndarray:
    """Solve equation 21: the largest `distances` each get `max_weight` (C), up to a sum of 1."""
    weights = np.zeros(len(distances))
    support_count = int(np.ceil(1 / max_weight - 1e-9))
    farthest = np.argsort(-distances, kind="stable")[:support_count]
    weights[farthest] = np.minimum(max_weight, 1 - max_weight * np.arange(len(farthest)))
    return weights
