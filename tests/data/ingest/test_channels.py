"""Validation of channel names and units, and the notes on left-out columns."""

import os

import numpy as np
import pytest
import scipy.io
import soundfile
from support.recordings import index_dataset, make_dataset_entry, make_noise, run_rms, save_table

import bearingbench as bb


def test_run_scores_integer_and_float_wav_on_one_scale(tmp_path):
    signal = np.random.default_rng(0).uniform(-0.5, 0.5, 8000)
    for label, subtype in (("healthy", "PCM_24"), ("faulty", "FLOAT")):
        (tmp_path / "rig" / label).mkdir(parents=True)
        soundfile.write(tmp_path / "rig" / label / "a.wav", signal, 2000, subtype)
    scores = run_rms({"use": "recordings", "path": "rig"}).scores.groupby("label").score.mean()
    assert scores["healthy"] == pytest.approx(scores["faulty"], rel=1e-5)


def save_tables(project, **headers):
    """Write one CSV per label. A header that ends in 0 gets a first column of zeros."""
    rng = np.random.default_rng(0)
    for label, header in headers.items():
        values = rng.normal(size=(4000, header.count(",") + 1))
        values[:, 0] *= not header.endswith("0")
        file = project.write_file(f"rig/{label}/{label}_1.csv", "")
        np.savetxt(file, values, delimiter=",", header=header.removesuffix("0"), comments="")


@pytest.mark.parametrize(
    ("healthy", "faulty", "channels", "advice"),
    [
        ("acc [g]", "acc [m/s2]", None, "one unit"),
        ("acc [g]", "acc [m/s2]", [0], "one unit"),
        ("DE", "FE", None, "one name"),
        ("DE,FE", "FE,DE", None, "one name"),
        ("DE,FE", "FE,DE", [0], "one name"),
        ("DE", "FE", [0], None),
        ("DE,FE", "FE,DE", ["DE", "FE"], None),
        ("Acc X [m/s²]", "acc_x (m/s^2)", None, None),
        ("healthy_1_DE", "faulty_1_DE", None, None),
        ("DE [g]", "signal", None, None),
    ],
)
def test_index_rejects_channels_only_when_sensors_or_units_differ(
    project, healthy, faulty, channels, advice
):
    save_tables(project, healthy=healthy, faulty=faulty)
    options = {"channels": channels} if channels else {}
    if advice:
        with pytest.raises(bb.InputError, match=rf"faulty_1\.csv has .*healthy_1\.csv .*{advice}"):
            index_dataset(**options)
    else:
        run = run_rms(make_dataset_entry(**options))
        assert run.ok
        assert ("Channels used: DE, FE." in run.markdown) == ("," in healthy)


def test_run_rejects_records_that_select_channels_in_different_orders(project):
    save_tables(project, healthy="DE,FE", faulty="DE,FE")
    project.write_plugin("""
    @bb.dataset("selecting")
    class SelectingDataset:
        def records(self):
            for label, names in (("healthy", ["DE", "FE"]), ("faulty", ["FE", "DE"])):
                files = [f"rig/{label}/{label}_1.csv"]
                yield bb.Record(files=files, channels=names, label=label, sample_rate=2000)
    """)
    project.write_benchmark(["rms"], "'selecting'")
    assert "has the channels DE, FE, but" in project.run_benchmark(status=2)


def test_index_reports_dead_channel_when_selected_by_index(project):
    save_tables(project, healthy="DE,FE", faulty="DE,FE0")
    with pytest.raises(bb.InputError, match=r"faulty_1\.csv \(the channel DE is dead"):
        index_dataset(channels=[0])


def test_index_accepts_one_uniquely_named_array_per_file():
    for seed, name in enumerate(["healthy/monday", "healthy/tuesday", "faulty/friday"]):
        os.makedirs(os.path.dirname(f"rig/{name}"), exist_ok=True)
        scipy.io.savemat(f"rig/{name}.mat", {f"take_{seed}_pump": make_noise(seed)})
    assert [len(parsed.channels) for parsed in index_dataset().parsed_records] == [1, 1, 1]


def test_index_reports_left_out_column_unless_selected():
    save_table("rig/healthy/a.csv", x=make_noise(0), temperature=make_noise(1) + 40)
    assert "Left out of the files: temperature (" in " ".join(index_dataset().notes)
    dataset_index = index_dataset(channels=["temperature"])
    assert dataset_index.parsed_records[0].channels == ["temperature"]
    assert dataset_index.shards[0].load_signals().array == pytest.approx(make_noise(1) + 40)
    assert "Left out" not in " ".join(dataset_index.notes)
    with pytest.raises(bb.InputError, match="Left out unless named: temperature"):
        index_dataset(channels=["y"])


@pytest.mark.parametrize(
    ("unit", "other_unit", "is_accepted"),
    [("g", "m/s²", False), ("m/s^2", "m/s²", True), ("G", "g", True)],
)
def test_index_compares_units_stated_apart_from_channel_names(unit, other_unit, is_accepted):
    def make_record(seed, stated_unit):
        recording = bb.Recording({"x": make_noise(seed)}, 2000, units={"x": stated_unit})
        return bb.Record(signal=lambda: recording, label="healthy")

    records = [make_record(0, unit), make_record(1, other_unit)]
    if is_accepted:
        assert len(index_dataset(records).parsed_records) == 2
    else:
        with pytest.raises(bb.InputError, match=r"x \[g\], but .* x \[m/s²\]. Convert"):
            index_dataset(records)
