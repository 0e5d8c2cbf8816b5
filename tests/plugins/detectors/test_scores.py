"""Faults of scores and thresholds that similar tools have had."""

from importlib import import_module

import numpy as np
import pytest
from support.project import assert_same_scores, make_detector_source, save_signals

import bearingbench as bb
from bearingbench.registry.registry import Registry

PYOD = [p for p in Registry().list_plugins("detector") if p.name.startswith("pyod-")]
GAUSSIAN = """
@bb.dataset("gaussian")
class Gaussian:
    def __init__(self, repeated: bool = False):
        self.repeated = repeated
    def records(self):
        rng = np.random.default_rng(0)
        signal = rng.normal(size=(2500, 16))
        signal = np.tile(signal[:2], (250, 1)) if self.repeated else signal
        yield bb.Record(signal=signal.ravel(), sample_rate=160, label="healthy")

@bb.preprocessor("samples")
class Samples:
    def transform(self, windows):
        return windows.signal[:, 0]
"""


def fit_scorer(name, train, seed=0, **parameters):
    instance = Registry().find_plugin("detector", name).factory(seed=seed, **parameters)
    instance.fit(bb.Windows(1, features=train))
    return lambda rows: instance.score(bb.Windows(1, features=rows))


def test_catalogue_offers_the_main_pyod_detectors():
    offered = {plugin.name.removeprefix("pyod-") for plugin in PYOD if not plugin.unavailable}
    named = "iforest ocsvm knn lof pca hbos ecod copod mcd gmm autoencoder vae deepsvdd"
    assert len(offered) >= 20
    assert offered >= set(named.split())


@pytest.mark.parametrize("name", ["ECOD", "COPOD"])
def test_tail_detectors_give_each_row_what_pyod_gives_it_alone(name):
    from pyod.models import copod, ecod

    rng = np.random.default_rng(0)
    train = np.c_[rng.normal(size=(60, 2)), rng.integers(0, 5, 60)]
    rows = np.r_[rng.normal(size=(8, 3)) * 20, train[:4]]
    model = {"ECOD": ecod.ECOD, "COPOD": copod.COPOD}[name]().fit(train)
    alone = [model.decision_function(row[None])[0] for row in rows]
    assert fit_scorer(f"pyod-{name.lower()}", train)(rows) == pytest.approx(alone)


@pytest.mark.parametrize(
    ("path", "parameters"),
    [
        ("knn.KNN", {}),
        ("iforest.IForest", {}),
        ("kpca.KPCA", {}),
        ("kpca.KPCA", {"n_components": 9, "kernel": "poly", "gamma": 0.1}),
        ("kpca.KPCA", {"n_selected_components": 5, "sampling": True}),
        ("auto_encoder.AutoEncoder", {"epoch_num": 3}),
    ],
)
def test_adapter_gives_pyod_scores_on_standardized_features(path, parameters):
    module, name = path.split(".")
    cls = getattr(import_module(f"pyod.models.{module}"), name)
    train, rows = np.split(np.random.default_rng(0).normal(5, 3, size=(400, 4)), [80])
    model = cls(**{} if name == "KNN" else {"random_state": 0}, **parameters)
    model.fit((train - train.mean(0)) / train.std(0))
    expected = model.decision_function((rows - train.mean(0)) / train.std(0))
    score = fit_scorer(f"pyod-{name.lower()}", train, **parameters)
    assert score(rows) == pytest.approx(expected, abs=1e-8)


def test_unsound_pyod_detectors_are_listed_with_the_reason_and_refused(project):
    listing = " ".join(project.run_cli("list", "detectors").split())
    for names, reason in [
        ("cd rod sod", "a row's score depends"),
        ("cof sos lmdd", "it ignores the training data"),
        ("so-gaal mo-gaal", "its score falls"),
        ("audioae", "it takes audio clips"),
        ("kshape lstmad", "it reads a batch"),
    ]:
        for name in names.split():
            assert f"pyod-{name} not offered {reason}" in listing
    for name in ("pyod-cof", "pyod.models.cof.COF"):
        with pytest.raises(bb.InputError, match="ignores the training data"):
            bb.run({"datasets": ["sim-rolling"], "detectors": [name]})


@pytest.mark.parametrize(
    "path",
    [
        "sklearn.ensemble.IsolationForest",
        "sklearn.neighbors.LocalOutlierFactor",
        "sklearn.svm.OneClassSVM",
        "sklearn.mixture.GaussianMixture",
        "sklearn.covariance.LedoitWolf",
        "pyod.models.knn.KNN",
    ],
)
def test_estimators_by_import_path_have_the_right_sign(path):
    score = fit_scorer(path, np.random.default_rng(0).normal(size=(100, 3)))
    centre, far = score(np.array([[0.0, 0, 0], [6, 6, 6]]))
    assert far > centre


def test_estimator_module_beside_the_benchmark_file_is_imported(project):
    project.write_file(
        "mine.py",
        """
        class Far:
            def __init__(self, power=1): self.power = power
            def fit(self, rows): pass
            def decision_function(self, rows): return rows[:, 0] ** self.power
        """,
    )
    project.write_benchmark('[{ use = "mine.Far", power = 3 }]')
    assert project.run_benchmark().leaderboard["auroc"][0] > 0.9


def test_thresholds_come_from_calibration_windows(project):
    project.write_plugin(GAUSSIAN)
    project.write_benchmark(["pyod-kde"], '"gaussian"', '["samples"]')
    rate = (
        project.run_benchmark().results.query("metric == 'fpr' and percentile == 95").value.item()
    )
    assert 0.025 < rate < 0.08


