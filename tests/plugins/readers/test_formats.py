"""The metadata of each format, and compressed files."""

import csv
import gzip
import zipfile
from pathlib import Path

import h5py
import nptdms
import numpy as np
import pytest
import pyuff
import scipy.io
import soundfile

import bearingbench as bb

X, Y = np.random.default_rng(0).normal(size=(2, 400)).round(4)
TABLE = "time (s),a\n" + "".join(f"{k / 2000},{x}\n" for k, x in enumerate(X))


def save_tdms(**channels):
    with nptdms.TdmsWriter("a.tdms") as writer:
        writer.write_segment(
            [nptdms.ChannelObject("rig", name, *arguments) for name, arguments in channels.items()]
        )


def test_tdms_applies_units_and_leaves_out_other_axes(read_file):
    millisecond_axis = {"wf_increment": 0.5, "wf_xunit_string": "ms"}
    save_tdms(
        a=(X, millisecond_axis | {"unit_string": "g"}),
        b=(Y, millisecond_axis | {"unit_string": "m/s^2"}),
        power=(abs(X), {"wf_increment": 0.5, "wf_xname": "Frequency", "wf_xunit_string": "Hz"}),
        oil=(Y, {"wf_increment": 2.0, "unit_string": "degC"}),
    )
    recording = read_file("a.tdms")
    assert (recording.sample_rate, recording.units) == (2000, {"a": "g", "b": "m/s²"})
    assert (set(recording.left_out), recording.spare) == ({"power", "oil"}, {})


def test_tdms_is_rejected_with_only_spectrum_or_two_rates(read_file):
    save_tdms(power=(abs(X), {"wf_increment": 0.5, "wf_xname": "Frequency"}))
    with pytest.raises(bb.InputError, match="spectrum"):
        read_file("a.tdms")
    save_tdms(a=(X, {"wf_increment": 1e-3}), b=(Y, {"wf_increment": 1.002e-3}))
    with pytest.raises(bb.InputError, match="different sample rates"):
        read_file("a.tdms")


def test_uff_channels_are_named_by_node_and_keep_units(read_file):
    for node, direction, unit, values in ((3, 3, "g", X), (7, -1, "m/s^2", Y)):
        block = {"type": 58, "binary": 1, "func_type": 1, "abscissa_spacing": 1, "ord_data_type": 4}
        block |= {"rsp_node": node, "rsp_dir": direction, "ref_node": 1, "ref_dir": 1}
        block |= {"abscissa_spec_data_type": 17, "abscissa_axis_units_lab": "ms"}
        block |= {"ordinate_spec_data_type": 12, "ordinate_axis_units_lab": unit}
        block |= {"orddenom_spec_data_type": 0, "data": values, "x": np.arange(400) / 2}
        pyuff.UFF("a.uff").write_datasets(block, "add")
    recording = read_file("a.uff")
    assert (recording.sample_rate, recording.units) == (
        2000,
        {"node 3 +Z": "g", "node 7 -X": "m/s²"},
    )
    assert np.array_equal(recording.channels["node 7 -X"], Y)


def test_hdf5_applies_scale_offset_and_unit_attributes(read_file):
    with h5py.File("a.h5", "w") as file:
        stored = file.create_dataset("x", data=(X * 1000).astype("i2"))
        stored.attrs.update(scale_factor=0.001, add_offset=1.0, units=np.bytes_("g"))
    recording = read_file("a.h5")
    assert recording.channels["x"] == pytest.approx(X + 1, abs=1.1e-3)
    assert recording.units == {"x": "g"}


def test_rf64_is_rejected_when_truncated(read_file):
    soundfile.write("a.wav", X / 9, 2000, format="RF64")
    assert len(read_file("a.wav").channels["ch1"]) == 400
    with pytest.raises(bb.InputError, match=r"a\.wav: damaged or cut short"):
        read_file("a.wav", Path("a.wav").read_bytes()[:500])


