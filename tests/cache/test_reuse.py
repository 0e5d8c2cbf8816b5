"""Which results later runs take from the cache.

Cells run in this process, unless a test is about the state of worker processes.
"""

import importlib
import os
import sys
import tomllib

import numpy as np
import pandas as pd
import pytest
from support.project import (
    CACHEABLE,
    MANY_SEEDS,
    SLOW_DETECTOR,
    SMALL_DATASET,
    assert_same_scores,
    find_recomputed_detectors,
    get_computed_cells,
    make_detector_source,
    save_signals,
    wait_until,
)

import bearingbench as bb
from bearingbench.cache import keys


@pytest.mark.workers
def test_run_recomputes_only_affected_cells_when_code_changes(project):
    project.write_file("helper.py", "from deeper.sign import SIGN")
    sign = project.write_file("deeper/sign.py", "SIGN = +1")
    project.write_plugin(
        "import helper\n"
        + make_detector_source("a", "helper.SIGN * windows.features[:, 0]", tags=CACHEABLE)
    )
    project.write_plugin(make_detector_source("b", tags=CACHEABLE), "plugin_b.py")
    project.write_benchmark(["a", "b", "rms"])
    assert project.run_benchmark().leaderboard.set_index("detector").auroc["a"] > 0.9

    old_stat = sign.stat()
    sign.write_text("SIGN = -1")
    os.utime(sign, ns=(old_stat.st_atime_ns, old_stat.st_mtime_ns))
    assert find_recomputed_detectors(project) == {"a"}
    assert bb.load(project.output_directory).leaderboard.set_index("detector").auroc["a"] < 0.1
    project.write_plugin(
        make_detector_source("b", "windows.features[:, 1]", tags=CACHEABLE), "plugin_b.py"
    )
    assert find_recomputed_detectors(project) == {"b"}


HIDDEN_INPUTS = """
import functools, json, h5py, pyarrow.parquet as pq

@functools.cache
def read_once():
    return float(open("gain.txt").read())

READ = {
    "h5py": lambda: h5py.File("gain.h5")["gain"][()],
    "pyarrow": lambda: pq.read_table("gain.parquet")["gain"][0].as_py(),
    "memmap": lambda: np.memmap("gain.bin", float, "r")[0],
    "cached": read_once,
    "environment": lambda: float(os.environ["GAIN"]),
}

@bb.detector("hidden", needs="signal")
class Hidden:
    def __init__(self, source: str):
        self.source = source
    def fit(self, train):
        self.gain = READ[self.source]()
    def score(self, windows):
        return np.full(len(windows), self.gain)
"""


@pytest.mark.workers
def test_run_recomputes_non_cacheable_plugin_with_hidden_inputs(project, monkeypatch):
    import h5py

    project.write_plugin(HIDDEN_INPUTS)
    sources = ["h5py", "pyarrow", "memmap", "cached", "environment"]
    entry = f'[{{ use = "hidden", grid = {{ source = {sources} }} }}, "rms"]'
    project.write_benchmark(entry, save_signals(project.directory / "rig"))
    for gain in (1.0, 2.0):
        with h5py.File("gain.h5", "w") as file:
            file["gain"] = gain
        pd.DataFrame({"gain": [gain]}).to_parquet("gain.parquet")
        np.array([gain]).tofile("gain.bin")
        project.write_file("gain.txt", str(gain))
        monkeypatch.setenv("GAIN", str(gain))
        run = project.run_benchmark()
        assert set(run.scores.score[run.scores.detector != "rms"]) == {gain}
    assert run.cells.set_index("detector").source["rms"] == "cache"
    assert "hidden will run again next time" in project.stderr.splitlines()[-1]
    assert "cacheable=True" in project.stderr.splitlines()[-1]


def test_run_does_not_cache_skip_of_non_cacheable_plugin(project):
    fit = "os.path.exists('weights') or exec('raise bb.Unsuitable(\"no weights\")')"
    project.write_plugin(make_detector_source("a", fit=fit))
    project.write_benchmark(["a", "rms"])
    assert "Skipped a: no weights" in project.run_benchmark().markdown
    project.write_file("weights", "")
    assert set(project.run_benchmark().cells.status) == {"ok"}


