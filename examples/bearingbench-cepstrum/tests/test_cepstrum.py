from pathlib import Path

import pytest

import bearingbench as bb


@pytest.mark.parametrize("name", ["cepstrum", "nearest-prototype"])
def test_plugin_passes_its_checks(name):
    bb.assert_sound(name)


def test_nearest_prototype_detects_simulated_faults(tmp_path, monkeypatch):
    monkeypatch.setenv("BEARINGBENCH_CACHE", str(tmp_path / "cache"))
    benchmark = Path(__file__).parent.parent / "benchmark.toml"
    run = bb.run(benchmark, out=tmp_path / "out", report=False)
    assert run.leaderboard.set_index("detector").auroc["nearest-prototype"] > 0.9
