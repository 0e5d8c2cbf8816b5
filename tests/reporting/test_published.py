"""`bb.load` and `bb.report` with the name of a published run."""

import pandas as pd
import pytest
from support.project import ROOT

import bearingbench as bb


@pytest.fixture(scope="module")
def reference():
    return bb.load("reference")


def test_load_reference_has_the_means_of_the_published_file(reference):
    results = pd.read_parquet(ROOT / "benchmarks/reference.parquet")
    row = reference.leaderboard.iloc[0]
    keys = ["dataset", "split", "preprocessor", "detector", "rule", "threshold"]
    is_row = (results[keys] == row[keys]).all(axis=1)
    tuning_units = reference.info["benchmark"]["protocol"]["tune_on"]
    is_row &= ~(results.dataset + "/" + results.unit).isin(tuning_units)
    values = results.value[is_row & (results.metric == "fpr") & (results.state == "")]

    assert row.fpr == pytest.approx(values.mean())
    assert reference.exhibits == []
    assert "reference" in repr(reference)


def test_compare_accepts_the_published_run_and_then_rejects_a_missing_one(reference):
    with pytest.raises(bb.InputError, match="missing is neither a run directory"):
        bb.compare(reference, "missing")


@pytest.mark.parametrize("use_files", [lambda run: run.scores, bb.report, bb.evaluate])
def test_published_run_refuses_what_needs_its_files(reference, use_files):
    with pytest.raises(bb.InputError, match="'reference' is a published run"):
        use_files(reference)


def test_load_prefers_a_run_directory_to_the_published_run_of_that_name(project):
    project.write_benchmark(["rms"])
    project.run_benchmark().folder.rename("reference")
    assert bb.load("reference").leaderboard.detector.tolist() == ["rms"]
