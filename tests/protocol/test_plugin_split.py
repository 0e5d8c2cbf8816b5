"""Split plugins: their roles, the folds that are refused, and the mark on their tables."""

import tomllib
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from support.project import Project, assert_same_scores, get_computed_cells, save_signals

import bearingbench as bb
from bearingbench.evaluation.loading import load_stored_run
from bearingbench.evaluation.ranking import build_ranking_tables
from bearingbench.protocol.plugin_split import PluginSplitter
from bearingbench.protocol.settings import Split
from bearingbench.protocol.table import WindowTable
from bearingbench.reporting.latex import format_tabular
from bearingbench.reporting.leaderboard import build_leaderboard_table

MARK = "not the standard protocol"
DATASET = '{ use = "sim-rolling", bearings = 3, snapshots = 60, samples = 512, window = 256 }'
POOLED_SPLIT = """
@bb.split("pooled")
class Pooled:
    '''Trains on the start of every bearing.'''
    def __init__(self, count: int = 10):
        self.count = count
    def assign_roles(self, table, rng):
        index = np.unique(table.time, return_inverse=True)[1]
        train = index < self.count
        calibration = ~train & (index < 20)
        for unit in table.rows_by_unit:
            yield bb.Roles(train, calibration, (table.unit == unit) & (index >= 20))
"""


def assign_roles(folds, overlapped=0, run_to_failure=False, time_ordered=True):
    """Apply `folds` to two bearings with one record of ten windows, of which the last is faulty."""
    record, window = np.divmod(np.arange(20), 10)
    table = WindowTable(
        label=(window == 9).astype(int),
        record=record,
        window=window,
        overlapped=np.full(20, overlapped),
        condition=np.zeros(20, int),
        group=record,
        group_names=["a", "b"],
        groups_are_bearings=True,
        run_to_failure=False,
    )
    plugin = SimpleNamespace(assign_roles=lambda table, rng: [bb.Roles(*fold) for fold in folds])
    records = [bb.Record(name="a.wav"), bb.Record(name="b.wav")]
    splitter = PluginSplitter(Split("mine", time_ordered=time_ordered), plugin, records)
    return list(splitter.assign_roles(replace(table, run_to_failure=run_to_failure), seed=0))


@pytest.mark.parametrize(
    ("folds", "options", "message"),
    [
        ([([0, 1], [2], [1, 5])], {}, "window 1 of a.wav is in both train and evaluation"),
        ([([0], [3], [5])], {"overlapped": 2}, "window 3 of a.wav in calibration shares samples"),
        ([([0], [9], [15])], {}, "window 9 of a.wav is faulty, but calibration takes healthy"),
        ([([0], [1], [5]), ([10], [11], [5])], {}, "fold 2, window 5 of a.wav is evaluated again"),
        ([([0], [1], [5]), ([0], [1], [6])], {"run_to_failure": True}, "a is evaluated again"),
        ([([0], [1], [5, 15])], {"run_to_failure": True}, "evaluation has rows of a and b"),
        ([([5], [6], [0])], {}, "window 5 of a.wav in train is later .* time_ordered=False"),
        ([([0], [1], [20])], {}, "evaluation must be row indices from 0 to 19"),
        ([([-1], [1], [5])], {}, "train must be row indices"),
        ([([True, False], [1], [5])], {}, "train must be .* a mask of 20 rows"),
        ([([0], [1])], {}, "the split mine failed: TypeError"),
    ],
)
def test_invalid_fold_is_refused(folds, options, message):
    with pytest.raises(bb.InputError, match=message):
        assign_roles(folds, **options)


def test_record_is_cut_where_the_role_changes():
    (fold,) = assign_roles([([7, 12], [4], [0, 1])], overlapped=2, time_ordered=False)
    assert (fold.unit, fold.cuts) == ("all", {0: [4, 7]})
    assert (fold.rows.tolist(), fold.roles.tolist()) == ([0, 1, 4, 7, 12], [2, 2, 1, 0, 0])


@pytest.fixture(scope="module")
def pooled_project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("pooled"), workers=False)
    project.write_plugin(POOLED_SPLIT)
    more = """
        metrics = ["trendability"]
        protocol.splits = [{ use = "pooled", as = "paper" }]
    """
    project.write_benchmark(["rms"], DATASET, more=more)
    project.summary = project.run_cli("run", "bench.toml", "--out", "first", "--debug")
    return project


def test_metrics_cover_only_the_evaluated_bearing_when_all_bearings_train(pooled_project):
    run = bb.load(pooled_project.directory / "first")
    scores = run.scores[run.scores["unit"] == "sim2"]
    assert scores["role"].value_counts().to_dict() == {
        "train": 3 * 10 * 2,
        "calibration": 3 * 10 * 2,
        "evaluation": 40 * 2,
    }
    life = scores[scores["record"].astype(str).str.contains("sim2")]
    results = run.results.query("unit == 'sim2' and metric == 'trendability'")
    assert results["value"].item() == pytest.approx(life["score"].corr(life["time"], "spearman"))


def test_every_output_marks_the_split(pooled_project):
    directory = pooled_project.directory
    assert f"paper split ({MARK})" in pooled_project.summary
    for name in ("leaderboard.md", "report.html"):
        assert f"paper split ({MARK})" in (directory / "first" / name).read_text("utf-8")
    assert "leak-free" not in (directory / "first" / "leaderboard.md").read_text("utf-8")
    stored_run = load_stored_run(directory / "first")
    (table,) = build_ranking_tables(stored_run)
    source = format_tabular(build_leaderboard_table(table, stored_run.info))
    assert any(MARK in line for line in source.splitlines() if not line.startswith("%"))
    assert "Trains on the start" in pooled_project.run_cli(
        "list", "splits", "--plugin", "plugin.py"
    )


def test_rerun_file_reuses_the_cache_and_other_roles_do_not(pooled_project):
    first_directory = pooled_project.directory / "first"
    splits = tomllib.loads((first_directory / "rerun.toml").read_text())["protocol"]["splits"]
    assert splits == [{"use": "pooled", "as": "paper", "count": 10}]
    rerun = pooled_project.run_benchmark(benchmark="first/rerun.toml")
    assert not get_computed_cells(rerun)
    assert_same_scores(rerun.scores, bb.load(first_directory).scores)
    changed = pooled_project.run_benchmark("--set", "paper.count=5")
    assert len(get_computed_cells(changed)) == 3
    assert set(changed.units("sim-rolling", "paper")["train"]) == {3 * 5 * 2}


def test_tuning_bearing_is_not_trained_on_the_other_bearings(pooled_project):
    options = "--set", "protocol.tune_on=sim1", "--set", "protocol.decision=snapshot"
    scores = pooled_project.run_benchmark(*options).scores
    assert scores["record"][scores["unit"] == "sim1"].astype(str).str.contains("sim1").all()


def test_export_repeats_a_fit_of_a_split_given_as_a_class(project):
    @bb.split("in-order")
    class InOrder:
        def assign_roles(self, table, rng):
            yield bb.Roles(*np.split(np.argsort(table.label != "healthy", stable=True), [15, 25]))

    dataset = tomllib.loads(f"a = {save_signals(project.directory / 'rig', samples=5000)}")["a"]
    benchmark = {
        "datasets": [dataset | {"window": 500, "overlap": 0}],
        "detectors": ["rms"],
        "protocol": {"splits": [InOrder]},
    }
    bb.run(benchmark, out="out", debug=True, report=False, progress=False)
    bb.export("out", out="rig.model", plugins=[InOrder])
    assert (project.directory / "rig.model").is_file()
