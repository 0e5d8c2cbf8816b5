"""Run directories of the released formats and protocols, under this and any later protocol."""

import shutil

import numpy as np
import pandas as pd
import pytest
from support.project import ROOT

import bearingbench as bb
from bearingbench import protocol
from bearingbench_plugins.datasets.sim_rolling import SimRolling


@pytest.mark.parametrize(
    ("name", "detector", "parameters"),
    [
        ("format-1", "feature(name=crest)", {"bearings": 1, "snapshots": 40}),
        ("format-2", "kurtosis", {"bearings": 2, "snapshots": 80, "samples": 1024}),
    ],
)
def test_released_run_evaluates_reports_and_exports_under_a_later_protocol(
    project, monkeypatch, name, detector, parameters
):
    monkeypatch.setattr(protocol, "VERSION", protocol.VERSION + 1)
    shutil.copytree(ROOT / "tests/stored" / name / "run", "old")
    old_run = bb.load("old")
    project.run_cli("evaluate", "old", "--out", "new")
    new_run = bb.load("new")
    pd.testing.assert_series_equal(new_run.results["value"], old_run.results["value"])
    assert new_run.info["protocol_version"] == old_run.info["protocol_version"]
    assert (new_run.folder / "report.html").is_file()

    record = list(SimRolling(**parameters, fault_rise=0.1).records())[-1]
    np.save("last.npy", record.signal().T)
    cell = {"detector": detector, "unit": record.unit}
    for directory in ("old", "new"):
        assert "differs" not in bb.export(directory, "old.model", **cell)
        windows = bb.score("old.model", "last.npy").windows
        assert windows["score"][0] == pytest.approx(old_run.scores_of(**cell)["score"].iloc[-1])
        assert windows["threshold"][0] == pytest.approx(old_run.thresholds_of(**cell)["single"])
