"""Reading files in the variants that instruments, people and spreadsheets write."""

import io
import json
from functools import cache

import h5py
import nptdms
import numpy as np
import pandas as pd
import pytest
import pyuff
import scipy.io
import soundfile

import bearingbench as bb
from bearingbench.inspection import file as file_inspection
from bearingbench.registry.registry import Registry
from bearingbench_plugins.readers import parser, text

RATE = 2000
TIME = np.arange(400) / RATE
VALUES = np.random.default_rng(0).integers(-9000, 9000, (400, 2)) / 10_000


def format_table(header="time,a,b", separator=",", time=TIME):
    rows = [separator.join(map(str, [t, *row])) for t, row in zip(time, VALUES, strict=True)]
    return "\n".join([header, *rows] if header else rows) + "\n"


@cache
def get_registry():
    return Registry()


def inspect_file(path):
    return file_inspection.inspect_file(path, get_registry())


def inspect_content(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return inspect_file(str(path))


GERMAN_TABLE = format_table("Zeit;a;b", ";").replace(".", ",")
VARIANTS = {
    "clean": format_table(),
    "no header": format_table(""),
    "no final newline": format_table()[:-1],
    "crlf": format_table().replace("\n", "\r\n"),
    "cr": format_table().replace("\n", "\r"),
    "tabs": format_table("time\ta\tb", "\t"),
    "aligned": format_table("  time   a   b", "    "),
    "padded": format_table("time , a , b", " , "),
    "decimal commas": GERMAN_TABLE,
    "byte-order mark": format_table().encode("utf-8-sig"),
    "utf-16": GERMAN_TABLE.encode("utf-16"),
    "windows accents": GERMAN_TABLE.replace("Zeit;a;b", "Zeit;Lager (m/s²);Gehäuse").encode(
        "cp1252"
    ),
    "title rows": "Rig 3,,\n2024-05-01\n\n" + format_table(),
    "unit row": format_table("Time,a,b\nms,g,g", time=TIME * 1000),
    "rare units": format_table("time,a,b\nsec,mV/g,EU"),
    "unknown units": format_table("time,a,b\n[s],furlong,furlong"),
    "units in words": format_table("Time,a,b\nMilliseconds,Volts,Volts", time=TIME * 1000),
    "a title as wide as the table": "Rig,north,cold\n" + format_table("time,V,g"),
    "columns with units that are no signal": format_table("time,a,b,Speed [1/min],Temp (°C)")
    .replace("\n", ",1500,21.5\n")
    .replace(",1500,21.5", "", 1),
    "dashes for units": format_table("time,a,b\n-,-,-"),
    "unit in the name": format_table("TIME (us),a,b", time=TIME * 1e6),
    "unit after an underscore": format_table("t_ms,a,b", time=TIME * 1000),
    "blank rows": format_table().replace("\n0.1,", "\n\n,,\n0.1,") + ",,\n\n",
    "trailing separator": format_table().replace("\n", ",\n"),
    "empty last column": format_table("t_ms,a,b,note", time=TIME * 1000)
    .replace("\n", ",\n")
    .replace("note,", "note"),
    "quoted": '"' + format_table('time","a","b', '","').replace("\n", '"\n"')[:-1],
    "quoted decimal commas": '"' + GERMAN_TABLE.replace(";", '","').replace("\n", '"\n"')[:-1],
    "index column": pd.read_csv(io.StringIO(format_table())).to_csv(),
    "label column": format_table().replace("\n", ",1\n").replace("b,1", "b,Label", 1),
    "label under any name": format_table().replace("\n", ",1\n").replace("b,1", "b,broken", 1),
    "label without a name": format_table("").replace("\n", ",1\n"),
    "label that changes": pd.read_csv(io.StringIO(format_table())).assign(bad=TIME // 0.1).to_csv(),
    "measured speeds": pd.read_csv(io.StringIO(format_table()))
    .assign(**dict.fromkeys(["Motor_RPM", "shaft speed", "n [1/min]"], 1500 + VALUES[:, 0]))
    .to_csv(),
    "sensors named by location": format_table("time,load_side,high speed shaft"),
    "rate column": pd.DataFrame(VALUES, columns=["a", "b"]).assign(fs=RATE).to_csv(),
    "rate in samples": "Sample rate: 2 kS/s\n" + format_table("n,a,b", time=range(400)),
    "rate with a blank": "Sample rate: 2 000 Hz\n" + format_table("n,a,b", time=range(400)),
    "text column": format_table().replace("\n", ",run 1\n").replace("b,run 1", "b,note", 1),
    "timestamps": format_table(
        time=pd.Timestamp("2024-01-31 23:59:59.9") + pd.to_timedelta(TIME, "s")
    ),
    "rounded time": format_table(time=TIME + 1_700_000_000),
    "stated rate": "Sample rate: 2 kHz\n" + format_table("n,a,b", time=range(400)),
}


@pytest.fixture(params=["small", "large"])
def _use_small_and_large_parser(request, monkeypatch):
    if request.param == "large":
        monkeypatch.setattr(parser, "_MAX_BATCH_BYTES", 0)


@pytest.mark.usefixtures("_use_small_and_large_parser")
@pytest.mark.parametrize("variant", VARIANTS)
def test_table_values_are_equal_in_every_variant(tmp_path, variant):
    summary = inspect_content(tmp_path / "signal.csv", VARIANTS[variant])
    assert summary["sample_rate"] == RATE
    assert [channel["samples"] for channel in summary["channels"]] == [400, 400]
    assert [channel["rms"] for channel in summary["channels"]] == pytest.approx(
        np.sqrt((VALUES**2).mean(0))
    )


@pytest.mark.parametrize(
    ("header", "units"),
    [
        ("time,a,b\ns,furlong,g", {"a": "furlong", "b": "g"}),
        ("time,a,b\n,Volt,Volt", {"a": "V", "b": "V"}),
        ("n,a,b\n-,Volt,Volt", {"a": "V", "b": "V"}),
        ("Rig 3,,\nn,x,V", {"x": None, "V": None}),
        ("Date,31.01.2024,noon\nn,x,y", {"x": None, "y": None}),
    ],
)
def test_unit_row_is_distinguished_from_header_below_title(tmp_path, header, units):
    (tmp_path / "signal.csv").write_text(format_table(header))
    recording = text.read_file("signal.csv")
    assert {name: recording.units.get(name) for name in recording.channels} == units


@pytest.mark.parametrize(
    "content",
    [
        pd.DataFrame(VALUES[:, 0]).to_csv(),
        "acceleration\n" + "\n".join(str(v).replace(".", ",") for v in VALUES[:, 0]),
        "\n".join(str(v).replace(".", ",") for v in [0.05, *VALUES[1:, 0]]),
        "\n".join(f"{k + 1} {v}" for k, v in enumerate(VALUES[:, 0])),
        "Sample rate: 25,600 Hz\na\n" + "\n".join(map(str, VALUES[:, 0])),
        "time,a\n" + "\n".join(f"{k},{v}" for k, v in enumerate(VALUES[:, 0])),
    ],
)
def test_index_column_gives_no_channel_and_no_rate(tmp_path, content):
    summary = inspect_content(tmp_path / "signal.txt", content)
    ((samples, rms),) = [(channel["samples"], channel["rms"]) for channel in summary["channels"]]
    assert (summary["sample_rate"], samples) == (None, 400)
    assert rms == pytest.approx(np.sqrt((VALUES[:, 0] ** 2).mean()), rel=0.01)


@pytest.mark.usefixtures("_use_small_and_large_parser")
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("time,a,b\n", "no table of numbers"),
        (bytes(range(256)) * 9, "no table of numbers"),
        (format_table() + "0.2,0.5", "line 402: column 3 has no value"),
        (format_table() + "0.2,0.5,0.1,7", "line 402: 4 values"),
        (format_table() + "total,1,2", "line 402: 'total' is not a number"),
        (format_table() + "0.2,NaN,1", "sample 401 of the channel a is NaN"),
        (format_table().replace("\n0.001,", "\n0.001,#N/A,1\n0.001,"), "'#N/A', in the row"),
        (format_table(time=TIME[::-1]), "does not rise after sample 1"),
        ("1,5\n2,7\n3,1\n", "decimal comma or two whole numbers"),
        ("a;b\n1.234,5;2\n7,5;3\n", "'1.234,5', in column 1, is not a plain number"),
        ("a;b\n1.234;2\n7,5;3\n", "both points and commas"),
    ],
)
def test_invalid_table_error_names_file_and_cause(tmp_path, content, cause):
    with pytest.raises(bb.InputError, match=rf"bad\.csv.*{cause}"):
        inspect_content(tmp_path / "bad.csv", content)


