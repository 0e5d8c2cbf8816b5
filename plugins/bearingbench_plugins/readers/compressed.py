"""The readers of one recording inside a gzip, Zstandard or zip file."""

import io
import os
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

import bearingbench as bb
from bearingbench_plugins.readers.limits import format_size, validate_size

_BLOCK_BYTES = 1 << 20
_MIN_BYTES_FOR_ESTIMATE = 128 << 20


class _ShortReadFile(io.FileIO):
    """A file read in short blocks, so that `tell` shows how much a decompressor has consumed."""

    def read(self, size: int | None = -1, /) -> bytes:
        return super().read(min(size, 8192) if size else size)


def read_stream(readers: bb.Readers, path: str) -> bb.Recording:
    """Read the `.gz` or `.zst` file at `path` with one of `readers`, chosen by the inner suffix."""
    with _create_temporary_path(path, Path(path).stem) as target:
        _decompress_stream(path, target)
        return next(readers.read([target]))


def read_zip(readers: bb.Readers, path: str) -> bb.Recording:
    """Read the only recording in the zip file at `path`, with one of `readers`.

    The archive may also contain notes, hidden files and companion files.
    """
    with zipfile.ZipFile(path) as archive:
        members = {
            PurePosixPath(member.filename.replace("\\", "/")): member
            for member in archive.infolist()
            if not member.is_dir()
        }
        recordings = [
            file
            for file in members
            if readers.find(file.name) and not readers.is_clutter(file.name)
        ]
        if len(recordings) != 1:
            raise bb.InputError(
                f"{path}: it holds {len(recordings)} recordings. A zip is read as a file only if "
                "it holds one; unpack it, or move it out of the directory."
            )
        recording = recordings[0]
        same_stem = {
            name.name: member
            for name, member in members.items()
            if (name.parent, name.stem) == (recording.parent, recording.stem)
        }
        validate_size(path, sum(member.file_size for member in same_stem.values()))
        with _create_temporary_path(path, recording.name) as target:
            for name, member in same_stem.items():
                with archive.open(member) as source, open(target.with_name(name), "wb") as file:
                    shutil.copyfileobj(source, file, _BLOCK_BYTES)
            return next(readers.read([target]))


def _decompress_stream(path: str, target: Path) -> None:
    """Decompress `path` to `target`, and stop as soon as the size is projected to pass the limit.

    Neither format reliably states its size, and decompressing up to the limit takes up to a
    minute, so the size is extrapolated from the compression ratio so far.
    """
    from compression import gzip, zstd

    codec = zstd if path.lower().endswith(".zst") else gzip
    limit, compressed_bytes = bb.Readers.max_file_bytes, os.path.getsize(path)
    min_bytes = min(_MIN_BYTES_FOR_ESTIMATE, limit)
    with _ShortReadFile(path) as source, codec.open(source) as stream, open(target, "wb") as file:
        while block := stream.read(_BLOCK_BYTES):
            file.write(block)
            ratio = file.tell() / source.tell()
            if file.tell() >= min_bytes and ratio * compressed_bytes > limit:
                raise bb.InputError(
                    f"{path}: its first {file.tell() >> 20} MB are compressed {ratio:.0f} to 1, so "
                    f"unpacked, it is over the limit of {format_size(limit)} for one recording. "
                    "Unpack it yourself, and split it if it is that large."
                )


@contextmanager
def _create_temporary_path(path: str, name: str) -> Iterator[Path]:
    """Yield a path called `name` in a temporary directory. Errors name `path` instead."""
    # On Windows, a file that is still mapped cannot be deleted.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        target = Path(directory, Path(name).name)
        try:
            yield target
        except bb.InputError as error:
            raise bb.InputError(str(error).replace(str(target), path)) from error
