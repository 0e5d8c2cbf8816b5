"""The disposable on-disk cache of computed values, addressed by content keys.

An entry is one file: a checksum, a JSON header and a raw array. It is created by an atomic
rename, so runs can share the directory. An entry that fails its checksum counts as absent.
"""

import json
import math
import mmap
import os
import re
import shutil
import struct
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import xxhash

from bearingbench.api.errors import InputError
from bearingbench.cache.keys import iterate_files
from bearingbench.cache.sizes import parse_size

KINDS = ("signals", "views", "indexes", "scores")  # evicted in this order: scores cost the most
_PREFIX = struct.Struct("<16sQ")  # the checksum, and the size of the header in bytes
_ARRAY_ALIGNMENT = 64
_BLOCK_BYTES = 1 << 20
_MMAP_THRESHOLD_BYTES = 1 << 20
_ENTRY_FILE_NAME = re.compile(r"[0-9a-f]{32}\.bb(\.[0-9a-f]+\.part)?")
_MAX_TEMPORARY_FILE_SECONDS = 3600


class StorageError(InputError):
    """A write to the cache failed. No cell caused that, so the whole run stops."""


class ReadPolicy(NamedTuple):
    """How the current run treats existing entries.

    Attributes:
        run_start_time: A Unix time. A memory-mapped entry that was written or read since then is
            not verified again.
        force: Whether older entries count as absent, as under `--force`.
    """

    run_start_time: float = math.inf
    force: bool = False


read_policy = ReadPolicy()


class CacheEntry(NamedTuple):
    """The metadata and the flat array of an entry, and the memory map of a large one."""

    metadata: dict[str, Any]
    array: np.ndarray
    mapping: mmap.mmap | None = None

    def release_pages(self) -> None:
        """Release the resident pages of the memory map. The next access loads them again."""
        if self.mapping is not None and hasattr(mmap, "MADV_DONTNEED"):
            self.mapping.madvise(mmap.MADV_DONTNEED)


def get_cache_directory() -> str:
    """Return the absolute path of BEARINGBENCH_CACHE, or else of the user's cache directory."""
    return os.path.abspath(os.environ.get("BEARINGBENCH_CACHE") or _get_default_directory())


def get_scratch_directory() -> str:
    """Return the directory in which datasets unpack archives. Only clearing deletes it."""
    return os.path.join(get_cache_directory(), "bearingbench-scratch")


def get_size_limit() -> int:
    """Return the maximum size of the cache in bytes."""
    variable = "BEARINGBENCH_CACHE_SIZE"
    return parse_size(os.environ.get(variable) or "20GB", variable)


def write_entry(
    kind: str, key: str, metadata: dict[str, Any], arrays: Sequence[np.ndarray] = ()
) -> None:
    """Store an entry.

    Args:
        kind: One of `KINDS`.
        key: The content key.
        metadata: Values that JSON can hold.
        arrays: Arrays of one dtype and any shape. They are read back as one flat array.

    Raises:
        StorageError: If the file cannot be written.
    """
    dtype = arrays[0].dtype.str if arrays else "u1"
    header = json.dumps({**metadata, "dtype": dtype}).encode()
    header += b" " * (-(len(header) + _PREFIX.size) % _ARRAY_ALIGNMENT)
    blocks: list[Any] = [header, *(np.ascontiguousarray(array).data for array in arrays)]
    checksum = xxhash.xxh3_128()
    for block in blocks:
        checksum.update(block)
    path = _get_entry_path(kind, key)
    temporary_path = f"{path}.{os.urandom(6).hex()}.part"
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(temporary_path, "wb") as file:
            file.writelines([_PREFIX.pack(checksum.digest(), len(header)), *blocks])
        # Another run may have cleared the cache, or (on Windows) hold an equal entry open.
        with suppress(FileNotFoundError, PermissionError):
            os.replace(temporary_path, path)
    except OSError as error:
        with suppress(OSError):
            os.unlink(temporary_path)
        raise StorageError(
            f"cannot write to the cache at {get_cache_directory()}: {error.strerror}. "
            "Free some space or set BEARINGBENCH_CACHE; then add --resume."
        ) from error


