"""`--history`: one row for each file, and running state from one call to the next."""

import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from filelock import FileLock
from support import machine

import bearingbench as bb
from bearingbench.monitoring import locking

RUNNING_THRESHOLD_PLUGIN = """
@bb.threshold("running-mean")
class RunningMean:
    def limit(self, calibration, percentile):
        return 0.1
    def statistic(self, scores, calibration, percentile):
        return np.cumsum(scores) / np.arange(1, len(scores) + 1)
"""


def read_history(path="history.csv"):
    return pd.read_csv(path).drop(columns=["scored", "time", "content"])


def score_with_plugin(files, history="history.csv", **options):
    return bb.score("pump.model", files, history=history, plugins=["plugin.py"], **options)


@pytest.fixture
def life(project):
    """A bearing's files, and the run of `pump.model`: a sequential detector under `ewma`."""
    project.write_plugin(machine.FOLLOWER_PLUGIN + RUNNING_THRESHOLD_PLUGIN)
    levels = [1.2 ** max(0, number - 23) for number in range(30)]
    files = [machine.write_recording(f"rig/{k}.npy", level) for k, level in enumerate(levels)]
    lines = [f"{k}.npy,pump,{k},{'healthy' if k < 24 else 'faulty'}" for k in range(30)]
    project.write_file("rig/manifest.csv", "\n".join(["path,unit,time,label", *lines]))
    run = machine.run_detector("follower", plugins=["plugin.py"], thresholds="ewma")
    bb.export("out", "pump.model")
    return files, run


def test_one_call_and_a_call_per_file_give_the_same_history_and_the_runs_scores(life):
    files, run = life
    files.insert(20, machine.write_recording("dead.npy", level=0))
    windows = score_with_plugin(files, "whole.csv").windows
    for file in files:
        score_with_plugin(file)
    history = read_history()
    pd.testing.assert_frame_equal(history, read_history("whole.csv"), check_exact=True)
    assert history.verdict.tolist()[-7:] == ["ok"] + ["alarm"] * 6
    assert history.event.tolist()[-7:] == [0, 0, 0, 1, 1, 1, 1]

    stored = run.scores[run.scores.role != "train"]
    is_evaluation = (stored.role == "evaluation").to_numpy()
    expected = stored.score.ewm(alpha=0.2, adjust=False).mean()[is_evaluation]
    assert windows.score.tolist()[-len(expected) :] == pytest.approx(expected.tolist())


@pytest.mark.parametrize("threshold", ["cusum", "tracking", "running-mean"])
def test_running_threshold_resumes_across_calls(life, threshold):
    files = life[0][-8:]
    expected = score_with_plugin(files, "whole.csv", threshold=threshold).windows
    parts = [score_with_plugin(files[:end], threshold=threshold).windows for end in (1, 4, 8)]
    pd.testing.assert_frame_equal(pd.concat(parts, ignore_index=True), expected, check_exact=True)
    isolated = score_with_plugin(files[-1], None, threshold=threshold).windows
    assert isolated.score.tolist() != expected.score.tolist()[-12:]


def test_each_unit_has_its_own_running_state(project, life):
    faulty = machine.write_recordings("alarm alarm alarm", "inbox")
    healthy = machine.write_recordings("ok ok ok", "inbox", start=3)
    lines = [f"{a.name},pump\n{b.name},fan" for a, b in zip(faulty, healthy, strict=True)]
    project.write_file("inbox/manifest.csv", "\n".join(["path,unit", *lines]))
    files = score_with_plugin("inbox").files
    expected = score_with_plugin(healthy, None).files.score.tolist()
    assert files.score[files.unit == "fan"].tolist() == expected


