"""The history's CSV, after people have annotated, sorted and saved it."""

import re
import shutil
from pathlib import Path

import pytest
from support import machine

import bearingbench as bb

NOTE = 'größer; "loud", then\nquiet'


@pytest.fixture
def score_inbox(model):
    """Scores `inbox` into a history that already has two alarms."""

    def score_files():
        return bb.score(model, "inbox", history="history.csv")

    machine.write_recordings("alarm alarm")
    score_files()
    machine.write_recordings("alarm", start=2)
    return score_files


def convert_like_excel(cell):
    """Round numbers, and write them and dates as a German spreadsheet does."""
    if re.fullmatch(r"-?\d+\.\d+", cell):
        return f"{float(cell):.9g}".replace(".", ",")
    return re.sub(r"^(\d{4})-(\d\d)-(\d\d) (\d\d:\d\d):\d\d$", r"\3.\2.\1 \4", cell)


@pytest.mark.parametrize(
    ("encoding", "delimiter"), [("utf-8-sig", ","), ("cp1252", ";"), ("utf-16", "\t")]
)
def test_history_saved_by_excel_is_read_and_keeps_the_users_cells(score_inbox, encoding, delimiter):
    header, *rows = original = machine.read_csv_rows()
    first, second = ([convert_like_excel(cell) for cell in row] for row in rows)
    edited = [["note", *header], ["=1+1", *second], [NOTE, *first]]
    machine.write_csv_rows(edited, encoding=encoding, delimiter=delimiter)
    assert score_inbox().files.event.tolist() == [1]
    rows = machine.read_csv_rows()
    assert [row[0] for row in rows] == ["note", "=1+1", NOTE, ""]
    assert [row[1:] for row in rows[:3]] == [original[0], original[2], original[1]]
    assert Path("history.csv").read_bytes().startswith("\ufeff".encode())


def test_user_columns_with_the_same_name_or_none_are_kept(score_inbox):
    header, first, second = machine.read_csv_rows()
    user_header = ["note", "note", "", "", "verdict"]
    machine.write_csv_rows([header + user_header, first + list("abcde"), second + list("fghijk")])
    score_inbox()
    user_cells = [row[len(header) :] for row in machine.read_csv_rows()]
    assert user_cells == [[*user_header, ""], [*"abcde", ""], list("fghijk"), [""] * 6]


def test_notes_blank_rows_and_retyped_cells_change_no_verdict(score_inbox):
    header, first, second = machine.read_csv_rows()
    second[header.index("verdict")] = "ok"
    second[header.index("reason")] = "just the fan"
    blank = [""] * len(header)
    machine.write_csv_rows([["Pump 7"], header, first, ["greased today"], second, blank])
    assert score_inbox().files.event.tolist() == [1]
    files = [Path(cell).name for cell in machine.read_column("file")]
    assert files == ["Pump 7", "0.npy", "greased today", "1.npy", "", "2.npy"]
    assert machine.read_column("verdict") == ["", "alarm", "", "alarm", "", "alarm"]
    assert machine.read_column("edits")[3] == "verdict: ok | reason: just the fan"


@pytest.mark.parametrize("column", ["row_id", "content", "file", "verdict"])
def test_deleted_column_is_restored(score_inbox, column):
    header, first, second = original = machine.read_csv_rows()
    index = header.index(column)
    machine.write_csv_rows([row[:index] + row[index + 1 :] for row in (header, second, first)])
    assert score_inbox().files.event.tolist() == [1]
    assert machine.read_column(column)[:2] == [original[2][index], original[1][index]]
    assert len(machine.read_csv_rows()) == 4


def test_rows_return_after_an_old_copy_is_saved_or_the_file_is_deleted(score_inbox):
    shutil.copy("history.csv", "open-in-excel.csv")
    score_inbox()
    expected = machine.read_csv_rows()
    Path("open-in-excel.csv").replace("history.csv")
    assert not score_inbox().rows and machine.read_csv_rows() == expected
    Path("history.csv").unlink()
    assert bb.status("history.csv").status == 3
    assert not score_inbox().rows and machine.read_csv_rows() == expected


def test_note_stays_with_a_file_that_is_scored_again(score_inbox):
    content = Path("inbox/2.npy").read_bytes()
    Path("inbox/2.npy").write_bytes(content[:999])
    score_inbox()
    header, *rows = machine.read_csv_rows()
    machine.write_csv_rows([[*header, "note"], [*rows[2], "called IT"], *rows[:2]])
    Path("inbox/2.npy").write_bytes(content)
    score_inbox()
    assert machine.read_csv_rows()[0] == [*header, "note"]
    assert machine.read_column("verdict") == ["alarm"] * 3
    assert machine.read_column("note") == ["called IT", "", ""]


def test_state_restored_from_a_backup_overwrites_no_row(score_inbox):
    shutil.copy("history.csv.sqlite", "backup")
    score_inbox()
    Path("backup").replace("history.csv.sqlite")
    Path("inbox/2.npy").unlink()
    machine.write_recordings("ok", start=3)
    score_inbox()
    assert machine.read_column("verdict") == ["alarm", "alarm", "alarm", "ok"]
