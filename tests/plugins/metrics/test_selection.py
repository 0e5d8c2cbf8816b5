"""The selection from healthy recordings: its score, its wording, and what `export` makes of it."""

import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support.project import ROOT

import bearingbench as bb
from bearingbench.evaluation.selection_evidence import estimate_rate_and_bound
from bearingbench_plugins.metrics.selection import TRACK_RECORD_PATH, WEIGHTS

RECORD = pd.read_csv(TRACK_RECORD_PATH, index_col="candidate")
FAULT = {"use": "wear", "levels": [-12, -3, 6]}


@bb.dataset("noise")
class Noise:
    def __init__(self, healthy_count: int = 60, faulty_count: int = 0):
        self.labels = ["healthy"] * healthy_count + ["faulty"] * faulty_count

    def records(self):
        rng = np.random.default_rng(0)
        for index, label in enumerate(self.labels):
            signal = rng.normal(0, 1 if label == "healthy" else 3, 512)
            yield bb.Record(signal=signal, sample_rate=5120, name=str(index), label=label)


@bb.detector("blind", needs="signal", trained=False)
class Blind:
    boundary = 1e9

    def score(self, windows):
        return windows.signal.mean(axis=(1, 2))


def run_noise(detectors, perturbations=(FAULT, "spike"), protocol=None, report=False, **counts):
    benchmark = {
        "datasets": [{"use": Noise, **counts}],
        "detectors": detectors,
        "perturbations": list(perturbations),
        "protocol": {"percentiles": [99], **(protocol or {})},
    }
    return bb.run(benchmark, debug=True, report=report, progress=False)


def test_score_follows_documented_formula_and_ranks_healthy_data():
    detectors = [{"use": "rms", "as": "renamed"}, {"use": Blind, "as": "kurtosis"}]
    run = run_noise(detectors)
    records = {
        "renamed": RECORD.loc["rms > single > percentile > 99"],
        "kurtosis": RECORD.median(),  # a label does not give a detector another's record
    }
    assert run.boards[0].metric == "selection-score"
    for row in run.leaderboard.to_dict("records"):
        record = records[row["detector"]]
        curves = run.perturbed[run.perturbed.detector == row["detector"]]
        is_reliable = row["faintest-fault"] <= 6
        assert is_reliable == (row["detector"] == "renamed")
        sensitivity = curves.recall[curves.role == "fault"].mean() if is_reliable else 0
        expected = (
            record.accuracy
            + WEIGHTS.sensitivity * sensitivity
            - WEIGHTS.false_alarms * (24 * row["fpr"] + 20 * record.fpr) / 44
            - WEIGHTS.nuisances * row["nuisance-alarms"]
        ) / (1 + WEIGHTS.sensitivity)
        assert row["selection-score"] == pytest.approx(expected)


def test_score_is_independent_of_real_faults():
    healthy_only = run_noise(["rms"])
    with_faults = run_noise(["rms"], [FAULT, "transplant", "spike"], faulty_count=5)
    assert with_faults.boards[0].metric == "balanced-accuracy"
    assert with_faults.leaderboard["selection-score"][0] == pytest.approx(
        healthy_only.leaderboard["selection-score"][0]
    )


@pytest.mark.parametrize("name", ["development", "holdout"])
def test_evidence_benchmarks_have_default_candidates(name):
    default, other = (
        tomllib.loads((ROOT / "benchmarks" / f"{stem}.toml").read_text())
        for stem in ("recordings", name)
    )
    default["perturbations"].remove("transplant")
    for key in ("preprocessors", "detectors", "perturbations"):
        assert other[key] == default[key]
    for key in ("decision", "rules", "thresholds"):
        assert other["protocol"][key] == default["protocol"][key]
    for detector in default["detectors"]:
        plugin = detector if isinstance(detector, str) else detector["use"]
        assert RECORD.index.str.contains(plugin).any()


def test_export_saves_winner_and_repeats_its_evidence():
    run = run_noise([Blind, "rms"], protocol={"thresholds": ["percentile", "margin"]})
    winner = run.leaderboard.iloc[0]
    description = bb.export(run, "rig.model", plugins=[Noise, Blind])
    assert winner.detector == "rms"
    assert description.startswith("rms ")
    assert f"threshold {winner.threshold} " in description
    assert f"{winner.fpr:.1%} false alarms in 24 later healthy windows" in description
    assert "too few" not in description


def test_export_refuses_winner_that_finds_no_injected_fault():
    run = run_noise([Blind], protocol={"rules": ["own"]}, report=True)
    assert "finds no injected fault" in (run.folder / "report.html").read_text("utf-8")
    with pytest.raises(bb.InputError, match="blind, finds no injected fault"):
        bb.export(run, "rig.model", plugins=[Noise, Blind])
    assert not Path("rig.model").exists()
    bb.export(run, "rig.model", detector="blind", plugins=[Noise, Blind])
    assert Path("rig.model").exists()


@pytest.mark.parametrize(("healthy_count", "has_caution"), [(15, True), (50, False)])
def test_export_states_required_number_of_recordings(healthy_count, has_caution):
    run = run_noise(["rms"], healthy_count=healthy_count)
    description = bb.export(run, "rig.model", detector="rms", plugins=[Noise])
    assert ("at least 50 are needed" in description) == has_caution


@pytest.mark.parametrize(("alarm_count", "count"), [(0, 20), (3, 40), (40, 40)])
def test_expected_rate_and_bound_match_scipy(alarm_count, count):
    mean = stats.beta(alarm_count + 0.5, count - alarm_count + 0.5).mean()
    test = stats.binomtest(alarm_count, count, alternative="less")
    bound = test.proportion_ci(method="wilson").high
    assert estimate_rate_and_bound(alarm_count / count, count) == pytest.approx((mean, bound), 1e-3)
