"""Benchmark files, planning and the public entry points."""

import re
import subprocess
import sys

import numpy as np
import pytest
from support.project import SMALL_DATASET, make_detector_source, save_signals

import bearingbench as bb

EXAMPLE = """
import numpy as np
import bearingbench as bb

@bb.detector("mean-distance", needs="features")
class MeanDistance:
    def fit(self, train: bb.Windows) -> None:
        self.centre = train.features.mean(axis=0)

    def score(self, windows: bb.Windows) -> np.ndarray:
        return np.linalg.norm(windows.features - self.centre, axis=1)
"""
TINY = {"use": "sim-rolling", "bearings": 1, "snapshots": 50}
VALID = {"datasets": [TINY], "preprocessors": ["time-stats"], "detectors": ["rms"]}


def test_run_adds_plugin_option_to_leaderboard(project):
    project.write_benchmark(["rms"])
    project.write_file("mean_distance.py", EXAMPLE)
    output = project.run_cli("run", "bench.toml", "--plugin", "mean_distance.py", "--no-report")
    assert re.search(r"\d +mean-distance on time-stats", output)
    assert "mean-distance" in (project.directory / "runs/bench/leaderboard.md").read_text("utf-8")


def test_run_uses_redefined_class_passed_from_python():
    def compute_scores(factor):
        @bb.detector("local", trained=False)
        class Local:
            def score(self, windows):
                return factor * windows.features[:, 0]

        table, plugins = (VALID, [Local]) if factor == 1 else (VALID | {"detectors": [Local]}, [])
        return bb.run(table, plugins=plugins, report=False).scores_of(detector="local").score

    assert np.allclose(2 * compute_scores(1), compute_scores(2))


