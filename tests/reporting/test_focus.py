"""The `--focus` table, against counting, SciPy and Holm's procedure written out."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support.synthetic_runs import build_synthetic_run

import bearingbench as bb
from bearingbench.reporting.display import format_cell
from bearingbench.reporting.focus import build_focus_tables


def build_table(values_by_detector, **options):
    """Return the table with the detector "new" in focus."""
    run = build_synthetic_run({("rig", "forward"): values_by_detector}, focus="new", **options)
    (table,) = build_focus_tables(run.boards, run.stored.info)
    assert table.to_markdown() in run.markdown
    return table


def to_frame(table):
    return pd.DataFrame(table.rows, columns=table.columns).set_index("detector")


@pytest.mark.parametrize("sign", [1, -1])
def test_counts_leads_intervals_and_p_values_equal_independent_results(sign):
    rng = np.random.default_rng(0)
    new = rng.random(14)
    baselines = {name: new + rng.normal(shift, 0.1, 14) for name, shift in (("a", -0.2), ("b", 0))}
    baselines["c"] = np.append(new[:3], new[3:] + rng.uniform(0.1, 0.2, 11))
    values = {name: sign * row for name, row in ({"new": new} | baselines).items()}
    frame = to_frame(build_table(values, higher_is_better=sign > 0))
    p_values = {
        name: stats.wilcoxon((new - baseline)[new != baseline]).pvalue
        for name, baseline in baselines.items()
    }
    adjusted_p_value = 0
    for factor, name in zip((3, 2, 1), sorted(p_values, key=p_values.get), strict=True):
        row, lead = frame.loc[name], new - baselines[name]
        adjusted_p_value = min(1, max(adjusted_p_value, factor * p_values[name]))
        assert row.p == pytest.approx(adjusted_p_value)
        assert row.lead == pytest.approx(lead.mean())
        assert [row.wins, row.ties, row.losses] == [sum(lead > 0), sum(lead == 0), sum(lead < 0)]
        expected = stats.bootstrap([lead], np.mean, method="percentile", rng=rng)
        interval = [float(bound) for bound in row["95% interval"].split(" to ")]
        assert interval == pytest.approx(expected.confidence_interval, abs=0.006)
    assert frame.finding.to_dict() == {"a": "better", "b": "no clear difference", "c": "worse"}


def test_chosen_baselines_are_corrected_alone_and_have_independent_effect_sizes():
    rng = np.random.default_rng(1)
    new = rng.random(8)
    values = {f"other{index}": rng.random(8) for index in range(20)}
    values |= {"new": new, "a": new - rng.uniform(0.1, 0.2, 8), "b": new - rng.normal(0.2, 0.2, 8)}
    run = build_synthetic_run({("rig", "forward"): values, ("rig", "grouped"): values})
    assert set(run.get_pairwise_tests("new").finding) == {"untested"}

    tests = run.get_pairwise_tests("new", against=["a", "b", "a"])

    assert tests.split.tolist() == ["forward", "forward", "grouped", "grouped"]
    friedman = stats.friedmanchisquare(new, values["a"], values["b"])
    for factor, name, test in zip((2, 1), "ab", tests[:2].itertuples(), strict=True):
        lead = new - values[name]
        positive_sum = stats.wilcoxon(lead, alternative="greater").statistic
        interval = stats.bootstrap([lead], np.mean, method="percentile", rng=rng)
        assert (test.baseline, test.units) == (name, 8)
        assert test.p_value == pytest.approx(factor * stats.wilcoxon(lead).pvalue)
        assert test.friedman_p_value == pytest.approx(friedman.pvalue)
        assert test.rank_biserial == pytest.approx((2 * positive_sum - 36) / 36)
        bounds = test.lead_low, test.lead_high
        assert bounds == pytest.approx(interval.confidence_interval, abs=0.01)
    assert "new is significantly better than a in merit" in tests.statement[0]
    assert "p = 0.016 with Holm's correction for 2 baselines" in tests.statement[0]
    table = to_frame(build_table(values, against=["a", "b"]))
    assert table.p.tolist() == tests.p_value[:2].tolist()


def test_chosen_baseline_is_its_best_row_and_is_listed_without_a_rank():
    values = {"new": [2, 2], "a(k=1)": [0, 0], "a(k=2)": [1, 3], "b": [0, None]}
    run = build_synthetic_run({("rig", "forward"): values})
    tests = run.get_pairwise_tests("new", against=["a", "b"])
    assert tests[["baseline", "baseline_row", "wins", "units"]].to_numpy().tolist() == [
        ["a", "a(k=2)", 1, 2],
        ["b", "", 0, 0],
    ]
    assert run.get_pairwise_tests("new", "a(k=1)").lead.tolist() == [2]
    assert run.get_pairwise_tests("new", "a(k=1)", metric="fpr").ties.tolist() == [2]
    assert "lack of a rank here: b" in build_table(values, against=["a", "b"]).notes[-1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["neww"], "detector to test 'neww'.*Did you mean 'new'"),
        (["new", ["olde"]], "baseline 'olde'.*Did you mean 'old'"),
        (["new", ["new(k=1)"]], "is the detector to test"),
        (["new", ["old"], "merrit"], "Did you mean 'merit'"),
    ],
)
def test_get_pairwise_tests_rejects_invalid_name(arguments, message):
    run = build_synthetic_run({("rig", "forward"): {"new(k=1)": [1], "old": [0]}})
    with pytest.raises(bb.InputError, match=message):
        run.get_pairwise_tests(*arguments)


def test_finding_follows_test_statistic_when_outlier_reverses_mean():
    baseline = [0.5 - 0.001 * step for step in range(1, 20)] + [1.0]
    row = to_frame(build_table({"new": [0.5] * 20, "baseline": baseline})).loc["baseline"]
    assert row.lead < 0
    assert (row.wins, row.finding) == (19, "better")


def test_finding_is_untested_with_too_few_units():
    table = build_table({"new": [1, 1, 1], "baseline": [0, 0, 0]})
    row = to_frame(table).loc["baseline"]
    assert (row.wins, row["95% interval"], row.finding) == (3, "", "untested")
    assert np.isnan(row.p)
    assert "too few" in table.notes[0]


def test_table_uses_best_grid_point_and_notes_the_selection():
    table = build_table({"new(k=1)": [0, 0], "new(k=2)": [1, 1], "baseline": [0.5, 0.5]})
    assert to_frame(table).wins.to_dict() == {"baseline": 2}
    assert "detector new(k=2)" in table.caption
    assert "best of its 2 rows" in table.notes[-1]


def test_unfinished_detector_is_not_tested():
    assert "did not finish" in build_table({"new": [1, None], "baseline": [0, 0]}).caption
    assert "No baseline finished" in build_table({"new": [1, 1], "baseline": [0, None]}).caption


def test_run_without_focus_has_no_table():
    run = build_synthetic_run({("rig", "forward"): {"a": [1], "b": [0]}})
    assert build_focus_tables(run.boards, run.stored.info) == []


@pytest.mark.parametrize(
    ("p_value", "expected"), [(0.414, "0.414"), (0.00391, "0.0039"), (3e-7, "3e-07")]
)
def test_format_cell_keeps_two_digits_of_small_p_value(p_value, expected):
    assert format_cell("p", p_value) == format_cell("p against best", p_value) == expected
