"""Histories of release 0.2.0, as that release wrote them, and histories that lost their state."""

import json
import shutil
from pathlib import Path

import pytest
from support import machine
from support.project import ROOT

import bearingbench as bb

STORED = ROOT / "tests/stored/model-1"
FILES = [f"recordings/{index}.npy" for index in range(8)]
HISTORY = "histories/mahalanobis.csv"  # three ok and two alarms, under `ewma`


@pytest.fixture(autouse=True)
def copy_released_files(tmp_path):
    for directory in ("histories", "recordings"):
        shutil.copytree(STORED / directory, tmp_path / directory)


def score_files(files=FILES, **options):
    return bb.score(STORED / "models/mahalanobis.model", files, history=HISTORY, **options)


def assert_continues_as_released(result):
    expected = json.loads((STORED / "expected.json").read_text())["histories"]["mahalanobis"]
    assert result.windows.score.tolist() == pytest.approx(expected["score"], rel=1e-5)
    assert result.files.event.tolist() == expected["event"] == [1, 1, 1]


def test_released_history_keeps_every_cell_and_continues():
    header, *rows = machine.read_csv_rows(HISTORY)
    user_header = ["time", "note", "note"]
    before = [header + user_header, *(row + ["08:00", "a", "b"] for row in rows)]  # noqa: RUF005
    machine.write_csv_rows(before, HISTORY)
    assert_continues_as_released(score_files())
    after = machine.read_csv_rows(HISTORY)
    assert [row[: len(before[0])] for row in after[:6]] == before
    assert machine.read_column("time", HISTORY) == ["08:00"] * 5 + [""] * 3
    assert all(machine.read_column("bb_time", HISTORY)[5:])
    (event,) = bb.status(HISTORY).machines[0]["events"]
    assert (event["first_alarm"]["file"], event["confirmation"]["file"]) == (FILES[3], FILES[5])


def test_released_history_continues_after_excel_notes_and_a_retyped_verdict():
    header, *rows = machine.read_csv_rows(HISTORY)
    rows[4][header.index("verdict")] = "ok"
    score_index = header.index("score")
    for row in rows:
        row[score_index] = row[score_index].replace(".", ",")
    edited = [header, *rows[:4], ["gefettet, Müller"], rows[4], [""] * len(header)]
    machine.write_csv_rows(edited, HISTORY, "cp1252", delimiter=";")
    assert_continues_as_released(score_files())
    assert machine.read_column("file", HISTORY)[4] == "gefettet, Müller"
    assert machine.read_column("edits", HISTORY)[5] == "verdict: ok"


def test_released_history_continues_from_the_memory_of_an_interrupted_call():
    Path(f"{HISTORY}.memory").rename(f"{HISTORY}.memory-next")
    assert_continues_as_released(score_files())


def test_status_reads_a_released_history_without_changing_a_file():
    before = {path: path.read_bytes() for path in Path("histories").iterdir()}
    (row,) = bb.status(HISTORY).machines
    assert (row["condition"], row["first_alarm"]["file"]) == ("alarm", FILES[3])
    assert {path: path.read_bytes() for path in Path("histories").iterdir()} == before
    assert bb.acknowledge(HISTORY) == []
    assert_continues_as_released(score_files())


@pytest.mark.parametrize(("last_model", "expected_status"), [(None, 3), ("m00000000", 0)])
def test_event_of_a_released_history_is_open_unless_a_new_model_followed(
    last_model, expected_status
):
    header, *rows = machine.read_csv_rows(HISTORY)
    healthy = list(rows[0])
    healthy[header.index("model")] = last_model or healthy[header.index("model")]
    machine.write_csv_rows([header, *rows, rows[-1], healthy], HISTORY)
    result = bb.status(HISTORY)
    assert (result.status, len(result.machines[0]["events"])) == (expected_status, 1)


def test_released_history_belongs_to_the_only_unit_of_the_manifest(project):
    manifest = project.write_file(
        "list.csv", "\n".join(["path,unit", *(f"{f},pump" for f in FILES)])
    )
    assert_continues_as_released(score_files(manifest))
    assert [row["machine"] for row in bb.status(HISTORY).machines] == ["pump"]


def test_released_history_belongs_to_none_of_several_units(project):
    manifest = project.write_file("list.csv", f"path,unit\n{FILES[5]},pump\n{FILES[6]},fan")
    assert score_files(manifest).files.event.tolist() == [0, 0]
    assert {row["machine"] for row in bb.status(HISTORY).machines} == {"pump", "fan"}


def test_missing_memory_is_refused_and_nothing_is_changed():
    Path(f"{HISTORY}.memory").rename("memory")
    before = Path(HISTORY).read_bytes()
    with pytest.raises(bb.InputError, match=r"mahalanobis\.csv\.memory is missing"):
        score_files()
    assert Path(HISTORY).read_bytes() == before
    Path("memory").rename(f"{HISTORY}.memory")
    assert_continues_as_released(score_files())
    Path(f"{HISTORY}.sqlite").unlink()
    with pytest.raises(bb.InputError, match=r"mahalanobis\.csv\.sqlite is missing"):
        score_files()


def test_history_without_its_state_is_imported_for_a_stateless_model(project, model):
    machine.write_recordings("alarm ok alarm ok alarm")
    lines = [f"{number}.npy,{'fan' if number % 2 else 'pump'}" for number in range(5)]
    project.write_file("inbox/manifest.csv", "\n".join(["path,unit", *lines]))
    bb.score(model, "inbox", history="history.csv")
    expected = bb.status("history.csv").machines
    header, *rows = machine.read_csv_rows()
    machine.write_csv_rows([header, *reversed(rows)])
    Path("history.csv.sqlite").unlink()
    assert bb.score(model, "inbox", history="history.csv").skipped == 5
    assert machine.read_csv_rows() == [header, *reversed(rows)]
    machines = bb.status("history.csv").machines
    assert [row["events"] for row in machines] == [row["events"] for row in expected]
