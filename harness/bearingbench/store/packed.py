"""The file format of a published run: its results in one Parquet file, without scores."""

import zlib
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from bearingbench.api.errors import InputError
from bearingbench.store.info import FORMAT_VERSION, RunInfo
from bearingbench.store.migration import add_percent_tags
from bearingbench.store.rows import CellRow, ResultRow
from bearingbench.store.stored_run import StoredRun

_COLUMNS = ResultRow.__struct_fields__
_METADATA_KEY = b"bearingbench"  # its value is the run's info and cells, as compressed MessagePack


def write_packed_run(stored_run: StoredRun, path: Path) -> None:
    """Write the info, cells and results of `stored_run` to the file at `path`."""
    columns = zip(*map(msgspec.structs.astuple, stored_run.results), strict=True)
    metadata = zlib.compress(msgspec.msgpack.encode((stored_run.info, stored_run.cells)))
    pq.write_table(
        pa.table(list(map(list, columns)), _COLUMNS, metadata={_METADATA_KEY: metadata}),
        path,
        compression="zstd",
        compression_level=19,
        use_dictionary=[name for name in _COLUMNS if name != "value"],
    )


def read_packed_run(path: Path) -> StoredRun:
    """Return the published run in the file at `path`, or raise InputError."""
    try:
        with pq.ParquetFile(path) as file:
            table = file.read()
        metadata = zlib.decompress(table.schema.metadata[_METADATA_KEY])
        raw_info, cells = msgspec.msgpack.decode(metadata, type=tuple[Any, list[CellRow]])
        info = msgspec.convert(add_percent_tags(raw_info), RunInfo)
        results = list(map(ResultRow, *(_decode_column(table[name]) for name in _COLUMNS)))
    except (OSError, ValueError, KeyError, TypeError, zlib.error, msgspec.DecodeError) as error:
        raise InputError(f"{path} is not a published run, or is damaged: {error}") from error
    if info.format_version > FORMAT_VERSION:
        raise InputError(
            f"{path} was written by a newer bearingbench: format_version={info.format_version}, "
            f"and the latest supported is {FORMAT_VERSION}. Upgrade to open it."
        )
    return StoredRun(path.parent, info, cells, results, curves=[], published_name=path.stem)


def _decode_column(column: pa.ChunkedArray) -> list[object]:
    """Return the values of `column`. Equal values share one object, since most names repeat."""
    encoded = column.combine_chunks().dictionary_encode()
    dictionary = encoded.dictionary.to_pylist()
    return list(map(dictionary.__getitem__, encoded.indices.to_numpy().tolist()))
