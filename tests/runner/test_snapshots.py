"""Snapshot decisions: whole snapshots get roles, perturbations and alarms, at any window length."""

import numpy as np
import pandas as pd
import pytest
from support.project import save_signals

import bearingbench as bb

RATE = 1000
WINDOWS = [64, "0.3s", "record"]
SPLITS = [
    "forward",
    {"use": "commissioning", "windows": 55},
    "grouped",
    "transfer",
    "shuffled",
    "half-faults",
]


@bb.detector("first-sample", needs="signal", trained=False)
class FirstSample:
    """Its score identifies the position of a window in the signal."""

    def score(self, windows):
        return windows.signal[:, -1, 0]


@bb.preprocessor("unchanged", on="records")
class Unchanged:
    def transform(self, signal):
        return signal


@bb.dataset("counters")
class Counters:
    """Six healthy and two faulty recordings of 5.5 s, with two channels."""

    def records(self):
        for index in range(8):
            yield bb.Record(
                signal=make_signal(index),
                sample_rate=RATE,
                name=f"r{index}",
                label="healthy" if index < 6 else "faulty",
                condition=f"load{index % 2}",
            )


def make_signal(index):
    return np.random.default_rng(index).normal(size=(2, 5500)).astype(np.float32)


def run_benchmark(detectors, dataset=Counters, out="out", protocol=(), **keys):
    benchmark = {
        "datasets": [dataset],
        "detectors": detectors,
        "protocol": {"decision": "snapshot", **dict(protocol)},
        **keys,
    }
    return bb.run(benchmark, out=out, debug=True, report=False, progress=False)


