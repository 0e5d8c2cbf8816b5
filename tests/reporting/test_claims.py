"""No chart or sentence claims a difference that the pairwise tests do not find."""

import re
from itertools import combinations

import numpy as np
import pytest
from scipy import stats
from support.synthetic_runs import build_synthetic_run

from bearingbench.evaluation import significance
from bearingbench.reporting import ranking_charts, tables
from bearingbench.reporting.pairwise import PairwiseComparison
from bearingbench.reporting.perturbation_curves import PerturbationCurves
from bearingbench.reporting.verdict import build_verdict, format_level_as_ratio

NO_CURVES = PerturbationCurves([], 99)


def assign_detector_names(values):
    """Return the rows of `values` by detector name. The last is the baseline, "rms"."""
    names = [*(f"d{index:02}" for index in range(len(values) - 1)), "rms"]
    return dict(zip(names, values, strict=True))


def build_comparison(values, higher_is_better=True):
    """Rank `values`, shape (detectors, units)."""
    results = {("rig", "forward"): assign_detector_names(values.tolist())}
    run = build_synthetic_run(results, higher_is_better=higher_is_better)
    run.stored.info.ranking.baseline = "rms"
    (leaderboard,) = run.boards
    return PairwiseComparison(leaderboard, run.stored.info)


def compute_exact_p_value(differences):
    """Return Wilcoxon's two-sided p-value from every sign assignment of nonzero `differences`."""
    ranks = (2 * stats.rankdata(abs(differences))).astype(np.int16)
    sums = np.zeros(1, np.int16)
    for rank in ranks:
        sums = np.concatenate([sums - rank, sums + rank])
    return np.mean(abs(sums) >= abs(np.sign(differences) @ ranks))


def compute_expected_outcomes(values_by_name, pairs):
    """By pair: 1 if the first is higher, -1 if lower, else 0, by Holm's step-down procedure."""
    tests = {}
    for first, second in pairs:
        differences = (values_by_name[first] - values_by_name[second]).round(12)
        differences = differences[differences != 0]
        if differences.size:
            positive_rank_sum = stats.rankdata(abs(differences))[differences > 0].sum()
            is_higher = positive_rank_sum > differences.size * (differences.size + 1) / 4
            tests[first, second] = compute_exact_p_value(differences), 1 if is_higher else -1
    outcomes = dict.fromkeys(pairs, 0)
    for step, pair in enumerate(sorted(tests, key=tests.get)):
        p_value, direction = tests[pair]
        if p_value * (len(pairs) - step) >= 0.05:
            break
        outcomes[pair] = direction
    return outcomes


def generate_values(seed):
    """Return random results with ties, shape (detectors, units). Higher is better."""
    rng = np.random.default_rng(seed)
    detector_count, unit_count = rng.integers(2, 8), rng.choice([4, 9, 14, 20])
    spreads = rng.choice([0.05, 0.3, 1], (detector_count, 1))
    means = rng.normal(0, 0.6, (detector_count, 1))
    values = (means + spreads * rng.normal(size=(detector_count, unit_count))).round(1)
    if seed % 5 == 0:  # one detector has the best mean because of a single unit
        values[0] = values.min(axis=0) - rng.uniform(0.1, 1, unit_count).round(2)
        values[0, 0] = 500
    return values


def test_claims_on_random_results_equal_independent_tests(subtests):
    covered_cases = set()
    for seed in range(40):
        with subtests.test(seed=seed):
            covered_cases |= check_claims(generate_values(seed), higher_is_better=seed % 2 == 0)
    findings = {"untested", "behind", "no clear difference", "ahead"}
    assert covered_cases == findings | {"groups", "p-values"}


def check_claims(values, higher_is_better):
    """Assert that every claim equals the independent tests, and return the cases that occurred."""
    detector_count, unit_count = values.shape
    comparison = build_comparison(values if higher_is_better else -values, higher_is_better)
    values_by_name = assign_detector_names(values)
    first, *others = comparison.names
    outcomes = compute_expected_outcomes(values_by_name, [(first, other) for other in others])
    is_friedman_null = detector_count > 2 and stats.friedmanchisquare(*values).pvalue >= 0.05
    if is_friedman_null:
        outcomes = dict.fromkeys(outcomes, 0)
    worse = {other for other in others if outcomes[first, other] > 0}
    better = {other for other in others if outcomes[first, other] < 0}
    is_tested = 2.0 ** (1 - unit_count) * len(others) < 0.05  # the adjusted p of winning every unit
    covered_cases = set()

    verdict = build_verdict(comparison, NO_CURVES)
    text = " ".join([verdict.headline, *(result.text for result in verdict.results)])
    assert ("is best" in text) == (worse == set(others))
    assert ("It beats the plain baseline" in text) == ("rms" in worse)
    assert re.findall(r"ahead of (\d+) of", text) == ([str(len(worse))] if is_tested else [])
    assert ("No difference is claimed" in text) == (not is_tested)
    for name, p_value in re.findall(r"(\w+) \(p = ([^)]+)\)", text.partition("Despite")[0]):
        covered_cases.add("p-values")
        assert outcomes[first, name] == 0
        assert float(p_value) >= 0.05

    table = tables.build_leaderboard_with_tests(comparison)
    rows = [dict(zip(table.columns, row, strict=True)) for row in table.rows[1:]]
    findings = {1: "behind", 0: "no clear difference", -1: "ahead"}
    expected = [findings[outcome] if is_tested else "untested" for outcome in outcomes.values()]
    assert [row.get(tables.FINDING_COLUMN, "untested") for row in rows] == expected

    range_chart, *group_charts = ranking_charts.build_top_row_charts(comparison)
    names_by_marker = get_labels_by_series(range_chart)
    assert names_by_marker.get("behind the first, by the tests", set()) == worse
    assert names_by_marker.get("ahead, by the tests", set()) == better
    assert len(group_charts) == (is_tested and detector_count > 2)
    for chart in group_charts:
        covered_cases.add("groups")
        names = chart.y.labels
        assert names == [name for name in comparison.names if name in names]  # in rank order
        groups, pairs = get_labels_by_series(chart).values(), list(combinations(names, 2))
        pair_outcomes = compute_expected_outcomes(values_by_name, pairs) | outcomes
        for pair in pairs:
            is_separated = not any(set(pair) <= group for group in groups)
            assert is_separated == (pair_outcomes[pair] != 0 and not is_friedman_null)
    return covered_cases | set(expected)


