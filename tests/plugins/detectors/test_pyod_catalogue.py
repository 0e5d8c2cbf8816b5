"""The catalogue names every detector of the installed PyOD, and what it says of them holds."""

import re
from pathlib import Path

import numpy as np
import pyod
import pytest
from support.project import ROOT

import bearingbench as bb
from bearingbench.registry.registry import Registry
from bearingbench_plugins.detectors.pyod.adapter import Estimator
from bearingbench_plugins.detectors.pyod.catalogue import bearingbench_detectors

PLUGINS = [plugin for plugin in bearingbench_detectors() if plugin.name.startswith("pyod-")]


def find_pyod_detectors():
    """Return the subclasses of BaseDetector, from the sources: some modules cannot be imported."""
    files = Path(pyod.__file__).with_name("models").rglob("*.py")
    source = "\n".join(file.read_text("utf-8") for file in files)
    classes = re.findall(r"^class (\w+)\(([^)]*)\)", source, re.MULTILINE)
    names = {"BaseDetector"}
    while subclasses := {n for n, bases in classes if names & set(re.split(r"\W", bases))} - names:
        names |= subclasses
    return {name for name in names if not name.startswith(("Base", "_"))}


def fit_scorer(estimator, train):
    estimator.fit(bb.Windows(1, features=train))
    return lambda rows: estimator.score(bb.Windows(1, features=np.array(rows, float)))


def test_catalogue_names_exactly_the_detectors_of_pyod():
    expected = {"pyod-" + name.lower().replace("_", "-") for name in find_pyod_detectors()}
    assert sorted(plugin.name for plugin in PLUGINS) == sorted(expected)


def test_docs_list_the_offered_detectors():
    section = (ROOT / "docs/methods/built-ins.md").read_text("utf-8").partition("## PyOD\n\n")[2]
    listed = re.findall(r"`(pyod-\w+)`", section.partition("\n\n")[0])
    assert listed == sorted(plugin.name for plugin in PLUGINS if not plugin.unavailable)


@pytest.mark.parametrize("path", ["pyod.models.fastlof.FastLOF", "pyod.models.deep_sad.DeepSAD"])
def test_redundant_detectors_are_accepted_by_import_path(path):
    assert not Registry().find_plugin("detector", path).unavailable


def test_lscp_gives_the_same_rows_different_scores_in_two_calls():
    from pyod.models.lof import LOF

    train, rows = np.random.default_rng(0).normal(size=(2, 100, 6))
    members = [LOF(3), LOF(10), LOF(30)]
    score = fit_scorer(Estimator("pyod.models.lscp.LSCP", detector_list=members, n_bins=3), train)
    assert abs(score(rows) - score(rows)).max() > 0.1


@pytest.mark.parametrize(
    ("path", "parameters"), [("so_gaal.SO_GAAL", {}), ("mo_gaal.MO_GAAL", {"k": 2})]
)
def test_gaal_scores_some_far_outliers_below_most_inliers(path, parameters):
    train = np.random.default_rng(0).normal(size=(100, 4))
    score = fit_scorer(Estimator(f"pyod.models.{path}", **parameters), train)
    assert score(8 * np.vstack([np.eye(4), -np.eye(4)])).min() < np.median(score(train))


def test_pca_misses_an_anomaly_off_the_principal_axis_that_mcd_finds():
    """The example in docs/methods/built-ins.md."""
    common, noise = np.random.default_rng(0).normal(size=(2, 500))
    train, anomalies = np.c_[common, common + 0.05 * noise], [[1, -1], [-1, 1]]
    pca, mcd = (
        fit_scorer(Registry().find_plugin("detector", name).factory(), train)
        for name in ("pyod-pca", "pyod-mcd")
    )
    assert pca(anomalies).min() < np.median(pca(train))
    assert mcd(anomalies).min() > mcd(train).max()
