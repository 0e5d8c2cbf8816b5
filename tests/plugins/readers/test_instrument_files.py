"""What instruments state besides their samples: segments, counters, fill values and spectra."""

import csv
import io
import json
import zipfile
from compression import zstd
from pathlib import Path

import h5py
import nptdms
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
import pyuff
import scipy.io
import soundfile
from scipy.io.matlab import MatlabOpaque

import bearingbench as bb

X, Y = np.random.default_rng(0).normal(size=(2, 400)).round(4)
TIME = np.arange(400) / 2000
START = np.datetime64("2024-01-01T00:00:00", "us")
REFUSALS = {
    "cut-after-long-notes.wav": "1000 of 2000 stated samples",
    "error-cell.xlsx": "line 702: '#N/A'",
    "rate-changes.tdms": "from 1000 Hz to 10000 Hz",
    "fill-value.h5": "samples 501 to 510 of the channel acc hold the _FillValue",
}


def format_csv(columns, **options):
    return pd.DataFrame(columns).to_csv(index=False, lineterminator="\n", **options)


def write_workbook(path, rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)


def test_inspect_matches_expected_csv_for_all_instrument_files(project, unpack_real_data):
    directory = unpack_real_data("instrument-files")
    expectations = list(csv.DictReader((directory / "expected.csv").read_text().splitlines()))
    assert len(expectations) == 15
    for expected in expectations:
        name = expected["file"]
        if expected["outcome"] == "refuse":
            assert REFUSALS[name] in project.run_cli("inspect", directory / name, status=2)
            continue
        result = json.loads(project.run_cli("inspect", directory / name, "--json"))
        channels = result["channels"]
        assert [channel["name"] for channel in channels] == expected["channels"].split(), name
        assert {channel["samples"] for channel in channels} == {int(expected["samples"])}, name
        rms = list(map(float, expected["rms"].split()))
        assert [channel["rms"] for channel in channels] == pytest.approx(rms, rel=1e-4), name
        rate = None if "none" in expected["rate_hz"] else float(expected["rate_hz"])
        assert result["sample_rate"] == (rate and pytest.approx(rate, rel=1e-5)), name
        pauses = [int(word) for word in expected["pauses"].strip(")").split()[3:]]
        assert result["pauses"] == pauses, name


def write_tdms_segments(*segments):
    with nptdms.TdmsWriter("a.tdms") as writer:
        for properties in segments:
            writer.write_segment([nptdms.ChannelObject("rig", "a", X, properties)])


@pytest.mark.parametrize(
    ("second_segment", "message"),
    [
        ({"wf_increment": 1e-4}, "from 1000 Hz to 10000 Hz after sample 400"),
        ({"unit_string": "V"}, "from g to V after sample 400"),
    ],
)
def test_tdms_is_rejected_when_rate_or_unit_changes(read_file, second_segment, message):
    write_tdms_segments({"wf_increment": 1e-3, "unit_string": "g"}, second_segment)
    with pytest.raises(bb.InputError, match=message):
        read_file("a.tdms")


@pytest.mark.parametrize(
    ("start_times_ms", "pauses"),
    [
        ([0, 400, 800], ()),
        ([0, 0, 0], ()),
        ([0, 400, 60_000], (800,)),
        ([0, 402, 802], (400,)),
        ([900, 1300, 0], (800,)),
        ([0, 405, 798, 1203, 9000], (1600,)),
    ],
    ids=["contiguous", "restated", "gap", "two lost samples", "clock reset", "jitter and gap"],
)
def test_tdms_start_times_give_pauses(read_file, start_times_ms, pauses):
    start_times = START + np.array(start_times_ms, "m8[ms]")
    write_tdms_segments(*({"wf_increment": 1e-3, "wf_start_time": t} for t in start_times))
    recording = read_file("a.tdms")
    assert (recording.sample_rate, recording.pauses) == (1000, pauses)


