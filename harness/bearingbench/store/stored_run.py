"""Reading, verifying and writing the tables of a run directory."""

import csv
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from bearingbench.api.errors import InputError
from bearingbench.cache.keys import compute_file_key
from bearingbench.store import migration, tables
from bearingbench.store.directory import finish_replacement
from bearingbench.store.info import FORMAT_VERSION, RunInfo
from bearingbench.store.rerun import format_rerun_file
from bearingbench.store.rows import CellRow, CurveRow, ResultRow
from bearingbench.store.scores import UnitScores
from bearingbench.store.tables import CELLS, CURVES, RESULTS

_ATTRIBUTE_BY_TABLE = {CELLS: "cells", RESULTS: "results", CURVES: "curves"}


@dataclass
class StoredRun:
    """A run's info and tables. The scores stay in `directory`, and are read on demand.

    A published run has a `published_name`, such as "reference", and no scores or other files.
    """

    directory: Path
    info: RunInfo
    cells: list[CellRow]
    results: list[ResultRow]
    curves: list[CurveRow]
    published_name: str = ""

    @property
    def project_directory(self) -> Path:
        """The directory to which the benchmark's paths are relative."""
        return (self.directory / self.info.benchmark.base).resolve()

    def get_directory(self) -> Path:
        """Return `directory`, or raise InputError if this is a published run."""
        if self.published_name:
            raise InputError(
                f"{self.published_name!r} is a published run: it has results, and no scores, fits "
                f"or directory. For those, run `bearingbench run {self.published_name}`. For its "
                f"report, run `bearingbench compare {self.published_name}`."
            )
        return self.directory

    def get_verified_path(self, name: str) -> Path:
        """Return the path of the run's file `name`, or raise InputError if its checksum differs."""
        path = self.get_directory() / name
        if not tables.is_unmodified(path, self.info.files):
            cause = "does not have its checksum in run.json" if path.exists() else "is missing"
            raise InputError(
                f"{self.directory} is damaged, or contains files from a later run or another one: "
                f"{name} {cause}"
            )
        return path

    def read_unit_scores(self, perturbed: bool = True, **filters: str) -> Iterator[UnitScores]:
        """Return an iterator over the scores of each unit.

        Args:
            perturbed: Whether to include the scores under perturbations.
            filters: Required values of `dataset`, `unit` or `split`.
        """
        from bearingbench.store.parquet_reading import read_scores

        self.get_verified_path("scores.parquet")
        perturbed = perturbed and "perturbed.parquet" in self.info.files
        if perturbed:
            self.get_verified_path("perturbed.parquet")
        return read_scores(self.directory, perturbed, **filters)


def read_run(
    directory: str | os.PathLike[str], recompute: Callable[[StoredRun], StoredRun]
) -> StoredRun:
    """Return a run with the rows that it wrote, or raise InputError.

    Args:
        directory: The run directory.
        recompute: Returns a run with results and curves computed from its scores. It is called if
            one of their CSV files is modified and the directory has no archive of the tables.
    """
    directory = Path(directory).absolute()
    finish_replacement(directory)
    stored_run = StoredRun(directory, _read_info(directory), cells=[], results=[], curves=[])
    for name in ("scores.parquet", "perturbed.parquet", "exhibits.json"):
        if name in stored_run.info.files:
            stored_run.get_verified_path(name)
    with _wrap_read_errors(directory / "exhibits.json"):
        (directory / "exhibits.json").stat()  # it is required even if it has no checksum

    recompute_once = cache(lambda: recompute(stored_run))
    for name, attribute in _ATTRIBUTE_BY_TABLE.items():
        if name != CURVES or name in stored_run.info.files:
            setattr(stored_run, attribute, _read_table(stored_run, name, recompute_once))
    return stored_run


def write_run(stored_run: StoredRun) -> None:
    """Write the tables of `stored_run`, and then `run.json` with the checksums of all files."""
    directory = stored_run.directory
    info = stored_run.info
    rows_by_table: dict[str, list[Any]] = {RESULTS: stored_run.results, CELLS: stored_run.cells}
    if stored_run.curves:
        rows_by_table[CURVES] = stored_run.curves
    tables.write_tables(directory, rows_by_table)
    if info.benchmark.datasets:
        write_text(directory / "rerun.toml", format_rerun_file(info))
    info.format_version = FORMAT_VERSION
    info.rows = len(stored_run.results), len(stored_run.cells)
    info.files = {path.name: compute_file_key(path) for path in sorted(directory.iterdir())}
    write_text(directory / "run.json", info.to_json())


def write_text(path: Path, text: str) -> None:
    """Write `text` to `path` as UTF-8, with unpaired surrogates escaped."""
    path.write_text(text, "utf-8", "backslashreplace")


def get_relative_base(run_directory: Path, project_directory: Path) -> str:
    """Return `project_directory` relative to `run_directory`, as a POSIX path."""
    with suppress(ValueError):  # they are on different drives, so the path stays absolute
        project_directory = Path(os.path.relpath(project_directory, run_directory.resolve()))
    return project_directory.as_posix()


def _read_info(directory: Path) -> RunInfo:
    path = directory / "run.json"
    if not path.is_file():
        raise InputError(f"{directory} is not a run directory: it has no run.json")
    with _wrap_read_errors(path):
        raw_info = json.loads(path.read_bytes())
        version = raw_info["format_version"]
        if version > FORMAT_VERSION:
            raise InputError(
                f"{directory} was written by a newer bearingbench: format_version={version}, and "
                f"the latest supported is {FORMAT_VERSION}. Upgrade to open it."
            )
        return msgspec.convert(migration.migrate_info(raw_info), RunInfo)


def _read_table(stored_run: StoredRun, name: str, recompute: Callable[[], StoredRun]) -> list[Any]:
    """Return the original rows of the table `name`, and validate a modified file against them."""
    path = stored_run.directory / name
    info = stored_run.info
    with _wrap_read_errors(path):
        rows = tables.read_original_rows(path, info.files)
        if rows is None:
            rows = _restore_rows(stored_run, path, recompute)
    if name in info.files and path.exists() and not tables.is_unmodified(path, info.files):
        with _wrap_read_errors(path, " Restore the file, or delete it to use the run's values."):
            tables.validate_values(path, rows)
    return rows


def _restore_rows(
    stored_run: StoredRun, path: Path, recompute: Callable[[], StoredRun]
) -> list[Any]:
    """Return the rows of the table at `path`, of which no verified copy exists."""
    info = stored_run.info
    if path.name == CELLS:
        return migration.restore_cells(tables.read_rows(path), info)
    if not migration.has_checksums(info):
        return migration.restore_format_1_results(tables.read_rows(path), stored_run.cells, info)
    return getattr(recompute(), _ATTRIBUTE_BY_TABLE[path.name])


@contextmanager
def _wrap_read_errors(path: Path, advice: str = "") -> Iterator[None]:
    """Convert an error in reading the file at `path` to an InputError that names it."""
    try:
        yield
    except (OSError, ValueError, KeyError, TypeError, csv.Error, msgspec.MsgspecError) as error:
        raise InputError(
            f"{path} is damaged, edited or from another run: {error}.{advice}"
        ) from error
