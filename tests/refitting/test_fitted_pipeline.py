"""`bb.load_windows` and `Run.fit_pipeline` against the scores that a run stored."""

import numpy as np
import pytest
from support.project import Project, make_detector_source, save_signals

import bearingbench as bb

DATASET = {
    "use": "sim-rolling",
    "bearings": 3,
    "snapshots": 40,
    "samples": 1024,
    "channels": [0],
    "window": 256,
}
CONV_AE = {"use": "conv-ae", "steps": 3, "batch_size": 4}


@bb.detector("running-mean", needs="signal", sequential=True, trained=False)
class RunningMean:
    """Each score depends on all earlier calls, and on the other windows of its call."""

    total = 0.0

    def score(self, windows):
        levels = windows.signal.std(axis=(1, 2))
        self.total += levels.mean()
        return {"level": levels, "total": self.total + levels}


@bb.detector("mean-distance")
class MeanDistance:
    def __init__(self, seed=0):
        self.seed = seed

    def fit(self, train):
        self.mean = train.features.mean(axis=0) + self.seed

    def score(self, windows):
        return np.linalg.norm(windows.features - self.mean, axis=1)


def run_inline(benchmark, **options):
    return bb.run(benchmark, debug=True, report=False, **options)


def assert_scores_match_run(run, pipeline, windows, table, rows):
    """Assert that the `rows` of `windows` get the scores that `run` has for those of `table`."""
    stored = run.scores_of(**pipeline.cell)
    scores = pipeline.score(windows[rows])
    for indicator, actual in (scores if isinstance(scores, dict) else {"score": scores}).items():
        indicator_scores = stored[stored.indicator == indicator]
        expected = table.iloc[rows].merge(indicator_scores, how="left", on=list(table.columns))
        np.testing.assert_allclose(actual, expected.score, rtol=1e-5)


@pytest.fixture
def runs(stored_runs, monkeypatch):
    """`stored_runs` with their cache, which saves starting a worker to read the dataset."""
    monkeypatch.setenv("BEARINGBENCH_CACHE", str(stored_runs["window"].folder.parent / "cache"))
    return stored_runs


@pytest.fixture(scope="module")
def stored_runs(tmp_path_factory):
    """By decision, a run of a feature detector, a torch detector and a sequential one."""
    directory = tmp_path_factory.mktemp("refit")
    runs = {}
    for decision, scope in (("window", {}), ("snapshot", {"window": 512})):
        detectors = [{"use": MeanDistance}, CONV_AE, {"use": RunningMean}]
        benchmark = {
            "datasets": [DATASET],
            "preprocessors": ["time-stats"],
            "detectors": [detector | scope for detector in detectors],
            "protocol": {"decision": decision, "seeds": [0, 1], "splits": ["forward", "grouped"]},
        }
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("BEARINGBENCH_CACHE", str(directory / "cache"))
            runs[decision] = run_inline(benchmark, out=directory / decision)
    return runs


@pytest.mark.parametrize("detector", ["mean-distance", "conv-ae", "running-mean"])
@pytest.mark.parametrize(("decision", "window"), [("window", None), ("snapshot", 512)])
def test_scores_equal_those_of_the_run(runs, detector, decision, window):
    windows, table = bb.load_windows(DATASET, unit="sim2", decision=decision, window=window)
    pipeline = runs[decision].fit_pipeline(detector=detector, unit="sim2", seed=1)

    assert windows.signal.shape == (len(table), 1, window or 256)
    evaluation_rows = np.flatnonzero(table.role == "evaluation")
    scattered_rows = np.random.default_rng(0).integers(len(table), size=9)
    for rows in (evaluation_rows, scattered_rows, evaluation_rows[-1:]):
        assert_scores_match_run(runs[decision], pipeline, windows, table, rows)


def test_pipeline_loads_its_own_windows_under_another_split(runs):
    pipeline = runs["snapshot"].fit_pipeline("running-mean", "sim1", split="grouped")
    windows, table = pipeline.load_windows()

    assert pipeline.cell["split"] == "grouped"
    rows = np.flatnonzero(table.role != "train")
    assert_scores_match_run(runs["snapshot"], pipeline, windows, table, rows)
    assert pipeline.detector.total == 0


def test_windows_of_an_array_get_the_same_features_and_scores(runs):
    pipeline = runs["window"].fit_pipeline("mean-distance", "sim1")
    windows, table = pipeline.load_windows()
    windows = windows[table.label == "faulty"]
    copied = bb.Windows(windows.sample_rate, signal=windows.signal.copy())

    inputs = pipeline.transform(copied)
    np.testing.assert_allclose(inputs.features, pipeline.transform(windows).features)
    np.testing.assert_allclose(pipeline.score(copied), pipeline.score(windows))
    np.testing.assert_allclose(pipeline.detector.score(inputs), pipeline.score(windows))