@pytest.mark.parametrize("tags", ["", "cacheable=True"])
def test_run_rereads_dataset_when_file_in_its_directory_changes(project, tags):
    project.write_plugin(f"""
    from functools import partial
    from pathlib import Path

    def make_noise(directory, seed):
        gain = float((directory / "gain.json").read_text())
        return gain * np.random.default_rng(seed).normal(size=4000)

    @bb.dataset("rig", {tags})
    class Rig:
        def __init__(self, path: Path):
            self.path = Path(path)
        def records(self):
            for seed, label in enumerate(["healthy", "faulty"]):
                signal = partial(make_noise, self.path, seed)
                yield bb.Record(signal=signal, files=[], sample_rate=1000, label=label)
    """)
    project.write_benchmark(["rms"], '{ use = "rig", path = "data" }')
    project.write_file("data/gain.json", "1")
    first = project.run_benchmark().scores.score
    assert find_recomputed_detectors(project) == set()
    project.write_file("data/gain.json", "2")
    assert np.allclose(project.run_benchmark().scores.score, 2 * first)


def test_scores_after_non_cacheable_preprocessor_are_keyed_on_its_output(project):
    project.write_plugin("""
    @bb.preprocessor("gain")
    class Gain:
        def transform(self, windows):
            return {"level": windows.signal.std(axis=2)[:, 0] * np.loadtxt("gain.txt")}
    """)
    project.write_file("gain.txt", "1")
    more = "[protocol]\nseeds = [1, 2]"
    project.write_benchmark('[{ use = "feature", name = "level" }]', chains='["gain"]', more=more)
    first = project.run_benchmark()
    assert list(first.cells.source) == ["computed", "shared"] * 2
    scores = first.scores.score
    assert find_recomputed_detectors(project) == set()
    project.write_file("gain.txt", "2")
    assert np.allclose(project.run_benchmark().scores.score, 2 * scores)


def test_path_parameters_are_keyed_on_content(project):
    project.write_plugin("""
    from pathlib import Path

    @bb.detector("weighted", needs="signal", trained=False, cacheable=True)
    class Weighted:
        def __init__(self, directory: Path, files: list[Path], default: Path = Path("c.txt")):
            self.files = [directory / "deep/a.txt", *files, default]
        def score(self, windows):
            return np.full(len(windows), sum(map(np.loadtxt, self.files)))
    """)
    names = ["model/deep/a.txt", "b.txt", "c.txt"]
    for name in names:
        project.write_file(name, "0")
    project.write_benchmark('[{ use = "weighted", directory = "model", files = ["b.txt"] }]')
    project.run_benchmark()
    assert find_recomputed_detectors(project) == set()
    for total, name in enumerate(names, start=1):
        project.write_file(name, "1")
        assert set(project.run_benchmark().scores.score) == {total}


def test_array_parameter_is_keyed_on_content():
    @bb.detector("weighted", needs="signal", trained=False, cacheable=True)
    class Weighted:
        def __init__(self, weights):
            self.total = weights.sum()

        def score(self, windows):
            return np.full(len(windows), self.total)

    weights, dataset = np.zeros(2000), tomllib.loads(f"a = {SMALL_DATASET}")["a"]
    for middle, source in ((0, "computed"), (1, "computed"), (1, "cache")):
        weights[1000] = middle
        table = {"datasets": [dataset], "detectors": [{"use": Weighted, "weights": weights}]}
        run = bb.run(table, report=False, debug=True)
        assert (set(run.scores.score), set(run.cells.source)) == ({middle}, {source})


