"""Model files and histories of release 0.2.0, recorded by tests/stored/model-1/record.py."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors
from support.project import ROOT

import bearingbench as bb
from bearingbench.pipeline.container import open_container
from bearingbench.pipeline.model_file import load_model, serialize_model
from bearingbench.registry.registry import Registry

STORED = ROOT / "tests/stored/model-1"
EXPECTED = json.loads((STORED / "expected.json").read_text())
PLUGINS = [STORED / "plugin.py", STORED / "estimators.py"]
FILE_COLUMNS = {"verdict", "event"}
DROP_IN_MODELS = {"mean-shift", "estimators.PcaKnn"}


def get_recordings(name):
    files = ["table.csv"] if name == "xjtu-sy" else ["2.npy", "3.npy"]
    return [STORED / "recordings" / file for file in files]


def assert_scored_as(scored, expected):
    """Allow for another machine's rounding."""
    assert scored.files.verdict.tolist() == expected["verdict"]
    assert scored.files.event.tolist() == expected["event"]
    for column in expected.keys() - FILE_COLUMNS:
        assert scored.windows[column].tolist() == pytest.approx(expected[column], 1e-4, 1e-6)


def select_files(expected, start, stop):
    """Return the expected values of some of the files. Each has two windows."""
    return {
        column: values[start:stop] if column in FILE_COLUMNS else values[2 * start : 2 * stop]
        for column, values in expected.items()
    }


def iter_state_keys(encoded):
    """Yield the dict keys in an encoded value, outside the libraries' own objects."""
    if not isinstance(encoded, list) or not encoded:
        return
    if encoded[0] in ("object", "constructed"):
        assert encoded[2][0].startswith(("sklearn.", "pyod."))
        return
    if encoded[0] == "dict":
        yield from (key for key, _ in encoded[2])
    for item in encoded:
        yield from iter_state_keys(item)


@pytest.mark.parametrize("name", EXPECTED["models"])
def test_format_1_model_gives_its_scores_and_converts_to_format_2_without_our_names(name):
    path, recordings = STORED / f"models/{name}.model", get_recordings(name)
    with safetensors.safe_open(path, "np") as file:
        assert file.metadata()["format_version"] == "1"
    plugins = PLUGINS if name in DROP_IN_MODELS else []
    scored = bb.score(path, recordings, plugins=plugins)
    assert_scored_as(scored, EXPECTED["models"][name])

    with Registry() as registry:
        for plugin in plugins:
            registry.add_plugin(plugin)
        model = load_model(path, registry)
        Path("new.model").write_bytes(serialize_model(model, registry))
    assert bb.score("new.model", recordings, plugins=plugins).windows.equals(scored.windows)
    with open_container(Path("new.model"), "model") as container:
        assert container.format_version == 2
        assert "bearingbench" not in json.dumps(container.content)
    if name not in DROP_IN_MODELS:
        keys = set(iter_state_keys(list(container.content["parts"].values())))
        assert "parameters" in keys
        assert not [key for key in keys if key.startswith("_") or "._" in key]


def test_format_1_model_with_a_preprocessor_chain_gives_its_scores():
    scored = bb.score(STORED / "pump.model", [STORED / "quiet.npy", STORED / "loud.npy"])
    assert scored.files.verdict.tolist() == ["ok", "alarm"]
    expected = json.loads((STORED / "scores.json").read_text())
    assert scored.windows.score.tolist() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("name", EXPECTED["histories"])
def test_released_history_continues_with_its_memory(name):
    """It has five files. The sixth follows the memory file, and the others a new state."""
    for directory in ("histories", "recordings"):
        shutil.copytree(STORED / directory, directory)
    model, expected = STORED / f"models/{name}.model", EXPECTED["histories"][name]
    files = [f"recordings/{index}.npy" for index in range(8)]
    options = {"plugins": PLUGINS, "history": f"histories/{name}.csv"}
    sixth = bb.score(model, files[:6], **options)
    assert_scored_as(sixth, select_files(expected, start=0, stop=1))
    last_two = bb.score(model, files, **options)
    assert_scored_as(last_two, select_files(expected, start=1, stop=3))
    without_memory = bb.score(model, files[5:], plugins=PLUGINS)
    column = next(name for name in expected if name.startswith("score"))
    assert not np.allclose(without_memory.windows[column], expected[column], rtol=1e-3)
