"""Wilcoxon's signed-rank test, against SciPy's enumeration of all sign assignments."""

import numpy as np
import pytest
from scipy import stats

from bearingbench.evaluation import significance


def compute_p_value(first, second=0):
    values = np.array(np.broadcast_arrays(first, second), float)
    return significance.compare_with_first(values).p_values[0, 1]


def test_tied_differences_use_their_own_null_distribution():
    assert compute_p_value([-1, 1, 1, 3, 3, 3, 2]) == 0.0625


@pytest.mark.parametrize("seed", range(10))
def test_p_value_with_ties_and_zeros_equals_exhaustive_permutation_test(seed):
    differences = np.random.default_rng(seed).integers(-2, 5, 11)
    nonzero = differences[differences != 0]
    signed_ranks = np.sign(nonzero) * stats.rankdata(abs(nonzero))
    expected = stats.permutation_test(
        [signed_ranks], np.sum, permutation_type="samples", n_resamples=np.inf
    )
    assert compute_p_value(differences) == pytest.approx(expected.pvalue)


def test_p_value_without_ties_equals_scipy_for_many_units():
    differences = np.random.default_rng(0).normal(0.3, 1, 120)
    expected = stats.wilcoxon(differences, method="exact").pvalue
    assert compute_p_value(differences) == pytest.approx(expected)


def test_rounding_error_does_not_break_ties():
    first, second = np.array([[1, 1, 3, 3, 3, 4, 2], [2, 0, 2, 0, 0, 1, 0]])
    assert compute_p_value(first / 3, second / 3) == compute_p_value(first, second) == 0.0625


@pytest.mark.parametrize("entry_count", [3, 4, 9, 40])
def test_friedman_p_value_with_ties_equals_scipy(entry_count):
    rng = np.random.default_rng(entry_count)
    for effect in (0, 0.5, 3):
        values = rng.normal(effect * rng.random((entry_count, 1)), size=(entry_count, 14)).round()
        expected = stats.friedmanchisquare(*values).pvalue
        actual = significance.compare_with_first(values).friedman_p_value
        assert actual == pytest.approx(expected, rel=1e-9)
