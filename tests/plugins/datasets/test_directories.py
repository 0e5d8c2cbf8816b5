"""A user's directory: its layout, the order of its files, and a .zip of it."""

import os
import zipfile

import pytest
from support.project import save_signals
from support.recordings import (
    get_record_labels,
    index_dataset,
    make_noise,
    save_signal,
    save_snapshots,
)

import bearingbench as bb
from bearingbench.registry.registry import Registry
from bearingbench_plugins.datasets.recordings import Recordings


@pytest.fixture(scope="module")
def readers():
    return Registry().readers


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ("30-01-24 31-01-24 01-02-24", "dates"),
        ("30012024 31012024 01022024", "dates"),
        ("30.01.2024 31.01.2024 01.02.2024", "dates"),
        ("12-31-2023 01-01-2024", "dates"),
        ("31.01.2024 01.02.2024 final", "dates"),
        ("2024-01-20_11-00AM 2024-01-20_01-00PM", "AM and PM"),
        ("2024-Jan-31 2024-Feb-01", "months in words"),
        ("t_0.25h t_0.5h t_1h", "decimal numbers"),
        ("235950 000010", "times of day"),
        ("a_23-59-50 a_00-00-10 a_00-00-30", "times of day"),
        ("1231_2300 0101_0100", "dates that have no year"),
        ("3001 3101 0102", "dates that have no year"),
        ("23-59-50_2024-01-31 00-00-10_2024-02-01", "dates"),
        ("10-10-10_31-01-2024 10-10-10_01-02-2024", "dates"),
        ("0_baseline 31Dec2023 08Jan2024", "months in words"),
        ("08Jan2024 05Jan2025", "months in words"),
        ("080000 120000 170000", None),
        ("0130_2300 0131_2300 0201_0100", None),
        ("0001 0002 0060 0101 2359", None),
        ("2024-01-31_000010 2024-01-31_235950", None),
        ("240131_000010 240131_235950 240201_000010", None),
        ("24-01-30 24-01-31 24-02-01", None),
        ("240130_2350 240131_0000 240201_0000", None),
        ("2024.1.5 2024.1.12", None),
        ("30.01.2024 31.01.2024", None),
        ("run_9_1.5Nm run_10_1.25Nm", None),
        ("000009 000010 010101", None),
    ],
)
def test_snapshots_are_in_time_order_or_raise_error(project, readers, names, cause):
    files = [project.write_file(f"rig/b1/{name}.csv", "") for name in names.split()]
    dataset = Recordings(project.directory / "rig", readers)
    if cause:
        with pytest.raises(bb.InputError, match=f"b1: names with {cause}.*manifest"):
            dataset.records()
    else:
        assert [record.files[0] for record in dataset.records()] == list(map(str, files))
        assert f"from b1/{files[0].name} to b1/{files[-1].name}" in " ".join(dataset.notes)


def test_run_of_directory_uses_default_benchmark(project):
    directory = project.directory / "my rig"
    save_signals(directory, samples=40_000)
    (directory / "healthy").rename(directory / "Normal")
    project.write_file("my rig/Normal/README.txt", "Recorded on Monday.")
    project.write_file("my rig/Normal/._0.npy", "left by macOS")
    output = project.run_cli("run", "my rig", "--sample-rate", "20000", "--no-report", "--debug")
    assert "envelope-peaks is skipped" in output
    ranking = bb.load(project.directory / "runs/my-rig").board("recordings", "forward")
    assert ranking["balanced-accuracy"].max() > 0.98
    assert ranking.detector.nunique() == 11


def get_labels_by_name(dataset_index):
    names = [parsed.record.name for parsed in dataset_index.parsed_records]
    return dict(zip(names, get_record_labels(dataset_index), strict=True))


def test_ok_and_ng_directories_are_labels_and_top_level_files_are_noted():
    for seed, name in enumerate(["OK/a.npy", "NG/b.npy", "extra.npy"]):
        save_signal(f"rig/{name}", make_noise(seed))
    dataset_index = index_dataset()
    assert get_labels_by_name(dataset_index) == {"OK/a.npy": "healthy", "NG/b.npy": "faulty"}
    notes = " ".join(dataset_index.notes)
    assert "outside the subdirectories: 1 file(s), such as extra.npy" in notes


def test_directory_with_run_json_is_skipped_only_if_it_is_a_stored_run(project):
    for seed, unit in enumerate(["b1", "b2", "results"]):
        save_snapshots(f"rig/{unit}", [1] * 5, seed=seed)
    project.write_file("rig/b2/run.json", '{"operator": "night shift"}')
    project.write_file("rig/results/run.json", '{\n "bearingbench_version": "0.1.0"}')
    assert index_dataset().table.group_names == ["b1", "b2"]


@pytest.mark.parametrize("member_prefix", ["", "my rig/"])
def test_zip_equals_its_directory_before_and_after_a_change(tmp_path, member_prefix):
    directory = tmp_path / "rig"
    save_signals(directory)
    for _ in range(2):
        with zipfile.ZipFile("rig.zip", "w") as archive:
            archive.writestr("__MACOSX/._rig", "left by macOS")
            for file in directory.rglob("*.npy"):
                archive.write(file, member_prefix + file.relative_to(directory).as_posix())
        actual, expected = index_dataset("rig.zip"), index_dataset("rig")
        assert get_labels_by_name(actual) == get_labels_by_name(expected)
        assert (actual.record_signatures == expected.record_signatures).all()
        save_signal("rig/healthy/0.npy", make_noise(7))
    assert len(list((tmp_path / "cache").rglob("0.npy"))) == 2  # the first version is deleted
    os.truncate("rig.zip", 5000)
    with pytest.raises(bb.InputError, match=r"rig\.zip: it cannot be unpacked"):
        index_dataset("rig.zip")
