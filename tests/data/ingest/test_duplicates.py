"""Duplicate detection, which keeps the same samples from both sides of a split."""

import numpy as np
import pandas as pd
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from support.project import save_signals
from support.recordings import (
    get_assignments,
    index_dataset,
    make_dataset_entry,
    make_noise,
    run_rms,
    save_signal,
)

import bearingbench as bb


def test_run_rejects_one_recording_in_two_formats(project):
    save_signals(project.directory / "rig")
    original = project.directory / "rig/healthy/0.npy"
    soundfile.write(original.with_suffix(".wav"), np.load(original) / 5, 2000)
    with pytest.raises(bb.InputError, match=r"0\.npy and .*0\.wav look like one recording"):
        run_rms(make_dataset_entry())


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.integers(0, 15_000), st.integers(2000, 5000), st.integers(0, 99))
def test_index_excludes_trimmed_copy_at_any_offset(start, length, seed):
    signals = {name: make_noise(seed + k, 20_000) for k, name in enumerate("bcd")}
    signals["a"] = signals["c"][start : start + length]
    records = [
        bb.Record(signal=signal, name=name, label="healthy", sample_rate=2000)
        for name, signal in signals.items()
    ]
    dataset_index = index_dataset(records)
    assert dataset_index.excluded_records == {"a": "repeats a part of c"}
    assert dataset_index.table.group_names == ["b", "c", "d"]


def test_index_rejects_trimmed_copy_with_different_label():
    save_signal("rig/healthy/a.npy", make_noise(0)[777:])
    save_signal("rig/faulty/b.npy", make_noise(0))
    with pytest.raises(bb.InputError, match="hold the same samples, in part"):
        index_dataset()


@pytest.mark.parametrize("gain", [0.5, 1, 2, 4])
def test_index_keeps_distinct_coarsely_quantized_recordings(gain):
    signals = [np.rint(make_noise(seed, 100_000) * gain) for seed in range(30)]
    records = [bb.Record(signal=signal, label="healthy", sample_rate=2000) for signal in signals]
    assert index_dataset(records).excluded_records == {}


def test_grouped_split_keeps_named_bearings_whole_when_a_unit_is_blank(project):
    rows = ["path,label,unit"]
    for k in range(13):
        save_signal(f"rig/{k}.npy", make_noise(k))
        rows.append(f"{k}.npy,healthy,{f'b{k // 3}' if k < 12 else ''}")
    project.write_file("rig/manifest.csv", "\n".join(rows))
    dataset_index = index_dataset()
    assert dataset_index.table.group_names == ["b0", "b1", "b2", "b3", "12.npy"]
    assert "No bearing is named for 12.npy" in " ".join(dataset_index.notes)
    bearing = np.array([parsed.record.unit for parsed in dataset_index.parsed_records])[
        dataset_index.table.record
    ]
    for assignment in get_assignments("grouped", dataset_index):
        role_counts = pd.Series(assignment.roles).groupby(bearing[assignment.rows]).nunique()
        assert (role_counts == 1).all()