def test_every_window_length_gets_the_same_roles_and_samples_under_every_split():
    detectors = [FirstSample, {"use": FirstSample, "grid": {"window": WINDOWS}}]
    run = run_benchmark(detectors, protocol={"splits": SPLITS})
    scores = run.scores
    assert run.ok
    assert scores["split"].nunique() == len(SPLITS)

    snapshots = scores.groupby(["split", "unit", "record", "snapshot"])
    assert (snapshots["role"].nunique() == 1).all()
    sizes = snapshots["detector"].value_counts().unstack().drop_duplicates()
    assert sizes.to_dict("records") == [
        {
            "first-sample": 10,
            "first-sample(window=0.3s)": 3,
            "first-sample(window=64)": 15,
            "first-sample(window=record)": 1,
        }
    ]
    starts = np.rint(scores["time"] * RATE).astype(int)
    assert (starts // RATE == scores["snapshot"]).all()
    signals = np.array([make_signal(index)[-1] for index in range(8)])
    expected = signals[scores["record"].str[1:].astype(int), starts]
    np.testing.assert_array_equal(scores["score"], expected)

    columns = ["train", "calibration", "healthy", "faulty"]
    # 55 windows are 6 snapshots of each condition.
    assert run.units("counters", "commissioning")[columns].values.tolist() == [[8, 4, 18, 10]]
    assert "18 healthy and 10 faulty snapshots" in run.markdown


@pytest.mark.parametrize("preprocessors", [[], [Unchanged]])
def test_perturbed_signal_is_the_same_for_every_window_length(preprocessors):
    perturbations = [
        {"use": "impacts", "levels": [-6, 0], "profile": "ramp"},
        {"use": "transplant", "levels": [0]},
        "spike",
        "noise",
        {"use": "contamination", "levels": [0.2]},
    ]
    detectors = [{"use": FirstSample, "grid": {"window": [50, 250, "record"]}}]
    run = run_benchmark(detectors, perturbations=perturbations, preprocessors=preprocessors)
    assert run.ok
    perturbed = pd.read_parquet(run.folder / "perturbed.parquet")
    assert perturbed["perturbation"].nunique() == len(perturbations)

    keys = ["perturbation", "level", "record", "snapshot"]
    scores = [cell.groupby(keys)["score"].apply(list) for _, cell in perturbed.groupby("detector")]
    medium, short, whole = scores
    assert short.map(lambda values: values[::5]).equals(medium)
    assert short.map(lambda values: values[:1]).equals(whole)
    unperturbed = run.scores_of(detector="first-sample(window=record)")
    assert not set(whole["noise"].sum()) & set(unperturbed["score"])


def test_signals_are_cached_once_for_all_window_lengths(tmp_path):
    def count_signal_bytes():
        return sum(path.stat().st_size for path in (tmp_path / "cache").rglob("signals/**/*.*"))

    run_benchmark(["rms"])
    expected = count_signal_bytes()
    run_benchmark([{"use": "rms", "grid": {"window": WINDOWS}}])
    assert count_signal_bytes() == expected > 8 * 2 * 5500 * 4


@pytest.mark.parametrize(
    ("healthy", "samples", "keys", "expected_seconds", "expected_count"),
    [
        (5, 7000, "", 1, 3),
        (5, 3000, "", 1.5, 1),  # too short for two pieces
        (5, 1000, "", 0.5, 1),
        (5, 7000, ", snapshot = '0.5s'", 0.5, 7),
        (5, 7000, ", snapshot = 'record'", 3.5, 1),
        (5, 7000, ", window = 'record'", 3.5, 1),
        (5, 7000, ", window = 'record', snapshot = 1400", 0.7, 5),
        (5, 7000, ", window = '1.5s'", 1.5, 2),
        (2, 4400, "", 0.4, 5),  # too few recordings, so each must give five pieces
    ],
)
def test_snapshot_length_follows_keys_and_recordings(
    project, healthy, samples, keys, expected_seconds, expected_count
):
    dataset = save_signals(project.directory / "data", healthy, faulty=1, samples=samples)
    project.write_benchmark(["rms"], dataset[:-1] + keys + "}", more="protocol.decision='snapshot'")
    info = project.run_benchmark().info
    assert info["datasets"]["recordings"]["snapshot_seconds"] == expected_seconds
    assert info["units"][0]["faulty"] == expected_count


def test_pieces_follow_the_datasets_default_and_start_again_after_a_pause():
    @bb.dataset("paused")
    class Paused:
        snapshot = "0.5s"

        def records(self):
            recording = bb.Recording({"x": make_signal(0)[0]}, RATE, pauses=[1200, 1500])
            yield bb.Record(signal=lambda: recording, label="healthy")

    scores = run_benchmark([{"use": "rms", "window": "record"}], Paused).scores
    assert scores["time"].tolist() == [0, 0.5, *np.arange(1.5, 5.1, 0.5)]


def test_window_is_tuned_and_runs_with_other_windows_are_compared():
    dataset = {"use": "sim-rolling", "bearings": 2, "snapshots": 40, "samples": 1024, "window": 256}
    grid = {"use": "kurtosis", "grid": {"window": [16, "record"]}}
    tuned = run_benchmark([grid], dataset, "tuned", {"tune_on": ["sim1"]})
    results = tuned.results.query("metric == 'balanced-accuracy' and percentile == 99")
    on_tuning_unit = results[results["unit"] == "sim1"].set_index("detector")["value"]
    assert on_tuning_unit.nunique() == 2
    assert tuned.leaderboard["detector"].tolist() == [on_tuning_unit.idxmax()]

    other = run_benchmark([{"use": "rms", "window": "1rev"}], dataset, "other")
    merged = bb.compare(tuned, other, out="merged")
    assert len(merged.scores) == len(tuned.scores) + len(other.scores)
    evaluated = bb.evaluate(merged, out="evaluated", report=False)
    pd.testing.assert_frame_equal(evaluated.results, merged.results)
    rerun = bb.run(tuned.folder / "rerun.toml", out="rerun", debug=True, report=False)
    pd.testing.assert_frame_equal(rerun.results, tuned.results)

    by_window = run_benchmark(["rms"], dataset, "by-window", {"decision": "window"})
    with pytest.raises(bb.InputError, match=r"protocol\.decision differs"):
        bb.compare(other, by_window, out="refused")


def test_pretraining_windows_have_the_detectors_length():
    @bb.detector("pretrained", needs="signal")
    class Pretrained:
        def pretrain(self, others):
            self.length = others.signal.shape[-1]

        def fit(self, train):
            pass

        def score(self, windows):
            return np.full(len(windows), self.length)

    dataset = {"use": "sim-rolling", "bearings": 2, "snapshots": 20, "samples": 512, "window": 256}
    run = run_benchmark([{"use": Pretrained, "window": 100}], dataset)
    assert set(run.scores["score"]) == {100}


def test_detector_keeps_its_own_window_parameter():
    @bb.detector("smoothed", needs="signal", trained=False)
    class Smoothed:
        def __init__(self, window: int = 1):
            self.window = window

        def score(self, windows):
            return np.full(len(windows), self.window)

    run = run_benchmark([{"use": Smoothed, "window": 5}], protocol={"decision": "window"})
    assert set(run.scores["score"]) == {5}


def test_detector_is_skipped_where_its_window_exceeds_a_snapshot():
    run = run_benchmark(["rms", {"use": "kurtosis", "window": "2s"}])
    assert run.leaderboard["detector"].tolist() == ["rms"]
    assert "kurtosis is skipped: a window of 2000 samples is longer than a snap" in run.markdown


@pytest.mark.parametrize(
    ("detector", "dataset_keys", "decision", "message"),
    [
        ({"window": 64}, {}, "window", 'rms: window=64 needs protocol.decision = "snapshot"'),
        ({"grid": {"window": [64]}}, {}, "window", "window=64 needs protocol.decision"),
        ({"window": 0.5}, {}, "snapshot", "rms: window must be 8 or more samples"),
        ({}, {"snapshot": "1s"}, "window", "snapshot='1s' needs protocol.decision"),
        ({}, {"snapshot": "long"}, "snapshot", "snapshot must be 8 or more samples"),
        ({}, {"snapshot": 50}, "snapshot", "snapshot=50 is shorter than a window of 0.1 s"),
        ({}, {"use": "sim-rolling", "snapshots": 9, "snapshot": 512}, "snapshot", "have times"),
        ({}, {}, "snapshots", "unknown protocol.decision 'snapshots'. Did you mean"),
    ],
)
def test_invalid_snapshot_settings_are_refused(detector, dataset_keys, decision, message):
    with pytest.raises(bb.InputError, match=message):
        run_benchmark(
            [{"use": "rms", **detector}],
            {"use": Counters, **dataset_keys},
            protocol={"decision": decision},
        )
