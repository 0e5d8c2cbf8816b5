"""Monotonicity of the smoothed score over the healthy stage (GA-SVDD, section 3.2)."""

import numpy as np

import bearingbench as bb
from bearingbench_plugins.common.inversions import count_inversions


@bb.metric("mon1", needs="trend")
def compute_mon1(outcome: bb.Outcome) -> float:
    """Excess of rising over falling steps, or the reverse.

    The steps are those of `outcome.trend`, and the result is from 0 to 1.
    """
    return float(abs(np.sign(np.diff(outcome.trend)).mean()))


@bb.metric("mon2", needs="trend")
def compute_mon2(outcome: bb.Outcome) -> float:
    """Fraction of all pairs that are in rising order; a tie counts as half.

    The pairs are those of the values in `outcome.trend`.
    """
    value_count = len(outcome.trend)
    pair_count = value_count * (value_count - 1) / 2
    return float(1 - count_inversions(outcome.trend[None])[0] / pair_count)


@bb.metric("pearson", needs="trend")
def compute_pearson(outcome: bb.Outcome) -> float:
    """Linear correlation with time.

    0 if `outcome.trend` is constant.
    """
    return _compute_correlation_with_time(outcome.trend)


@bb.metric("spearman", needs="trend")
def compute_spearman(outcome: bb.Outcome) -> float:
    """Rank correlation with time.

    0 if `outcome.trend` is constant.
    """
    return _compute_correlation_with_time(compute_mean_ranks(outcome.trend))


def compute_mean_ranks(values: np.ndarray) -> np.ndarray:
    """Return the rank of each of `values`, shape (n,), from 0.5. Ties share their mean rank."""
    _, inverse, tie_counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(tie_counts) - tie_counts / 2)[inverse]


def _compute_correlation_with_time(values: np.ndarray) -> float:
    value_range = np.ptp(values)
    if not value_range:
        return 0.0
    normalized = (values - values.mean()) / value_range
    time = np.arange(len(values)) - (len(values) - 1) / 2
    return float(normalized @ time / np.sqrt((normalized @ normalized) * (time @ time)))
