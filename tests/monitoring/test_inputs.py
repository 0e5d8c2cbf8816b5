"""The order, the time and the unit of the files to score."""

import os
from datetime import datetime
from pathlib import Path

import pytest
from support import machine

import bearingbench as bb


def write_named_files(names):
    """Only the last of `names` alarms."""
    for name in names:
        machine.write_recording(f"inbox/{name}.npy", 3 if name == names[-1] else 0.9)


@pytest.mark.parametrize(
    ("names", "last_time"),
    [
        (["30-03-2024", "31-03-2024", "01-04-2024", "02-04-2024"], "2024-04-02 00:00:00"),
        (["pump 12-31-2023 23-50", "pump 01-01-2024 00-10"], "2024-01-01 00:10:00"),
        (["2004.02.12.10.32.39", "2004.02.12.10.42.39"], "2004-02-12 10:42:39"),
        (["b_20240330_235959", "a_20240331T0001"], "2024-03-31 00:01:00"),
        (["2024-03-30_1400rpm", "2024-03-31_1400rpm"], "2024-03-31 00:00:00"),
        (["2024-03-30_0059", "2024-03-30_0060"], "2024-03-30 00:00:00"),
    ],
)
def test_score_orders_a_directory_by_the_times_in_its_names(model, names, last_time):
    write_named_files(names)
    for arguments in ("inbox", sorted(Path("inbox").iterdir())):
        rows = bb.score(model, arguments).rows
        assert [Path(row["file"]).stem for row in rows] == names
        assert (rows[-1]["verdict"], rows[-1]["time"]) == ("alarm", last_time)


@pytest.mark.parametrize(
    "names",
    [
        ["11-03-2024", "12-03-2024", "01-04-2024"],
        ["2024-03-30 11-00 AM", "2024-03-30 01-00 PM"],
        ["30-03-2024/a", "01-04-2024/a"],
    ],
)
def test_score_refuses_a_directory_whose_names_hide_the_order_in_time(project, model, names):
    write_named_files(names)
    message = project.run_cli("score", model, "inbox", "--history", "history.csv", status=2)
    assert "do not sort by time" in message and "manifest.csv" in message
    in_order = [f"inbox/{name}.npy" for name in names]
    assert bb.score(model, in_order).rows[-1]["verdict"] == "alarm"


def test_time_comes_from_the_manifest_then_the_name_then_the_file(project, model):
    write_named_files(["2020-01-01", "2021-01-01", "plain"])
    modified = datetime(2022, 5, 6, 7, 8, 9).timestamp()
    os.utime("inbox/plain.npy", (modified, modified))
    project.write_file("inbox/manifest.csv", "path,time\n2020-01-01.npy,31.12.2019 23:00")
    expected = ["2019-12-31 23:00:00", "2021-01-01 00:00:00", "2022-05-06 07:08:09"]
    assert bb.score(model, "inbox").files.time.tolist() == expected
    manifest = project.write_file(
        "inbox/manifest.csv", "path,time\nplain.npy,7\n2020-01-01.npy,2.5"
    )
    assert bb.score(model, manifest).files.time.tolist() == ["2.5", "7"]


@pytest.mark.parametrize("column", ["time", "unit"])
def test_score_refuses_a_manifest_with_one_blank_time_or_unit(project, model, column):
    machine.write_recordings("ok ok ok")
    project.write_file("inbox/manifest.csv", f"path,{column}\n0.npy,3\n1.npy,\n2.npy,1")
    message = project.run_cli("score", model, "inbox", status=2)
    assert f"line 3: it has no {column}, and other rows have one" in message


def test_each_unit_of_a_manifest_has_its_own_count_of_alarms(project, model):
    machine.write_recordings("alarm ok alarm ok alarm ok alarm")
    lines = [f"{number}.npy,{['Pump', 'fan', 'pump', 'fan'][number % 4]}" for number in range(6)]
    project.write_file("inbox/manifest.csv", "\n".join(["path,unit", *lines]))
    files = bb.score(model, "inbox", history="history.csv").files
    assert files.event.tolist() == [0, 0, 0, 0, 1, 0, 0]
    assert files.verdict.iloc[-1] == "unreadable" and "several units" in files.reason.iloc[-1]
    project.write_file("inbox/manifest.csv", "\n".join(["path,unit", *lines, "6.npy,fan"]))
    (row,) = bb.score(model, "inbox", history="history.csv").rows
    assert (row["unit"], row["verdict"], row["event"]) == ("fan", "alarm", 0)
    conditions = [(row["machine"], row["condition"]) for row in bb.status("history.csv").machines]
    assert conditions == [("Pump", "event"), ("fan", "alarm")]


def test_each_channel_that_a_manifest_lists_has_its_own_count_of_alarms(project, model):
    lines = ["path,channel"]
    for number in range(3):
        machine.write_recording(f"inbox/{number}.npy", (3, 0.9))
        lines += [f"{number}.npy,0", f"{number}.npy,1"]
        project.write_file("inbox/manifest.csv", "\n".join(lines))
        result = bb.score(model, "inbox", history="pump.csv")
        assert result.files.verdict.tolist() == ["alarm", "ok"]
    conditions = [(row["machine"], row["condition"]) for row in bb.status("pump.csv").machines]
    assert conditions == [("pump [0]", "event"), ("pump [1]", "ok")]


def test_late_file_takes_its_place_in_time(model):
    def score_day(day, verdict):
        recording = machine.write_recording(f"2024-03-{day}.npy", machine.LEVELS[verdict])
        return bb.score(model, recording, history="history.csv").rows[0]["event"]

    assert [score_day(12, "alarm"), score_day(14, "alarm"), score_day(10, "ok")] == [0, 0, 0]
    assert bb.status("history.csv").machines[0]["latest"]["file"] == "2024-03-14.npy"
    assert score_day(13, "alarm") == 1
    (event,) = bb.status("history.csv").machines[0]["events"]
    assert event["first_alarm"]["time"] == "2024-03-12 00:00:00"
    assert event["confirmation"]["time"] == "2024-03-14 00:00:00"


def test_date_in_the_future_does_not_stay_the_latest(model):
    bb.score(model, machine.write_recording("2098-01-01.npy", 0.9), history="history.csv")
    bb.score(model, machine.write_recording("2097-01-01.npy", 0), history="history.csv")
    assert bb.status("history.csv").machines[0]["condition"] == "bad-signal"
