"""Private builds of bearing-datasets, and the checks before a download."""

import json
import shutil

import bearing_datasets
import pandas as pd
import pytest
from support.project import save_signals
from support.recordings import make_dataset_entry, run_rms

import bearingbench as bb
from bearingbench_plugins.datasets.public import Public
from bearingbench_plugins.datasets.run_to_failure import Ims, Pronostia, XjtuSy

RAR_DATASETS = {"cumtb_pitch", "ferrara_or", "isac", "paderborn", "xjtu_sy"}
SEVEN_ZIP_DATASETS = {"ferrara_rtf", "ims", "mcc5_thu_motor", "nln_emp", "unsw"}
BUILDER_SOURCE = """
import numpy as np

CHANNELS = {"de": {"sensor_location": "test_bearing", "fs": 2000}}

def recordings(raw_dir):
    for file in sorted(raw_dir.rglob("*.npy")):
        healthy = file.parent.name == "healthy"
        yield {
            "recording_id": f"{file.parent.name}/{file.name}".replace("/", "-"),
            "native_label": file.parent.name,
            "fault_type": "normal" if healthy else ["outer", "gear"][int(file.stem)],
            "fault_location": "none" if healthy else ["test_bearing", "gearbox"][int(file.stem)],
            "bearing_id": file.parent.name,
            "speed_rpm": 1200.0,
            "signals": {"de": np.load(file)},
        }
"""


def test_private_dataset_gives_same_scores_as_its_files(project):
    save_signals(project.directory / "rig")
    spec = {"name": "example", "title": "Example", "license": "CC0", "citation": "None"}
    spec["sources"] = [{"type": "local", "path": str(project.directory / "rig")}]
    project.write_file("example/dataset.yaml", json.dumps(spec))
    project.write_file("example/builder.py", BUILDER_SOURCE)
    bearing_datasets.build(project.directory / "example")
    bb.assert_sound("public", name="example")
    run = run_rms({"use": "public", "name": "example"}, ["forward", "grouped"])
    assert set(run.scores.state) == {"", "outer-race"}
    assert set(run.scores.condition) == {"1200 rpm"}
    assert "three healthy bearings, and this set has 1" in run.markdown
    assert "1 record(s) with no bearing fault" in run.markdown
    columns = ["role", "label", "score"]
    actual = run.scores[columns]
    (project.directory / "rig/faulty/1.npy").unlink()  # the gear fault
    expected = run_rms(make_dataset_entry()).scores[columns]
    pd.testing.assert_frame_equal(actual, expected)


@pytest.fixture
def mock_build(monkeypatch):
    def raise_instead_of_download(name, root):
        raise RuntimeError(f"would download {name}")

    monkeypatch.setattr(bearing_datasets, "build", raise_instead_of_download)


def test_missing_dataset_is_downloaded_only_on_request(mock_build, capsys):
    message = r"--download.*download [\d.]+ GB.*licence"
    for dataset in (Pronostia(), XjtuSy(), Ims()):
        with pytest.raises(bb.InputError, match=message):
            list(dataset.records())
    with pytest.raises(bb.InputError, match=message):
        run_rms({"use": "public", "name": "cwru"})
    with pytest.raises(bb.InputError, match="would download femto"):
        bb.run("pronostia", download=True)
    assert "1.2 GB" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("installed_program", "rejected_names"),
    [("", RAR_DATASETS | SEVEN_ZIP_DATASETS), ("unrar", SEVEN_ZIP_DATASETS), ("bsdtar", set())],
)
def test_missing_extractor_raises_error_before_download(
    mock_build, monkeypatch, installed_program, rejected_names
):
    monkeypatch.setattr(shutil, "which", lambda program: program == installed_program)
    for name in sorted(RAR_DATASETS | SEVEN_ZIP_DATASETS | {"cwru", "femto"}):
        message = "need the program .*bsdtar" if name in rejected_names else "would download"
        with pytest.raises((bb.InputError, RuntimeError), match=message):
            list(Public(name, download=True).records())
