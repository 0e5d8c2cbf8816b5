"""Estimators of PyOD and scikit-learn, in a run."""

import sys

import pytest

import bearingbench as bb

BENCHMARK = {
    "datasets": [{"use": "sim-rolling", "bearings": 1, "snapshots": 80}],
    "preprocessors": ["time-stats"],
}


def test_sklearn_pipeline_scores_anomalies_higher():
    from pyod.models.knn import KNN
    from sklearn.decomposition import PCA
    from sklearn.svm import OneClassSVM

    detectors = [
        {"use": "sklearn.pipeline.Pipeline", "as": name, "steps": [("pca", PCA(4)), ("last", last)]}
        for name, last in (("pyod", KNN()), ("sklearn", OneClassSVM()))
    ]
    run = bb.run(BENCHMARK | {"detectors": [*detectors, OneClassSVM]}, report=False, debug=True)
    assert (run.leaderboard.auroc > 0.9).tolist() == [True] * 3


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("pyod-hdbscan", "not offered: its scores stop at 1"),
        ("pyod.models.hdbscan.HDBSCAN", "not offered: its scores stop at 1"),
        ("sklearn.linear_model.SGDOneClassSVM", "not offered: it is linear"),
        ("sklearn.svm", "sklearn.svm is not a class"),
    ],
)
def test_run_refuses_an_unusable_estimator_with_the_reason(name, reason):
    with pytest.raises(bb.InputError, match=reason):
        bb.run(BENCHMARK | {"detectors": [name]})


def test_leaderboard_marks_altered_detectors():
    altered = ["pyod-ecod", "pyod-copod", "pyod-kpca", {"use": "pyod-vae", "epoch_num": 1}]
    text = bb.run(
        BENCHMARK | {"detectors": [*altered, "pyod-knn"]}, report=False, debug=True
    ).markdown
    for name in ("ecod", "copod", "kpca", "vae"):
        assert f"| pyod-{name} ‡" in text
        assert f"‡ pyod-{name} is altered: " in text
    assert "pyod-knn ‡" not in text


def test_device_option_overrides_the_gpu_that_pyod_selects(monkeypatch):
    """LUNAR looks for a GPU in its constructor, so workers hide it, as tests/runner/ checks."""
    import torch

    def is_available():  # a CUDA build of torch would itself look for the driver
        return sys._getframe(1).f_globals["__name__"].startswith("pyod.")

    monkeypatch.setattr(torch.cuda, "is_available", is_available)
    benchmark = BENCHMARK | {"detectors": [{"use": "pyod-ae1svm", "epochs": 1}]}
    assert bb.run(benchmark, device="cpu", report=False, debug=True).ok