@pytest.mark.parametrize("tags", ["", CACHEABLE])
def test_module_state_changed_from_python_reaches_workers_and_cache_key(project, monkeypatch, tags):
    code = make_detector_source(
        "tuned",
        "np.full(len(windows), GAIN + self.offset + SETTINGS.shift + gains.K)",
        tags=tags,
    )
    settings = (
        "import dataclasses, gains\n@dataclasses.dataclass\nclass Settings:\n    shift: int = 0\n"
    )
    project.write_plugin(
        f"{settings}GAIN, SETTINGS = 1, Settings()\n{code}    offset = 0", "tuned_detector.py"
    )
    project.write_file("gains.py", "K = 0")
    monkeypatch.syspath_prepend(project.directory)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    for name in ("gains", "tuned_detector"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    module = importlib.import_module("tuned_detector")
    (tuned,) = (value for value in vars(module).values() if hasattr(value, "offset"))
    project.write_benchmark(["tuned"])
    for gain, offset, shift, constant in (
        (1, 0, 0, 0),
        (np.float64(5), 20, 0, 0),
        (1, 0, 300, 0),
        (1, 0, 0, 7),
    ):
        module.GAIN, tuned.offset, module.SETTINGS.shift = gain, offset, shift
        project.write_file("gains.py", f"K = {constant}")
        importlib.reload(module.gains)
        run = bb.run("bench.toml", plugins=[tuned], report=False, jobs=1)
        assert set(run.scores.score) == {gain + offset + shift + constant}


def test_run_restores_import_state_of_caller(project, monkeypatch):
    project.write_file("gains.py", "K = 1")
    project.write_plugin(
        "import gains\n" + make_detector_source("a", "windows.features[:, 0] * gains.K")
    )
    monkeypatch.syspath_prepend(project.directory)
    monkeypatch.delitem(sys.modules, "gains", raising=False)
    gains, finders = importlib.import_module("gains"), list(sys.meta_path)
    bb.run(project.write_benchmark(["a"]), report=False, debug=True)
    project.write_file("gains.py", "K = 22")
    assert importlib.reload(gains).K == 22
    new_finders = [finder for finder in sys.meta_path if finder not in finders]
    assert [finder for finder in new_finders if "bearing" in type(finder).__module__] == []


def test_run_recomputes_only_dependents_when_library_version_changes(project, monkeypatch):
    project.write_file("site-packages/somelib.py", "")
    metadata_path = "site-packages/somelib-1.dist-info/METADATA"
    project.write_file(metadata_path, "Name: somelib\nVersion: 1.0\n")
    monkeypatch.syspath_prepend(project.directory / "site-packages")
    project.write_plugin(make_detector_source("a", fit="import somelib", tags=CACHEABLE))
    project.write_benchmark(["a", "rms"])
    project.run_benchmark("--jobs", 1)
    project.write_file(metadata_path, "Name: somelib\nVersion: 1.1\n")
    assert find_recomputed_detectors(project, "--jobs", 1) == {"a"}
    assert bb.load(project.output_directory).info["libraries"]["somelib"] == "1.1"


def test_run_recomputes_only_affected_unit_when_data_or_labels_change(project):
    rng = np.random.default_rng(0)
    for unit in "ab":
        (project.directory / "rig" / unit).mkdir(parents=True)
        for number in range(20):
            np.save(project.directory / f"rig/{unit}/{number}.npy", rng.normal(size=400))
    project.write_file("rig/onsets.csv", "unit,last_healthy,first_faulty\na,15,17\nb,15,17")
    project.write_benchmark(["rms"], '{ use = "recordings", path = "rig", sample_rate = 2000 }')
    project.run_benchmark()
    file = project.directory / "rig/a/3.npy"
    file.touch()
    assert get_computed_cells(project.run_benchmark()) == set()
    old_stat = file.stat()
    np.save(file, rng.normal(size=400))
    os.utime(file, ns=(old_stat.st_atime_ns, old_stat.st_mtime_ns))
    assert get_computed_cells(project.run_benchmark()) == {("rms", "a")}
    project.write_file("rig/onsets.csv", "unit,last_healthy,first_faulty\na,15,19\nb,12,17")
    run = project.run_benchmark()
    assert get_computed_cells(run) == {("rms", "b")}
    assert (run.scores_of(unit="a").label == "faulty").sum() == 4


def test_run_computes_only_added_detector_and_cached_run_reads_no_signal(project):
    dataset = save_signals(project.directory / "rig")
    project.write_benchmark(["rms", "kurtosis"], dataset)
    project.run_benchmark()
    project.write_benchmark(["neses", "kurtosis", "rms"], dataset)
    assert find_recomputed_detectors(project) == {"neses"}
    project.write_file(
        "hook/sitecustomize.py",
        """
        import sys
        def reject_signal_reads(event, arguments):
            if event == "open":
                assert ".npy" not in str(arguments[0]) and "signals/" not in str(arguments[0])
        sys.addaudithook(reject_signal_reads)
        """,
    )
    project.env["PYTHONPATH"] = str(project.directory / "hook")
    assert find_recomputed_detectors(project) == set()


def test_run_compares_file_content_when_platform_has_no_change_time(project, monkeypatch):
    """As on Windows, where an overwritten file may keep its size and all its times."""
    original_stat = os.stat

    def get_stat_without_times(path, **options):
        result = original_stat(path, **options)
        if not str(path).endswith(".npy"):
            return result
        return os.stat_result(result, {"st_mtime_ns": 0, "st_ctime_ns": 0})

    monkeypatch.setattr(keys, "HAS_CHANGE_TIME", False)
    monkeypatch.setattr(os, "stat", get_stat_without_times)
    project.write_benchmark(["rms"], save_signals(project.directory / "rig"))
    project.run_benchmark()
    assert find_recomputed_detectors(project) == set()
    save_signals(project.directory / "rig", seed=1)
    assert find_recomputed_detectors(project) == {"rms"}


def test_force_recomputes_everything_and_updates_cache(project):
    project.write_plugin(
        make_detector_source(
            "a", "windows.features[:, 0] * np.loadtxt('weight.txt')", tags=CACHEABLE
        )
        + """
@bb.preprocessor("gain", cacheable=True, deterministic=True)
class Gain:
    def transform(self, windows):
        return windows.signal.std(axis=2) * np.loadtxt("gain.txt")
"""
    )
    project.write_benchmark(["a", "rms"], chains='["gain"]')
    for name in ("weight.txt", "gain.txt"):
        project.write_file(name, "1")
    first = project.run_benchmark().scores_of(detector="a").score
    for name in ("weight.txt", "gain.txt"):
        project.write_file(name, "2")
    assert find_recomputed_detectors(project) == set()  # the plugins' declarations were untrue
    assert find_recomputed_detectors(project, "--force", "--jobs", 1) == {"a", "rms"}
    assert "reading" in project.stderr
    assert find_recomputed_detectors(project) == set()
    assert np.allclose(bb.load(project.output_directory).scores_of(detector="a").score, 4 * first)


def test_resume_reuses_cells_completed_before_interruption(project):
    stall = "open('fits', 'a').write('x'); " + (
        "os.path.exists('stall') and os.path.getsize('fits') > 3 and time.sleep(99)"
    )
    project.write_plugin(make_detector_source("night", fit=stall))
    project.write_benchmark(["night"], more="[protocol]\nseeds = [1, 2, 3]")
    fits, flag = project.write_file("fits", ""), project.write_file("stall", "")
    process = project.start_process(
        "run", "bench.toml", "--out", "out", "--no-report", "--jobs", "1"
    )
    # Three entries are scores, and one is the resume state.
    wait_until(lambda: len(list(project.directory.glob("cache/scores/*.bb"))) == 4)
    process.kill()
    process.communicate()
    flag.unlink()
    resumed = project.run_benchmark("--resume", "--jobs", "1")
    assert list(resumed.cells.source) == ["cache"] * 3 + ["computed"] * 3
    fits.write_text("")
    repeated = project.run_benchmark("--resume")  # the last run finished, so nothing is resumed
    assert set(repeated.cells.source) == {"computed"}


def test_run_recomputes_corrupt_entries(project):
    project.write_plugin(make_detector_source("a", tags=CACHEABLE))
    project.write_benchmark(["a", "rms"])
    scores = project.run_benchmark().scores
    for index, entry in enumerate((project.directory / "cache").rglob("*.bb")):
        content = bytearray(entry.read_bytes())
        content[-1] ^= 1
        entry.write_bytes(content if index % 2 else content[: len(content) // 2])
    run = project.run_benchmark()
    assert len(get_computed_cells(run)) == 4
    assert_same_scores(scores, run.scores)


def test_concurrent_runs_with_shared_cache_give_same_scores(project):
    project.write_plugin(SLOW_DETECTOR)
    project.write_benchmark(["slow"], more=MANY_SEEDS)
    processes = [
        project.start_process("run", "bench.toml", "--no-report", "--out", name) for name in "ab"
    ]
    for process in processes:
        _, stderr = process.communicate()
        assert process.returncode == 0, stderr
    assert_same_scores(*(bb.load(project.directory / name).scores for name in "ab"))


def test_cache_respects_size_limit_and_clear_keeps_user_files(project, monkeypatch):
    user_file = project.write_file("cache/signals/mine.txt", "mine")
    monkeypatch.setenv("BEARINGBENCH_CACHE_SIZE", "100KB")
    project.write_benchmark(["rms"])
    project.run_benchmark()
    entry_files = (project.directory / "cache").rglob("*.bb")
    assert 0 < sum(file.stat().st_size for file in entry_files) <= 102_400
    assert find_recomputed_detectors(project) == set()
    assert "of at most 100 KB" in project.run_cli("cache", "info")
    project.run_cli("cache", "clear")
    remaining_files = [path for path in (project.directory / "cache").rglob("*") if path.is_file()]
    assert remaining_files == [user_file]
