"""Atomic replacement of a run directory's files, which never modifies the user's files in it.

Files are written to a hidden staging directory. One rename marks it as complete. The old run's
files then move to a backup directory, and the new files move into the run directory. If that is
interrupted, the next reader or writer completes it.
"""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from bearingbench.api.errors import InputError
from bearingbench.store import migration

REPORT_FILE_NAME = "report.html"
REPORT_MARKER = b": bearingbench report</title>"
RUN_FILE_NAMES = (
    "leaderboard.md",
    "results.csv",
    "cells.csv",
    "exhibits.json",
    "cells.log",
    "scores.parquet",
    "perturbed.csv",
    "perturbed.parquet",
    "tables.zip",
    "rerun.toml",
    REPORT_FILE_NAME,
    "run.json",  # last, because its presence indicates that the other files are complete
)

# The names of the staging directory, in the order in which it has them.
_WRITING_PREFIX = ".bearingbench-writing-"
_COMPLETE_NAME = ".bearingbench-complete"
_MOVING_NAME = ".bearingbench-moving"
# Inside the staging directory: the backup of the old run, and the list of that run's files.
_BACKUP_NAME = "old"
_BACKUP_LIST_NAME = ".names"


def validate_output_directory(directory: Path, file_names: Iterable[str]) -> None:
    """Raise InputError unless `file_names` can be written to `directory` without data loss."""
    finish_replacement(directory)
    ancestors = (directory, *directory.absolute().parents)
    existing_path = next(path for path in ancestors if path.exists())
    if not existing_path.is_dir() or not os.access(existing_path, os.W_OK):
        raise InputError(
            f"cannot write to {directory}: {existing_path} is not a writable directory"
        )
    run_files = _list_run_files(directory)
    conflicts = [
        name for name in file_names if name not in run_files and (directory / name).exists()
    ]
    if conflicts:
        raise InputError(
            f"{directory} contains {', '.join(conflicts)}, which no run wrote. Move it to another "
            "directory, or choose another --out."
        )


def read_raw_info(directory: Path) -> dict[str, Any]:
    """Return the unvalidated `run.json` in `directory`, or an empty dict if it contains no run."""
    with suppress(OSError, ValueError):
        content = (directory / "run.json").read_bytes()
        if b'"bearingbench_version"' in content[:256]:
            return dict(json.loads(content))
    return {}


@contextmanager
def replace_run_files(directory: Path) -> Iterator[Path]:
    """Yield a staging directory, whose files replace the run in `directory` on a normal exit."""
    staging_directory = directory / f"{_WRITING_PREFIX}{os.getpid()}-{os.urandom(4).hex()}"
    try:
        _remove_stale_staging_directories(directory)
        staging_directory.mkdir(parents=True)
        yield staging_directory
        validate_output_directory(directory, os.listdir(staging_directory))
        backup_directory = staging_directory / _BACKUP_NAME
        backup_directory.mkdir()
        (backup_directory / _BACKUP_LIST_NAME).write_text("\n".join(_list_run_files(directory)))
        staging_directory.rename(directory / _COMPLETE_NAME)
        finish_replacement(directory)
    except OSError as error:
        raise InputError(f"cannot write to {directory}: {error.strerror or error}") from error
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)


def finish_replacement(directory: Path) -> None:
    """Move the files of a complete staging directory, if there is one, into `directory`."""
    complete_directory = directory / _COMPLETE_NAME
    moving_directory = directory / _MOVING_NAME
    with suppress(FileNotFoundError):  # another process is completing the same replacement
        if complete_directory.is_dir():
            _move_old_files(directory, complete_directory)
            complete_directory.rename(moving_directory)
        if moving_directory.is_dir():
            _move_run_files(moving_directory, directory)
            shutil.rmtree(moving_directory, ignore_errors=True)


def _move_old_files(directory: Path, staging_directory: Path) -> None:
    """Move all files of the old run to the backup directory, or none if one of them is locked."""
    backup_directory = staging_directory / _BACKUP_NAME
    old_names = migration.read_replaced_file_names(
        backup_directory / _BACKUP_LIST_NAME, RUN_FILE_NAMES
    )
    backup_directory.mkdir(exist_ok=True)
    for name in reversed(RUN_FILE_NAMES):
        if name not in old_names or not (directory / name).exists():
            continue
        try:
            (directory / name).replace(backup_directory / name)
        except PermissionError as error:
            _move_run_files(backup_directory, directory)
            discarded_directory = directory / f"{_WRITING_PREFIX}{os.getpid()}-undone"
            shutil.rmtree(staging_directory.rename(discarded_directory))
            raise InputError(
                f"cannot replace {directory / name}: {error.strerror}. Close the program that has "
                "it open, then run again with --resume. The old run is unchanged."
            ) from error


def _move_run_files(source_directory: Path, target_directory: Path) -> None:
    for name in RUN_FILE_NAMES:
        if (source_directory / name).exists():
            (source_directory / name).replace(target_directory / name)


def _list_run_files(directory: Path) -> list[str]:
    """Return the names of the files in `directory` that a run or the `report` command wrote."""
    raw_info = read_raw_info(directory)
    if not raw_info:
        return []
    names = migration.list_written_files(raw_info)
    with suppress(OSError), open(directory / REPORT_FILE_NAME, "rb") as file:
        if REPORT_MARKER in file.read(8192):
            names.append(REPORT_FILE_NAME)
    return names


def _remove_stale_staging_directories(directory: Path) -> None:
    """Remove each staging directory in `directory` whose process has exited."""
    for staging_directory in directory.glob(f"{_WRITING_PREFIX}*"):
        import psutil

        process_id = int(staging_directory.name.split("-")[-2])
        if not psutil.pid_exists(process_id):
            shutil.rmtree(staging_directory, ignore_errors=True)
