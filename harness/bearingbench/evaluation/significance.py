"""Confidence intervals and significance tests over units.

Seeds and windows are not independent samples, so they never count towards the sample size.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from math import erfc, exp, fsum, lgamma, log, sqrt

import numpy as np

ALPHA = 0.05
MIN_UNITS_FOR_INTERVAL = 5
_RESAMPLE_COUNT = 2000
_TIE_DECIMALS = 12


@dataclass(frozen=True)
class SignificanceResult:
    """The p-values of a family of tests.

    Attributes:
        friedman_p_value: Of Friedman's test over all entries, or None if there are only two.
        p_values: Wilcoxon's p-value with Holm's correction, by ascending pair of entry indexes.
    """

    friedman_p_value: float | None
    p_values: dict[tuple[int, int], float]

    def is_significant(self, first: int, second: int) -> bool:
        """Return whether the entries at the indexes `first` and `second` differ at `ALPHA`."""
        passes_omnibus = self.friedman_p_value is None or self.friedman_p_value < ALPHA
        return passes_omnibus and self.p_values[min(first, second), max(first, second)] < ALPHA


def compute_bootstrap_intervals(values: np.ndarray) -> np.ndarray:
    """Return the 95% interval of each row's mean, shape (2, rows), for `values` (rows, units)."""
    unit_count = values.shape[1]
    probabilities = np.full(unit_count, 1 / unit_count)
    draw_counts = np.random.default_rng(0).multinomial(unit_count, probabilities, _RESAMPLE_COUNT)
    return np.percentile(draw_counts @ values.T / unit_count, [2.5, 97.5], axis=0)


def compute_min_unit_count(test_count: int) -> int:
    """Return the fewest units at which any of `test_count` tests can pass Holm's correction."""
    return int(np.log2(2 * max(test_count, 1) / ALPHA)) + 1


def compare_with_first(values: np.ndarray) -> SignificanceResult | None:
    """Test row 0 of `values`, shape (entries, units), against each other row.

    Return None if there are too few units for any result to be significant.
    """
    return _compare_pairs(values, [(0, index) for index in range(1, len(values))])


def compare_all_pairs(values: np.ndarray) -> SignificanceResult | None:
    """Test each pair of rows of `values`, shape (entries, units).

    Return None if there are too few units for any result to be significant.
    """
    return _compare_pairs(values, list(combinations(range(len(values)), 2)))


def apply_holm_correction(p_values: np.ndarray) -> np.ndarray:
    """Return `p_values`, shape (tests,), adjusted by Holm's step-down method."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.asarray(np.minimum(adjusted, 1))


def compute_rank_biserial(differences: np.ndarray) -> float:
    """Return the matched-pairs rank-biserial correlation of `differences`, shape (units,).

    It is the effect that Wilcoxon's test measures: the positive less the negative fraction of the
    rank sum (Kerby, 2014). Zeros are dropped, and the result is 0 if all are zero.
    """
    ranks = _compute_doubled_signed_ranks(differences)
    return float(ranks.sum() / np.abs(ranks).sum()) if len(ranks) else 0.0


def compute_mean_ranks(values: np.ndarray) -> np.ndarray:
    """Return each row's mean rank over the units of `values` (entries, units). The lowest is 1."""
    doubled_ranks = [_compute_doubled_ranks(unit) for unit in values.round(_TIE_DECIMALS).T]
    return np.mean(doubled_ranks, axis=0) / 2


def compute_wilcoxon_p_value(differences: np.ndarray) -> float:
    """Return the exact two-sided p-value of the signed-rank test on `differences`, shape (units,).

    Zeros are dropped, and tied magnitudes share their mean rank. The null distribution is that of
    these ranks under all sign assignments. SciPy's `method="exact"` assumes that there are no ties.
    """
    ranks = _compute_doubled_signed_ranks(differences)
    statistic = min(ranks[ranks > 0].sum(), -ranks[ranks < 0].sum())
    probabilities = np.zeros(statistic + 1)  # of each positive rank sum from 0 to `statistic`
    probabilities[0] = 1
    for rank in np.abs(ranks):
        probabilities[rank:] += probabilities[:-rank]  # NumPy buffers overlapping operands
        probabilities /= 2
    return min(1.0, 2 * float(probabilities.sum()))


def _compute_doubled_signed_ranks(differences: np.ndarray) -> np.ndarray:
    """Return twice the signed mean rank of each nonzero difference, which is an integer."""
    nonzero = differences[differences != 0]
    ranks = _compute_doubled_ranks(np.abs(nonzero))
    return np.where(nonzero > 0, ranks, -ranks)


def _compute_doubled_ranks(values: np.ndarray) -> np.ndarray:
    """Return twice the mean rank, from 1, of each of `values`, shape (values,)."""
    ordered = np.sort(values)
    return ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right") + 1


def _compare_pairs(
    values: np.ndarray, pairs: Sequence[tuple[int, int]]
) -> SignificanceResult | None:
    if not pairs or values.shape[1] < compute_min_unit_count(len(pairs)):
        return None
    friedman_p_value = _compute_friedman_p_value(values) if len(values) >= 3 else None
    # Round after subtracting: differences of rounded values would separate 1/3 from 2/3 - 1/3.
    raw_p_values = [
        compute_wilcoxon_p_value((values[first] - values[second]).round(_TIE_DECIMALS))
        for first, second in pairs
    ]
    p_values = apply_holm_correction(np.array(raw_p_values)).tolist()
    return SignificanceResult(friedman_p_value, dict(zip(pairs, p_values, strict=True)))


def _compute_friedman_p_value(values: np.ndarray) -> float:
    """Return the p-value of `scipy.stats.friedmanchisquare`, whose import would slow a cached run.

    `values` has the shape (entries, units).
    """
    entry_count = len(values)
    ranks = np.array([_compute_doubled_ranks(unit) for unit in values.round(_TIE_DECIMALS).T])
    deviations = ranks - (entry_count + 1)  # from the mean rank, shape (units, entries)
    rank_sums = deviations.sum(axis=0)
    if not rank_sums.any():  # as when all entries are tied
        return 1.0
    statistic = (entry_count - 1) * (rank_sums**2).sum() / (deviations**2).sum()
    return _compute_chi_squared_tail(float(statistic), entry_count - 1)


def _compute_chi_squared_tail(statistic: float, degrees_of_freedom: int) -> float:
    """Return the upper tail probability at a positive `statistic`, by its finite series."""
    half = statistic / 2
    is_odd = degrees_of_freedom % 2
    exponents = (index + is_odd / 2 for index in range(degrees_of_freedom // 2))
    terms = (exp(exponent * log(half) - half - lgamma(exponent + 1)) for exponent in exponents)
    return min(1.0, is_odd * erfc(sqrt(half)) + fsum(terms))
