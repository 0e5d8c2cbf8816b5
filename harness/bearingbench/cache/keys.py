"""Content keys: 128-bit hashes of values and files, as 32 hexadecimal digits."""

import os
from collections.abc import Container, Iterator
from functools import lru_cache

import numpy as np
import xxhash

# On Windows `st_ctime` is the creation time, so it does not change when a file is overwritten.
HAS_CHANGE_TIME = os.name != "nt"
_BLOCK_BYTES = 1 << 20


def compute_key(*parts: object) -> str:
    """Return the key of `parts`. Arrays and bytes are hashed by content, others by `repr`."""
    hasher = xxhash.xxh3_128()
    for part in parts:
        if isinstance(part, np.ndarray):
            hasher.update(f"{part.dtype.str}{part.shape}".encode())
            hasher.update(np.ascontiguousarray(part).data)
        else:
            hasher.update(part if isinstance(part, bytes) else repr(part).encode())
        hasher.update(b"\0")
    return hasher.hexdigest()


def derive_seed(*parts: object) -> int:
    """Return a 32-bit random seed that depends only on `parts`."""
    return int(compute_key(*parts)[:8], 16)


def get_file_signature(path: str | os.PathLike[str]) -> tuple[int, ...]:
    """Return the size of the file at `path`, then numbers that change whenever its content does.

    The tuple is empty if the file cannot be accessed.
    """
    try:
        stat = os.stat(path)
        if not HAS_CHANGE_TIME and os.path.isfile(path):
            return stat.st_size, int(_hash_file(path), 16)
    except OSError:
        return ()
    return stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino


def compute_file_key(path: str | os.PathLike[str]) -> str:
    """Return the key of the file or directory tree at `path`, or "" if there is none."""
    if os.path.isdir(path):
        files = iterate_files(path)
        return compute_key(
            [(os.path.relpath(file, path), compute_file_key(file)) for file in files]
        )
    if os.path.isfile(path):
        return _hash_file_cached(os.fspath(path), get_file_signature(path))
    return ""


def iterate_files(
    directory: str | os.PathLike[str], excluded: Container[str] = ()
) -> Iterator[str]:
    """Yield the path of each file under `directory` that is not in `excluded`, in a fixed order."""
    for parent, subdirectories, file_names in os.walk(directory):
        subdirectories[:] = sorted(set(subdirectories) - {"__pycache__", ".git"})
        for file_name in sorted(file_names):
            path = os.path.join(parent, file_name)
            if path not in excluded:
                yield path


@lru_cache(maxsize=4096)
def _hash_file_cached(path: str, signature: tuple[int, ...]) -> str:
    """Hash the file at `path` once for each value of `signature`."""
    return _hash_file(path)


def _hash_file(path: str | os.PathLike[str]) -> str:
    hasher = xxhash.xxh3_128()
    with open(path, "rb") as file:
        while block := file.read(_BLOCK_BYTES):
            hasher.update(block)
    return hasher.hexdigest()
