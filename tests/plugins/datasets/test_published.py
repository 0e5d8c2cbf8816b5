"""The three run-to-failure datasets, from their directories as published."""

import os
import shutil
import tomllib

import numpy as np
import pandas as pd
import pytest
from support.project import ROOT
from support.recordings import run_rms

import bearingbench as bb
from bearingbench_plugins.datasets.run_to_failure import Ims, Pronostia, XjtuSy

# Networks and ensembles take most of the benchmark's time; no assertion depends on their size.
FAST_PARAMETERS = {
    "pyod-vae": {"epoch_num": 1},
    "pyod-autoencoder": {"epoch_num": 1},
    "pyod-deepsvdd": {"epochs": 1},
    "pyod-ae1svm": {"epochs": 1},
    "pyod-lunar": {"n_epochs": 1},
    "pyod-iforest": {"n_estimators": 3},
    "pyod-inne": {"n_estimators": 3},
}


def test_pronostia_benchmark_ranks_all_detectors_on_a_real_bearing(unpack_real_data):
    directory = unpack_real_data("pronostia")
    benchmark = tomllib.loads((ROOT / "benchmarks/pronostia.toml").read_text())
    names = [entry if isinstance(entry, str) else entry["use"] for entry in benchmark["detectors"]]
    benchmark["detectors"] = [{"use": name, **FAST_PARAMETERS.get(name, {})} for name in names]
    benchmark["datasets"] = [{"use": "pronostia", "path": directory, "units": ["Bearing2_7"]}]
    leaderboard = bb.run(benchmark, report=False, debug=True).leaderboard
    assert leaderboard["rank"].notna().all()
    assert leaderboard.detector.nunique() >= 23


def test_pronostia_benchmark_shows_leakage_on_three_real_bearings(unpack_real_data):
    directory = unpack_real_data("pronostia")
    benchmark = tomllib.loads((ROOT / "benchmarks/pronostia.toml").read_text())
    benchmark |= {"detectors": ["rms", "pyod-lof"], "preprocessors": ["band-energy"]}
    run = bb.run(benchmark, data={"pronostia": directory}, report=False, debug=True)
    ranking = run.leaderboard.set_index(["preprocessor", "detector", "split"]).sort_index()
    assert (ranking.units == 3).all()
    lof_fpr = ranking.fpr["band-energy", "pyod-lof"]
    assert lof_fpr["forward"] > 2 * lof_fpr["shuffled"]
    assert ranking["balanced-accuracy"]["none", "rms", "forward"] > 0.9
    assert "favour RMS" in run.markdown
    last_row = run.scores_of(detector="rms", split="forward", unit="Bearing2_7").iloc[-1]
    samples = np.loadtxt(directory / "Full_Test_Set" / last_row.record, delimiter=",")[:, 4:]
    expected_rms = np.sqrt(samples.var(axis=0).mean())
    assert (last_row.score, last_row.time) == pytest.approx((expected_rms, 2290))


def test_pronostia_reads_semicolons_and_ignores_timestamps_and_test_set(tmp_path, unpack_real_data):
    source = unpack_real_data("quirks")
    shutil.copytree(source / "pronostia-semicolons", tmp_path / "Full_Test_Set/Bearing1_4")
    shutil.copytree(source / "pronostia-clock-jump", tmp_path / "Test_set/Bearing1_4")
    shutil.copytree(source / "pronostia-clock-jump", tmp_path / "Learning_set/Bearing1_1")
    dataset = Pronostia(tmp_path)
    records = list(dataset.records())
    assert [(record.unit, record.time, record.label) for record in records] == [
        *(("Bearing1_1", 10.0 * index, "faulty") for index in range(2119, 2123)),
        ("Bearing1_4", 0, "healthy"),
        ("Bearing1_4", 10, "healthy"),
    ]
    files = [record.files[0] for record in records]
    for file, recording in zip(files, dataset.read(files), strict=True):
        expected = pd.read_csv(file, header=None, sep="[;,]", engine="python").to_numpy()[:, 4:]
        actual = np.column_stack(list(recording.channels.values()))
        np.testing.assert_allclose(actual, expected, rtol=1e-6)


def test_xjtu_sy_orders_files_by_number(tmp_path, unpack_real_data):
    shutil.copytree(unpack_real_data("quirks") / "xjtu-sy", tmp_path / "35Hz12kN/Bearing1_1")
    records = list(XjtuSy(tmp_path).records())
    assert [record.time / 60 for record in records] == [0, 1, 9, 99]
    assert [record.label for record in records] == ["healthy", "healthy", "healthy", "faulty"]
    (recording,) = XjtuSy().read(records[0].files)
    expected = pd.read_csv(records[0].files[0]).iloc[:, 1]
    np.testing.assert_allclose(recording.channels["vertical"], expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("dataset", "file"),
    [
        ("pronostia", "Bearing1_1/acc_00001.csv"),
        ("xjtu-sy", "Bearing1_1/1.csv"),
        ("ims", "2004.02.12.10.32.39"),
    ],
)
@pytest.mark.parametrize(
    ("size", "message"),
    [(0, "the file is empty"), (9 << 30, "its 9,663,676,416 bytes are over the limit")],
)
def test_run_rejects_empty_or_oversized_file_before_reading(project, dataset, file, size, message):
    os.truncate(project.write_file(f"data/{file}", ""), size)
    project.write_benchmark(["rms"], f"{{ use = '{dataset}', path = 'data' }}")
    assert f"{file}: {message}" in project.run_benchmark(status=2)


def test_ims_reads_files_and_labels_stopped_machine_unclear(tmp_path, unpack_real_data):
    directory = shutil.copytree(unpack_real_data("quirks") / "ims", tmp_path / "ims/2nd_test")
    first_file = directory / "2004.02.12.10.32.39"
    lines = first_file.read_text().splitlines(keepends=True)
    for day in range(13, 19):  # the days between the two real files
        order = np.random.default_rng(day).permutation(len(lines))
        (directory / f"2004.02.{day}.00.00.00").write_text("".join(lines[index] for index in order))
    run = run_rms({"use": "ims", "path": "ims", "window": "record"})
    assert run.scores.label.tolist() == ["healthy"] * 7 + ["unclear"]
    assert run.scores.score[0] == pytest.approx(np.loadtxt(first_file)[:, 0].std())
    assert "stopped machine" in run.markdown
    assert "Onset labels: model-labelled" in run.markdown
    assert next(Ims(tmp_path, units=["test2-bearing4"]).records()).channels == [3]


def test_ims_labels_snapshots_by_built_in_onsets(tmp_path):
    for index in range(550):
        (tmp_path / f"2004.02.12.{index // 60:02}.{index % 60:02}.00").touch()
    labels = [record.label for record in Ims(tmp_path).records()]
    assert labels == ["healthy"] * 530 + ["unclear"] * 14 + ["faulty"] * 6


def test_ims_lists_test_3_only_if_units_names_it(tmp_path):
    (tmp_path / "2004.03.04.09.27.46").touch()
    with pytest.raises(bb.InputError, match="only test 3"):
        list(Ims(tmp_path).records())
    (tmp_path / "2003.10.22.12.06.24").touch()
    assert [record.unit for record in Ims(tmp_path).records()] == [
        "test1-bearing3",
        "test1-bearing4",
    ]
    (record,) = Ims(tmp_path, units=["test3-bearing3"]).records()
    assert record.name == "test3-bearing3/2004.03.04.09.27.46"
