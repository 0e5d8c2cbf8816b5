"""Registration of the built-in readers."""

from functools import partial

import bearingbench as bb
from bearingbench_plugins.readers import compressed

_create_reader = partial(bb.Reader, cacheable=True)


def _create_uncompressed_readers() -> tuple[bb.Reader, ...]:
    # Imported here, so that commands which read no file start sooner.
    from bearingbench_plugins.readers import arrays, hdf5, instruments, lvm, matlab, tdms, text

    return (
        _create_reader(
            (".csv", ".tsv", ".txt", ".dat", ".asc", ""),
            text.read_file,
            text.read_files,
            # Metadata tables, and the temperature files of PRONOSTIA.
            clutter=(r"(manifest|onsets)(\..*)?", r"temp_\d+\.csv"),
        ),
        _create_reader((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), arrays.read_workbook),
        _create_reader((".mat",), matlab.read_mat),
        _create_reader((".npy", ".npz"), arrays.read_numpy),
        _create_reader((".parquet",), arrays.read_parquet),
        _create_reader((".h5", ".hdf5"), hdf5.read_hdf5),
        _create_reader((".wav", ".flac"), instruments.read_audio),
        _create_reader((".tdms",), tdms.read_tdms),
        _create_reader((".lvm",), lvm.read_lvm),
        _create_reader((".uff", ".unv"), instruments.read_uff),
        _create_reader((".sts",), instruments.read_dasp, companions=(".tsp", ".TSP")),
    )


@bb.hookimpl
def bearingbench_readers() -> list[bb.Reader]:
    """Return the built-in readers."""
    uncompressed = _create_uncompressed_readers()
    stream_suffixes = tuple(
        suffix + codec
        for reader in uncompressed
        for suffix in reader.suffixes
        for codec in (".gz", ".zst")
        if suffix and not reader.companions
    )
    return [
        *uncompressed,
        _create_reader(stream_suffixes, read_stream),
        _create_reader((".zip",), read_zip),
    ]


def read_stream(path: str) -> bb.Recording:
    """Read the `.gz` or `.zst` file at `path`, which may hold any built-in format."""
    return compressed.read_stream(bb.Readers(_create_uncompressed_readers()), path)


def read_zip(path: str) -> bb.Recording:
    """Read the zip file at `path`, which holds one recording of any built-in format."""
    return compressed.read_zip(bb.Readers(_create_uncompressed_readers()), path)
