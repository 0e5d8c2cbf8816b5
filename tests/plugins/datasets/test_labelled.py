"""ADI, PHM 2009 and HIT-SM, from small synthetic directories in their published layouts."""

import io
import zipfile
from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat
from support.recordings import make_noise, run_rms

import bearingbench as bb
from bearingbench_plugins.datasets.adi import Adi
from bearingbench_plugins.datasets.hit_sm import HitSm
from bearingbench_plugins.datasets.phm09 import Phm09

ADI_DIRECTORY = Path("adi/SampleMotorDataLimerick/SpectraQuest_Rig_Data_Voyager_3/Data_ADXL356C")
PHM_DIRECTORY = Path("phm09/PHM2009 Gearbox/PHM_Society_2009_Competition_Expanded_txt")
HIT_DIRECTORIES = Path("hit-sm/Self-built dataset"), Path("hit-sm/SpectraQuest MFS dataset")


def write_adi_file(stem, seed, row_count=400):
    """Write the ADI file `stem`, and return its samples as (rows, axes)."""
    samples = (0.9 + 0.01 * make_noise(seed, (row_count, 3))).round(8)
    lines = [f"{row / 20_000:g};{x} ;{y} ;{z} " for row, (x, y, z) in enumerate(samples)]
    lines[0] += ";0.8906 ;0.9076 ;0.8894"
    ADI_DIRECTORY.mkdir(parents=True, exist_ok=True)
    (ADI_DIRECTORY / f"{stem}.Wfm.csv").write_text("\n".join([*lines, ""]), newline="\r\n")
    return samples


def write_phm_file(stem, seed, row_count=400):
    """Write the PHM 2009 archive `stem`, and return its table as (rows, columns)."""
    table = 0.01 * make_noise(seed, (row_count, 3))
    table[:, 2] += 4.9 * (np.arange(row_count) % 200 < 100)
    text = io.StringIO()
    np.savetxt(text, table, "%16.7e", delimiter="", newline="\r\n")
    directory = PHM_DIRECTORY / stem.partition("_")[0]
    directory.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(directory / f"{stem}.zip", "w") as archive:
        archive.writestr(f"{stem}.txt", text.getvalue().replace("e-0", "e-00"))
    return table


def write_hit_files(sample_count=400):
    """Write three files of each HIT-SM rig, each with another variable name."""
    for rig_index, directory in enumerate(HIT_DIRECTORIES):
        directory.mkdir(parents=True)
        for index, stem in enumerate(["Normal_600", "IR2_600", "OR8_1200"]):
            samples = make_noise([rig_index, index], (sample_count, 1))
            savemat(directory / f"{stem}.mat", {f"VarName{index}": samples})


def read_channels(dataset, record):
    (recording,) = dataset.read([str(record.files[0])])
    return recording, np.column_stack(list(recording.channels.values()))


@pytest.mark.parametrize("path", [Path("adi"), ADI_DIRECTORY])
def test_adi_takes_labels_from_names_and_ignores_extra_fields_of_first_row(path):
    expected_samples = write_adi_file("0600_GoB_GS_BaLo_WA_00lb", 0)
    write_adi_file("1200_GoB_GS_VHIL_WA_11lb", 1)
    write_adi_file("3000_LIR_GS_BaLo_WA_00lb", 2)
    dataset = Adi(path)
    records = dataset.records()
    assert [(r.label, r.state, r.condition, r.shaft_hz) for r in records] == [
        ("healthy", "", "600 rpm, 0 lb", 10),
        ("confounder", "very-heavy-imbalance", "1200 rpm, 11 lb", 20),
        ("faulty", "light-inner-race", "3000 rpm, 0 lb", 50),
    ]
    recording, samples = read_channels(dataset, records[0])
    assert (list(recording.channels), recording.sample_rate) == (["x", "y", "z"], 20_000)
    np.testing.assert_allclose(samples, expected_samples, rtol=1e-6)
    bb.assert_sound("adi", path=path)


