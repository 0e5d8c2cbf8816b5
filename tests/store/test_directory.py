"""A run directory is replaced atomically, and the user's files in it are never lost."""

import os
import random
import shutil
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest
from support.project import (
    DRAW_PHASE,
    MANY_SEEDS,
    NOISE_SCORE,
    SLOW_DETECTOR,
    assert_same_scores,
    find_recomputed_detectors,
    make_detector_source,
    save_signals,
    wait_until,
)

import bearingbench as bb

RUN_ARGUMENTS = "run", "bench.toml", "--out", "out", "--no-report"


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def test_cached_run_rewrites_damaged_files(project):
    project.write_benchmark(["rms"])
    first_run = project.run_benchmark()
    expected_markdown = first_run.markdown
    expected_scores = first_run.scores
    for damaged_file in (None, "leaderboard.md", "scores.parquet"):
        if damaged_file:
            project.write_file(f"out/{damaged_file}", "damaged")
        run = project.run_benchmark()
        assert (project.output_directory / "leaderboard.md").read_text("utf-8") == expected_markdown
        assert set(run.cells.source) == {"cache"}
        assert_same_scores(expected_scores, run.scores)


def test_reading_scores_raises_after_run_is_replaced(project):
    project.write_benchmark(["rms"])
    run = project.run_benchmark()
    project.write_benchmark(["kurtosis"])
    assert "kurtosis" in project.run_cli(*RUN_ARGUMENTS, "--debug")
    with pytest.raises(bb.InputError, match="from a later run"):
        run.scores_of(unit="sim1")


@pytest.mark.slow
def test_run_killed_twenty_times_gives_results_of_uninterrupted_run(project):
    project.write_plugin(SLOW_DETECTOR)
    project.write_benchmark(["slow", "rms"], more=f"[protocol]\nseeds = {list(range(8))}")
    start_time = time.monotonic()
    uninterrupted_run = project.run_benchmark()
    duration = time.monotonic() - start_time
    expected_scores = uninterrupted_run.scores
    results_path = project.output_directory / "results.csv"
    expected_results = results_path.read_bytes()
    project.run_cli("cache", "clear")

    def count_cached_cells():
        return len(list(project.directory.glob("cache/scores/*.bb")))

    def wait_for_cells(process, cell_count):
        wait_until(lambda: count_cached_cells() >= cell_count or process.poll() is not None)

    rng = random.Random(0)
    kill_count = 0
    cached_counts = set()
    while kill_count < 20:
        process = project.start_process(*RUN_ARGUMENTS)
        if kill_count % 4:
            with suppress(subprocess.TimeoutExpired):
                process.wait(rng.uniform(0, 0.6 * duration))
        else:  # so that some kills happen during the cells, however slow the machine is
            wait_for_cells(process, count_cached_cells() + 2)
        process.kill()
        process.communicate()
        cached_counts.add(count_cached_cells())
        if process.returncode == 0:  # it finished, so restart with an empty cache
            assert results_path.read_bytes() == expected_results
            shutil.rmtree(project.directory / "cache")
        else:
            kill_count += 1
        assert len(bb.load(project.output_directory).results) == len(uninterrupted_run.results)
    assert len(cached_counts) > 2
    assert_same_scores(expected_scores, project.run_benchmark().scores)
    assert results_path.read_bytes() == expected_results


def test_kill_before_any_rename_leaves_complete_run(project, monkeypatch):
    """A copy of the directory before each rename is what a kill at that moment would leave."""
    project.write_benchmark(["rms"])
    project.run_benchmark()
    project.write_benchmark(["rms"], more="[protocol]\nseeds = [1, 2]")
    snapshots = []

    def wrap_rename(rename):
        def copy_and_rename(source, target):
            if ".bearingbench-" in f"{source}{target}":
                snapshot = project.directory / f"killed-{len(snapshots)}"
                snapshots.append(shutil.copytree(project.output_directory, snapshot))
            rename(source, target)

        return copy_and_rename

    with monkeypatch.context() as patch:
        for name in ("rename", "replace"):
            patch.setattr(os, name, wrap_rename(getattr(os, name)))
        project.run_benchmark()
    assert len(snapshots) > 15
    for rename_count, snapshot in enumerate(snapshots):
        run = bb.load(snapshot)
        expected_seeds = {1, 2} if rename_count else {42}
        assert set(run.results.seed) == set(run.scores.seed) == expected_seeds
        assert set(run.info["benchmark"]["protocol"]["seeds"]) == expected_seeds


def test_full_disk_keeps_old_run_and_next_run_resumes(project):
    resource = pytest.importorskip("resource")

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    project.write_benchmark(["rms"])
    output = project.run_cli(*RUN_ARGUMENTS, status=2, preexec_fn=limit_file_size)
    assert "cannot write to the cache" in output
    project.run_benchmark()
    project.write_plugin(make_detector_source("slow", NOISE_SCORE, DRAW_PHASE))
    project.write_benchmark(["slow"], more=MANY_SEEDS)
    output = project.run_cli(*RUN_ARGUMENTS, "--debug", status=2, preexec_fn=limit_file_size)
    assert "cannot write to out" in output
    assert set(bb.load(project.output_directory).scores.detector) == {"rms"}
    assert find_recomputed_detectors(project, "--resume") == set()


