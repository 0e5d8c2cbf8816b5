"""The model file: what it holds, and what it refuses."""

import shutil
import sys
from pathlib import Path

import pytest
from support import machine
from support.project import ROOT, make_detector_source

import bearingbench as bb
from bearingbench.pipeline.container import encode_container, open_container
from bearingbench.pipeline.model_file import deserialize_state, load_model, serialize_state
from bearingbench.registry.registry import Registry

MEAN_DISTANCE = """
@bb.detector("mean-distance")
class MeanDistance:
    def fit(self, train):
        self.mean, self.std = train.features.mean(axis=0), train.features.std(axis=0)
    def score(self, windows):
        return np.abs((windows.features - self.mean) / self.std).mean(axis=1)
"""
STATEFUL = """
@bb.detector("stateful")
class MeanDistance:
    state_version = 2
    def fit(self, train):
        self.mean, self.norm = train.features.mean(axis=0), lambda x: np.abs(x).sum(axis=1)
    def score(self, windows):
        return self.norm(windows.features - self.mean)
    def get_state(self):
        return {"centre": self.mean}
    @classmethod
    def from_state(cls, state, version):
        assert version == 2
        detector = cls()
        detector.mean, detector.norm = state["centre"], lambda x: np.abs(x).sum(axis=1)
        return detector
"""


def write_modified_model(modify):
    """Apply `modify` to the JSON of pump.model, and write it with a valid checksum."""
    with open_container(Path("pump.model"), "model") as container:
        modify(container.content)
    Path("changed.model").write_bytes(
        encode_container("model", container.content, container.arrays)
    )
    return "changed.model"


def test_model_of_a_plain_plugin_loads_after_its_file_moves_but_not_after_it_changes(project):
    project.write_plugin(MEAN_DISTANCE)
    expected = machine.run_detector("mean-distance", ["time-stats"], ["plugin.py"]).scores_of(
        label="faulty"
    )
    assert "Saved as pump.model" in project.run_cli("export", "out", "--out", "pump.model")
    shutil.copy("rig/faulty/0.npy", "new.npy")
    Path("plugin.py").rename("renamed.py")
    for directory in ("rig", "out", "cache"):
        shutil.rmtree(directory)
    scored = bb.score("pump.model", "new.npy", plugins=["renamed.py"])
    assert scored.windows.score.tolist() == pytest.approx(expected.score.tolist())
    message = project.run_cli("score", "pump.model", "new.npy", status=2)
    assert "needs the detector 'mean-distance'" in message and "--plugin" in message

    project.write_plugin(MEAN_DISTANCE.replace(".mean(axis=1)", ".max(axis=1)"))
    with pytest.raises(bb.InputError, match="does not score here as it did"):
        bb.score("pump.model", "new.npy", plugins=["plugin.py"])


def test_export_saves_a_plugin_object_and_an_estimator_named_by_import_path(project):
    @bb.detector("local", needs="signal")
    class Local:
        def fit(self, train):
            self.baseline = train.signal.std()

        def score(self, windows):
            return windows.signal.std(axis=(1, 2)) / self.baseline

    recording = machine.write_recording("new.npy", level=3)
    machine.run_detector(Local)
    bb.export("out", "pump.model", plugins=[Local])
    assert bb.score("pump.model", recording, plugins=[Local]).files.verdict[0] == "alarm"
    model = machine.export_model("sklearn.svm.OneClassSVM", ["time-stats"])
    assert bb.score(model, recording).windows.equals(bb.score("out", recording).windows)


@pytest.mark.parametrize(
    ("fit", "score", "reason"),
    [
        ("self.f = lambda x: x[:, 0]", "self.f(windows.features)", "detector.f is a function"),
        (
            "import fractions; self.k = fractions.Fraction(2)",
            "windows.features[:, 0]",
            "detector.k: the type fractions.Fraction is not trusted",
        ),
        ("type(self).k = 2", "windows.features[:, 0] * self.k", "loaded again, it gives Attribute"),
    ],
)
def test_export_refuses_an_unsavable_plugin_whose_run_still_scores(project, fit, score, reason):
    project.write_plugin(make_detector_source("unsavable", score, fit))
    machine.run_detector("unsavable", ["time-stats"], ["plugin.py"])
    message = project.run_cli("export", "out", "--out", "pump.model", status=2)
    assert "unsavable cannot be saved" in message and reason in message
    assert not Path("pump.model").exists()
    assert len(bb.score("out", "rig/faulty").windows) == 12


def test_score_refuses_a_damaged_or_newer_model_file(project):
    original, recording = (
        Path(machine.export_model()).read_bytes(),
        machine.write_recording("new.npy"),
    )
    flipped = original[:-9] + bytes([original[-9] ^ 1]) + original[-8:]
    edited = original.replace(b'percentile\\":99', b'percentile\\":98')
    for content in (b"", original[:100], original[:-1], flipped, edited, recording.read_bytes()):
        Path("bad.model").write_bytes(content)
        assert "bad.model is damaged" in project.run_cli("score", "bad.model", recording, status=2)
    Path("new.model").write_bytes(
        original.replace(b'"format_version":"2"', b'"format_version":"9"')
    )
    assert "newer bearingbench" in project.run_cli("score", "new.model", recording, status=2)
    assert "holds something else" in project.run_cli("export", "out", "--out", recording, status=2)
    assert "holds just one" in project.run_cli(
        "score", "pump.model", recording, "--unit", "a", status=2
    )