def test_abod_on_repeated_rows_fails_with_its_cause(project):
    project.write_plugin(GAUSSIAN)
    project.write_benchmark(
        ["pyod-abod", "rms"], '{ use = "gaussian", repeated = true }', '["samples"]'
    )
    cell = project.run_benchmark(status=1).cells.set_index("detector").loc["pyod-abod"]
    assert cell.status == "error"
    assert "NaN" in cell.message


def test_invalid_scores_fail_the_cell(project):
    project.write_plugin(
        make_detector_source("infinite", "np.full(len(windows), np.inf)")
        + make_detector_source("short", "np.zeros(len(windows) - 1)")
        + make_detector_source("greedy", "windows.signal[:, 0, 0]")
    )
    project.write_benchmark(["infinite", "short", "greedy"])
    messages = project.run_benchmark(status=1).cells.set_index("detector").message.to_dict()
    assert "infinite for" in messages["infinite"]
    assert "not one value for" in messages["short"]
    assert "add 'signal' to `needs`" in messages["greedy"]


def test_constant_scores_give_chance_level_metrics(project):
    project.write_plugin(make_detector_source("constant", "np.full(len(windows), 0.1)"))
    expected = {"auroc": 0.5, "pauc": 0.5, "recall": 0, "fpr": 0, "mon1": 0, "mon2": 0.5}
    expected |= {"pearson": 0, "spearman": 0, "lead-time": 0}
    project.write_benchmark(["constant"], more=f"metrics = {list(expected)}")
    assert project.run_benchmark().leaderboard.iloc[0][list(expected)].to_dict() == pytest.approx(
        expected
    )


def test_metrics_that_need_both_classes_are_empty_with_one(project):
    names = ["auroc", "pauc", "average-precision", "f1", "precision", "recall", "fpr", "accuracy"]
    project.write_benchmark(
        ["rms"], save_signals(project.directory / "rig", faulty=0), more=f"metrics = {names}"
    )
    run = project.run_benchmark()
    assert set(run.results.dropna(subset="value").metric) == {"fpr", "accuracy"}
    assert "needs faulty recordings" in run.markdown


def test_amplified_evaluation_data_changes_no_threshold_or_fit(project):
    dataset = save_signals(project.directory / "rig")
    detectors = '["pyod-iforest", "drift-guard", "ga-svdd", { use = "cae", epochs = 1 }]'
    dataset = dataset.replace(" }", ", window = 1000 }")
    project.write_benchmark(
        detectors, dataset, '["statistics", [{ use = "resample", rate = 1600 }, "stft"]]'
    )
    before = project.run_benchmark()
    scores = before.scores
    for file in (project.directory / "rig").rglob("*.npy"):
        signal = np.load(file)
        signal[12_000 if file.parent.name == "healthy" else 0 :] *= 100
        np.save(file, signal)
    after = project.run_benchmark()
    assert after.info["thresholds"] == before.info["thresholds"]
    assert_same_scores(*(s[s.role != "evaluation"] for s in (scores, after.scores)))
    assert after.leaderboard["fpr"].max() == 1


def test_global_generators_give_the_same_draws_in_process_and_in_workers(project):
    constant_score = "np.full(len(windows), self.x)"
    project.write_plugin(
        "import random\n"
        + make_detector_source(
            "numpy", constant_score, "self.x = np.random.rand() + random.random()"
        )
        + make_detector_source(
            "torch", constant_score, "import torch; self.x = torch.rand(1).item()"
        )
    )
    project.write_benchmark(["numpy", "torch"], more="[protocol]\nseeds = [1, 2]")
    first = project.run_benchmark("--debug").scores
    project.run_cli("cache", "clear")
    assert_same_scores(first, project.run_benchmark("--jobs", "2").scores)
    assert first.groupby(["detector", "seed"]).score.sum().nunique() == 4


def test_detector_cannot_modify_the_input_of_other_cells(project):
    bypass_read_only = "x = train.features.base; x *= 0"
    project.write_plugin(
        make_detector_source("writer", fit="train.features[:] = 0")
        + make_detector_source("forcer", fit=bypass_read_only)
        + make_detector_source(
            "reader", "windows.features[:, 0] - self.mean", "self.mean = train.features.mean()"
        )
    )
    project.write_benchmark(["reader"])
    alone = project.run_benchmark().scores
    project.run_cli("cache", "clear")
    project.write_benchmark(["writer", "forcer", "reader"])
    run = project.run_benchmark("--jobs", "1", status=1)
    assert_same_scores(alone, run.scores_of(detector="reader"))
    assert "read-only" in run.cells.message[0]


def test_silent_windows_and_constant_features_give_no_nan(project):
    dataset = save_signals(project.directory / "rig").replace(" }", ", window = 1000 }")
    for file in (project.directory / "rig").rglob("*.npy"):
        signal = np.load(file)
        signal[:1000] = signal[-1000:] = 0
        np.save(file, np.stack([signal, np.zeros_like(signal)]))
    detectors = "rms kurtosis neses spectral-kurtosis mahalanobis drift-guard pyod-knn svdd ga-svdd"
    chain = '[["time-stats", "statistics", "band-energy", "envelope"]]'
    project.write_benchmark(detectors.split(), dataset, chain)
    run = project.run_benchmark()
    assert set(run.scores.detector) == set(detectors.split())
    assert np.isfinite(run.scores.score).all()
