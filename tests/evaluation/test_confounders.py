"""The label `confounder`: it never trains or calibrates, and enters one metric only."""

import numpy as np
import pandas as pd
import pytest
from support.project import save_signals

SPLITS = ["forward", "commissioning", "grouped", "shuffled", "half-faults"]
METRICS = ["accuracy", "precision", "recall", "auroc", "confounder-alarms"]


def save_confounders(directory):
    """Write two high-amplitude recordings of imbalance, and a low-amplitude one of a gear fault."""
    rng = np.random.default_rng(1)
    for name, level in (("imbalance/1", 5), ("imbalance/2", 5), ("gear/1", 0.5)):
        path = directory / "confounders" / f"{name}.npy"
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, level * rng.normal(size=20_000))


def test_confounders_change_no_other_result_under_any_split(project):
    dataset = save_signals(project.directory / "data", healthy=5, faulty=3)
    protocol = f"protocol.splits = {SPLITS}"
    project.write_benchmark(["rms"], dataset, more=f"metrics = {METRICS}\n{protocol}")
    expected = project.run_benchmark().results
    save_confounders(project.directory / "data")
    run = project.run_benchmark()

    def drop_confounder_metric(results):
        return results[results["metric"] != "confounder-alarms"].reset_index(drop=True)

    assert expected[expected["metric"] == "confounder-alarms"]["value"].isna().all()
    pd.testing.assert_frame_equal(
        drop_confounder_metric(run.results), drop_confounder_metric(expected)
    )
    confounders = run.scores[run.scores["label"] == "confounder"]
    assert set(confounders["role"]) == {"evaluation"}
    assert confounders.groupby("split").size().to_dict() == dict.fromkeys(SPLITS, 300)
    row = run.board("recordings", "forward").iloc[0]
    assert row["confounder-alarms"] == pytest.approx(2 / 3)
    assert (row["confounder-alarms: imbalance"], row["confounder-alarms: gear"]) == (1, 0)
    assert "apart from those 300 confounders" in run.markdown

    project.run_cli("evaluate", "out", "--out", "again")
    assert (project.directory / "again/results.csv").read_text() == (
        project.output_directory / "results.csv"
    ).read_text()


def test_confounders_of_a_manifest_are_no_onset_and_no_event(project):
    rng = np.random.default_rng(0)
    rows = ["path,unit,time,label"]
    for index in range(40):
        is_confounder = index in range(8, 12) or index >= 34
        np.save(project.directory / f"{index}.npy", rng.normal(0, 4**is_confounder, 2000))
        rows.append(f"{index}.npy,pump,{index},{'Confounder' * is_confounder}")
    project.write_file("manifest.csv", "\n".join(rows))
    project.write_benchmark(
        ["rms"],
        "{ use = 'recordings', path = 'manifest.csv', sample_rate = 2000 }",
        more="metrics = ['confounder-alarms', 'false-events', 'lead-time']",
    )
    run = project.run_benchmark()

    assert run.scores.groupby("label").size().to_dict() == {"healthy": 300, "confounder": 100}
    row = run.leaderboard.iloc[0]
    assert (row["confounder-alarms"], row["false-events"]) == (1, 0)
    assert np.isnan(row["lead-time"])
    summary = project.run_cli("inspect", "manifest.csv", "--sample-rate", 2000)
    header, _, counts = (line.split() for line in summary.splitlines()[2:5])
    assert dict(zip(header, counts, strict=True))["confounder"] == "10"
