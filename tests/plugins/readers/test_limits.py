"""Small files that declare, or unpack to, more than the limits allow."""

import gzip
import io
import struct
import tempfile
import zipfile
import zlib
from compression import zstd
from pathlib import Path

import h5py
import numpy as np
import openpyxl
import polars as pl
import pytest
import soundfile

import bearingbench as bb
from bearingbench_plugins.datasets.archives import unpack_archive
from bearingbench_plugins.datasets.manifest import read_manifest_rows
from bearingbench_plugins.readers import compressed

X = np.random.default_rng(0).normal(size=400).round(4)
SAMPLE_COUNT = 3_000_000_000


def write_sparse_hdf5(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        file.create_dataset("x", (SAMPLE_COUNT,), "i1", chunks=True)


def write_sparse_mat_v73(path):
    write_sparse_hdf5(path)
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def write_mat_v5_tags(path):
    variable = zlib.compress(struct.pack("<II", 14, SAMPLE_COUNT))
    element = struct.pack("<II", 15, len(variable)) + variable
    Path(path).write_bytes(b"MATLAB 5.0 MAT-file".ljust(124) + b"\0\1IM" + element * 3)


def write_npz_header(path):
    header = {"descr": "<i2", "fortran_order": False, "shape": (SAMPLE_COUNT,)}
    with zipfile.ZipFile(path, "w") as archive, archive.open("x.npy", "w") as file:
        np.lib.format.write_array_header_1_0(file, header)


def write_flac_header(path):
    soundfile.write(path, X / 9, 2000)
    with open(path, "r+b") as file:
        file.seek(22)  # the low 32 bits of STREAMINFO's sample count
        file.write(struct.pack(">I", SAMPLE_COUNT))


def write_zip_directory(path, member_count=1, member_bytes=9 << 30, suffix=".csv"):
    with zipfile.ZipFile(path, "w") as archive:
        for number in range(member_count):
            archive.writestr(f"{number}{suffix}", "1")
            archive.infolist()[-1].file_size = member_bytes


def write_wide_csv(path):
    names = ",".join(f"c{number}" for number in range(10_000))
    Path(path).write_text(f"{names}\n" + "1.5,2.5\n" * 300_000)


WRITERS = {
    "a.h5": write_sparse_hdf5,
    "v73.mat": write_sparse_mat_v73,
    "v5.mat": write_mat_v5_tags,
    "a.npz": write_npz_header,
    "a.flac": write_flac_header,
    "a.zip": write_zip_directory,
    "a.csv": write_wide_csv,
}


@pytest.mark.parametrize("path", WRITERS)
def test_file_is_rejected_when_declared_size_exceeds_limit(read_file, path):
    WRITERS[path](path)
    with pytest.raises(bb.InputError, match=rf"^{path}: .* over the limit of 8 GB"):
        read_file(path)


def test_parquet_is_rejected_by_row_count(read_file, monkeypatch):
    pl.DataFrame({"x": np.zeros(1000)}).write_parquet("a.parquet")
    monkeypatch.setattr(bb.Readers, "max_file_bytes", 7999)
    with pytest.raises(bb.InputError, match="over the limit"):
        read_file("a.parquet")
    monkeypatch.setattr(bb.Readers, "max_file_bytes", 8000)
    assert len(read_file("a.parquet").channels["x"]) == 1000


@pytest.mark.parametrize(("path", "codec"), [("a.csv.gz", gzip), ("a.csv.zst", zstd)])
def test_stream_is_rejected_early_and_leaves_no_file(read_file, monkeypatch, tmp_path, path, codec):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    monkeypatch.setattr(compressed, "_MIN_BYTES_FOR_ESTIMATE", 4 << 20)
    with pytest.raises(bb.InputError, match=r"its first \d\d?\d? MB .* over the limit of 8 GB"):
        read_file(path, codec.compress(b"0.5\n" * (1 << 18)) * 20 * 1024)
    assert not list((tmp_path / "temporary").iterdir())


@pytest.mark.parametrize(("member_count", "member_bytes"), [(1, 9 << 30), (9, 1 << 30)])
def test_zipped_directory_is_rejected_before_unpacking(tmp_path, member_count, member_bytes):
    write_zip_directory("rig.zip", member_count, member_bytes)
    with pytest.raises(bb.InputError, match="it is 9 GB, over the limit of 8 GB"):
        unpack_archive(Path("rig.zip"), tmp_path / "scratch")
    assert not (tmp_path / "scratch").exists()


def create_workbook():
    book = openpyxl.Workbook()
    for value in X[:50]:
        book.active.append([value])
    return book


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("XFD2001", "row 2001 and column 16384, over the limit of 1,024 columns"),
        ("Z1048576", "row 1048576 and column 26, over the limit of 25,000,000 cells"),
        ("Z90000", "over the limit of 1,000,000 cells if nearly all are empty"),
    ],
)
def test_xlsx_with_stray_cell_is_rejected(read_file, cell, message):
    book = create_workbook()
    book.active[cell] = 1
    book.save("a.xlsx")
    for load in (read_file, read_manifest_rows):
        with pytest.raises(bb.InputError, match=message):
            load(Path("a.xlsx"))


def test_xlsx_with_distant_empty_formatted_cell_is_read(read_file):
    book = create_workbook()
    book.active["XFD2001"].number_format = "0.00"
    book.save("a.xlsx")
    assert np.array_equal(read_file("a.xlsx").channels["ch1"], X[:50])


ODS_CONTENT = """<office:document><table:table>
<table:table-row table:number-rows-repeated="2000"><table:table-cell/></table:table-row>
<table:table-row><table:table-cell table:number-columns-repeated="16383"/>
<table:table-cell office:value-type="float" office:value="1"/></table:table-row>
<table:table-row table:number-rows-repeated="1000000"><table:table-cell/></table:table-row>
</table:table></office:document>"""


@pytest.mark.parametrize(
    ("path", "member", "content"),
    [
        ("a.ods", "content.xml", ODS_CONTENT),
        ("a.xlsb", "xl/worksheets/s.bin", b"\x94\x01\x10" + struct.pack("<4I", 0, 2000, 0, 16383)),
    ],
    ids=["ods", "xlsb"],
)
def test_other_workbook_with_stray_cell_is_rejected(read_file, path, member, content):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(member, content)
    with pytest.raises(bb.InputError, match="row 2001 and column 16384, over the limit"):
        read_file(path, buffer.getvalue())


def test_workbook_is_rejected_by_unpacked_size(read_file):
    write_zip_directory("a.xlsx", member_bytes=2 << 30, suffix=".xml")
    with pytest.raises(bb.InputError, match="over the limit of 1 GB for a workbook"):
        read_file("a.xlsx")