def save_mat_v73(path, x):
    with h5py.File(path, "w", userblock_size=512) as file:
        rig = file.create_group("rig")
        rig.attrs["MATLAB_class"] = np.bytes_("struct")
        for name, value in (("x", x[None]), ("fs", [[float(RATE)]])):
            rig.create_dataset(name, data=value).attrs["MATLAB_class"] = np.bytes_("double")
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def save_hdf5(path, x):
    with h5py.File(path, "w") as file:
        file.create_dataset("rig/x", data=x).attrs["sample_rate"] = RATE


def save_tdms(path, x):
    with nptdms.TdmsWriter(str(path)) as writer:
        writer.write_segment([nptdms.ChannelObject("rig", "x", x, {"wf_increment": 1 / RATE})])


def save_uff(path, x):
    block = {"type": 58, "binary": 1, "func_type": 1, "abscissa_spacing": 1, "ord_data_type": 4}
    block |= dict.fromkeys(["rsp_node", "rsp_dir", "ref_node", "ref_dir"], 1)
    block |= {
        "abscissa_spec_data_type": 17,
        "ordinate_spec_data_type": 12,
        "orddenom_spec_data_type": 0,
    }
    pyuff.UFF(str(path)).write_datasets(block | {"data": x, "x": np.arange(len(x)) / RATE}, "add")


