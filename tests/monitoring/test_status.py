"""Latched events, `status` and `acknowledge`."""

import json
import os
import subprocess
import time
from datetime import datetime, timedelta
from pathlib import Path

import pytest
from support import machine

import bearingbench as bb


@pytest.fixture
def add_files(model):
    """Scores new files with these verdicts into a machine's history, and returns their `event`."""

    def score_files(verdicts, name="pump"):
        start = len(list(Path().glob(f"{name}/*")))
        machine.write_recordings(verdicts, name, start)
        return bb.score(model, name, history=f"{name}.csv").files.event.tolist()

    return score_files


def test_event_stays_open_until_it_is_acknowledged(project, add_files):
    assert add_files("alarm alarm ok alarm bad-signal alarm") == [0] * 6
    project.run_cli("status", "pump.csv", "--check", status=4)
    assert add_files("alarm ok ok") == [1, 1, 1]
    assert add_files("ok") == [1]
    project.run_cli("status", "pump.csv", "--check", status=3)
    assert "| event " in project.run_cli("status", "pump.csv")
    assert "Acknowledged the event of pump" in project.run_cli("acknowledge", "pump.csv")
    project.run_cli("status", "pump.csv", "--check")
    assert project.run_cli("acknowledge", "pump.csv") == "No event is open.\n"
    assert add_files("ok") == [0]


def test_acknowledged_alarms_do_not_count_towards_the_next_event(add_files):
    add_files("alarm alarm alarm")
    bb.acknowledge("pump.csv")
    assert bb.status("pump.csv").status == 4
    assert add_files("alarm alarm alarm") == [0, 0, 1]
    assert len(bb.status("pump.csv").machines[0]["events"]) == 2


def test_event_stays_open_when_a_new_model_takes_over(model, add_files):
    add_files("alarm alarm alarm")
    machine.write_recordings("ok", "pump", start=3)
    result = bb.score(model, "pump", history="pump.csv", threshold="sigma")
    assert (result.files.event.tolist(), result.open_events, result.status) == ([1], [""], 0)


def test_json_has_the_events_first_alarm_confirmation_peak_and_acknowledgement(project, model):
    for day, level in enumerate([0.9, 2, 3, 2, 9, 4, 0], start=11):
        machine.write_recording(f"inbox/2024-03-{day}.npy", level)
    bb.score(model, "inbox", history="pump.csv")
    note = "outer race'); DROP TABLE events; -- größer"
    project.run_cli("acknowledge", "pump.csv", "--note", note)
    text = project.run_cli("status", "pump.csv", "--json", "--check", status=4)
    output = json.loads(text, parse_constant=pytest.fail)
    assert output == {"status": 4, "machines": bb.status("pump.csv").machines}
    (pump,) = output["machines"]
    assert (pump["condition"], pump["latest"]["score"]) == ("bad-signal", None)
    (event,) = pump["events"]
    days = [event[key]["time"] for key in ("first_alarm", "confirmation", "peak")]
    assert days == [f"2024-03-{day} 00:00:00" for day in (12, 14, 15)]
    assert event["acknowledgement"]["note"] == note
    acknowledged_at = datetime.fromisoformat(event["acknowledgement"]["time"]).timestamp()
    assert acknowledged_at == pytest.approx(time.time(), abs=600)


def test_status_lists_many_histories_worst_first(project, model, add_files):
    add_files("ok", "a-fine")
    add_files("ok bad-signal", "b-dead")
    add_files("alarm alarm alarm ok", "c-failing")
    add_files("ok alarm", "d-alarming")
    bb.score(model, machine.write_recording("worse.npy", 9), history="e-worse.csv")
    bb.score(model, [], history="f-empty.csv")
    result = bb.status(["*.csv", "a-fine.csv.sqlite", "mistyped.csv"])
    assert [(row["machine"], row["condition"]) for row in result.machines] == [
        ("c-failing", "event"),
        ("e-worse", "alarm"),
        ("d-alarming", "alarm"),
        ("f-empty", "no-data"),
        ("mistyped", "no-data"),
        ("b-dead", "bad-signal"),
        ("a-fine", "ok"),
    ]
    assert (result.status, bb.status(["a-fine.csv", "mistyped.csv"]).status) == (3, 4)
    for command in ("status", "acknowledge"):
        assert "mistyped.csv: no such" in project.run_cli(command, "mistyped.csv", status=2)
    assert not list(Path().glob("*mistyped*"))


def test_status_is_stale_when_the_logger_has_stopped(project, model):
    (recording,) = machine.write_recordings("ok")
    three_days_ago = time.time() - 3 * 86_400
    os.utime(recording, (three_days_ago, three_days_ago))
    bb.score(model, "inbox", history="pump.csv")
    project.run_cli("status", "pump.csv", "--check")
    project.run_cli("status", "pump.csv", "--check", "--max-age", "73h")
    assert "stale" in project.run_cli("status", "pump.csv", "--check", "--max-age", "2d", status=4)
    assert bb.status("pump.csv", max_age=timedelta(hours=71)).status == 4
    assert "such as 2d, not '2'" in project.run_cli("status", "pump.csv", "--max-age", 2, status=2)


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="the time zone cannot be set")
@pytest.mark.parametrize("zone", ["WEST+8", "EAST-9"])
def test_age_takes_a_time_without_a_zone_as_local(project, model, zone):
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TZ", zone)
            time.tzset()
            recorded_at = (datetime.now() - timedelta(hours=3)).isoformat(" ", "seconds")
            machine.write_recordings("ok")
            project.write_file("inbox/manifest.csv", f"path,time\n0.npy,{recorded_at}")
            assert bb.score(model, "inbox", history="pump.csv").rows[0]["time"] == recorded_at
            age_seconds = bb.status("pump.csv").machines[0]["age_seconds"]
    finally:
        time.tzset()
    assert age_seconds == pytest.approx(3 * 3600, abs=600)


def test_acknowledge_closes_only_the_named_unit(project, model):
    machine.write_recordings("alarm " * 6)
    lines = [f"{number}.npy,{'pump' if number % 2 else 'fan'}" for number in range(6)]
    project.write_file("inbox/manifest.csv", "\n".join(["path,unit", *lines]))
    output = project.run_cli("score", model, "inbox", "--history", "plant.csv")
    assert "An event is open for fan, pump." in output
    assert "--unit: fan, pump" in project.run_cli("acknowledge", "plant.csv", status=2)
    assert "'pump'" in project.run_cli("acknowledge", "plant.csv", "--unit", "pmup", status=2)
    (closed,) = bb.acknowledge("plant.csv", unit="pump", note="replaced")
    assert (closed["machine"], closed["acknowledgement"]["note"]) == ("pump", "replaced")
    conditions = {row["unit"]: row["condition"] for row in bb.status("plant.csv").machines}
    assert conditions == {"fan": "event", "pump": "alarm"}


@pytest.mark.skipif(os.name != "posix", reason="Windows reports a closed pipe otherwise")
def test_status_check_keeps_its_exit_status_in_a_closed_pipe(project, add_files):
    add_files("alarm alarm alarm")
    read_end, write_end = os.pipe()
    os.close(read_end)
    with open(write_end, "w") as closed_pipe:
        streams = {"stdout": closed_pipe, "stderr": subprocess.DEVNULL}
        assert project.start_process("status", "pump.csv", "--check", **streams).wait() == 3
