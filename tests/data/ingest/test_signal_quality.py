"""The signal quality check: dead, stopped, railed, clipped and non-waveform records."""

import os

import numpy as np
import pandas as pd
import pytest
from support.project import save_signals
from support.recordings import (
    get_assignments,
    get_record_labels,
    index_dataset,
    make_dataset_entry,
    make_noise,
    run_rms,
    save_signal,
    save_table,
)

import bearingbench as bb
from bearingbench.data.ingest.signal_quality import check_signal
from bearingbench.protocol import EVALUATION


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (np.r_[np.ones(500), np.nan], "sample 501 of channel 1 is NaN"),
        (make_noise(9, 50), "50 samples are shorter than a window of 200"),
        (make_noise(9, (2, 500)), "has the channels"),
        (np.ones((300, 500)), "300 channels; 1 to 256"),
        (None, "the file is empty"),
    ],
)
def test_run_names_invalid_recording_and_cause(project, content, cause):
    save_signals(project.directory / "rig")
    path = project.directory / "rig/faulty/bad.npy"
    if content is None:
        path.touch()
    else:
        np.save(path, content)
    message = project.run_benchmark("--sample-rate", "2000", benchmark="rig", status=2)
    assert "bad.npy" in message
    assert cause in message


SINE = np.sin(np.arange(4000) * np.pi / 10)


@pytest.mark.parametrize(
    ("signal", "kind"),
    [
        (np.zeros(4000), "dead"),
        (np.full(4000, 5.0), "railed"),
        (np.minimum(make_noise(0) + 7, 5), "railed"),
        (make_noise(0) / 50, "stopped"),
        (np.clip(make_noise(0), -2, 2), "clipped"),
        (np.rint(np.clip(make_noise(0), -9, 2) * 60) / 60, "clipped"),
        (np.arange(4000.0), "not a waveform"),
        (abs(np.fft.rfft(make_noise(0))), "not a waveform"),
        (make_noise(0), None),
        (make_noise(0) + 1000, None),
        (make_noise(0) ** 3, None),
        (np.rint(make_noise(0)), None),
        (np.rint(make_noise(0) * 300 + 2048), None),
        (make_noise(0) + np.linspace(0, 100, 4000), None),
        (SINE, None),
        (np.rint(np.sin(np.arange(4000) * 0.1234) * 100.45), None),
    ],
)
def test_check_signal_classifies_defects_and_passes_intact_signals(signal, kind):
    defect = check_signal(signal[None].astype(np.float32), ["x"], baseline_rms=[1.0])
    assert (defect and defect.kind) == kind


@pytest.mark.parametrize("header", ["x,y", "left,right", None])
@pytest.mark.parametrize("gain", [0, 0.001])
def test_index_excludes_record_with_dead_channel(header, gain):
    os.makedirs("rig/healthy")
    for k in range(4):
        values = make_noise(k, (4000, 2)) * [1, 1 if k else gain]
        np.savetxt(f"rig/healthy/{k}.csv", values, delimiter=",", header=header or "", comments="")
    dataset_index = index_dataset()
    assert list(dataset_index.excluded_records) == ["healthy/0.csv"]
    assert "is dead" in dataset_index.excluded_records["healthy/0.csv"]


def test_run_gives_same_scores_when_excluded_records_are_added():
    for k in range(1, 5):
        save_table(
            f"rig/{'healthy' if k < 4 else 'faulty'}/{k}.csv", a=make_noise(k), b=make_noise(k + 9)
        )
    settings = {"preprocessors": [[{"use": "resample", "rate": 1000}], []]}
    expected = run_rms(make_dataset_entry(), **settings).scores
    save_table("rig/faulty/0.csv", a=make_noise(0), b=np.zeros(4000))
    save_table("rig/healthy/2 stopped.csv", a=make_noise(5) / 100, b=make_noise(6) / 100)
    run = run_rms(make_dataset_entry(), **settings)
    pd.testing.assert_frame_equal(run.scores, expected)
    assert "faulty/0.csv (the channel b is dead" in run.markdown
    assert "healthy/2 stopped.csv (its level is under a tenth" in run.markdown


def test_index_keeps_slow_condition_and_excludes_zero_speed(project):
    rows = ["path,label,rpm"]
    for k, (rpm, gain) in enumerate([(3000, 1), (3000, 1), (300, 0.02), (300, 0.02), (0, 0.01)]):
        save_signal(f"rig/{k}.npy", make_noise(k) * gain)
        rows.append(f"{k}.npy,healthy,{rpm}")
    project.write_file("rig/manifest.csv", "\n".join(rows))
    assert list(index_dataset().excluded_records) == ["4.npy"]


def test_splits_evaluate_clipped_records_and_never_train_on_them():
    for k in range(6):
        save_signal(f"rig/healthy/{k}.npy", np.clip(make_noise(k) * (1 if k else 4), -5, 5))
        save_signal(f"rig/faulty/{k}.npy", np.clip(make_noise(k + 9) * (1 if k else 4), -5, 5))
    dataset_index = index_dataset()
    assert [get_record_labels(dataset_index)[k] for k in (0, 6)] == ["faulty", "unclear"]
    assert "still evaluated as faulty: faulty/0.npy" in " ".join(dataset_index.notes)
    assert "so unclear: healthy/0.npy" in " ".join(dataset_index.notes)
    for name in ("forward", "grouped", "shuffled", "half-faults"):
        for assignment in get_assignments(name, dataset_index):
            is_clipped = np.isin(dataset_index.table.record[assignment.rows], [0, 6])
            assert (assignment.roles[is_clipped] == EVALUATION).all()


@pytest.mark.parametrize("signal", [np.zeros(4000), np.clip(make_noise(0), -1, 1)])
def test_index_rejects_dataset_without_usable_healthy_record(signal):
    save_signal("rig/healthy/a.npy", signal)
    save_signal("rig/faulty/b.npy", make_noise(1))
    with pytest.raises(bb.InputError, match=r"no healthy recording passes .* healthy/a\.npy"):
        index_dataset()