def read_entry(kind: str, key: str) -> CacheEntry | None:
    """Return the entry of this `kind` and `key`, or None if it is absent or corrupt."""
    path = _get_entry_path(kind, key)
    try:
        entry = _read_entry_file(path)
    except OSError, ValueError, struct.error:
        return None
    with suppress(OSError):
        os.utime(path)  # the modification time records the last use
    return entry


def has_entry(kind: str, key: str) -> bool:
    """Return whether an entry of this `kind` and `key` exists, without verifying its checksum."""
    try:
        last_use_time = os.path.getmtime(_get_entry_path(kind, key))
    except OSError:
        return False
    return not read_policy.force or last_use_time >= read_policy.run_start_time


def remove_entry(kind: str, key: str) -> None:
    """Delete the entry of this `kind` and `key`, if it exists."""
    with suppress(OSError):
        os.unlink(_get_entry_path(kind, key))


def get_usage() -> dict[str, tuple[int, int]]:
    """Return the number of files and their total size in bytes, by kind."""
    sizes = {kind: [stat.st_size for _, stat in _iterate_entry_files(kind)] for kind in KINDS}
    sizes["unpacked"] = [os.path.getsize(file) for file in iterate_files(get_scratch_directory())]
    return {kind: (len(file_sizes), sum(file_sizes)) for kind, file_sizes in sizes.items()}


def trim_cache(max_bytes: int) -> None:
    """Delete the least recently used entries of each kind until at most `max_bytes` remain.

    With `max_bytes=0`, the scratch directory is deleted too.
    """
    if max_bytes == 0:
        shutil.rmtree(get_scratch_directory(), ignore_errors=True)
    files = []
    for kind in KINDS:
        files += sorted(_iterate_entry_files(kind), key=lambda file: file[1].st_mtime)
    excess_bytes = sum(stat.st_size for _, stat in files) - max_bytes
    expiry_time = time.time() - _MAX_TEMPORARY_FILE_SECONDS
    for path, stat in files:
        is_stale = path.endswith(".part") and stat.st_mtime < expiry_time
        if excess_bytes > 0 or is_stale or max_bytes == 0:
            with suppress(OSError):
                os.unlink(path)
                excess_bytes -= stat.st_size


@cache
def _get_default_directory() -> str:
    import platformdirs

    return platformdirs.user_cache_dir("bearingbench")


def _get_entry_path(kind: str, key: str) -> str:
    return os.path.join(get_cache_directory(), kind, key + ".bb")


def _read_entry_file(path: str) -> CacheEntry:
    with open(path, "rb") as file:
        stat = os.fstat(file.fileno())
        is_of_this_run = read_policy.run_start_time <= stat.st_mtime <= time.time()
        if read_policy.force and not is_of_this_run:
            raise ValueError(f"{path}: --force ignores entries of earlier runs")
        expected_digest, header_size = _PREFIX.unpack(file.read(_PREFIX.size))
        content, mapping = b"", None
        if stat.st_size > _MMAP_THRESHOLD_BYTES:
            mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        else:
            content = file.read()
        if mapping is None or not is_of_this_run:
            checksum = xxhash.xxh3_128(content)
            while block := file.read(_BLOCK_BYTES):
                checksum.update(block)
            if checksum.digest() != expected_digest:
                raise ValueError(f"{path}: the content does not match the checksum")
    body = memoryview(content) if mapping is None else memoryview(mapping)[_PREFIX.size :]
    metadata = json.loads(bytes(body[:header_size]))
    array = np.frombuffer(body[header_size:], metadata.pop("dtype"))
    return CacheEntry(metadata, array, mapping)


def _iterate_entry_files(kind: str) -> Iterator[tuple[str, os.stat_result]]:
    with suppress(FileNotFoundError, NotADirectoryError):
        for file in os.scandir(os.path.join(get_cache_directory(), kind)):
            if _ENTRY_FILE_NAME.fullmatch(file.name):
                with suppress(FileNotFoundError):
                    yield file.path, file.stat()