def save_dasp(path, x):
    (x * 8).astype("<f4").tofile(path)
    path.with_suffix(".tsp").write_text(f"{RATE},1,1,1,1,2,1,4,米/秒", "gbk")


def make_frame(x):
    return pd.DataFrame({"time": np.arange(len(x)) / RATE, "x": x})


WRITERS = {
    "a.csv": lambda path, x: make_frame(x).to_csv(path, index=False),
    "a.tsv": lambda path, x: make_frame(x).to_csv(path, sep="\t"),
    "a.txt": np.savetxt,
    "integer.wav": lambda path, x: soundfile.write(path, (x * 2**15).astype("i2"), RATE),
    "float.WAV": lambda path, x: soundfile.write(path, x, RATE, "FLOAT"),
    "a.flac": lambda path, x: soundfile.write(path, (x * 2**15).astype("i2"), RATE),
    "v5.mat": lambda path, x: scipy.io.savemat(path, {"rig": {"x": x, "Fs": RATE, "note": "hi"}}),
    "v73.mat": save_mat_v73,
    "a.tdms": save_tdms,
    "a.uff": save_uff,
    "a.npy": np.save,
    "a.npz": lambda path, x: np.savez(path, x=x[:, None], fs=RATE),
    "a.parquet": lambda path, x: make_frame(x).to_parquet(path),
    "a.h5": save_hdf5,
    "a.sts": save_dasp,
}


def test_run_gives_same_leaderboard_for_every_format(tmp_path):
    rng = np.random.default_rng(0)
    signals = {
        "healthy": rng.integers(-9000, 9000, 8000),
        "faulty": rng.integers(-9600, 9600, 4000),
    }
    datasets = []
    for name, write in WRITERS.items():
        for label, counts in signals.items():
            (tmp_path / name / label).mkdir(parents=True)
            write(tmp_path / name / label / name, counts / 2**15)
        rate = {"sample_rate": RATE} if name in ("a.txt", "a.npy") else {}
        datasets.append({"use": "recordings", "path": name, "as": name, **rate})
    run = bb.run({"datasets": datasets, "detectors": ["rms", "kurtosis"]}, report=False, debug=True)
    results = run.leaderboard.groupby("detector")[["rank", "balanced-accuracy", "auroc"]]
    assert (results.size() == len(WRITERS)).all()
    assert (results.nunique() == 1).all(axis=None)
    assert len({dataset["hash"] for dataset in run.info["datasets"].values()}) == 1