def test_run_reloads_edited_helper_within_same_process(project):
    project.write_plugin("import changing\n@bb.metric('k')\ndef k(outcome):\n    return changing.K")
    for value in (1, 2):
        project.write_file("changing.py", f"K = {value}")
        run = bb.run(VALID, plugins=["plugin.py"], report=False, debug=True)
        assert run.leaderboard["k"][0] == value


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"detector": []}, "unknown key 'detector'. Did you mean 'detectors'"),
        ({"detectors": ["rsm"]}, "unknown detector 'rsm'. Did you mean 'rms'"),
        ({"detectors": []}, "lists no detectors"),
        ({"detectors": ["rms", "rms"]}, "listed twice"),
        ({"detectors": [{"use": "pyod-knn", "n_neighbours": 3}]}, "Did you mean 'n_neighbors'"),
        ({"detectors": [{"use": "svdd", "sigma": "big"}]}, "sigma must be a number"),
        ({"detectors": [{"use": "ga-svdd", "solver": "GA"}]}, "must be 'ga' or 'greedy'"),
        ({"detectors": [{"use": "ga-svdd", "seed": 1}]}, "set for the whole run"),
        ({"detectors": [{"use": "svdd", "grid": {"sigma": 1}}]}, "table of lists"),
        (
            {"detectors": [{"use": "svdd", "grid": dict.fromkeys("abc", [0] * 99)}]},
            "over the limit",
        ),
        ({"detectors": [{"use": "svdd", "seeds": [7]}]}, "seeds must be the first"),
        ({"detectors": [{"use": "svdd", "preprocessors": ["stats"]}]}, "is not a chain that"),
        ({"detectors": ["aadi-ad"]}, "no preprocessor chain gives the spectrogram"),
        ({"detectors": ["no.such.Thing"]}, "cannot import no.such.Thing"),
        ({"metrics": ["f1", "f1"]}, "metric 'f1' is listed twice"),
        ({"preprocessors": [["time-stats", "emi-filter"]]}, "put it first"),
        ({"preprocessors": ["emi-filter"]}, "fundamental_hz = 15000 is not below the Nyquist"),
        ({"preprocessors": ["resample"]}, "needs the parameter 'rate'"),
        ({"datasets": [TINY | {"overlap": 50}]}, "overlap must be a fraction"),
        ({"datasets": [TINY | {"window": 0.1}]}, "window must be"),
        ({"datasets": [TINY | {"channels": ["x"]}]}, "matches 0 of: ch1, ch2"),
        ({"datasets": [TINY | {"snapshots": 3}]}, "too few to train"),
        ({"protocol": {"split": ["forward"]}}, "Did you mean 'splits'"),
        ({"protocol": {"splits": ["foward"]}}, "Did you mean 'forward'"),
        ({"protocol": {"splits": ["grouped"]}}, "three healthy bearings, and this set has 1"),
        ({"protocol": {"percentiles": [0.99]}}, "such as 99"),
        ({"protocol": {"seeds": [1, 1]}}, "lists 1 twice"),
        ({"protocol": {"rank_by": "aurco"}}, "Did you mean 'auroc'"),
        ({"protocol": {"rules": ["onw"]}}, "Did you mean 'own'"),
        ({"protocol": {"rules": ["3-sigma"]}}, "unknown rule '3-sigma'"),
        ({"protocol": {"seeds": [-1]}}, r"protocol.seeds\[0\]: expected int >= 0"),
        ({"protocol": {"splits": [{"use": "forward", "windows": 9}]}}, "takes no `windows`"),
        ({"protocol": {"thresholds": ["margn"]}}, "Did you mean 'margin'"),
        ({"protocol": {"tune_on": ["sim9"]}}, "tune_on: no dataset or bearing"),
        ({"perturbations": [{"use": "wear", "levels": ["high"]}]}, r"wear.levels\[0\]: expected"),
        ({"name": 5}, "name: expected str"),
    ],
)
def test_run_rejects_invalid_benchmark_and_names_the_cause(change, message):
    with pytest.raises(bb.InputError, match=message):
        bb.run(VALID | change, report=False, debug=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run quikstart", "Did you mean 'quickstart'"),
        ("run pronostia", "--data pronostia=DIR"),
        ("run reference", "no dataset has data. Pass --data"),
        ("run pronostia --data pronostia", "NAME=DIR"),
        ("run pronostia --data pronosita=.", "Did you mean 'pronostia'"),
        ("run quickstart --memory lots", "--memory must be a positive size such as 500MB"),
        ("run quickstart --jobs 0", "--jobs"),
        ("run quickstart --device gpu", "--device"),
        ("run quickstart --plugin nowhere.py", "nowhere.py: no such plugin file"),
        ("report .", "not a run directory"),
        ("list detecters", "Did you mean 'detectors'"),
    ],
)
def test_cli_exits_with_2_on_bad_usage(project, arguments, message):
    assert message in project.run_cli(*arguments.split(), status=2)


def test_run_rejects_invalid_plugin_names_before_reading_data(project):
    project.write_benchmark(["rms"], more='metrics = ["f1", "f1"]')
    assert "bench.toml: the metric 'f1' is listed twice" in project.run_benchmark(status=2)
    project.write_benchmark(["kurtosys"])
    assert "Did you mean 'kurtosis'" in project.run_benchmark(status=2)
    project.write_plugin(make_detector_source("rms"))
    project.write_benchmark(["rms"])
    assert "two detectors are named 'rms'" in project.run_benchmark(status=2)
    project.write_plugin("\n1 / 0")
    assert "plugin.py, line 5: ZeroDivisionError" in project.run_benchmark(status=2)
    assert not (project.directory / "cache").exists()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_run_reads_benchmark_file_saved_on_windows(project, encoding):
    save_signals(project.directory / "données" / "café")
    text = r"""name = "Prüfstand"
datasets = [{ use = "recordings", path = 'données\café', sample_rate = 2000 }]
detectors = ["rms"]
"""
    (project.directory / "bench.toml").write_text(text, encoding, newline="\r\n")
    assert bb.run("bench.toml", report=False, debug=True).folder.name == "Prüfstand"


