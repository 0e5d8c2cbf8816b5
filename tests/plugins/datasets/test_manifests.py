"""Manifests, in the formats that users type and save."""

from datetime import datetime

import openpyxl
import pytest

import bearingbench as bb
from bearingbench.registry.registry import Registry
from bearingbench_plugins.datasets.manifest import iterate_manifest_records
from bearingbench_plugins.datasets.recordings import Recordings

MANIFEST = (
    "path,label,unit,time,rpm\nrig/é 1.npy,healthy,b,0.5,1797.5\nrig/2.npy,faulty,b,60.5,1800\n"
)


def make_manifest(first_time, second_time):
    return MANIFEST.replace(",0.5,", f",{first_time},").replace(",60.5,", f",{second_time},")


@pytest.mark.parametrize(
    "content",
    [
        MANIFEST.encode("utf-8-sig"),
        MANIFEST.encode("utf-16"),
        MANIFEST.replace("\n", "\r\n").encode("cp1252"),
        MANIFEST.replace(",", ";").replace(".5", ",5").encode(),
        MANIFEST.replace(",", "\t").replace("/", "\\").encode(),
        MANIFEST.replace("path,label", " Path , LABEL").replace("healthy", "Normal").encode(),
        MANIFEST.replace("healthy", "0").replace("faulty,b", "1,B").encode(),
        MANIFEST.replace("é", "e\N{COMBINING ACUTE ACCENT}").encode(),
        MANIFEST.replace("faulty,b", "faulty.,b.").encode(),
        MANIFEST.replace("faulty,b", "faulty,\N{FULLWIDTH LATIN SMALL LETTER B}").encode(),
        MANIFEST.replace("rpm\n", "rpm\n,,,[s],[1/min]\n").encode(),
        f"My rig,,,,\n\n{MANIFEST},,,,\n\n".encode(),
        make_manifest("2024-01-31 23:59:30", "2024-02-01T00:00:30").encode(),
        make_manifest("31.01.2024 23:59", "1.2.2024 0:00").encode(),
        make_manifest("31/01/2024 23:59", "01/02/2024 00:00").encode(),
        make_manifest("1/31/24 11:59 PM", "2/1/24 12:00 AM").encode(),
        make_manifest("4 Jan 2024 23:59", "5 January 2024").encode(),
        make_manifest('"Jan 4, 2024 23:59"', "05-Jan-24").encode(),
        make_manifest("2024-01-05 00:59+01:00", "2024-01-05T00:00:00Z").encode(),
    ],
)
def test_manifest_gives_same_records_in_every_format(project, content):
    files = [project.write_file(name, "") for name in ("rig/é 1.npy", "rig/2.npy")]
    (project.directory / "manifest.csv").write_bytes(content)
    first, second = iterate_manifest_records(project.directory / "manifest.csv")
    assert first.files + second.files == list(map(str, files))
    assert (first.label, second.label, first.unit, second.unit) == ("healthy", "faulty", "b", "b")
    assert (second.time - first.time, first.shaft_hz) == (60, 1797.5 / 60)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            MANIFEST.replace("healthy", "helthy"),
            "line 2: unknown label 'helthy'. Did you mean 'healthy'",
        ),
        (MANIFEST.replace("2.npy", "3.npy"), "line 3: no file 'rig/3.npy'"),
        (MANIFEST.replace("1800", "1.800"), "decimal or a thousands separator"),
        (MANIFEST.replace("1800", "fast"), "rpm 'fast' is not a number"),
        (MANIFEST.replace("label", "lable"), "Did you mean 'label'"),
        (MANIFEST.replace("path", "where"), "no header row names"),
        (make_manifest("01/02/2024", "02/02/2024"), "could start with day or month"),
        (make_manifest("22/02/2024", "02/23/2024"), "could start with day or month"),
        (make_manifest("24-01-30", "24-01-31"), "is not in a format such as 2024-01-31"),
        (make_manifest("2024-01-31", "45000"), "line 3: time '45000' is not a date"),
        (MANIFEST.replace("faulty,b", "faulty,"), "line 3: it has no unit"),
        (MANIFEST + "rig/2.npy,healthy,b,60.5,1800", "another label: 'faulty', not 'healthy'"),
        ("path\nrig/2.npy", "needs a label, or a unit and a time"),
    ],
)
def test_invalid_manifest_raises_error_with_cause(project, content, message):
    for name in ("rig/é 1.npy", "rig/2.npy"):
        project.write_file(name, "")
    with pytest.raises(bb.InputError, match=message):
        list(iterate_manifest_records(project.write_file("manifest.csv", content)))


def test_workbook_manifest_gives_dates_in_seconds(project):
    workbook = openpyxl.Workbook()
    workbook.active.append(["About this rig"])
    sheet = workbook.create_sheet("Files")
    sheet.append(["File", "Label", "Bearing", "Time", "RPM"])
    for index in range(2):
        project.write_file(f"rig/{index}.npy", "")
        sheet.append([f"{index}.npy", index, 7, datetime(2024, 2, 1 + index, 0, index), 120.125])
    sheet.merge_cells("C2:C3")
    workbook.save("rig/Manifest.xlsx")
    dataset = Recordings(project.directory / "rig", Registry().readers)
    first, second = dataset.records()
    assert (first.label, second.label, second.unit) == ("healthy", "faulty", "7")
    assert (second.time - first.time, first.shaft_hz) == (86_460, 120.125 / 60)
    assert dataset.time_in_seconds
    project.write_file("rig/manifest.csv", "path,unit,time\n0.npy,b,1\n1.npy,b,2")
    dataset.records()
    assert not dataset.time_in_seconds
    assert "manifest.csv is read, and Manifest.xlsx is not." in dataset.notes


def test_manifest_with_spreadsheet_error_cell_raises_error(project):
    project.write_file("1.npy", "")
    workbook = openpyxl.Workbook()
    workbook.active.append(["path", "label", "condition"])
    workbook.active.append(["1.npy", "healthy", "#REF!"])
    workbook.save("manifest.xlsx")
    with pytest.raises(bb.InputError, match="line 2: condition is the spreadsheet error #REF!"):
        list(iterate_manifest_records(project.directory / "manifest.xlsx"))


@pytest.mark.parametrize(("times", "has_note"), [((45299.35, 45300.35), True), ((1, 45300), False)])
def test_manifest_with_serial_dates_adds_note(project, times, has_note):
    for name in ("rig/é 1.npy", "rig/2.npy"):
        project.write_file(name, "")
    dataset = Recordings(project.write_file("manifest.csv", make_manifest(*times)), bb.Readers([]))
    assert tuple(record.time for record in dataset.records()) == times
    assert any("format the column as dates" in note for note in dataset.notes) == has_note