@pytest.mark.parametrize(
    "name", [name for name in WRITERS if not name.endswith(("csv", "tsv", "txt"))]
)
def test_truncated_file_error_names_the_file(tmp_path, name):
    path = tmp_path / name
    WRITERS[name](path, np.random.default_rng(0).uniform(-1, 1, 20_000))
    with pytest.raises(bb.InputError, match=name):
        inspect_content(path, path.read_bytes()[: path.stat().st_size // 8 * 4 + 1])


def test_file_over_size_limit_is_rejected_before_reading(tmp_path):
    with open(tmp_path / "huge.csv", "wb") as file:
        file.truncate((8 << 30) + 1)
    with pytest.raises(bb.InputError, match=r"huge\.csv: .* over the limit of 8 GB"):
        inspect_file(str(tmp_path / "huge.csv"))


def test_rate_column_is_read_when_only_first_row_is_filled():
    pd.DataFrame({"a": VALUES[:, 0], "fs": pd.Series([RATE])}, range(400)).to_parquet("a.parquet")
    summary = inspect_file("a.parquet")
    assert (summary["sample_rate"], len(summary["channels"])) == (RATE, 1)


def test_directory_is_rejected_as_file(read_file):
    with pytest.raises(bb.InputError, match="this is a directory"):
        read_file(".")


def test_cwru_mat_with_two_recordings_is_resolved_by_file_name(tmp_path):
    variables = {"X098_DE_time": np.full(99, 1.0), "X099_DE_time": np.full(77, 2.0), "ans": VALUES}
    scipy.io.savemat(tmp_path / "99.mat", variables)
    (channel,) = inspect_file(str(tmp_path / "99.mat"))["channels"]
    assert (channel["name"], channel["samples"], channel["rms"]) == ("DE_time", 77, 2)
    with pytest.raises(bb.InputError, match="X098_DE_time, X099_DE_time"):
        inspect_file(str((tmp_path / "99.mat").rename(tmp_path / "normal.mat")))


@pytest.mark.parametrize(
    ("name", "rate", "channels", "samples", "rms"),
    [
        ("Sample_UFF58b_bin.uff", 65_536, 1, 79_292, 0.0143446),
        ("raw1.tdms", 50_000, 7, 2000, 0.189351),
        ("uestc_N_800_1.mat", 20_000, 1, 262_144, 0.00753741),
    ],
)
def test_inspect_reports_known_values_for_real_files(
    project, unpack_real_data, name, rate, channels, samples, rms
):
    summary = json.loads(project.run_cli("inspect", unpack_real_data("formats") / name, "--json"))
    assert (summary["sample_rate"], len(summary["channels"])) == (rate, channels)
    assert summary["channels"][0]["samples"] == samples
    assert summary["channels"][0]["rms"] == pytest.approx(rms, rel=1e-5)


def test_inspect_rejects_real_spectrum_file(project, unpack_real_data):
    assert "no time signal" in project.run_cli(
        "inspect", unpack_real_data("formats") / "sample_dataset58_psd.uff", status=2
    )


def test_inspect_selects_recording_and_reports_no_rate_for_real_cwru_file(
    project, unpack_real_data
):
    path = unpack_real_data("quirks") / "cwru/174.mat"
    summary = inspect_file(str(path))
    assert summary["sample_rate"] is None
    expected = np.sqrt((scipy.io.loadmat(path)["X173_DE_time"] ** 2).mean())
    assert summary["channels"][0]["rms"] == pytest.approx(expected)
    assert "no sample rate stated" in project.run_cli("inspect", path)


def test_pronostia_clock_columns_give_rate_and_no_channels(unpack_real_data):
    for file in unpack_real_data("quirks").glob("pronostia-*/acc_*.csv"):
        summary = inspect_file(str(file))
        assert (summary["sample_rate"], len(summary["channels"])) == (25_600, 2)
