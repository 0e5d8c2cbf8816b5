"""Benchmarks given from Python, default benchmarks, reruns and size limits."""

import tomllib

import numpy as np
import pytest
from support.project import assert_same_scores, save_signals

import bearingbench as bb

DATASET = {"use": "sim-rolling", "bearings": 1, "snapshots": 40, "samples": 256, "window": 256}


@bb.detector("power", needs="signal", trained=False)
class Power:
    def __init__(self, exponent: float = 2, lags: tuple[int, ...] = (1,)):
        self.exponent, self.lags = exponent, lags

    def score(self, windows):
        return (np.abs(windows.signal) ** self.exponent).mean(axis=(1, 2)) * sum(self.lags)


class UndecoratedPower(Power):
    pass


def run_benchmark(detectors, out=None, **keys):
    benchmark = {"datasets": [DATASET], "detectors": detectors, **keys}
    return bb.run(benchmark, out=out, report=False, debug=True)


@pytest.mark.parametrize(
    ("detector", "message"),
    [(Power(exponent=3), "instance of Power"), (UndecoratedPower, "UndecoratedPower inherits")],
)
def test_run_rejects_object_that_only_inherits_a_plugin(detector, message):
    for detectors in ([detector], [{"use": detector}]):
        with pytest.raises(bb.InputError, match=message):
            run_benchmark(detectors)
    with pytest.raises(bb.InputError, match=message):
        bb.run("quickstart", plugins=[detector])
    with pytest.raises(bb.InputError, match=message):
        bb.check(detector)


def test_unnamed_runs_get_separate_directories(tmp_path):
    first = run_benchmark(["rms"])
    with pytest.raises(bb.InputError):
        run_benchmark(["pyod-knn"])
    second = run_benchmark(["kurtosis"])
    assert sorted(path.name for path in tmp_path.glob("runs/*")) == ["benchmark", "benchmark-2"]
    assert set(bb.compare(first, second, report=False).leaderboard.detector) == {"rms", "kurtosis"}


def test_compare_rejects_run_whose_directory_was_replaced():
    first, second = (run_benchmark([name], out="shared") for name in ("rms", "kurtosis"))
    with pytest.raises(bb.InputError, match="from a later run"):
        bb.compare(first, second)


def test_numpy_values_and_ranges_equal_plain_values():
    def run_with_values(exponents, lags, seeds, percentiles, levels):
        return run_benchmark(
            [{"use": Power, "lags": lags, "grid": {"exponent": exponents}}],
            protocol={"seeds": seeds, "percentiles": percentiles},
            perturbations=[{"use": "wear", "levels": levels}],
        )

    expected = run_with_values([1.0, 2.0], [1, 2], [0, 1], [95.0, 99.0], [-3, 0])
    for actual in (
        run_with_values(
            np.linspace(1, 2, 2), range(1, 3), range(2), np.array([95, 99]), range(-3, 1, 3)
        ),
        run_with_values(
            (np.float32(1), 2.0), np.arange(1, 3), [np.int64(0), 1], (95, 99), np.r_[-3, 0]
        ),
    ):
        assert_same_scores(actual.scores, expected.scores)
        assert actual.results.equals(expected.results)


def test_rerun_keeps_parameters_when_plugin_default_changes(project):
    source = """
    @bb.detector("scaled", needs="signal", trained=False, cacheable=True)
    class Scaled:
        def __init__(self, gain: float = {}, bands: tuple[int, ...] = (1, 2)):
            self.gain = gain
        def score(self, windows):
            return self.gain * windows.signal.std(axis=(1, 2))
    """
    project.write_plugin(source.format(2))
    project.write_benchmark(["scaled", "pyod-knn"])
    expected = project.run_benchmark().scores
    rerun = tomllib.loads((project.output_directory / "rerun.toml").read_text())
    assert rerun["detectors"][0]["gain"] == 2 and rerun["detectors"][1]["n_neighbors"] == 5
    assert "fault_rise" in rerun["datasets"][0]

    assert set(project.run_benchmark(benchmark="out/rerun.toml").cells.source) == {"cache"}
    project.write_plugin(source.format(3))
    assert_same_scores(project.run_benchmark(benchmark="out/rerun.toml").scores, expected)


def test_benchmark_without_detectors_uses_defaults_of_a_directory(project):
    dataset = save_signals(project.directory / "rig", samples=4000)
    project.write_file("bench.toml", f"datasets = [{dataset}]\nprotocol.seeds = [1]")
    listing = project.run_cli("run", "bench.toml", "--dry-run", "--debug")
    expected = project.run_cli("run", "rig", "--sample-rate", 2000, "--dry-run", "--debug")
    assert listing == expected and "pyod-knn" in listing


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        (f"datasets = [{{ use = 'sim-rolling', window = {10**30} }}]", "1,000,000,000 samples"),
        (f"datasets = [{{ use = 'sim-rolling', window = '{'9' * 400}s' }}]", "86,400 seconds"),
        ("datasets = " + "[" * 5000 + "]" * 5000, "32 levels"),
        ("datasets = " + "[" * 100 + "]" * 100, "32 levels"),
        ("a" + ".a" * 100_000 + " = 1", "32 levels"),
        (f"protocol.seeds = {list(range(100_000))}", "1,000"),
        (f"protocol.percentiles = {np.linspace(2, 99, 100_000).tolist()}", "1,000"),
        (f"perturbations = [{{ use = 'wear', levels = {[0] * 100_000} }}]", "1,000"),
        ("#" * (17 << 20), "16 MB"),
    ],
    ids=lambda value: value[:24],
)
def test_run_rejects_benchmark_over_a_limit(project, text, limit):
    datasets = "" if text.startswith("datasets") else "datasets = ['sim-rolling']\n"
    project.write_file("bench.toml", f"detectors = ['rms']\n{datasets}{text}")
    assert f"limit of {limit}" in project.run_benchmark(status=2)