def test_mat_struct_array_channels_use_name_field(read_file):
    def make_struct_array(*members):
        return np.array(list(members), [("Name", object), ("Data", object)])

    axes = make_struct_array(("", np.arange(40) / 200), ("", np.arange(400) / 2000))
    signals = make_struct_array(("force", Y[:40]), ("phase_current_1", Y), ("vibration_1", X))
    scipy.io.savemat("a.mat", {"run": {"X": axes, "Y": signals}})
    recording = read_file("a.mat")
    assert (list(recording.channels), recording.sample_rate) == (["vibration_1"], 2000)
    assert "force" in recording.left_out.keys() - recording.spare.keys()  # sampled at another rate


def test_mat_single_array_is_channel_under_any_name(read_file):
    scipy.io.savemat("a.mat", {"ball_no_load": X, "rpm": 1800})
    assert list(read_file("a.mat").channels) == ["ball_no_load"]


def test_channel_is_selectable_by_full_name_with_struct_or_unit(read_file):
    scipy.io.savemat("a.mat", {"rig": {"x": X, "y": Y}})
    recording = read_file("a.mat")
    assert list(recording.channels) == ["x", "y"]
    assert np.array_equal(recording.spare["rig.y"], Y)
    recording = read_file("a.csv", TABLE.replace("a\n", "a\ns,Volt\n", 1))
    assert np.array_equal(recording.spare["a [Volt]"], X)
    assert recording.units["a [Volt]"] == "V"


def format_lvm(x_columns="One", starts=(0.0,), dimension="Time"):
    lines = ["LabVIEW Measurement\t", "Separator\tTab", "Decimal_Separator\t."]
    lines += [f"X_Columns\t{x_columns}", "***End_of_Header***\t"]
    for start in starts:
        lines += ["\t", "Channels\t2\t\t", "Samples\t400\t400\t", "Y_Unit_Label\tg\tVolts\t"]
        lines += [f"X_Dimension\t{dimension}\t{dimension}\t", f"X0\t{start}\t{start}\t"]
        lines += [
            "Delta_X\t5.0E-4\t5.0E-4\t",
            "***End_of_Header***\t\t\t",
            "X_Value\ta\tb\tComment",
        ]
        times = [""] * 400 if x_columns == "No" else start + np.arange(400) / 2000
        lines += [f"{t}\t{x}\t{y}" for t, x, y in zip(times, X, Y, strict=True)]
    return "\r\n".join(lines) + "\r\n"


@pytest.mark.parametrize("x_columns", ["One", "No"])
def test_lvm_segments_are_concatenated_with_pauses(read_file, tmp_path, x_columns):
    recording = read_file("a.lvm", format_lvm(x_columns, starts=(0.0, 0.2, 9.0)))
    assert np.array_equal(list(recording.channels.values()), np.tile([X, Y], 3))
    assert (recording.sample_rate, recording.pauses, recording.units["b"]) == (2000, (800,), "V")
    assert [path.name for path in tmp_path.iterdir()] == ["a.lvm"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [(format_lvm()[:4000], "cut short"), (format_lvm(dimension="Frequency"), "spectrum")],
    ids=["cut", "spectrum"],
)
def test_lvm_is_rejected_when_truncated_or_spectrum(read_file, content, cause):
    with pytest.raises(bb.InputError, match=cause):
        read_file("a.lvm", content)