def test_phm09_labels_cases_by_their_bearings_and_keeps_tachometer_out_of_channels():
    cases = [f"helical {number}" for number in range(1, 7)]
    cases += [f"spur {number}" for number in range(1, 9)]
    tables = [write_phm_file(f"{case}_35hz_Low_2", seed) for seed, case in enumerate(cases)]
    dataset = Phm09(Path("phm09"))
    records = dataset.records()
    assert "".join(record.label[0] for record in records) == "hcfffc" + "hccfffff"
    assert {record.condition for record in records} == {
        "helical, 35 Hz, low load",
        "spur, 35 Hz, low load",
    }
    assert (records[-1].state, records[-1].shaft_hz, records[-1].order) == ("spur-8", 35, 2)
    assert records[0].fault_orders["bpfo"] == pytest.approx(3.052, abs=1e-3)
    recording, samples = read_channels(dataset, records[0])
    assert recording.sample_rate == pytest.approx(66_666.7)
    np.testing.assert_allclose(samples, tables[0][:, :2], rtol=1e-6)


def test_phm09_lists_a_recording_once_if_its_archive_is_unpacked_beside_it():
    table = write_phm_file("spur 1_30hz_High_1", 0)
    with zipfile.ZipFile(PHM_DIRECTORY / "spur 1/spur 1_30hz_High_1.zip") as archive:
        archive.extractall(PHM_DIRECTORY / "spur 1")
    dataset = Phm09(PHM_DIRECTORY)
    (record,) = dataset.records()
    np.testing.assert_allclose(read_channels(dataset, record)[1], table[:, :2], rtol=1e-6)


def test_run_names_damaged_phm09_archive():
    write_phm_file("spur 1_30hz_High_1", 0)
    (PHM_DIRECTORY / "spur 1/spur 1_30hz_High_1.zip").write_bytes(b"PK")
    with pytest.raises(bb.InputError, match=r"spur 1_30hz_High_1\.zip: damaged"):
        run_rms({"use": "phm09", "path": "phm09"})


def test_hit_sm_reads_one_rig_and_refuses_to_pool_both():
    write_hit_files()
    with pytest.raises(bb.InputError, match='rig = "self-built" or rig = "spectraquest"'):
        HitSm(Path("hit-sm")).records()
    dataset = HitSm(Path("hit-sm"), rig="spectraquest")
    records = dataset.records()
    assert records == HitSm(HIT_DIRECTORIES[1]).records()
    assert [(r.name, r.label, r.state, r.shaft_hz) for r in records] == [
        ("spectraquest/IR2_600.mat", "faulty", "slight-inner-race", 10),
        ("spectraquest/Normal_600.mat", "healthy", "", 10),
        ("spectraquest/OR8_1200.mat", "faulty", "severe-outer-race", 20),
    ]
    assert records[0].fault_orders["bpfo"] == pytest.approx(3.585, abs=1e-3)
    assert HitSm(HIT_DIRECTORIES[0]).records()[0].fault_orders is None
    recording, samples = read_channels(dataset, records[1])
    assert (list(recording.channels), recording.sample_rate) == (["vertical"], 51_200)
    np.testing.assert_allclose(samples, make_noise([1, 0], (400, 1)), rtol=1e-6)


@pytest.mark.parametrize("name", ["adi", "phm09", "hit-sm"])
@pytest.mark.parametrize("parameters", [{}, {"path": "."}])
def test_run_names_repository_when_files_are_missing(name, parameters):
    with pytest.raises(bb.InputError, match=r"Download https://github\.com/"):
        run_rms({"use": name, **parameters})


def test_model_of_phm09_scores_a_published_archive_as_the_run_did(project):
    for seed, case in enumerate(["spur 1", "spur 4"]):
        write_phm_file(f"{case}_30hz_High_1", seed, row_count=2000)
    project.write_benchmark(["rms"], "{ use = 'phm09', path = 'phm09', window = 100 }")
    run = project.run_benchmark()
    assert "PHM Society" in run.markdown
    bb.export("out", "gearbox.model", detector="rms")
    result = bb.score("gearbox.model", PHM_DIRECTORY / "spur 4/spur 4_30hz_High_1.zip", rpm=1800)
    expected = run.scores.query("label == 'faulty'").score
    np.testing.assert_allclose(result.windows.score, expected, rtol=1e-6)