def test_score_refuses_an_untrusted_type_without_importing_it(project, monkeypatch):
    machine.export_model()
    project.write_file("untrusted.py", "class Payload: pass")
    monkeypatch.syspath_prepend(project.directory)
    cases = [
        ("object", "untrusted", "Payload"),
        ("constructed", "pathlib", "Path"),
        ("object", "bearingbench_plugins.benchmarks", "Path"),  # imported there, and not defined
        ("object", "sklearn.utils._bunch", "Bunch"),
        ("constructed", "bearingbench_plugins.detectors.baselines.levels", "Rms"),
    ]
    for kind, *name in cases:
        value = [kind, 0, name, [], None, [], []]
        file = write_modified_model(
            lambda content, value=value: content["parts"].update(detector=value)
        )
        with pytest.raises(bb.InputError, match=f"is refused: .*{name[1]} is not trusted"):
            bb.score(file, "rig/faulty")

    def set_import_path(content):
        content["metadata"]["detector"] = "untrusted.Payload"
        content["parts"]["detector"] = ["state", 0, ["untrusted", "Payload"], 1, None]

    with pytest.raises(bb.InputError, match="is not trusted"):
        bb.score(write_modified_model(set_import_path), "rig/faulty")
    assert "untrusted" not in sys.modules


def test_model_with_explicit_state_survives_renames_but_not_a_lower_state_version(project):
    project.write_plugin(STATEFUL)
    model = machine.export_model("stateful", ["time-stats"], ["plugin.py"])
    expected = bb.score("out", "rig/faulty").windows
    renamed = STATEFUL.replace(".mean,", ".centroid,").replace("self.mean", "self.centroid")
    project.write_plugin(renamed.replace("MeanDistance", "L1").replace("n = 2", "n = 3"))
    assert bb.score(model, "rig/faulty", plugins=["plugin.py"]).windows.equals(expected)
    project.write_plugin(STATEFUL.replace("state_version = 2", "state_version = 1"))
    with pytest.raises(bb.InputError, match=r"pump\.model .* version 2 .* state_version is 1"):
        bb.score(model, "rig/faulty", plugins=["plugin.py"])


def test_subclass_of_a_stateful_plugin_is_saved_by_its_attributes(project):
    project.write_plugin("""
        from bearingbench_plugins.detectors.baselines.levels import Rms

        @bb.detector("relative-rms", needs="signal")
        class RelativeRms(Rms):
            def fit(self, train):
                self.baseline = super().score(train).mean()
            def score(self, windows):
                return super().score(windows) / self.baseline
        """)
    model = machine.export_model("relative-rms", [], ["plugin.py"])
    scores = bb.score(model, "rig/faulty", plugins=["plugin.py"]).windows.score
    assert scores.mean() == pytest.approx(2, rel=0.05)


def test_deserialize_state_refuses_damaged_bytes_and_names_their_source():
    registry = Registry()
    model = load_model(ROOT / "tests/stored/model-1/models/first-warning.model", registry)
    data = serialize_state(model.initial_state, model, registry)
    restored = deserialize_state(data, model, registry, "pump.db")
    assert restored.detector is not model.initial_state.detector
    assert restored.scores.tolist() == model.initial_state.scores.tolist()
    for damaged in (b"", data[:-1], data[:-1] + bytes([data[-1] ^ 1])):
        with pytest.raises(bb.InputError, match=r"pump\.db is damaged"):
            deserialize_state(damaged, model, registry, "pump.db")


def test_export_saves_a_bfloat16_network(project):
    fit = "import torch; self.layer = torch.nn.Linear(5, 1, dtype=torch.bfloat16)"
    inputs = "self.layer.weight.new_tensor(windows.features)"
    project.write_plugin(
        make_detector_source("half", f"self.layer({inputs}).float().detach()[:, 0] ** 2", fit)
    )
    expected = (
        machine.run_detector("half", ["time-stats"], ["plugin.py"]).scores_of(label="faulty").score
    )
    project.run_cli("export", "out", "--out", "pump.model")
    scored = bb.score("pump.model", "rig/faulty", plugins=["plugin.py"])
    assert scored.windows.score.tolist() == expected.tolist()


def test_export_names_the_attribute_that_exceeds_the_header_limit(project):
    fit = "self.small, self.notes = [0.5] * 9, {'text': ['x' * 10**6] * 101}"
    project.write_plugin(make_detector_source("large", fit=fit))
    machine.run_detector("large", ["time-stats"], ["plugin.py"])
    message = project.run_cli("export", "out", "--out", "pump.model", status=2)
    assert "detector.notes takes 101 MB" in message and "limit of 100 MB" in message
    assert not Path("pump.model").exists()


def test_export_of_a_grid_takes_its_best_point_and_names_it(project):
    entry = {"use": "feature", "grid": {"name": ["skewness", "rms", "kurtosis"]}}
    machine.run_detector(entry, ["time-stats"])
    message = project.run_cli("export", "out", "--out", "pump.model", "--detector", "feature")
    assert message.startswith("feature(name=rms) ")
    assert "the best of 3 grid points of feature, by balanced-accuracy" in message
    message = bb.export("out", "pump.model", detector="feature(name=kurtosis)")
    assert message.startswith("feature(name=kurtosis) ") and "grid" not in message
    with pytest.raises(bb.InputError, match="Did you mean 'feature'"):
        bb.export("out", "pump.model", detector="featur")


def test_export_of_a_preprocessor_grid_takes_its_best_point():
    run = machine.run_detector("pyod-knn", [{"use": "band-energy", "grid": {"bands": [64, 2]}}])
    message = bb.export("out", "pump.model", preprocessor="band-energy")
    assert f"(preprocessor {run.leaderboard.preprocessor[0]}," in message
    assert "the best of 2 grid points of band-energy" in message