def test_record_filter_sees_the_whole_recording_as_in_the_run(tmp_path):
    save_signals(tmp_path / "rig", healthy=2, faulty=1, samples=10_000)
    dataset = {"use": "recordings", "path": tmp_path / "rig", "sample_rate": 2000, "window": 200}
    resample = {"use": "resample", "rate": 1000}
    run = run_inline({"datasets": [dataset], "preprocessors": [resample], "detectors": ["rms"]})
    windows, table = bb.load_windows(dataset)
    pipeline = run.fit_pipeline()

    assert_scores_match_run(run, pipeline, windows, table, np.arange(len(table)))
    raw = np.load(tmp_path / "rig" / table.record[0]).astype(np.float32)
    np.testing.assert_array_equal(windows[0].signal[0, 0], raw[:200])
    copied = bb.Windows(2000, signal=windows[:3].signal)
    assert pipeline.transform(copied).signal.shape == (3, 1, 100)


def test_transfer_between_sample_rates_scores_all_rows_and_loads_those_of_one_rate(tmp_path):
    datasets = []
    for seed, (name, rate) in enumerate((("source", 2000), ("target", 4000))):
        save_signals(tmp_path / name, healthy=3, faulty=1, samples=2 * rate, seed=seed)
        entry = {"use": "recordings", "as": name, "path": tmp_path / name, "sample_rate": rate}
        datasets.append(entry | {"window": "0.1s"})
    benchmark = {
        "datasets": datasets,
        "preprocessors": [{"use": "resample", "rate": 1000}],
        "detectors": ["rms"],
        "protocol": {"splits": [{"use": "transfer", "source": ["source"], "target": ["target"]}]},
    }
    run = run_inline(benchmark)
    pipeline = run.fit_pipeline()
    windows, table = pipeline.load_windows()

    assert_scores_match_run(run, pipeline, windows, table, np.arange(len(table)))
    evaluation_windows = windows[table.role == "evaluation"]
    assert evaluation_windows.sample_rate == 4000
    assert evaluation_windows.signal.shape == (len(evaluation_windows), 1, 400)
    with pytest.raises(bb.InputError, match="sample rates from 2000 to 4000 Hz"):
        len(windows.signal)


def test_fit_pipeline_imports_local_modules_late_and_warns_after_they_change(tmp_path):
    project = Project(tmp_path, workers=False)
    project.write_file("gains.py", "GAIN = 1")
    source = make_detector_source("scaled", "gains.GAIN * windows.features[:, 0]")
    project.write_plugin(source.replace("return gains", "import gains; return gains"))
    project.write_benchmark(["scaled"])
    run = project.run_benchmark()
    project.write_file("gains.py", "GAIN = 20")
    np.random.seed(5)  # noqa: NPY002

    with pytest.warns(UserWarning, match="scaled: This fit differs from the run's"):
        pipeline = run.fit_pipeline(unit="sim1")

    windows, _ = pipeline.load_windows()
    np.testing.assert_allclose(pipeline.score(windows), 20 * run.scores_of(unit="sim1").score)
    assert np.random.rand() == np.random.RandomState(5).rand()  # noqa: NPY002


def test_score_rejects_windows_of_another_length(runs):
    pipeline = runs["snapshot"].fit_pipeline("mean-distance", "sim1")
    windows, _ = bb.load_windows(DATASET, unit="sim1")
    with pytest.raises(bb.InputError, match=r"shape \(1, 256\).*fitted on \(1, 512\)"):
        pipeline.score(windows)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "unit is required. Choose from: sim1, sim2, sim3"),
        ({"unit": "sim1", "split": "forwrd"}, "split='forwrd'.*Did you mean 'forward'"),
        ({"unit": "sim1", "seed": 7}, r"seed=7. The run's seeds are \[0, 1\]"),
    ],
)
def test_fit_pipeline_names_the_invalid_argument(runs, arguments, message):
    with pytest.raises(bb.InputError, match=message):
        runs["window"].fit_pipeline("mean-distance", **arguments)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"unit": "sim4"}, "unit='sim4' is not a unit of sim-rolling"),
        ({"unit": "sim1", "window": 512}, 'needs protocol.decision = "snapshot"'),
    ],
)
def test_load_windows_names_the_invalid_argument(runs, arguments, message):
    with pytest.raises(bb.InputError, match=message):
        bb.load_windows(DATASET, **arguments)
