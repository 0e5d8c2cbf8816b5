"""Cells are isolated from each other, and their plugins are checked against the contract."""

import os
import sys
import tomllib

import numpy as np
import pytest
from support.project import (
    SMALL_DATASET,
    WITHOUT_FORK,
    Project,
    assert_same_scores,
    make_detector_source,
    save_signals,
)

import bearingbench as bb
from bearingbench.workers.child import USES_FORK

pytestmark = pytest.mark.workers

COUNTERS = "STATS = {'fits': 0}"
# These plugins keep state in modules and classes, which must not reach another cell.
STATEFUL_PLUGINS = """
from counters import STATS
from sklearn.preprocessing import StandardScaler

SCALER, WEIGHTS = StandardScaler(), np.random.rand(300_000)

@bb.preprocessor("jitter")
class Jitter:
    calls = []
    def transform(self, windows):
        self.calls.append(1)
        return windows.signal.std(axis=2) + np.random.rand(len(windows), 1) * len(self.calls)

@bb.detector("stateful")
class Stateful:
    def __init__(self, offset=0):
        self.offset = offset
    def fit(self, train):
        SCALER.partial_fit(train.features[:, :1])
        WEIGHTS[:] += train.features.mean() + np.random.rand()
        STATS["fits"] += 1
        Stateful.fit_count = getattr(Stateful, "fit_count", 0) + 1
    def score(self, windows):
        assert STATS["fits"] == self.fit_count == 1
        return SCALER.transform(windows.features[:, :1])[:, 0] * WEIGHTS[-1] + self.offset
"""
STATEFUL_PLUGINS_WITHOUT_SKLEARN = STATEFUL_PLUGINS.replace(
    "from sklearn.preprocessing import StandardScaler",
    """
class StandardScaler(list):
    partial_fit = list.append
    def transform(self, rows):
        return rows - np.vstack(self).mean()
""",
)


DATASET = SMALL_DATASET.replace("snapshots = 100", "snapshots = 30")
CELL_COLUMNS = ["unit", "split", "preprocessor", "detector", "seed"]