def test_run_explains_backslash_in_double_quoted_path(project):
    for path in (r"data\rig", r"data\pronostia"):
        project.write_benchmark(["rms"], f'{{ use = "recordings", path = "{path}" }}')
        with pytest.raises(bb.InputError, match="single quotes"):
            bb.run("bench.toml")


def test_dry_run_shows_grids_merged_cells_and_skips(project):
    resampled = '[{ use = "resample", rate = 1000 }, "band-energy", "envelope"]'
    chains = f'["time-stats", ["stft", "time-stats"], {resampled}]'
    detectors = '["rms", "envelope-peaks", { use = "svdd", grid = { sigma = [1, 2] } }]'
    project.write_benchmark(
        detectors, save_signals(project.directory / "rig"), chains, "[protocol]\nseeds = [1, 2]"
    )
    output = project.run_cli("run", "bench.toml", "--dry-run", "--debug")
    rows = {tuple(line.split()[2:4]) for line in output.splitlines() if " forward " in line}
    features = ("time-stats", "resample+band-energy+envelope")
    grid = {(chain, f"svdd(sigma={sigma})") for chain in features for sigma in (1, 2)}
    assert rows == {("none", "rms"), ("resample", "rms")} | grid
    assert "envelope-peaks is skipped: it needs shaft_hz and fault_orders" in output
    assert "12 cells: 6 distinct fits, 0 of them cached" in output
    assert not (project.directory / "runs").exists()


def test_chain_concatenates_features_unless_a_preprocessor_consumes_them(project):
    project.write_plugin(
        make_detector_source(
            "names", "windows.features[:, -1]", "self.note = ' '.join(train.feature_names)"
        )
        + """
@bb.preprocessor("centre", needs="features")
class Centre:
    def fit(self, train):
        self.mean = train.features.mean(axis=0)
    def transform(self, windows):
        return {"last": (windows.features - self.mean)[:, -1]}
"""
    )
    bands = '{ use = "band-energy", bands = 1 }'
    chains = f'[["time-stats", {bands}], ["time-stats", {bands}, "centre"]]'
    project.write_benchmark(["names"], SMALL_DATASET.replace(" }", ", channels = [1] }"), chains)
    run = project.run_benchmark()
    assert set(run.cells.message) == {"rms peak crest kurtosis skewness band1", "last"}
    plain, centred = (part for _, part in run.scores_of(unit="sim1").groupby("preprocessor"))
    mean = plain.score[plain.role == "train"].mean()
    assert np.allclose(plain.score - mean, centred.score)


def test_list_command_imports_no_heavy_library():
    code = (
        "import sys; from bearingbench.cli.main import main; main(['list']);"
        "heavy = {'torch', 'pyod', 'sklearn', 'matplotlib', 'scipy', 'pandas'};"
        "sys.exit(sorted(heavy & set(sys.modules)) or 0)"
    )
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "")
    assert "drift-guard" in process.stdout


def list_planned_datasets(project, *arguments):
    table = project.run_cli("run", *arguments, "--dry-run", "--debug").split("\n\n")[0]
    return {line.split()[0] for line in table.splitlines()[2:]}


def test_dry_run_of_built_in_benchmarks_plans_only_supplied_dataset(project, unpack_real_data):
    data_option = f"--data=pronostia={unpack_real_data('pronostia')}"
    for name in ("ga-svdd-paper", "reference", "pronostia"):  # one cache, so files are read once
        assert list_planned_datasets(project, name, data_option) == {"pronostia"}, name


def test_dry_run_of_aadi_paper_plans_only_supplied_recordings(project):
    save_signals(project.directory / "rig", samples=600_000)
    options = "--data=recordings=rig", "--sample-rate=216000"
    assert list_planned_datasets(project, "aadi-paper", *options) == {"recordings"}