def save_ods(**sheets):
    """Write a minimal ODS workbook directly, since no writer is a dependency."""

    def format_cell(value):
        if isinstance(value, str):
            text = f"<text:p>{value}</text:p>"
            return f'<table:table-cell office:value-type="string">{text}</table:table-cell>'
        return f'<table:table-cell office:value-type="float" office:value="{value}"/>'

    def format_table(name, rows):
        body = "".join(
            f"<table:table-row>{''.join(map(format_cell, row))}</table:table-row>" for row in rows
        )
        return f'<table:table table:name="{name}">{body}</table:table>'

    with zipfile.ZipFile("a.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        tables = "".join(format_table(*sheet) for sheet in sheets.items())
        book.writestr("content.xml", f"<office:document>{tables}</office:document>")


def test_workbook_is_read_only_when_one_sheet_holds_a_table(read_file):
    rows = [["Time (s)", "a"], *zip(np.arange(400) / 2000, X, strict=True)]
    save_ods(about=[["rpm", 1500]], run=rows)
    recording = read_file("a.ods")
    assert np.array_equal(recording.channels["a"], X)
    assert (recording.sample_rate, "sheet about" in recording.left_out) == (2000, True)
    save_ods(monday=rows, tuesday=rows)
    with pytest.raises(bb.InputError, match="monday, tuesday"):
        read_file("a.ods")


def save_zip(members):
    with zipfile.ZipFile("a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def test_compressed_recording_equals_uncompressed(read_file):
    save_zip({"rig/a.csv": TABLE, "README.txt": "1", "__MACOSX/rig/._a.csv": "1"})
    for recording in (read_file("a.zip"), read_file("A.CSV.GZ", gzip.compress(TABLE.encode()))):
        assert np.array_equal(recording.channels["a"], X)
        assert recording.sample_rate == 2000
    save_zip({"a.sts": X.astype("<f4").tobytes(), "a.tsp": "2000,1,1,1,1,1,1,1,m/ss"})
    assert read_file("a.zip").channels["ch1"] == pytest.approx(X)


def test_invalid_archive_error_names_the_archive(read_file, monkeypatch):
    with pytest.raises(bb.InputError, match=r"^a\.csv\.gz, line 402"):
        read_file("a.csv.gz", gzip.compress(TABLE.encode() + b"0.2,oops"))
    with pytest.raises(bb.InputError, match=r"^a\.csv\.gz: damaged or cut short"):
        read_file("a.csv.gz", gzip.compress(TABLE.encode())[:900])
    save_zip({"1.csv": TABLE, "2.csv": TABLE})
    with pytest.raises(bb.InputError, match=r"^a\.zip: it holds 2 recordings"):
        read_file("a.zip")
    monkeypatch.setattr(bb.Readers, "max_file_bytes", 1000)
    with pytest.raises(bb.InputError, match="unpacked, it is over the limit"):
        read_file("a.csv.gz", gzip.compress(TABLE.encode()))


def test_is_clutter_matches_metadata_and_hidden_files(readers):
    names = ["temp_00001.csv", "Manifest.xlsx", "onsets.csv"]
    assert all(map(readers.is_clutter, [*names, ".hidden.csv", "README.txt"]))
    assert not any(map(bb.Readers([]).is_clutter, names))
    assert not readers.is_clutter("acc_00001.csv")
    assert readers.find("logs.tar.gz") is None


def test_published_layouts_match_expected_csv(read_file, unpack_real_data):
    with open(unpack_real_data("layouts") / "expected.csv") as file:
        expectations = list(csv.DictReader(file))
    assert len(expectations) == 12
    for expected in expectations:
        name, note = expected["file"], expected["note"]
        recording = read_file(unpack_real_data("layouts") / name)
        names, first = expected["channel_names"].split("|"), next(iter(recording.channels.values()))
        assert list(recording.channels) == names, name
        assert len(first) == int(expected["samples"]), name
        assert first[0] == pytest.approx(float(expected["first_sample"])), name
        rms = np.sqrt(np.mean(first**2))
        assert rms == pytest.approx(float(expected["first_channel_rms"]), abs=1e-5), name
        rate = None if "may state no rate" in note else float(expected["sample_rate"] or 0) or None
        assert recording.sample_rate == (rate and pytest.approx(rate, rel=1e-4)), name
        assert len(recording.pauses) == ("one pause" in note), name
