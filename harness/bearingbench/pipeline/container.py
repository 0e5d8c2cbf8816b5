"""The safetensors container of a model or of its running state: arrays, and a JSON document."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy

from bearingbench.api.errors import InputError
from bearingbench.cache.keys import compute_key
from bearingbench.pipeline.allowlist import SerializationError

FORMAT_VERSION = 2
_HEADER_LENGTH_BYTES = 8  # a safetensors file starts with the length of its JSON header


class Container(NamedTuple):
    """A decoded container whose checksum has been verified."""

    format_version: int
    content: dict[str, Any]
    arrays: dict[str, np.ndarray]


def encode_container(kind: str, content: dict[str, Any], arrays: dict[str, np.ndarray]) -> bytes:
    """Return a container of `kind`, such as "model", with the JSON `content` and the `arrays`."""
    text = json.dumps(content, separators=(",", ":"))
    header = {
        "bearingbench": kind,
        "format_version": str(FORMAT_VERSION),
        "content": text,
        "checksum": _compute_checksum(text, arrays),
    }
    return safetensors.numpy.save(arrays, header)


def get_file_kind(path: Path) -> str:
    """Return the kind of the container at `path`, or "" for any other file."""
    with suppress(OSError, safetensors.SafetensorError), safetensors.safe_open(path, "np") as file:
        return (file.metadata() or {}).get("bearingbench", "")
    return ""


@contextmanager
def open_container(path: Path, kind: str) -> Iterator[Container]:
    """Yield the container of `kind` at `path`. An error in the block is reported as the file's."""
    with _report_errors(str(path), kind):
        with safetensors.safe_open(path, "np") as file:
            header = file.metadata() or {}
            _validate_header(header, kind, str(path))
            arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        yield _build_container(header, arrays)


@contextmanager
def decode_container(data: bytes, kind: str, source: str) -> Iterator[Container]:
    """Like `open_container`, for a container of `kind` in `data`. Errors name it `source`."""
    with _report_errors(source, kind):
        arrays = safetensors.numpy.load(data)  # it does not return the header
        header_end = _HEADER_LENGTH_BYTES + int.from_bytes(data[:_HEADER_LENGTH_BYTES], "little")
        header = json.loads(data[_HEADER_LENGTH_BYTES:header_end]).get("__metadata__", {})
        _validate_header(header, kind, source)
        yield _build_container(header, arrays)


def write_atomically(path: Path, content: bytes) -> None:
    """Write `content` to `path`, so that a kill or a power cut leaves the old file or the new."""
    path = path.resolve()
    temporary_path = path.with_name(f".{path.name}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(temporary_path, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, temporary_path)
        temporary_path.replace(path)
    except OSError as error:
        with suppress(OSError):
            temporary_path.unlink()
        raise InputError(f"cannot write to {path}: {error.strerror}") from error


@contextmanager
def _report_errors(source: str, kind: str) -> Iterator[None]:
    try:
        yield
    except SerializationError as error:
        raise InputError(f"{source} is refused: {error}") from error
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{source} is damaged, or is no {kind} file: {error}") from error


def _validate_header(header: dict[str, str], kind: str, source: str) -> None:
    if header.get("bearingbench") != kind:
        raise ValueError(f"its header does not have the kind {kind!r}")
    format_version = int(header["format_version"])
    if format_version > FORMAT_VERSION:
        raise InputError(
            f"{source} was written by a newer bearingbench: it has format {format_version}, and "
            f"this release reads up to format {FORMAT_VERSION}. Upgrade to open it."
        )


def _build_container(header: dict[str, str], arrays: dict[str, np.ndarray]) -> Container:
    if _compute_checksum(header["content"], arrays) != header["checksum"]:
        raise ValueError("its checksum does not match its content")
    return Container(int(header["format_version"]), json.loads(header["content"]), arrays)


def _compute_checksum(text: str, arrays: dict[str, np.ndarray]) -> str:
    keys_and_arrays = (item for key in sorted(arrays) for item in (key, arrays[key]))
    return compute_key(text.encode(), *keys_and_arrays)