@pytest.mark.parametrize(
    ("attributes", "fillvalue"),
    [({"_FillValue": -999, "scale_factor": 0.1}, None), ({"missing_value": -999}, 0), ({}, -999)],
)
def test_hdf5_is_rejected_when_channel_holds_fill_values(read_file, attributes, fillvalue):
    with h5py.File("a.h5", "w") as file:
        counts = np.where(np.arange(400) // 10 == 5, -999, X * 100).astype("i2")
        file.create_dataset("x", data=counts, fillvalue=fillvalue).attrs.update(attributes)
    with pytest.raises(bb.InputError, match="samples 51 to 60 of the channel x hold the _Fill"):
        read_file("a.h5")


def test_hdf5_is_read_when_fill_values_are_outside_channels(read_file):
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("x", data=X, fillvalue=X[0]).attrs["_FillValue"] = -999.0
        file.create_dataset("temperature", data=np.r_[-999, Y[1:]]).attrs["_FillValue"] = -999.0
        file.create_dataset("preallocated", (4000,), "f8", chunks=(400,))[:400] = Y
    recording = read_file("a.h5")
    assert list(recording.channels) == ["x"]
    assert np.array_equal(recording.channels["x"], X)
    assert "never written" in recording.left_out["preallocated"]


@pytest.mark.parametrize(
    ("first_lost", "lost_count", "idle_ms"),
    [(300, 0, 0), (300, 1, 0), (250, 20, 0), (300, 256, 0), (300, 0, 5000)],
    ids=["no loss", "one packet", "across the wrap", "a whole cycle", "sensor stopped"],
)
def test_packet_counter_separates_losses_from_late_arrivals(
    read_file, first_lost, lost_count, idle_ms
):
    is_later = np.arange(600) >= first_lost
    packets = np.arange(600) + lost_count * is_later
    arrivals_ms = packets + idle_ms * is_later + np.where(np.arange(600) % 50 == 20, 9.0, 0)
    for k in range(1, 600):  # packets queue behind a late one
        arrivals_ms[k] = max(arrivals_ms[k], arrivals_ms[k - 1] + 0.25)
    table = pd.DataFrame({"time (ms)": arrivals_ms.repeat(2), "x": np.tile(X, 3)})
    recording = read_file("a.csv", format_csv(table.assign(counter=packets.repeat(2) % 256)))
    assert recording.pauses == ((2 * first_lost,) if lost_count or idle_ms else ())
    assert recording.sample_rate == pytest.approx(2000, rel=0.01)


def test_exact_clock_shows_pause_despite_contiguous_counter(read_file):
    times = TIME + (np.arange(400) >= 100) * 0.002
    assert read_file("a.csv", format_csv({"counter": range(400), "t": times, "x": X})).pauses == (
        100,
    )


@pytest.mark.parametrize(
    "header", ["Time,Frequency,a,Magnitude", "Time,a,Frequency,Amplitude", "Time,a,f (Hz),b"]
)
@pytest.mark.parametrize("bin_count", [400, 201])
def test_fft_columns_beside_signal_are_left_out(read_file, header, bin_count):
    spectrum = pd.Series(abs(np.fft.fft(X))[:bin_count])
    frequencies = pd.Series(np.arange(bin_count) * 5.0)
    known = {"Time": pd.Series(TIME), "a": pd.Series(X)}
    names = header.split(",")
    columns = {
        name: known.get(name, frequencies if name[0] in "Ff" else spectrum) for name in names
    }
    recording = read_file("a.csv", format_csv(columns))
    assert (list(recording.channels), recording.sample_rate) == (["a"], 2000)
    assert "spectrum" in recording.left_out[names[-1]]


def test_channel_after_swept_drive_frequency_is_kept(read_file):
    columns = {"time": TIME, "a": X, "f (Hz)": TIME * 250, "b": Y}
    assert list(read_file("a.csv", format_csv(columns)).channels) == ["a", "b"]


def test_mat_spectra_beside_frequency_axis_are_left_out(read_file):
    scipy.io.savemat("a.mat", {"x": X, "Freq_axis": np.arange(99) * 2.5, "y": abs(Y[:99])})
    assert list(read_file("a.mat").channels) == ["x"]


@pytest.mark.parametrize(
    ("comment", "rate"),
    [
        ("# Setup: data_rate = 4000.0 Hz, lowpass = 900 Hz", 4000),
        ("# gain=2 fs=4000 range=8", 4000),
        ("Range: 8 g; Sample rate: 4 kHz; Low pass: 900 Hz", 4000),
        ("# data rate: 115200, parity: none", None),
        ("# Sample rate: 200 kSPS range: 2", None),
    ],
)
def test_rate_is_parsed_among_other_settings(read_file, comment, rate):
    assert read_file("a.csv", f"{comment}\n" + format_csv({"a": X, "b": Y})).sample_rate == rate


@pytest.mark.parametrize(("text", "rate"), [("25600 Hz", 25600), ("2.5 kHz", 2500), ("fast", None)])
def test_rate_is_parsed_from_text_metadata(read_file, text, rate):
    pl.DataFrame({"x": X}).write_parquet("a.parquet", metadata={"sample_rate": text})
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("x", data=X).attrs["sample_rate"] = text
    assert [read_file(path).sample_rate for path in ("a.parquet", "a.h5")] == [rate, rate]


def test_constants_after_first_row_are_left_out(read_file):
    table = format_csv({"t": TIME, "a": X, "b": Y}, sep=";", header=False)
    recording = read_file("a.csv", table.replace("\n", " ;1.1 ;0.9\n", 1))
    assert np.array_equal(list(recording.channels.values()), [X, Y])
    assert "first row only" in recording.left_out["column 5"]
    with pytest.raises(bb.InputError, match="line 1: 4 values"):
        read_file("a.csv", table.replace("\n", ";1.1\n", 1))


def format_lvm(rate=2000, has_header=True, has_times=True):
    header = ["LabVIEW Measurement\t", f"X_Columns\t{'One' if has_times else 'No'}"]
    header += ["***End_of_Header***\t", "\t", "Channels\t1\t", "Samples\t400\t"]
    header += [f"Delta_X\t{1 / rate:.6f}\t", "***End_of_Header***\t\t", "X_Value\ta\tComment"]
    times = [f"{index / rate:.6f}" if has_times else "" for index in range(len(X))]
    rows = [f"{time}\t{value:.4f}" for time, value in zip(times, X, strict=True)]
    return "\r\n".join([*header, *rows, ""] if has_header else [*rows, ""])


@pytest.mark.parametrize("has_header", [True, False])
def test_lvm_row_without_line_end_is_left_out(read_file, has_header):
    content = format_lvm(has_header=has_header)
    assert np.array_equal(*read_file("a.lvm", content).channels.values(), X)
    recording = read_file("a.lvm", content[:-5])
    assert np.array_equal(*recording.channels.values(), X[:-1])
    assert "no line end" in recording.left_out["the last row"]


@pytest.mark.parametrize("rate", [1651.61, 51_200])
def test_lvm_times_correct_rounded_step(read_file, rate):
    assert read_file("a.lvm", format_lvm(rate)).sample_rate == pytest.approx(rate, rel=2e-5)


@pytest.mark.parametrize(("rate", "is_inferred"), [(1651.61, True), (2000, False)])
def test_lvm_rounded_step_without_times_is_inferred(read_file, rate, is_inferred):
    assert read_file("a.lvm", format_lvm(rate, has_times=False)).rate_inferred == is_inferred


def test_uff_time_response_is_read_from_xy_pairs(read_file):
    for node, values in enumerate((X, Y), start=1):
        block = {"type": 58, "binary": 0, "func_type": 1, "abscissa_spacing": 0, "ord_data_type": 4}
        block |= {"rsp_node": node, "rsp_dir": 1, "ref_node": 1, "ref_dir": 1}
        block |= {"abscissa_spec_data_type": 17, "ordinate_spec_data_type": 12}
        block |= {"orddenom_spec_data_type": 0, "data": values, "x": TIME}
        pyuff.UFF("a.uff").write_datasets(block)
    recording = read_file("a.uff")
    assert np.array_equal(list(recording.channels.values()), [X, Y])
    assert (recording.sample_rate, list(recording.left_out)) == (2000, ["time"])


def test_wav_is_rejected_when_cut_after_long_metadata(read_file):
    with soundfile.SoundFile("a.wav", "w", 2000, 1) as file:
        file.title = file.artist = file.comment = "note " * 190
        file.write(X / 9)
    with pytest.raises(bb.InputError, match="300 of 400 stated samples"):
        read_file("a.wav", Path("a.wav").read_bytes()[:-200])


def test_workbook_is_rejected_at_error_cell(read_file):
    write_workbook("a.xlsx", [[value] for value in ["x", *X[:50], "#N/A", *X[50:99]]])
    with pytest.raises(bb.InputError, match="line 52: '#N/A' is not a number"):
        read_file("a.xlsx")


def test_workbook_times_may_pass_midnight(read_file):
    times = pd.date_range("2024-01-01 23:59:59.9", periods=100, freq="2ms")
    write_workbook("a.xlsx", [("time", "x"), *zip(times.to_pydatetime(), X, strict=False)])
    recording = read_file("a.xlsx")
    assert (recording.sample_rate, recording.pauses) == (pytest.approx(500), ())


def test_workbook_with_empty_last_column_is_read(read_file):
    write_workbook("a.xlsx", [("x", "note"), *zip(X[:50])])
    assert np.array_equal(read_file("a.xlsx").channels["x"], X[:50])


def test_xls_suffix_reads_xlsx_and_advises_on_text(read_file):
    write_workbook("a.xlsx", [("x",), *zip(X[:50])])
    assert np.array_equal(read_file("a.xls", Path("a.xlsx").read_bytes()).channels["x"], X[:50])
    with pytest.raises(bb.InputError, match=r"a\.xls: it is not a workbook.*rename it to \.csv"):
        read_file("a.xls", format_csv({"a": X, "b": Y}, sep="\t"))


OBJECT_REFERENCE = np.array([[0xDD000000], [2], [1], [1], [1], [1]], np.uint32)


def write_mat_v73(variables):
    with h5py.File("a.mat", "w", userblock_size=512) as file:
        for name, (matlab_class, values) in variables.items():
            file.create_dataset(name, data=values).attrs["MATLAB_class"] = np.bytes_(matlab_class)
    with open("a.mat", "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("version", [5, 7.3])
def test_mat_object_is_rejected_with_advice(read_file, version):
    if version == 5:
        fields = [(name, object) for name in ("_TypeSystem", "_Class", "_ObjectMetadata")]
        table = MatlabOpaque(np.array([("MCOS", "timetable", OBJECT_REFERENCE)], fields))
        scipy.io.savemat("a.mat", {"T": table})
    else:
        write_mat_v73({"T": ("timetable", OBJECT_REFERENCE), "#subsystem#/a": ("double", X)})
    with pytest.raises(bb.InputError, match=r"T: it is a MATLAB object.*as a numeric array"):
        read_file("a.mat")


def test_mat_v73_channels_are_in_name_order(read_file):
    names = [f"ch{number}" for number in range(1, 13)]
    write_mat_v73(dict.fromkeys(names, ("double", X)))
    assert list(read_file("a.mat").channels) == names


@pytest.mark.parametrize("member", ["./a.csv", "rig//a.csv", "rig\\a.csv", "../a.csv"])
def test_zip_member_is_read_under_any_path(read_file, member):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr(member, format_csv({"a": X}))
    assert np.array_equal(read_file("a.zip", content.getvalue()).channels["a"], X)


def test_zstandard_file_is_read_and_rejected_when_cut(read_file):
    content = zstd.compress(format_csv({"a": X}).encode())
    assert np.array_equal(read_file("a.csv.zst", content).channels["a"], X)
    with pytest.raises(bb.InputError, match=r"^a\.csv\.zst: damaged or cut short"):
        read_file("a.csv.zst", content[:-20])