def get_labels_by_series(chart):
    return {series.name: {chart.y.labels[int(y)] for y in series.y} for series in chart.series}


def test_groups_pair_high_variance_detector_with_each_other_detector():
    noise = np.random.default_rng(0).normal(0, 0.05, (4, 16))
    low_variance = np.arange(4.0, 0, -1)[:, None] + noise
    high_variance = 3.5 + np.resize([9.0, -9.0], 16)
    comparison = build_comparison(np.vstack([low_variance[0], high_variance, low_variance[1:]]))
    assert comparison.groups == [[0, 1], [1, 2], [1, 3], [1, 4]]


def test_verdict_warns_when_evaluation_data_chose_grid_point():
    comparison = build_comparison(np.eye(2))
    for detector in comparison.info.detectors.values():
        detector.point = {"k": 1}
    cautions = build_verdict(comparison, NO_CURVES).cautions
    assert "Evaluation data chose its grid point" in " ".join(cautions)


def test_leaderboard_does_not_round_small_p_value_to_zero():
    table = tables.build_leaderboard_with_tests(build_comparison(np.arange(1.0, 21) * [[1], [0]]))
    text = table.format_cells()[1][table.columns.index(tables.P_VALUE_COLUMN)]
    assert float(text) == pytest.approx(2**-19, rel=0.05)


@pytest.mark.parametrize(
    ("level_db", "expected"),
    [(-12, "a quarter of"), (-6, "half"), (-3, "71% of"), (-24, "6.3% of"), (6, "2.0 times")],
)
def test_level_is_formatted_as_amplitude_ratio(level_db, expected):
    assert format_level_as_ratio(level_db) == expected


def test_holm_correction_equals_its_definition():
    adjusted = significance.apply_holm_correction(np.array([0.01, 0.04, 0.03, 0.005]))
    assert adjusted == pytest.approx([0.03, 0.06, 0.06, 0.02])


def test_comparison_with_first_equals_scipy():
    values = np.random.default_rng(0).normal([[1.0], [0.9], [-2]], size=(3, 12))
    result = significance.compare_with_first(values)
    assert result.friedman_p_value == pytest.approx(stats.friedmanchisquare(*values).pvalue)
    assert result.p_values[0, 2] == pytest.approx(2 * stats.wilcoxon(values[0], values[2]).pvalue)
    assert not result.is_significant(0, 1)
    assert result.is_significant(0, 2)


def test_comparison_of_two_detectors_needs_six_units():
    values = np.arange(1.0, 7) * [[1], [0]]
    assert significance.compare_with_first(values).is_significant(0, 1)
    assert significance.compare_with_first(values[:, :5]) is None


def test_bootstrap_intervals_equal_scipy():
    values = np.random.default_rng(0).random((1, 17))
    expected = stats.bootstrap(values, np.mean, method="percentile", rng=0).confidence_interval
    actual = significance.compute_bootstrap_intervals(values)[:, 0]
    assert actual == pytest.approx(expected, abs=0.01)


def build_capped_comparison():
    """Return rows whose metric is at most 6 where it is measured, and 9 elsewhere."""
    values = np.array([[-12.0, -9, -6, -3, 0, 9], [3, 5, 9, 9, 9, 9], [9] * 6])
    comparison = build_comparison(values, higher_is_better=False)
    comparison.info.metrics["merit"].ceiling = 6
    return comparison


def test_table_shows_value_above_ceiling_as_bound():
    table = tables.build_leaderboard_with_tests(build_capped_comparison())
    index = table.columns.index(tables.INTERVAL_COLUMN)
    _, partly_capped, capped = (row[index - 1 : index + 1] for row in table.format_cells())
    assert re.fullmatch(r"5\.\d+ to > 6", partly_capped[1])
    assert capped == ["> 6", "> 6"]


def test_chart_draws_values_above_ceiling_at_one_labelled_tick():
    chart = next(ranking_charts.build_top_row_charts(build_capped_comparison()))
    *measured_ticks, (overflow, label) = chart.x.ticks
    assert label == "> 6"
    assert all(position == float(text) <= 6 for position, text in measured_ticks)
    assert {x for series in chart.series for x in series.x if x > 6} == {overflow}