def compute_scores(directory, offsets, chains, seeds, splits, bearing_count=3, **options):
    """Run the stateful plugins in `directory` with an empty cache, and return the scores."""
    project = Project(directory)
    project.write_file("counters.py", COUNTERS)
    dataset = tomllib.loads(f"entry = {DATASET}")["entry"] | {"bearings": bearing_count}
    benchmark = {
        "plugins": [project.write_plugin(STATEFUL_PLUGINS_WITHOUT_SKLEARN)],
        "datasets": [dataset],
        "preprocessors": chains,
        "detectors": [{"use": "stateful", "grid": {"offset": offsets}}],
        "protocol": {"seeds": seeds, "splits": splits},
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BEARINGBENCH_CACHE", str(directory / "cache"))
        run = bb.run(benchmark, out=directory / "out", report=False, progress=False, **options)
    assert run.ok, run.markdown
    return run.scores


@pytest.fixture(scope="module", name="all_scores")
def compute_all_scores(tmp_path_factory):
    """The scores of every cell that a test of the stateful plugins runs."""
    directory = tmp_path_factory.mktemp("all-cells")
    chains = ["time-stats", "jitter"]
    return compute_scores(directory, [0, 1], chains, [1, 2], ["forward", "grouped"], jobs=2)


@pytest.mark.parametrize(
    ("offsets", "chains", "seeds", "splits", "bearing_count", "options"),
    [
        ([1], ["jitter", "time-stats"], [2], ["forward"], 1, {"jobs": 1}),
        ([1, 0], ["jitter"], [1], ["grouped"], 3, {"jobs": 3}),
        ([0], ["time-stats"], [2, 1], ["forward"], 2, {"debug": True}),
        ([1, 0], ["jitter", "time-stats"], [2], ["grouped", "forward"], 3, {"debug": True}),
    ],
)
def test_scores_are_independent_of_job_count_order_and_other_cells(
    tmp_path, all_scores, offsets, chains, seeds, splits, bearing_count, options
):
    scores = compute_scores(tmp_path, offsets, chains, seeds, splits, bearing_count, **options)
    assert_same_scores(scores, all_scores.merge(scores[CELL_COLUMNS].drop_duplicates()))


def select_jitter_scores(all_scores):
    """Return the scores that `DATASET` has under the `forward` split and `jitter`."""
    return all_scores.query("split == 'forward' and preprocessor == 'jitter' and unit != 'sim3'")


def test_cells_are_isolated_without_fork(project, all_scores):
    """This simulates Windows, which also has no `resource` module or SIGKILL."""
    project.write_file("hook/sitecustomize.py", WITHOUT_FORK)
    project.env["PYTHONPATH"] = str(project.directory / "hook")
    project.write_file("counters.py", COUNTERS)
    hanging_detector = make_detector_source("hangs", fit="time.sleep(99)")
    project.write_plugin(STATEFUL_PLUGINS_WITHOUT_SKLEARN + hanging_detector)
    detectors = '[{ use = "stateful", grid = { offset = [0] } }]'
    project.write_benchmark(detectors, DATASET, '["jitter"]', "[protocol]\nseeds = [2]")
    expected = select_jitter_scores(all_scores).query(
        "detector == 'stateful(offset=0)' and seed == 2"
    )
    assert_same_scores(project.run_benchmark("--jobs", "1").scores, expected)

    project.write_benchmark(["hangs", "rms"], save_signals(project.directory / "rig"))
    run = project.run_benchmark("--timeout", "0.5", status=1)
    assert list(run.cells.status) == ["timeout", "ok"]


def test_cacheable_plugins_are_isolated_in_shared_fork(project, all_scores):
    project.write_file("counters.py", COUNTERS)
    source = STATEFUL_PLUGINS_WITHOUT_SKLEARN
    for name in ('"stateful"', '"jitter"'):
        source = source.replace(name, f"{name}, cacheable=True")
    project.write_plugin(source)
    detectors = '[{ use = "stateful", grid = { offset = [0, 1] } }]'
    project.write_benchmark(detectors, DATASET, '["jitter"]', "[protocol]\nseeds = [1, 2]")
    scores = project.run_benchmark("--jobs", "1").scores
    assert_same_scores(scores, select_jitter_scores(all_scores))


@pytest.mark.skipif(not USES_FORK, reason="only a fork undoes a change to a library")
def test_library_change_by_uncacheable_plugin_affects_no_other_cell(project):
    project.write_plugin(
        make_detector_source(
            "a", "np.full(len(windows), np.fits)", "np.fits = getattr(np, 'fits', 0) + 1"
        )
    )
    project.write_benchmark(["a"], more="[protocol]\nseeds = [1, 2]")
    assert set(project.run_benchmark("--jobs", "1").scores.score) == {1}


def test_module_level_scaler_and_network_are_reset_for_each_cell(project):
    project.write_file("counters.py", COUNTERS)
    project.write_plugin(STATEFUL_PLUGINS)
    project.write_plugin(
        "import torch\nNET = torch.nn.Linear(1, 1)\n"
        + make_detector_source(
            "tuner",
            "NET(torch.tensor(windows.features[:, :1]).float()).detach()[:, 0]",
            "NET(torch.rand(4, 1)).sum().backward(); NET.weight.data -= NET.weight.grad",
        ),
        "plugin_b.py",
    )
    project.write_benchmark(["stateful", "tuner"])
    expected = project.run_benchmark("--jobs", "1").scores_of(unit="sim2")
    project.write_benchmark(
        ["tuner", "stateful"], more="[protocol]\nsplits = ['shuffled', 'forward']"
    )
    actual = project.run_benchmark("--debug").scores_of(unit="sim2", split="forward")
    assert_same_scores(expected, actual)


def test_batch_dependent_detector_fails_its_cell(project):
    feature = "windows.features[:, 0]"
    batch_dependent = {
        "by-median": f"{feature} / np.median({feature})",
        "by-largest": f"{feature} / {feature}.max()",
        "by-range": f"({feature} - {feature}.min()) / np.ptp({feature})",
        "smoothed": f"({feature} + np.roll({feature}, 1)) / 2",
        "dropout": "(windows.features * (np.random.rand(len(windows), 10) > 0.2)).sum(axis=1)",
        "stateful": f"{feature} + len(vars(self).setdefault(len(vars(self)), vars(self)))",
    }
    batch_invariant = {"single-precision": "np.float32(windows.features) @ np.ones(10, np.float32)"}
    project.write_plugin(
        "".join(
            make_detector_source(name, score)
            for name, score in (batch_dependent | batch_invariant).items()
        )
    )
    project.write_benchmark([*batch_dependent, *batch_invariant])
    run = project.run_benchmark(status=1)
    failed_cells = run.cells[run.cells.status == "error"]
    assert sorted(failed_cells.detector) == sorted([*batch_dependent] * 2)
    assert failed_cells.message.str.contains("must not depend on the others").all()
    assert list(run.leaderboard.dropna(subset="rank").detector) == list(batch_invariant)


def test_batch_dependent_preprocessor_fails_its_cell(project):
    project.write_plugin("""
    @bb.preprocessor("relative")
    class Relative:
        def transform(self, windows):
            return windows.signal.std(axis=2) / windows.signal.std()

    @bb.preprocessor("trained-relative")
    class TrainedRelative(Relative):
        def fit(self, train):
            pass
    """)
    project.write_benchmark(["feature"], chains='["relative", "trained-relative"]')
    run = project.run_benchmark(status=1)
    assert set(run.cells.preprocessor[run.cells.status == "error"]) == {
        "relative",
        "trained-relative",
    }
    for name in ("relative", "trained-relative"):
        assert f" {name} gave a window different values in a different batch" in run.markdown


def test_random_preprocessor_draws_differ_by_shard_and_seed(project):
    project.write_plugin("""
    @bb.preprocessor("random", cacheable=True)
    class Random:
        def transform(self, windows):
            return {"draw": np.random.rand(len(windows))}
    """)
    protocol = "[protocol]\nseeds = [1, 2, 3]"
    project.write_benchmark(
        '[{ use = "feature", name = "draw" }]', chains='["random"]', more=protocol
    )
    scores = project.run_benchmark().scores
    assert scores.score.is_unique
    assert len(scores) == 600
    assert_same_scores(scores, project.run_benchmark("--force", "--jobs", "1").scores)


def test_debug_runs_in_process_with_prints_breakpoints_and_tracebacks(project, monkeypatch, capsys):
    breakpoint_pids = []
    monkeypatch.setattr(sys, "breakpointhook", lambda: breakpoint_pids.append(os.getpid()))
    project.write_plugin(
        make_detector_source("interactive", fit="print('live'); breakpoint()")
        + make_detector_source("bad", "1 / 0")
    )
    run = bb.run(project.write_benchmark(["interactive", "bad"]), debug=True, report=False)
    output = capsys.readouterr()
    assert breakpoint_pids == [os.getpid()] * 2
    assert output.out == "live\n" * 2
    assert "Traceback" in output.err
    assert "return 1 / 0" in output.err
    assert list(run.cells.status) == ["ok", "error"] * 2
    output = project.run_benchmark("--debug", "--timeout", "9", status=2)
    assert "no cluster and no limits" in output


def test_failed_cell_keeps_fit_time_and_record_filter_output(project):
    project.write_plugin(
        make_detector_source("bad", "1 / 0", "time.sleep(0.2)", "needs='signal'")
        + """
@bb.preprocessor("verbose", on="records")
class Verbose:
    def transform(self, signal):
        print("filtering")
        return signal
"""
    )
    project.write_benchmark(["bad"], save_signals(project.directory / "rig"), '["verbose"]')
    (cell,) = project.run_benchmark(status=1).cells.itertuples()
    assert cell.stage == "score"
    assert cell.fit_seconds >= 0.15
    assert "filtering" in (project.output_directory / "cells.log").read_text()


def test_resolved_device_is_in_cache_key_and_run_info(project):
    project.write_plugin("""
    @bb.detector("device-spy", needs="signal", trained=False, cacheable=True)
    class DeviceSpy:
        def __init__(self, device):
            import torch
            self.note = f"{device} {os.environ.get('CUDA_VISIBLE_DEVICES')!r}"
        def score(self, windows):
            return windows.signal.std(axis=(1, 2))
    """)
    project.write_benchmark(["device-spy"], save_signals(project.directory / "rig"))
    run = project.run_benchmark("--device", "cpu")
    assert (run.info["device"], list(run.cells.message)) == ("cpu", ["cpu ''"])
    run = project.run_benchmark("--device", "auto")
    assert run.info["device"] != "auto"
    assert run.cells.source[0] == ("cache" if run.info["device"] == "cpu" else "computed")


def test_stored_scores_grow_linearly_with_bearings_under_grouped():
    def count_scores_per_bearing(bearings):
        dataset = {"use": "sim-rolling", "bearings": bearings, "snapshots": 10, "samples": 256}
        table = {"datasets": [dataset | {"window": "record"}], "detectors": ["rms"]}
        run = bb.run(table | {"protocol": {"splits": "grouped"}}, report=False, debug=True)
        assert set(run.scores.role) == {"calibration", "evaluation"}
        return len(run.scores) / bearings

    assert count_scores_per_bearing(60) == pytest.approx(count_scores_per_bearing(32), rel=0.05)


def test_detector_with_failed_unit_gets_no_rank(project):
    project.write_plugin(
        make_detector_source("partial", fit="assert train.shaft_hz[0] == 30")
        + make_detector_source("inverted", "-windows.features[:, 0]")
    )
    project.write_benchmark(["partial", "inverted"])
    leaderboard = project.run_benchmark(status=1).leaderboard
    assert leaderboard.detector.tolist() == ["inverted", "partial"]
    assert leaderboard["balanced-accuracy"][1] > leaderboard["balanced-accuracy"][0]
    assert np.isnan(leaderboard["rank"][1])


def test_failing_metric_affects_no_other_metric(project):
    project.write_plugin("@bb.metric('broken')\ndef raise_error(outcome):\n    return 1 / 0")
    project.write_benchmark(["rms"], more='metrics = ["broken", "auroc"]')
    run = project.run_benchmark(status=1)
    assert set(run.results.metric[run.results.status == "error"]) == {"broken"}
    assert run.leaderboard.auroc[0] > 0.9
    assert "ZeroDivisionError" in run.markdown
