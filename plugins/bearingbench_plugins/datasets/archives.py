"""Extraction of a zip archive of recordings."""

import hashlib
import shutil
import tempfile
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path

import bearingbench as bb
from bearingbench_plugins.readers.limits import format_size, validate_size

MAX_COMPRESSION_RATIO = 100  # of an archive that unpacks to more than one recording may hold


def unpack_archive(archive: Path, scratch_directory: Path) -> Path:
    """Return a directory under `scratch_directory` with the content of the zip file `archive`.

    The archive is extracted only if its members have changed since the last call.
    """
    try:
        with zipfile.ZipFile(archive) as zip_file:
            members = zip_file.infolist()
            _validate_members(archive, members)
            content = [(member.filename, member.file_size, member.CRC) for member in members]
            version_directory = scratch_directory / _hash_repr(str(archive)) / _hash_repr(content)
            if not version_directory.is_dir():
                _extract_atomically(zip_file, version_directory, archive.stem)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError) as error:
        raise bb.InputError(f"{archive}: it cannot be unpacked: {error}") from error
    return version_directory / archive.stem


def _validate_members(archive: Path, members: list[zipfile.ZipInfo]) -> None:
    """Raise an `InputError` if the sizes that `members` declare exceed a limit."""
    largest = max(members, key=lambda member: member.file_size, default=None)
    if largest:
        validate_size(f"{archive}, member {largest.filename}", largest.file_size)
    total_bytes = sum(member.file_size for member in members)
    if total_bytes > max(bb.Readers.max_file_bytes, MAX_COMPRESSION_RATIO * archive.stat().st_size):
        raise bb.InputError(
            f"{archive}: unpacked, it is {format_size(total_bytes)}, over the limit of "
            f"{format_size(bb.Readers.max_file_bytes)} for a zip that is compressed more than "
            f"{MAX_COMPRESSION_RATIO} to 1. Unpack it yourself, and give the directory."
        )


def _extract_atomically(zip_file: zipfile.ZipFile, version_directory: Path, name: str) -> None:
    """Extract into `version_directory / name`, which concurrent processes may also do.

    Earlier versions of the same archive are deleted.
    """
    parent = version_directory.parent
    parent.mkdir(parents=True, exist_ok=True)
    for stale_version in set(parent.glob("[!.]*")) - {version_directory}:
        shutil.rmtree(stale_version, ignore_errors=True)
    total_bytes = sum(member.file_size for member in zip_file.infolist())
    free_bytes = shutil.disk_usage(parent).free
    if total_bytes > free_bytes:
        raise OSError(
            f"it holds {total_bytes / 1e9:.1f} GB, and the cache has {free_bytes / 1e9:.1f} GB free"
        )
    with tempfile.TemporaryDirectory(prefix=".", dir=parent) as temporary_directory:
        staging_directory = Path(temporary_directory, "staging")
        zip_file.extractall(staging_directory / name)
        with suppress(OSError):  # another process has created it first
            staging_directory.rename(version_directory)


def _hash_repr(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:12]
