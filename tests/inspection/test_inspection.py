"""`inspect` summarizes what a run would read, and writes an editable onsets table."""

import json
import shutil

import numpy as np
from support.recordings import (
    get_record_labels,
    index_dataset,
    make_noise,
    save_signal,
    save_snapshots,
    save_table,
)


def inspect_as_json(project, *arguments):
    return json.loads(project.run_cli("inspect", *arguments, "--sample-rate", 2000, "--json"))


def test_inspect_writes_onsets_table_that_reproduces_rule_labels(project):
    gains = np.repeat([1, 0, 1, 4, 1, 3], [3, 1, 10, 5, 15, 6])
    save_snapshots("rig/=pump $x^$", gains)
    summary = inspect_as_json(project, "rig")
    rule_labels = [record["label"] for record in summary["records"]]
    assert rule_labels == get_record_labels(index_dataset())
    assert list(summary["left_out"]) == ["=pump $x^$/4.npy"]
    output_directory = project.directory / "runs/rig-inspected"
    assert (output_directory / "levels.png").read_bytes().startswith(b"\x89PNG")
    row = (output_directory / "onsets.csv").read_text().splitlines()[1]
    assert row.startswith("'=pump")
    assert row.split(",")[2] == "35"

    shutil.copy(output_directory / "onsets.csv", "rig")
    dataset_index = index_dataset()
    assert (get_record_labels(dataset_index), dataset_index.labels_from_rule) == (
        rule_labels,
        False,
    )


def test_inspect_never_overwrites_existing_files(project):
    save_snapshots("rig/b1", [1] * 10)
    onsets = "unit,last_healthy,first_faulty\nb1,6,9\n"
    project.write_file("rig/onsets.csv", onsets)
    project.write_file("rig/levels.png", "user image")
    for _ in range(2):
        output = project.run_cli("inspect", "rig", "--sample-rate", 2000, "--out", "rig")
        assert output.splitlines()[4].split() == "b1 6 2 2 2000 b1/1.npy b1/10.npy".split()
    files = {path.name: path for path in (project.directory / "rig").glob("*.*")}
    assert sorted(files) == ["levels.2.png", "levels.png", "onsets.2.csv", "onsets.csv"]
    assert (files["onsets.csv"].read_text(), files["levels.png"].read_text()) == (
        onsets,
        "user image",
    )


def test_inspect_applies_run_options_to_zipped_labelled_set(project):
    for k, label in enumerate(["OK", "OK", "NG"]):
        save_table(
            f"rig/{label}/{k}.csv",
            a=make_noise(k),
            b=make_noise(k + 9),
            temperature=make_noise(k + 5),
        )
    shutil.make_archive("zipped", "zip", "rig")
    summary = inspect_as_json(
        project, "zipped.zip", "--channels", "b", "--window", "4rev", "--rpm", 480
    )
    assert (summary["channels"], summary["window_seconds"]) == ("b", 0.5)
    assert [(record["label"], record["windows"]) for record in summary["records"]] == [
        ("faulty", 4),
        ("healthy", 4),
        ("healthy", 4),
    ]
    assert "temperature" in " ".join(summary["notes"])
    assert len(summary["files"]) == 1


def test_inspect_reads_manifest_as_dataset_and_notes_mixed_rates(project):
    for k in range(2):
        save_signal(f"rig/{k}.npy", make_noise(k))
    project.write_file("rig/manifest.csv", "path,label,fs\n0.npy,healthy,2000\n1.npy,faulty,4000")
    assert "resampling to 2000 Hz" in project.run_cli("inspect", "rig/manifest.csv")


def test_inspect_file_reports_units_defects_pauses_and_left_out_columns(project):
    seconds = np.arange(4000) / 2000 + 60 * (np.arange(4000) >= 3000)
    save_table("a.csv", **{"time [s]": seconds, "x [g]": np.clip(make_noise(0), -1, 1)})
    summary = json.loads(project.run_cli("inspect", "a.csv", "--json"))
    assert [(channel["unit"], channel["flaw"]) for channel in summary["channels"]] == [
        ("g", "clipped")
    ]
    output = project.run_cli("inspect", "a.csv")
    assert "Left out: time [s]" in output
    assert "first after sample 3000" in output
    assert "is for a directory" in project.run_cli("inspect", "a.csv", "--rpm", 60, status=2)


def test_inspect_file_applies_sample_rate_and_channels(project):
    save_table("a.csv", a=make_noise(0), b=make_noise(1), temperature=make_noise(2))
    summary = inspect_as_json(project, "a.csv", "--channels", "1,temperature")
    assert (summary["sample_rate"], summary["left_out"]) == (2000, {})
    assert [channel["name"] for channel in summary["channels"]] == ["b", "temperature"]
    assert "must be above 0" in project.run_cli("inspect", "a.csv", "--sample-rate", 0, status=2)


def test_inspect_file_prefers_stated_rate_to_given_rate(project):
    save_table("a.csv", **{"time [s]": np.arange(4000) / 2000, "x": make_noise(0)})
    output = project.run_cli("inspect", "a.csv", "--sample-rate", 8000)
    assert "a.csv: 2000 Hz (the stated 2000 Hz is used, not the given 8000 Hz)" in output
