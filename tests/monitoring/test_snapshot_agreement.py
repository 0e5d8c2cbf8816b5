"""An exported model gives each snapshot the decision that the benchmark gave it."""

from pathlib import Path

import numpy as np
import pytest

import bearingbench as bb

SAMPLE_RATE_HZ = 4000
PIECE_SAMPLES = 2000
DETECTORS = [
    {"use": "rms", "as": "dataset-window"},
    {"use": "rms", "window": 300, "as": "own-window"},
    {"use": "rms", "window": "record", "as": "record-window"},
    {"use": "spectral-fusion", "window": "record", "as": "own-rule"},
]


def make_recording(index):
    """Return 12.25 pieces of two channels. From index 5, some pieces have a higher level."""
    rng = np.random.default_rng(index)
    levels = np.geomspace(1, 1.8 if index >= 5 else 1, 13).repeat(PIECE_SAMPLES)[:24_500]
    return (levels[:, None] * rng.normal(size=(24_500, 2))).astype(np.float32)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("agreement")
    for index in range(7):
        path = directory / "rig" / ("healthy" if index < 5 else "faulty") / f"{index}.npy"
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, make_recording(index))
    dataset = {"use": "recordings", "path": directory / "rig", "sample_rate": SAMPLE_RATE_HZ}
    benchmark = {
        "datasets": [dataset | {"snapshot": PIECE_SAMPLES, "window": 400}],
        "preprocessors": [[], [{"use": "resample", "rate": 3000}]],
        "detectors": DETECTORS,
        "metrics": ["recall"],
        "protocol": {"decision": "snapshot", "splits": ["forward"], "rules": ["own"]},
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BEARINGBENCH_CACHE", str(directory / "cache"))
        return bb.run(benchmark, out=directory / "out", report=False, debug=True)


@pytest.mark.parametrize(
    ("detector", "preprocessor", "rule"),
    [
        ("dataset-window", "none", "single"),
        ("own-window", "resample", "single"),
        ("record-window", "resample", "single"),
        ("own-rule", "none", "own"),
    ],
)
def test_score_gives_each_piece_the_benchmarks_decision(run, detector, preprocessor, rule):
    cell = {"detector": detector, "preprocessor": preprocessor}
    description = bb.export(run.folder, "pump.model", **cell)
    assert "differs" not in description
    assert f"rule {rule}" in description
    snapshots = run.scores_of(**cell, role="evaluation").groupby(["record", "snapshot"], sort=False)
    paths = []
    for (record, number), _ in snapshots:
        index, start = int(Path(record).stem), number * PIECE_SAMPLES
        paths.append(f"{index}-{number}.npy")
        np.save(paths[-1], make_recording(index)[start : start + PIECE_SAMPLES])

    result = bb.score("pump.model", paths)

    expected_scores = np.concatenate([rows["score"] for _, rows in snapshots])
    assert result.windows["score"].to_numpy() == pytest.approx(expected_scores, rel=1e-4)
    is_alarm = (result.files["verdict"] == "alarm").to_numpy()
    limit = run.thresholds_of(**cell)[rule]
    assert is_alarm.tolist() == [(rows["score"] > limit).mean() > 0.5 for _, rows in snapshots]
    is_faulty = (snapshots["label"].first() == "faulty").to_numpy()
    results = run.results.query("detector == @detector and preprocessor == @preprocessor")
    results = results[(results["rule"] == rule) & (results["percentile"].fillna(99) == 99)]
    metrics = results.set_index("metric")["value"]
    assert 0 < metrics["recall"] == pytest.approx(is_alarm[is_faulty].mean())
    assert 1 > metrics["recall"] > metrics["fpr"] == pytest.approx(is_alarm[~is_faulty].mean())
