"""Protecting files that an output option would replace."""

import os
from collections.abc import Callable
from pathlib import Path

from bearingbench.api.errors import InputError

type StrPath = str | os.PathLike[str]

EVIDENCE_TITLE = "Evidence from bearingbench"
STATUS_TITLE = "Status from bearingbench"


def validate_output_path(path: Path, option: str, is_same_kind: Callable[[Path], bool]) -> None:
    """Raise an error that names `option` if `path` holds data for which `is_same_kind` is false."""
    if path.is_dir() or (path.is_file() and path.stat().st_size and not is_same_kind(path)):
        raise InputError(f"{path} exists and holds something else. Choose another {option}.")


def validate_page_path(path: Path, title: str) -> None:
    """Raise an error if `path` holds anything but an HTML page with this `title`."""

    def has_title(path: Path) -> bool:
        with open(path, "rb") as file:
            return f"<title>{title}</title>".encode() in file.read(512)

    validate_output_path(path, "--report", has_title)
