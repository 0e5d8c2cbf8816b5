"""Labels from a table of onsets."""

import numpy as np
import pytest
from support.recordings import (
    get_record_labels,
    index_dataset,
    make_dataset_entry,
    run_rms,
    save_signal,
    save_snapshots,
)

import bearingbench as bb
from bearingbench_plugins.datasets.onsets import Onsets


def test_snapshots_are_labelled_by_onset_rule_unless_file_is_given(project):
    def run_and_get_labels(**parameters):
        return run_rms(make_dataset_entry(window="record", **parameters)).scores.label.tolist()

    rng = np.random.default_rng(0)
    for number in range(1, 31):
        gain = 3 if number > 25 else 1
        save_signal(f"rig/b1/{number}.npy", gain * rng.normal(size=2000))
    assert run_and_get_labels() == ["healthy"] * 21 + ["unclear"] * 4 + ["faulty"] * 5
    project.write_file("user.csv", "unit,last_healthy,first_faulty\nb1,20,29")
    labels = run_and_get_labels(onsets="user.csv")
    assert labels == ["healthy"] * 20 + ["unclear"] * 8 + ["faulty"] * 2
    project.write_file("user.csv", "unit,last_healthy,first_faulty\nb7,20,29")
    with pytest.raises(bb.InputError, match="no row for any of b1"):
        run_and_get_labels(onsets="user.csv")


def test_onset_file_from_spreadsheet_overrides_only_its_units(tmp_path):
    text = "Onsets;;;\nDataset;Unit;Last healthy;First faulty\n;;;\nPRONOSTIA;bearing1_1;10,0;12"
    (tmp_path / "user.csv").write_text(text, "utf-16")
    onsets = Onsets("pronostia", tmp_path / "user.csv")
    labels = [onsets.get_label("Bearing1_1", number) for number in (10, 11, 12)]
    assert labels == ["healthy", "unclear", "faulty"]
    assert onsets.get_label("Bearing1_2", 690) == "healthy"


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("b1,300,310,", "last_healthy of b1 is 300, but it has 10 snapshots"),
        ("b1,8,11,", "first_faulty of b1 is 11, but it has 10 snapshots"),
        ("b1,0,9,", "line 2: last_healthy must be a snapshot number from 1, not '0'"),
        ("b1,8,8,", "line 2: first_faulty must be .* above last_healthy = 8, not '8'"),
        ("b1,8,9,4..2", "line 2: unclear '4..2' is not a list of ranges"),
        (",8,9,", "line 2: unit is blank"),
    ],
)
def test_invalid_onset_raises_error_with_cause(project, row, message):
    save_snapshots("rig/b1", [1] * 10)
    project.write_file("rig/onsets.csv", f"unit,last_healthy,first_faulty,unclear\n{row}")
    with pytest.raises(bb.InputError, match=message):
        index_dataset()


def test_unclear_column_relabels_segments_of_healthy_stage(project):
    save_snapshots("rig/b1", [1] * 10)
    project.write_file("rig/onsets.csv", "unit,last_healthy,first_faulty,unclear\nb1,8,10,2..3 6")
    dataset_index = index_dataset()
    assert "".join(label[0] for label in get_record_labels(dataset_index)) == "huuhhuhhuf"
    assert not dataset_index.labels_from_rule
