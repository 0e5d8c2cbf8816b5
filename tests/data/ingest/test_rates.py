"""The precedence of sample rates, and datasets with mixed rates."""

import os
import shutil

import numpy as np
import pytest
import scipy.io
from support.project import save_signals
from support.recordings import index_dataset, make_dataset_entry, make_noise, run_rms, save_table

import bearingbench as bb


def test_run_rejects_mixed_rates_unless_resampled(project, unpack_real_data):
    shutil.copytree(unpack_real_data("quirks") / "cwru", project.directory / "rig")
    rows = "97.mat,healthy,48000,DE\n105.mat,faulty,12000,DE\n174.mat,faulty,48000,DE"
    project.write_file("rig/manifest.csv", f"path,label,sample_rate,channel\n{rows}")
    with pytest.raises(bb.InputError, match=r"105\.mat \[DE\] is at 12000 Hz and .* at 48000 Hz"):
        run_rms(make_dataset_entry())
    preprocessors = [[{"use": "resample", "rate": 12_000}], []]
    run = run_rms(make_dataset_entry(), ["forward", "grouped"], preprocessors=preprocessors)
    assert run.scores.groupby("record").size().tolist() == [101, 13, 50]
    assert run.leaderboard.preprocessor.tolist() == ["resample"]
    assert "three healthy recordings, and this set has 1" in run.markdown
    project.write_file("rig/manifest.csv", "path,label\n97.mat,healthy")
    assert "97.mat: the file states no sample rate" in project.run_benchmark(
        benchmark="rig", status=2
    )


def test_run_treats_rates_that_differ_by_rounding_as_equal(project):
    save_signals(project.directory / "rig", healthy=1, faulty=1, samples=70_000)
    rows = "healthy/0.npy,healthy,65535.95\nfaulty/0.npy,faulty,65536"
    project.write_file("rig/manifest.csv", f"path,label,sample_rate\n{rows}")
    assert run_rms(make_dataset_entry()).info["datasets"]["recordings"]["sample_rates"] == [65_536]


@pytest.mark.parametrize(
    ("file_rate", "is_inferred", "given_rate", "expected_rate", "note"),
    [
        (216.0, True, 4000, 4000, "the given 4000 Hz is used, not the inferred rate"),
        (24.9, True, 4000, 4000, "the given 4000 Hz is used"),
        (2000.0, True, None, 2000, "the rate is inferred"),
        (2000.0, False, 4000, 2000, "the stated 2000 Hz is used, not the given 4000 Hz"),
        (24.9, True, None, None, "states no sample rate"),
    ],
)
def test_index_prefers_stated_rate_then_given_rate_then_inferred_rate(
    file_rate, is_inferred, given_rate, expected_rate, note
):
    recording = bb.Recording({"x": make_noise(0)}, file_rate, rate_inferred=is_inferred)
    records = [bb.Record(signal=lambda: recording, label="healthy", sample_rate=given_rate)]
    if expected_rate is None:
        with pytest.raises(bb.InputError, match=note):
            index_dataset(records)
    else:
        dataset_index = index_dataset(records)
        assert dataset_index.parsed_records[0].sample_rate == expected_rate
        assert note in " ".join(dataset_index.notes)


def test_index_prefers_given_rate_to_fs_variable_and_unitless_time_column():
    os.makedirs("rig/healthy")
    scipy.io.savemat("rig/healthy/a.mat", {"signal": make_noise(0, 8000), "fs": 24.9})
    assert index_dataset(sample_rate=51_200).parsed_records[0].sample_rate == 51_200
    save_table("ms/healthy/a.csv", time=np.arange(30_000) / 216, x=make_noise(0, 30_000))
    dataset_index = index_dataset("ms", sample_rate=216_000, window=2048)
    assert dataset_index.parsed_records[0].sample_rate == 216_000