def test_file_that_a_logger_is_still_writing_is_counted_once(life):
    earlier = machine.write_recordings("ok")
    samples = np.random.default_rng(0).normal(0, 3, 4800).astype(np.float32)
    reported = []
    for length in (100, 1200, 2400, None, 4800):
        soundfile.write("inbox/1.wav", samples[:length], machine.SAMPLE_RATE_HZ, "FLOAT")
        if length is None:
            os.truncate("inbox/1.wav", 20)
        reported += [row["verdict"] for row in score_with_plugin("inbox").rows]
    assert reported == ["ok", "unreadable", "alarm", "unreadable"]
    later = machine.write_recordings("alarm", start=2)
    score_with_plugin("inbox")
    score_with_plugin([*earlier, "inbox/1.wav", *later], "whole.csv")
    history, expected = (read_history(name) for name in ("history.csv", "whole.csv"))
    assert history.event.tolist() == [0, 0, 0]
    pd.testing.assert_frame_equal(history.drop(columns="row_id"), expected.drop(columns="row_id"))


def test_text_file_cut_inside_a_number_is_counted_once(model):
    np.savetxt("whole.csv", np.random.default_rng(0).normal(0, 3, 2400), "%.6f")
    content = Path("whole.csv").read_bytes()
    for length in (8003, 16_005, len(content)):
        Path("new.csv").write_bytes(content[: content.rindex(b".", 0, length) + 3])
        bb.score(model, "new.csv", history="history.csv")
    assert (machine.read_column("verdict"), machine.read_column("windows")) == (["alarm"], ["12"])


def test_files_are_known_by_content_and_failures_are_tried_again(project, model):
    def run_job(status, inbox="inbox"):
        project.run_cli("score", model, inbox, "--history", "history.csv", "--check", status=status)
        return machine.read_column("verdict")

    content = machine.write_recording("inbox/=pümp.npy", level=3).read_bytes()
    Path("inbox/=pümp.npy").write_bytes(content[:999])  # it is still being copied
    assert run_job(4) == run_job(0) == ["unreadable"]
    Path("inbox/=pümp.npy").write_bytes(content)
    assert run_job(3) == run_job(0, project.directory / "inbox") == ["alarm"]
    Path("inbox").rename("archive")
    assert run_job(0, "archive") == ["alarm"]
    machine.write_recording("archive/=pümp.npy", seed=1)  # a logger that reuses one name
    assert run_job(0, "archive") == ["alarm", "ok"]
    for day in ("monday", "tuesday"):
        machine.write_recording(f"{day}/dead.npy", level=0)
        assert run_job(4, day)[-1] == "bad-signal"
        shutil.rmtree(day)
    assert "edits" not in machine.read_csv_rows()[0]


def test_sensor_that_dies_again_under_a_reused_name_is_reported_again(model):
    for level in (0, 0.9, 0):
        bb.score(model, machine.write_recording("latest.npy", level), history="history.csv")
    assert machine.read_column("verdict") == ["bad-signal", "ok", "bad-signal"]


def test_unknown_regime_is_tried_again_and_reported_when_it_changes(model):
    machine.write_recordings("ok")
    results = [bb.score(model, "inbox", history="history.csv", rpm=rpm) for rpm in (900, 900, 600)]
    assert [result.files.verdict.tolist() for result in results] == [["unknown-regime"], [], ["ok"]]
    assert [result.skipped for result in results] == [0, 1, 0]
    assert machine.read_column("verdict") == ["ok"]


def test_new_model_skips_old_files_and_counts_its_own_alarms(model):
    files = machine.write_recordings("alarm alarm alarm alarm")
    bb.score(model, files[:2], history="inbox/history.csv")
    result = bb.score(model, "inbox", history="inbox/history.csv", threshold="sigma")
    assert (result.files.event.tolist(), result.skipped) == ([0, 0], 2)
    assert len(set(machine.read_column("model", "inbox/history.csv"))) == 2


