"""`evaluate`: any metric under any threshold, computed from a stored run alone."""

import shutil

import pandas as pd
import pytest
from support.project import DRAW_PHASE, NOISE_SCORE, ROOT, make_detector_source, save_signals

import bearingbench as bb
from bearingbench.reporting.pairwise import iterate_comparisons
from bearingbench.reporting.perturbation_curves import PerturbationCurves
from bearingbench.reporting.verdict import build_verdict

METRICS = "recall auroc pearson lead-time false-events false-alarms-per-day".split()
PLUGINS = (
    make_detector_source("pair", "{'a': windows.features[:, 0], 'b': windows.features[:, 3]}")
    + make_detector_source("bounded", NOISE_SCORE, f"{DRAW_PHASE}; self.boundary = 0.9")
    + make_detector_source("failing", fit="raise ValueError")
    + "@bb.metric('custom')\ndef count_alarms(outcome):\n    return outcome.alarm.sum()"
)


def run_benchmark(project, metrics, thresholds, percentiles):
    project.write_plugin(PLUGINS)
    simulated = '{ use = "sim-rolling", bearings = 3, snapshots = 40, samples = 512, window = 256 }'
    project.write_benchmark(
        ["pair", "bounded", "failing"],
        f"{simulated}, {save_signals(project.directory / 'rig', samples=6000)}",
        more=f"""
        metrics = {metrics}
        perturbations = [
            {{ use = "wear", levels = [-6, 6] }}, "spike", {{ use = "fewer", levels = [0.5] }}]
        [protocol]
        splits = ["forward", "grouped", "half-faults"]
        thresholds = {thresholds}
        percentiles = {percentiles}""",
    )
    run = bb.run("bench.toml", out="out", report=False, debug=True)
    assert not run.ok
    return run


def test_evaluate_equals_new_run_without_recordings_plugins_or_cache(project):
    expected_run = run_benchmark(project, METRICS, ["margin", "ewma"], [90, 98])
    expected_leaderboard = expected_run.leaderboard.iloc[:, :-8]
    run = run_benchmark(project, ["custom", "f1"], ["percentile"], [99])
    for directory in ("rig", "cache"):
        shutil.rmtree(project.directory / directory)
    (project.directory / "plugin.py").unlink()

    project.run_cli("evaluate", "out", "--out", "same", "--no-report", status=1)
    unchanged_run = bb.load("same")
    key_columns = list(run.results.columns[:10])
    pd.testing.assert_frame_equal(
        unchanged_run.results.sort_values(key_columns, ignore_index=True),
        run.results.sort_values(key_columns, ignore_index=True),
    )
    pd.testing.assert_frame_equal(unchanged_run.perturbed, run.perturbed)
    pd.testing.assert_frame_equal(unchanged_run.cells, run.cells)
    assert "custom: stored values" in unchanged_run.markdown

    metrics = ",".join([*METRICS, "balanced-accuracy", "fpr", "faintest-fault", "nuisance-alarms"])
    options = "--metrics", metrics, "--thresholds", "margin,ewma", "--percentiles", "90,98"
    project.run_cli("evaluate", "out", *options, "--out", "out", "--no-report", status=1)
    changed_run = bb.load("out")
    pd.testing.assert_frame_equal(changed_run.results, expected_run.results, check_exact=True)
    pd.testing.assert_frame_equal(changed_run.perturbed, expected_run.perturbed, check_exact=True)
    pd.testing.assert_frame_equal(changed_run.leaderboard.iloc[:, :-8], expected_leaderboard)
    assert not (project.directory / "cache").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": ["aurco"]}, "Did you mean 'auroc'"),
        ({"thresholds": ["margn"]}, "Did you mean 'margin'"),
        ({"thresholds": ["margin", "margin"]}, "listed twice"),
        ({"percentiles": [0.99]}, "such as 99"),
    ],
)
def test_evaluate_rejects_invalid_option_by_name(options, message):
    with pytest.raises(bb.InputError, match=message):
        bb.evaluate(ROOT / "tests/stored/format-1/run", out="out", **options)


def test_format_1_run_loads_and_evaluates_to_its_stored_values():
    directory = ROOT / "tests/stored/format-1/run"
    old_run = bb.load(directory)
    new_run = bb.evaluate(directory, out="out", report=False)
    for name in ("results", "cells"):
        expected = pd.read_csv(directory / f"{name}.csv").dropna(axis=1, how="all")
        for run in (old_run, new_run):
            pd.testing.assert_frame_equal(getattr(run, name)[expected.columns], expected)
    assert old_run.thresholds_of(detector="level") == new_run.thresholds_of(detector="level")
    assert (new_run.info["format_version"], new_run.info["protocol_version"]) == (3, 1)
    assert bb.run("out/rerun.toml", out="again", report=False, debug=True).ok


def test_linear_rule_keeps_score_direction_when_indicator_mean_is_negative(project):
    feature = "windows.features[:, 0]"
    scores = {
        "second": f"{{'e': {feature}, 'k': {feature} - 9}}",
        "first": f"{{'e': {feature} - 9, 'k': {feature}}}",
    }
    project.write_plugin(
        "".join(make_detector_source(name, score) for name, score in scores.items())
    )
    project.write_benchmark(scores, more='[protocol]\nrules = ["linear", "e", "k"]')
    leaderboard = project.run_benchmark("--debug").leaderboard
    assert (len(leaderboard), set(leaderboard.recall)) == (6, {1})


def test_leaderboard_notes_scores_that_saturate_at_threshold(project):
    binary_score = "1.0 * (windows.features[:, 0] > self.baseline)"
    project.write_plugin(
        make_detector_source("binary", binary_score, "self.baseline = train.features[:, 0].mean()")
    )
    project.write_benchmark(["binary", "rms"], save_signals(project.directory / "rig"))
    run = project.run_benchmark("--debug")
    assert run.leaderboard.recall.tolist()[1] == 0
    assert "- binary: in some units its scores go no higher than its threshold" in run.markdown


def test_leaderboard_marks_detectors_that_threshold_their_scores(project):
    excess = "(windows.features[:, 0] - self.limit)"
    fit = "self.limit = 1.2"
    project.write_plugin(
        make_detector_source("binary", f"1.0 * ({excess} > 0)", fit)
        + make_detector_source("hinge", f"np.maximum({excess}, 0)", fit)
        + make_detector_source("graded", excess, fit)
        + make_detector_source("bounded", f"1.0 * ({excess} > 0)", f"{fit}; self.boundary = 0.5")
    )
    names = ["binary", "hinge", "graded", "bounded"]
    dataset = save_signals(project.directory / "rig").replace(" }", ", window = 1000 }")
    project.write_benchmark(names, dataset, more='[protocol]\nrules = ["own"]')
    run = project.run_benchmark()
    assert [name for name in names if f"| {name} § " in run.markdown] == ["binary", "hinge"]
    assert "- § sets its own threshold" in run.markdown
    assert set(run.cells.detector[run.cells.own_threshold]) == {"binary", "hinge"}
    comparisons = iterate_comparisons(run.stored)
    (comparison,) = (comparison for comparison in comparisons if comparison.percentile == 99)
    assert comparison.names[0] == "binary on time-stats"
    assert "The winner sets its own threshold" in " ".join(
        build_verdict(comparison, PerturbationCurves([], 99)).cautions
    )
