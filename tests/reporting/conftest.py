"""The stored runs that several test modules share."""

import shutil

import pytest
from playwright.sync_api import sync_playwright
from support.project import DRAW_PHASE, NOISE_SCORE, Project, make_detector_source, save_signals

import bearingbench as bb

# Detector names with characters that are special in HTML, Markdown, LaTeX or CSV.
SPECIAL_NAMES = [
    "<script>alert(1)</script>",
    "a|b",
    "50%_x",
    "=1+1",
    "$\\bad{$",
    "NA",
    "'quoted σ 軸",
]
FIGURE_HOOK = """
@bb.hookimpl
def bearingbench_figures(run):
    def draw(figure):
        axes = figure.subplots()
        axes.semilogy([1, 2000])
        axes.set_title("small title", fontsize=4)
    yield bb.Figure("Custom figure", "", draw, size=(14, 4))
    yield bb.Figure("Failing figure", "", lambda figure: 1 / 0)
"""
FAILING_FIGURE_HOOK = """
@bb.hookimpl
def bearingbench_figures():
    raise KeyError("no figures")
"""
TWO_INDICATOR_DETECTOR = """
@bb.detector("<i>pair</i>", needs="signal")
class Pair:
    def __init__(self, weight=1.0):
        self.weight = weight
    def fit(self, train):
        pass
    def score(self, windows):
        level = windows.signal.std(axis=(1, 2))
        return {"level": level, "<b>peak": level + self.weight * abs(windows.signal).max((1, 2))}
"""


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        arguments = ["--disable-gpu", "--disable-software-rasterizer"]  # no chart uses WebGL
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=arguments)


@pytest.fixture(scope="session")
def special_names():
    return SPECIAL_NAMES


@pytest.fixture(scope="session")
def ranked_project(tmp_path_factory):
    """A run on twelve bearings, where `sharp` and `twin` tie, far ahead of the rest."""
    project = Project(tmp_path_factory.mktemp("ranked"))
    band_peak = "windows.features[:, 3:8].max(axis=1) - np.median(windows.features, axis=1)"
    project.write_plugin(
        make_detector_source("sharp", band_peak)
        + make_detector_source("twin", f"2 * ({band_peak})")
        + make_detector_source("failing", fit="raise ValueError('<b>fit failed</b>')")
        + "".join(make_detector_source(name, NOISE_SCORE, DRAW_PHASE) for name in SPECIAL_NAMES)
        + FIGURE_HOOK
    )
    project.write_plugin(FAILING_FIGURE_HOOK, "plugin_failing.py")
    sizes = "bearings = 12, snapshots = 50, channels = [0], samples = 10240"
    dataset = f'{{ use = "sim-rolling", {sizes}, fault_rise = 0.03, drift = 0 }}'
    quoted_names = ", ".join(f'"""{name}"""'.replace("\\", "\\\\") for name in SPECIAL_NAMES)
    settings = """
        metrics = ["balanced-accuracy", "fpr", "recall", "auroc", "lead-time", "false-events"]
        [protocol]
        splits = ["shuffled", "forward"]
        percentiles = [95, 99]
    """
    detectors = f'["rms", "sharp", "twin", "failing", {quoted_names}]'
    benchmark = project.write_benchmark(detectors, dataset, '["band-energy"]', settings)
    # Not `run_cli`, which rejects the traceback that `debug` prints for the failing detector.
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("BEARINGBENCH_CACHE", str(project.directory / "cache"))
        assert not bb.run(benchmark, out=project.output_directory, debug=True).ok
    return project


@pytest.fixture(scope="session")
def perturbed_project(tmp_path_factory):
    """A run on two datasets, with perturbations, a running threshold, a grid and two indicators."""
    project = Project(tmp_path_factory.mktemp("perturbed"))
    project.write_plugin(TWO_INDICATOR_DETECTOR)
    sizes = 'bearings = 2, snapshots = 100, channels = [0], samples = 1024, window = "record"'
    recordings = save_signals(project.directory / "rig").replace(" }", ", as = '<u>rig & co' }")
    datasets = f'{{ use = "sim-rolling", {sizes} }}, {recordings}'
    settings = """
        perturbations = ["impacts", "spike", { use = "noise", levels = [-10, 0] }, "fewer"]
        [protocol]
        splits = ["forward", "shuffled"]
        percentiles = [90, 99]
        thresholds = ["percentile", "ewma"]
        split_seed = 0
    """
    detectors = '["rms", "kurtosis", { use = "<i>pair</i>", grid = { weight = [0.1, 0.5] } }]'
    project.write_benchmark(detectors, datasets, "[]", settings)
    project.run_cli("run", "bench.toml", "--out", "out", "--debug")
    return project