def test_locked_file_leaves_old_run_unchanged(project, monkeypatch):
    """This happens on Windows while results.csv is open in a spreadsheet."""
    project.write_benchmark(["rms"])
    project.run_benchmark()
    expected_files = read_files(project.output_directory)
    replace = os.replace

    def replace_unless_locked(source, target):
        if Path(source).absolute() == project.output_directory / "results.csv":
            raise PermissionError(13, "Sharing violation")
        replace(source, target)

    monkeypatch.setattr(os, "replace", replace_unless_locked)
    project.write_benchmark(["kurtosis"])
    output = project.run_benchmark("--debug", status=2)
    assert "results.csv: Sharing violation. Close the program" in output
    assert read_files(project.output_directory) == expected_files


def test_run_does_not_overwrite_or_delete_user_files(project):
    project.write_benchmark(["rms"])
    user_file = project.write_file("out/results.csv", "mine")
    assert "results.csv, which no run wrote" in project.run_benchmark(status=2)
    user_file = user_file.rename(project.output_directory / "thesis.csv")
    project.run_benchmark()
    project.run_benchmark()
    assert user_file.read_text() == "mine"


def test_run_keeps_user_report_and_deletes_generated_report(project):
    project.write_benchmark(["rms"])
    project.run_benchmark()
    report = project.write_file("out/report.html", "mine")
    project.run_benchmark()
    for command in (["run", "bench.toml", "--out", "out"], ["report", "out"]):
        assert "report.html, which no run wrote" in project.run_cli(*command, status=2)
    assert report.read_text() == "mine"
    report.unlink()
    project.run_cli("report", "out")
    project.run_benchmark()
    assert not report.exists()  # it belonged to the run that was replaced


def test_benchmarks_with_same_name_and_different_data_get_separate_directories(project):
    for seed, site in enumerate(("s1", "s2", "s2", "s1")):
        save_signals(project.directory / site / "data", seed=seed)
        dataset = {"use": "recordings", "path": f"{site}/data", "sample_rate": 2000}
        benchmark = {"name": "data", "datasets": [dataset], "detectors": ["rms"]}
        run = bb.run(benchmark, report=False, debug=True)
        assert run.folder.name == {"s1": "data", "s2": "data-2"}[site]


def test_output_directory_with_recordings_is_rejected(project):
    project.write_benchmark(["rms"], save_signals(project.directory / "rig"))
    arguments = "run", "bench.toml", "--no-report", "--debug", "--out"
    for directory in ("rig", "rig/healthy"):
        output = project.run_cli(*arguments, directory, status=2)
        assert "contains the recordings of recordings" in output
    for directory in ("rig/out", "rig/out", ".", "."):
        project.run_cli(*arguments, directory)
        assert bb.load(directory).info["datasets"]["recordings"]["records"] == 5


def test_moved_project_reruns_and_evaluates_to_same_results(project, tmp_path_factory, monkeypatch):
    save_signals(project.directory / "work/rig", samples=8000)
    project.write_file("work/local.py", "from sklearn.covariance import EmpiricalCovariance as Own")
    project.write_plugin(make_detector_source("a", NOISE_SCORE, DRAW_PHASE), "work/code/mine.py")
    benchmark = """
    plugins = ["code/mine.py"]
    datasets = [{ use = "recordings", path = "rig", sample_rate = 2000, window = "0.05s" }]
    preprocessors = [{ use = "band-energy", grid = { bands = [2, 3] } }]
    detectors = ["a", { use = "local.Own", seeds = [0] }]
    perturbations = [{ use = "wear", levels = [0, 6] }]
    [protocol]
    seeds = [0, 1]
    split_seed = 0
    splits = ["forward", { use = "commissioning", windows = 30, as = "early" }]
    thresholds = [{ use = "margin", grid = { k = [1, 2] } }]
    """
    project.write_file("work/bench.toml", benchmark)
    monkeypatch.chdir("work")
    first_run = bb.run("bench.toml", out="runs/first", report=False, debug=True)
    for name, content in read_files(first_run.folder).items():
        assert project.directory.name.encode() not in content, name
    expected_results = first_run.results

    moved_project = tmp_path_factory.mktemp("elsewhere") / "moved"
    monkeypatch.chdir(moved_project.parent)
    shutil.move(project.directory / "work", moved_project)
    moved_run = moved_project / "runs/first"
    second_run = bb.run(moved_run / "rerun.toml", out="again", report=False, debug=True)
    pd.testing.assert_frame_equal(second_run.results, expected_results)
    pd.testing.assert_frame_equal(bb.evaluate(moved_run, report=False).results, expected_results)
