"""Choosing and validating the run directory, and saving a run to it."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

from bearingbench.api.errors import InputError
from bearingbench.cache.keys import compute_key
from bearingbench.config.benchmark import Benchmark
from bearingbench.data.windows.index import DatasetIndex
from bearingbench.registry.registry import Registry
from bearingbench.reporting.run import Run
from bearingbench.store import migration
from bearingbench.store.directory import (
    REPORT_FILE_NAME,
    RUN_FILE_NAMES,
    read_raw_info,
    replace_run_files,
    validate_output_directory,
)
from bearingbench.store.stored_run import StoredRun, write_run, write_text

_MAX_NAME_LENGTH = 100
_HASH_LENGTH = 8


@contextmanager
def reserve_directory(out: str | os.PathLike[str] | None, benchmark: Benchmark) -> Iterator[Path]:
    """Yield `out`, or the default directory. A `benchmark` with no name always gets a new one."""
    if out:
        yield Path(out)
    elif benchmark.has_name:
        yield get_default_directory(benchmark)
    else:
        validate_output_directory(Path("runs"), file_names=())
        directory = next(filter(_create_directory, _iterate_candidates(benchmark)))
        try:
            yield directory
        finally:
            with suppress(OSError):  # it is empty only if the run failed
                directory.rmdir()


def get_default_directory(benchmark: Benchmark) -> Path:
    """Return `runs/<name>` for `benchmark`, or `runs/<name>-2` if that has a run of other files."""
    return next(path for path in _iterate_candidates(benchmark) if _can_replace(path, benchmark))


def to_directory_name(title: str) -> str:
    """Return `title` with a hyphen in place of characters that are unsafe in a file name.

    A long name is shortened, and ends in a hash so that it stays distinct.
    """
    name = re.sub(r"[^\w-]+", "-", title)
    if len(name) <= _MAX_NAME_LENGTH:
        return name
    return f"{name[: _MAX_NAME_LENGTH - _HASH_LENGTH - 1]}-{compute_key(title)[:_HASH_LENGTH]}"


def validate_writable(directory: Path, *, has_report: bool, has_perturbations: bool) -> None:
    """Raise InputError, before any work, if a run would overwrite a user's file in `directory`.

    `has_report` and `has_perturbations` say which optional files the run will write.
    """
    names = list(RUN_FILE_NAMES)
    if not has_report:
        names.remove(REPORT_FILE_NAME)
    if not has_perturbations:
        names = [name for name in names if not name.startswith("perturbed.")]
    validate_output_directory(directory, names)


def validate_no_recordings(directory: Path, dataset_indexes: Iterable[DatasetIndex]) -> None:
    """Raise InputError if `directory` is in one of `dataset_indexes` and has recordings of it.

    The next run would read this run's tables as recordings.
    """
    resolved_directory = directory.resolve()
    prefix = os.path.join(resolved_directory, "")
    for dataset_index in dataset_indexes:
        dataset_paths = dataset_index.scan.source.configured.get_paths()
        if not any(resolved_directory.is_relative_to(path) for path in dataset_paths):
            continue
        records = (parsed.record for parsed in dataset_index.parsed_records)
        files = (file for record in records for file in record.files or ())
        if any(os.fspath(file).startswith(prefix) for file in files):
            raise InputError(
                f"{directory} contains the recordings of {dataset_index.name}. "
                "Choose another --out."
            )


def save_run(
    stored_run: StoredRun, write_outputs: Callable[[Path], object], registry: Registry | None
) -> Run:
    """Replace the run in `stored_run.directory` atomically, and return the new one.

    Args:
        stored_run: The info and the tables to write.
        write_outputs: Writes the scores, the exhibits and the log to the directory passed to it.
        registry: The source of the report's figures, or None to write no report.
    """
    with replace_run_files(stored_run.directory) as staging_directory:
        run = Run(replace(stored_run, directory=staging_directory))
        write_outputs(staging_directory)
        write_text(staging_directory / "leaderboard.md", run.markdown)
        write_run(run.stored)
        if registry:
            from bearingbench.reporting.page import write_report

            write_report(run, registry)
    run.stored.directory = stored_run.directory.absolute()
    return run


def _iterate_candidates(benchmark: Benchmark) -> Iterator[Path]:
    name = to_directory_name(benchmark.file.name)
    yield Path("runs", name)
    for number in count(2):
        yield Path("runs", f"{name}-{number}")


def _create_directory(path: Path) -> bool:
    """Create the directory `path` and return True, or return False if it exists."""
    try:
        path.mkdir(parents=True)
    except FileExistsError:
        return False
    return True


def _can_replace(directory: Path, benchmark: Benchmark) -> bool:
    """Return whether `directory` has no run, or a run of the same files as `benchmark`."""
    raw_info = read_raw_info(directory)
    if not raw_info:
        return True
    paths = {str(path) for entry in benchmark.datasets for path in entry.configured.get_paths()}
    return migration.has_same_inputs(raw_info, benchmark.origin, paths)
