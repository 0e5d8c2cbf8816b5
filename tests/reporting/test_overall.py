"""The ranking across datasets, against the ranks of pandas."""

from math import nan

import numpy as np
import pandas as pd
import pytest
from support.synthetic_runs import build_synthetic_run

from bearingbench.reporting.overall import build_overall_tables


def build_tables(results, **options):
    run = build_synthetic_run(results, **options)
    tables = build_overall_tables(run.boards, run.stored.info)
    assert all(table.to_markdown() in run.markdown for table in tables)
    return tables


@pytest.mark.parametrize("seed", range(10))
def test_mean_rank_counts_each_dataset_once_and_averages_ties(seed):
    rng, higher_is_better = np.random.default_rng(seed), bool(seed % 2)
    results = {
        (dataset, "forward"): {name: rng.integers(3, size=unit_count) / 2 for name in "abcdef"}
        for dataset, unit_count in (("small", 1), ("medium", 2), ("large", 8))
    }
    (table,) = build_tables(results, higher_is_better=higher_is_better)
    actual = pd.DataFrame(table.rows, columns=table.columns).set_index("detector")
    means = {dataset: pd.DataFrame(values).mean() for (dataset, _), values in results.items()}
    expected = pd.DataFrame(means).rank(ascending=not higher_is_better).loc[actual.index]
    assert actual["rank on large"].tolist() == expected["large"].tolist()
    assert actual["mean rank"].tolist() == pytest.approx(expected.mean(axis=1).tolist())
    assert actual["rank"].tolist() == sorted(expected.sum(axis=1).rank(method="min"))


def test_row_missing_from_a_dataset_does_not_shift_other_ranks():
    first, second = {"a": [2], "b": [1], "c": [3], "d": [4]}, {"a": [2], "b": [1], "d": [None]}
    (table,) = build_tables({("first", "forward"): first, ("second", "forward"): second})
    assert [(row[2], row[4]) for row in table.rows] == [("a", 1), ("b", 2)]
    assert "no rank: rows of d, c" in table.notes[0]


def test_leaky_split_and_dataset_without_faults_do_not_count():
    leak_free, leaky = {"a": [1], "b": [0]}, {"a": [0], "b": [1]}
    results = {("first", "shuffled"): leaky, ("first", "forward"): leak_free}
    results["healthy", "forward"] = {"a": [nan], "b": [nan]}
    assert build_tables(results) == []
    (table,) = build_tables(results | {("second", "forward"): leak_free})
    assert [row[4] for row in table.rows] == [1, 2]
    assert table.notes[0].endswith(": healthy.")
