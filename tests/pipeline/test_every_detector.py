"""Every built-in detector, exported here and loaded in another process with nothing else left."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

import bearingbench as bb
from bearingbench.registry.registry import Registry

SCORE_ALL = """
import glob, json, bearingbench as bb
scores = {}
for model in glob.glob("models/*"):
    table = bb.score(model, "new").windows.filter(like="score")
    scores[model[7:]] = {name: column.tolist() for name, column in table.items()}
print(json.dumps(scores))
"""


def write_snapshots(directory, snapshots=range(40), sample_rate=8000):
    """Write a bearing whose level rises after 30 snapshots, with a manifest that labels them."""
    directory.mkdir(exist_ok=True)
    rows = ["path,unit,time,label"]
    for index in snapshots:
        noise = np.random.default_rng(index).normal(size=4 * sample_rate // 10)
        np.save(directory / f"{index}.npy", noise * (1 if index < 30 else 1.5))
        rows.append(f"{index}.npy,{directory.name},{index},{'healthy' if index < 30 else 'faulty'}")
    return rows


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
@pytest.mark.slow
def test_exported_model_gives_the_run_scores_without_the_data_run_or_cache(project):
    available = [plugin for plugin in Registry().list_plugins("detector") if not plugin.unavailable]
    entries = [
        {"use": plugin.name, **getattr(plugin.factory, "check_parameters", {})}
        for plugin in available
    ]
    for entry in entries:
        if entry["use"] in ("pyod-iforest", "pyod-inne"):
            entry["n_estimators"] = 5
        if entry["use"] == "ga-svdd":
            entry["generations"] = 5
        if entry["use"] == "pretrained-knn":  # tests never download
            import transformers

            config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[4], depths=[1])
            transformers.ResNetModel(config).save_pretrained("rig/network")
            entry["folder"] = "rig/network"
    rig = project.directory / "rig"
    project.write_file("rig/manifest.csv", "\n".join(write_snapshots(rig)))
    metadata = {"sample_rate": 8000, "rpm": 1800, "fault_orders": {"bpfo": 3.58}}
    benchmark = {
        "datasets": [{"use": "recordings", "path": "rig", **metadata}],
        "preprocessors": [["statistics", "stft"]],
        "detectors": entries,
        "protocol": {"splits": ["forward"]},
    }
    run = bb.run(benchmark, out="out", report=False, debug=True, device="cpu")
    assert set(run.cells.detector[run.cells.status == "ok"]) == {
        plugin.name for plugin in available
    }
    expected = run.scores_of(role="evaluation")
    for plugin in available:
        assert "differs" not in bb.export("out", f"models/{plugin.name}", detector=plugin.name)

    write_snapshots(
        project.directory / "new", [int(name[:-4]) for name in expected.record.unique()]
    )
    for directory in ("rig", "out", "cache"):
        shutil.rmtree(project.directory / directory)
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}  # faster, for so few rows
    actual = json.loads(subprocess.check_output([sys.executable, "-c", SCORE_ALL], env=environment))
    assert not (project.directory / "cache").exists()
    for (detector, indicator), rows in expected.groupby(["detector", "indicator"], observed=True):
        scores = actual[detector]["score" if indicator == "score" else f"score_{indicator}"]
        assert scores == pytest.approx(rows.score.tolist(), rel=1e-4, abs=1e-6), detector
