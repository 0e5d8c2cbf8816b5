"""Summary statistics of a few hundred scores, a size at which NumPy's call overhead dominates."""

import math

import numpy as np


def compute_percentile(sorted_scores: np.ndarray, percentile: float) -> float:
    """Return exactly what `np.percentile` returns.

    Args:
        sorted_scores: In ascending order, of shape (scores,).
        percentile: From 0 to 100.
    """
    index = (len(sorted_scores) - 1) * (percentile / 100)
    lower = sorted_scores.item(math.floor(index))
    upper = sorted_scores.item(math.ceil(index))
    fraction = index % 1
    if fraction < 0.5:
        return lower + (upper - lower) * fraction
    return upper - (upper - lower) * (1 - fraction)


def compute_margin_limit(sorted_scores: np.ndarray, percentile: float, k: float) -> float:
    """Return the percentile plus `k` times its distance from the median.

    Args:
        sorted_scores: In ascending order, of shape (scores,).
        percentile: From 0 to 100.
        k: The size of the margin.
    """
    quantile = compute_percentile(sorted_scores, percentile)
    return quantile + k * abs(quantile - compute_percentile(sorted_scores, 50))


def compute_sigma_limit(scores: np.ndarray, k: float) -> float:
    """Return the mean of `scores`, of shape (scores,), plus `k` sample standard deviations."""
    # Without this shift, rounding could put the mean of equal scores below them.
    offset = scores.item(0)
    shifted = np.subtract(scores, offset, dtype=float)
    mean = float(shifted.sum()) / len(scores)
    shifted -= mean
    variance = shifted @ shifted / max(1, len(scores) - 1)
    return offset + mean + k * math.sqrt(variance)
