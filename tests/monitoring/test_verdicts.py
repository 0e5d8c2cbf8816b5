"""The verdict of each file, and the exit status that follows."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binom
from support import machine

import bearingbench as bb
from bearingbench.monitoring.verdicts import is_alarm_count_excessive


def get_verdicts(*arguments, **options):
    rows = bb.score(*arguments, check=True, **options).rows
    return {Path(row["file"]).stem: row["verdict"] for row in rows}


def score_one_file(*arguments, **options):
    (row,) = bb.score(*arguments, **options).rows
    return row


def test_score_names_each_kind_of_bad_file_and_scores_the_others(project, model):
    noise = np.load(machine.write_recording("new/fine.npy"))
    signals = {
        "zeros": 0 * noise,
        "loose": 0.01 * noise,
        "railed": 0 * noise + 5,
        "clipped": np.clip(noise, -1, 1),
        "clipped-fault": np.clip(5 * noise, -5, 5),
        "short": noise[:100],
        "nan": np.append(noise, np.nan),
    }
    for name, signal in signals.items():
        np.save(f"new/{name}.npy", signal)
    np.savetxt("new/text-zeros.csv", 0 * noise)
    np.savetxt("new/text-railed.csv", 0 * noise + 5, header="acc", comments="")
    lines = [f"{index / machine.SAMPLE_RATE_HZ},{value}" for index, value in enumerate(noise)]
    lines[700] = lines[700].partition(",")[0] + ","
    project.write_file("new/empty-cell.csv", "\n".join(["time,acc", *lines]))
    project.write_file("new/empty.wav", "")
    bad_signals = ["zeros", "loose", "railed", "clipped", "text-zeros", "text-railed"]
    unreadable = ["short", "nan", "empty-cell", "empty", "gone"]
    assert get_verdicts(model, ["new", "gone.npy"]) == (
        {"fine": "ok", "clipped-fault": "alarm"}
        | dict.fromkeys(bad_signals, "bad-signal")
        | dict.fromkeys(unreadable, "unreadable")
    )
    files = bb.score(model, "new").files
    assert (files.reason != "").tolist() == (files.verdict != "ok").tolist()


def test_score_gives_alarm_for_most_windows_and_intermittent_for_far_too_many(model):
    for count in (1, 5, 6, 7):
        samples = np.load(machine.write_recording(f"new/{count}.npy", level=0.8))
        samples[: 200 * count] *= 3
        np.save(f"new/{count}.npy", samples)
    files = bb.score(model, "new").files
    assert (files.windows.tolist(), files.alarms.tolist()) == ([12] * 4, [1, 5, 6, 7])
    assert files.verdict.tolist() == ["ok", "intermittent", "intermittent", "alarm"]
    assert (files.score > files.threshold).tolist() == [False, False, False, True]
    assert (files.relative_score > 1).tolist() == [False, False, False, True]
    assert files.reason[1].startswith("42% of its windows alarm")
    assert bb.score(model, "new/5.npy").status == 4


@pytest.mark.parametrize("rate", [0.01, 0.05, 0.1])
def test_excessive_alarm_count_agrees_with_the_binomial_tail(rate):
    for window_count in (1, 5, 12, 100):
        for count in range(window_count + 1):
            is_unlikely = binom.sf(count - 1, window_count, rate) < 1e-3
            expected = is_unlikely and count >= max(0.1, 3 * rate) * window_count
            assert is_alarm_count_excessive(count, window_count, rate) == expected
    assert is_alarm_count_excessive(39_000, 100_000, rate)


@pytest.mark.parametrize("defect", [0.0, 5.0, np.nan, "loose"])
@pytest.mark.parametrize("suffix", [".npy", ".csv", ".header.csv"])
def test_score_reports_alarm_when_other_channel_is_dead(stereo_model, defect, suffix):
    for name, level in (("healthy", 0.95), ("faulty", 1.35)):
        samples = np.load(machine.write_recording("source.npy", (0.05, level)))
        if defect != "loose":
            samples[:, 0] = defect
        if suffix == ".npy":
            np.save(name + suffix, samples)
        else:
            header = "ch1,ch2" if "header" in suffix else ""
            np.savetxt(name + suffix, samples, delimiter=",", header=header, comments="")
    healthy, faulty = bb.score(stereo_model, ["healthy" + suffix, "faulty" + suffix]).rows
    assert (healthy["verdict"], healthy["channel"]) == ("bad-signal", "")
    assert (faulty["verdict"], faulty["channel"]) == ("alarm", "ch2")
    assert faulty["reason"].startswith("the channel ch1") and "ch2" not in faulty["reason"]


def test_score_gives_no_alarm_for_a_dead_channel_at_either_of_two_loads():
    """The two channels rise together, so a healthy window from the wrong load is an anomaly."""
    for number, level in enumerate([1, 2, 1, 2]):
        machine.write_recording(f"rig/healthy/{level}/{number}.npy", (level, level), seconds=10)
    machine.write_recording("rig/faulty/0.npy", (1, 9))
    model = machine.export_model("mahalanobis", ["time-stats"])
    for level in (1, 2, 4):
        machine.write_recording(f"new/{level}.npy", (0, level))
    assert get_verdicts(model, "new") == {"1": "bad-signal", "2": "bad-signal", "4": "alarm"}


def test_score_reads_the_selected_channel_when_the_reader_leaves_out_a_dead_one():
    machine.write_rig((1.0, 1.0, 1.0))
    model = machine.export_model(channels=[1])
    samples = np.load(machine.write_recording("source.npy", (0, 3, 1)))
    np.savetxt("new.csv", samples, delimiter=",")
    row = score_one_file(model, "new.csv")
    assert (row["verdict"], row["channel"], row["reason"]) == ("alarm", "ch2", "")


def test_score_gives_no_alarm_for_a_stopped_machine_with_one_noisy_channel():
    machine.write_rig((1.0, 1.0))
    model = machine.export_model("mahalanobis", ["time-stats"])
    assert score_one_file(model, machine.write_recording("a.npy", (0.3, 0.3)))["verdict"] == "alarm"
    stopped = machine.write_recording("b.npy", (0.05, 0.3))
    assert score_one_file(model, stopped)["verdict"] == "bad-signal"


def test_score_names_the_channel_that_alarms_and_not_the_one_that_rose():
    machine.write_rig((1.0, 1.0))
    model = machine.export_model("kurtosis")
    row = score_one_file(model, machine.write_recording("new.npy", (3, 1), impact_hz=12))
    assert (row["verdict"], row["channel"]) == ("alarm", "ch2")


@pytest.mark.parametrize(
    ("rpm", "level", "expected"),
    [
        (576, 3, "alarm"),
        (576, 1.2, "alarm"),
        (480, 1.3, "unknown-regime"),
        (624, 1.17, "unknown-regime"),
        (576, 0.9, "unknown-regime"),
        (300, 3, "alarm"),
        (624, 3, "alarm"),
        (900, 2.25, "unknown-regime"),  # the square of the speed ratio
        (900, 8, "alarm"),
        (0, 3, "alarm"),
        (0, 1.3, "bad-signal"),
    ],
)
def test_score_reports_alarm_when_speed_cannot_explain_the_rise(model, rpm, level, expected):
    row = score_one_file(model, machine.write_recording("new.npy", level), rpm=rpm)
    assert row["verdict"] == expected
    assert row["reason"].startswith(f"rpm={rpm}")


def test_score_reports_alarm_for_impacts_that_hardly_raise_the_level_at_another_speed():
    model = machine.export_model("kurtosis", rpm=600)
    row = score_one_file(model, machine.write_recording("new.npy", 0.4, impact_hz=12), rpm=576)
    assert row["verdict"] == "alarm" and row["rise_db"] < 0.5


def test_score_check_tells_the_worst_verdict_by_its_exit_status(project, model):
    Path("new").mkdir()

    def assert_status(status, inbox="new"):
        project.run_cli("score", model, inbox, "--check", status=status)

    assert_status(0)
    assert_status(0, "new/*.wav")
    assert_status(4, "mistyped")
    machine.write_recording("new/fine.npy")
    assert_status(0)
    machine.write_recording("new/dead.npy", level=0)
    assert_status(4)
    machine.write_recording("new/faulty.npy", level=3)
    assert_status(3)
    assert_status(3, "new/*.npy")
    project.run_cli("score", model, "new")
    assert "mistyped" in project.run_cli("score", model, "mistyped", status=2)


def test_score_takes_speeds_from_a_manifest_before_the_option(project):
    lines = ["path,label,rpm"]
    for number, rpm in enumerate([800, 800, 1400, 1400]):
        machine.write_recording(f"rig/{number}.npy", seconds=10)
        lines.append(f"{number}.npy,healthy,{rpm}")
    machine.write_recording("rig/faulty.npy", level=2)
    project.write_file("rig/manifest.csv", "\n".join([*lines, "faulty.npy,faulty,800"]))
    model = machine.export_model()
    speeds = {"between": 1200, "near": 1420, "fast": 1500, "slow": 700, "still": 0, "blank": ""}
    for name in [*speeds, "unlisted"]:
        machine.write_recording(f"new/{name}.npy")
    lines = [f"{name}.npy;{rpm}" for name, rpm in speeds.items()]
    manifest = project.write_file("new/today.csv", "\n".join(["File;RPM", *lines, "gone.npy;800"]))
    expected = dict.fromkeys(["fast", "slow", "blank"], "unknown-regime")
    expected |= {"between": "ok", "near": "ok", "still": "bad-signal", "gone": "unreadable"}
    assert get_verdicts(model, manifest, rpm=3000) == expected
    manifest.rename("new/manifest.csv")
    assert get_verdicts(model, "new", rpm=3000) == expected | {"unlisted": "unknown-regime"}
    assert "range of 800 to 1400 rpm" in score_one_file(model, "new/fast.npy", rpm=1500)["reason"]
    assert "--rpm must be" in project.run_cli("score", model, "new", "--rpm", "-1", status=2)


def test_model_file_scores_the_same_after_its_training_directory_changes():
    model = machine.export_model("drift-guard", window=600)
    recording = machine.write_recording("new.npy", level=2)
    before = bb.score(model, recording).windows
    shutil.copy(recording, "rig/healthy/today.npy")
    Path("rig").rename("archive")
    assert before.alarm.all() and bb.score(model, recording).windows.equals(before)


def test_small_files_get_the_same_scores_together_and_alone(model):
    for number in range(6):
        machine.write_recording(f"new/{number}.npy", 0.5 * number, seconds=0.15 + 0.1 * number)
    together, alone = bb.score(model, "new"), bb.score(model, "new", history="history.csv")
    assert together.windows.window.tolist() == alone.windows.window.tolist()
    assert together.windows.score.tolist() == pytest.approx(alone.windows.score.tolist())
    assert together.files.verdict.tolist() == alone.files.verdict.tolist()