def test_two_models_that_share_a_history_are_kept_apart(model):
    for number in range(3):
        for threshold, verdict in (("percentile", "alarm"), ("sigma", "ok")):
            machine.write_recordings(verdict, threshold, start=number)
            bb.score(model, threshold, history="history.csv", threshold=threshold)
    assert machine.read_column("event") == list("000011")
    shared = machine.write_recordings("alarm")
    for threshold in ("percentile", "sigma"):
        assert bb.score(model, shared, history="history.csv", threshold=threshold).status == 3


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="it needs /dev/full")
def test_alarm_is_reported_until_it_has_been_delivered(project, model):
    (recording,) = machine.write_recordings("alarm")
    command = "score", model, "inbox", "--history", "history.csv", "--check"
    read_end, write_end = os.pipe()
    os.close(read_end)
    with open(write_end, "w") as closed_pipe, open("/dev/full", "w") as full_disk:
        for stream, expected in ((closed_pipe, 3), (full_disk, 2)):
            process = project.start_process(*command, stdout=stream, stderr=subprocess.DEVNULL)
            assert process.wait() == expected
    recording.unlink()
    assert "cannot write to /dev/full" in project.run_cli(*command, "--out", "/dev/full", status=2)
    assert "0.npy | alarm" in project.run_cli(*command, status=3)
    assert "No new files" in project.run_cli(*command)
    assert machine.read_column("verdict") == ["alarm"]


def test_alarm_is_reported_again_after_the_report_could_not_be_written(project, model):
    machine.write_recordings("alarm")
    project.write_file("file", "")
    with pytest.raises(bb.InputError, match="cannot write"):
        bb.score(model, "inbox", history="history.csv", report="file/page.html")
    assert [bb.score(model, "inbox", history="history.csv").status for _ in range(2)] == [3, 0]


@pytest.mark.skipif(os.name != "posix", reason="symbolic links need a privilege on Windows")
def test_history_behind_a_symbolic_link_has_one_lock_and_one_state(model, monkeypatch):
    files = machine.write_recordings("alarm alarm alarm")
    bb.score(model, files[:2], history="plant/history.csv")
    Path("link.csv").symlink_to("plant/history.csv")
    monkeypatch.setattr(locking, "LOCK_TIMEOUT_SECONDS", 0.01)
    with FileLock("plant/.history.csv.lock"), pytest.raises(bb.InputError, match="another job"):
        bb.score(model, files, history="link.csv")
    assert bb.score(model, files, history="link.csv").files.event.tolist() == [1]
    assert Path("link.csv").is_symlink() and not Path("link.csv.sqlite").exists()


def test_outputs_do_not_replace_other_files(project, model):
    machine.write_recordings("ok")
    notes = project.write_file("notes.csv", "my,notes\n")
    for option in ("--history", "--report", "--out"):
        assert "something else" in project.run_cli("score", model, "inbox", option, notes, status=2)
    assert notes.read_text() == "my,notes\n" and not Path("notes.csv.sqlite").exists()


def test_damaged_foreign_or_newer_state_is_refused_by_name(project, model):
    machine.write_recordings("ok")
    bb.score(model, "inbox", history="history.csv")
    command = "score", model, "inbox", "--history", "history.csv"
    for pragma, expected in (("user_version", "newer"), ("application_id", "something else")):
        with closing(sqlite3.connect("history.csv.sqlite")) as connection:
            connection.execute(f"PRAGMA {pragma} = 99")
        assert expected in project.run_cli(*command, status=2)
    Path("history.csv.sqlite").write_text("not a database" * 99)
    assert "history.csv.sqlite: file is not a database" in project.run_cli(*command, status=2)


@pytest.mark.parametrize("verdicts", ["bad-signal", "ok", "alarm", "alarm ok"])
def test_database_work_per_file_does_not_grow_with_the_history(model, monkeypatch, verdicts):
    """It counts SQLite's instructions, so a query that scans the table fails it."""
    step_counts = []
    connect = sqlite3.connect

    def count_step():
        step_counts[-1] += 1

    def connect_with_counter(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_progress_handler(count_step, 1)
        return connection

    monkeypatch.setattr(sqlite3, "connect", connect_with_counter)
    for batch, repeat_count in enumerate([4, 4, 60, 4]):
        step_counts.append(0)
        machine.write_recordings(f"{verdicts} " * repeat_count, f"inbox{batch}")
        bb.score(model, f"inbox{batch}", history="history.csv")
    assert step_counts[3] < 1.1 * step_counts[1]
