"""The commands `new` and `check`."""

import re
import tomllib

import pytest
from support.project import ROOT, get_computed_cells, make_detector_source, save_signals

import bearingbench as bb
from bearingbench.api.plugin import KINDS
from bearingbench.registry.registry import Registry

FILE_DATASETS = {"recordings", "public", "pronostia", "xjtu-sy", "ims", "adi", "phm09", "hit-sm"}
FIT_MEAN = "self.mean = train.features.mean(axis=0)"
CENTERED_RMS = "(windows.features - self.mean)[:, 6]"


@pytest.mark.slow
def test_every_built_in_plugin_passes_check(tmp_path, monkeypatch):
    import transformers

    # A tiny network replaces the default one of `pretrained-knn`, which would be downloaded.
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1])
    transformers.set_seed(0)
    transformers.ResNetModel(config).save_pretrained(tmp_path / "network")
    factory = Registry().find_plugin("detector", "pretrained-knn").factory
    parameters = {"folder": str(tmp_path / "network"), "size": 32}
    monkeypatch.setattr(factory, "check_parameters", parameters, raising=False)
    names = [
        plugin.name
        for kind in KINDS
        for plugin in Registry().list_plugins(kind)
        if not plugin.unavailable and plugin.name not in FILE_DATASETS
    ]
    findings = bb.check(names)
    assert [str(finding) for finding in findings if finding.verdict != "ok"] == []
    assert {finding.plugin for finding in findings} == set(names)


def test_built_in_datasets_pass_check_on_their_data(project, unpack_real_data):
    save_signals(project.directory / "rig")
    bb.assert_sound("recordings", path="rig", sample_rate=2000)
    bb.assert_sound("ims", path=unpack_real_data("quirks") / "ims")
    (project.directory / "Bearing1_1").symlink_to(unpack_real_data("quirks") / "xjtu-sy")
    bb.assert_sound("xjtu-sy", path=".")
    output = project.run_cli("check", "pronostia", "--data", unpack_real_data("pronostia"))
    assert "ok    pronostia: travel" in output


def test_assert_sound_fails_when_dataset_has_no_path():
    with pytest.raises(AssertionError, match="--data DIR"):
        bb.assert_sound("pronostia")


def test_check_prints_advice_for_inverted_and_binary_scores(project):
    inverted = make_detector_source("inverted", f"-{CENTERED_RMS}", FIT_MEAN)
    binary = make_detector_source("binary", f"{CENTERED_RMS} > 0.01", FIT_MEAN)
    project.write_plugin(inverted + binary)
    output = project.run_cli("check", "plugin.py", status=1)
    assert re.search(r"FAIL +inverted: sign\n.*Negate the score", output)
    assert re.search(r"FAIL +binary: graded scores\n.*then nothing can alarm", output)


def test_check_prints_traceback_without_advice_when_fit_raises(project):
    project.write_plugin(make_detector_source("failing", CENTERED_RMS, "self.mean = {}['centre']"))
    output = project.run_cli("check", "plugin.py", status=1)
    assert 'plugin.py", line 8, in fit' in output
    assert "KeyError: 'centre'" in output
    assert "score()" not in output
    assert output.count("FAIL") == 1


@pytest.mark.parametrize("kind", KINDS)
def test_new_plugin_passes_check_and_appears_on_leaderboard(project, kind):
    project.write_benchmark(["pyod-ecod" if kind == "preprocessor" else "rms"])
    project.run_benchmark("--debug")
    project.run_cli("new", kind, "my-idea")
    assert "FAIL" not in project.run_cli("check", "my_idea.py")
    run = project.run_benchmark("--plugin", "my_idea.py", "--debug")
    assert "my-idea" in run.markdown
    if kind in ("metric", "threshold"):
        assert not get_computed_cells(run)
    elif kind != "perturbation":
        assert set(run.cells[kind][run.cells.source == "computed"]) == {"my-idea"}
    assert "exists already" in project.run_cli("new", kind, "my-idea", status=2)


@pytest.mark.parametrize("name", ["../up", "a b", "random", "rms", "class"])
def test_new_rejects_invalid_or_reserved_name(project, name):
    assert repr(name) in project.run_cli("new", "detector", name, status=2)


def test_new_package_has_entry_point_test_and_tox_file(project):
    project.run_cli("new", "detector", "my-idea", "--package")
    directory = project.directory / "my-idea"
    metadata = tomllib.loads((directory / "pyproject.toml").read_text())["project"]
    assert metadata["entry-points"] == {"bearingbench": {"my-idea": "my_idea"}}
    assert "pytest" in (directory / "tox.ini").read_text()
    assert 'assert_sound("my-idea")' in (directory / "tests/test_my_idea.py").read_text()
    bb.assert_sound(directory / "src/my_idea/__init__.py")


def test_example_package_passes_check():
    bb.assert_sound(ROOT / "examples/bearingbench-cepstrum/src/bearingbench_cepstrum/__init__.py")
