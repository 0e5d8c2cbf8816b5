"""Reading `scores.parquet` and `perturbed.parquet`, one unit at a time."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bearingbench.cache.keys import compute_key
from bearingbench.protocol import LABELS, ROLES
from bearingbench.store.parquet import CELL_COLUMNS, WINDOW_COLUMNS
from bearingbench.store.scores import (
    CellScores,
    PerturbedScores,
    RecordInfo,
    UnitNames,
    UnitScores,
    UnitWindows,
)

_UNIT_COLUMNS = CELL_COLUMNS[:3]
_PIPELINE_AND_SEED_COLUMNS = CELL_COLUMNS[3:]


def read_scores(directory: Path, perturbed: bool, **filters: str) -> Iterator[UnitScores]:
    """Yield the scores of each unit of a run.

    Args:
        directory: The run directory.
        perturbed: Whether to read `perturbed.parquet` too.
        filters: Required values of `dataset`, `unit` or `split`.
    """
    with _ScoreFile(directory / "scores.parquet") as scores_file:
        for names in scores_file.unit_row_groups:
            if not filters.items() <= dict(zip(_UNIT_COLUMNS, names, strict=True)).items():
                continue
            unit = _read_unit(scores_file, names)
            if perturbed:
                with _ScoreFile(directory / "perturbed.parquet") as perturbed_file:
                    _add_perturbed_scores(unit, perturbed_file)
            yield unit


class _ScoreFile(pq.ParquetFile):  # type: ignore[misc]
    """A score file. No row group spans two units, so its column statistics identify its unit."""

    def __init__(self, path: Path) -> None:
        text_columns = [field.name for field in pq.read_schema(path) if field.type == pa.string()]
        super().__init__(path, read_dictionary=text_columns)
        self.unit_row_groups: dict[UnitNames, list[int]] = {}
        for group_index in range(self.num_row_groups):
            group = self.metadata.row_group(group_index)
            dataset, unit, split = (group.column(index).statistics.min for index in range(3))
            self.unit_row_groups.setdefault((dataset, unit, split), []).append(group_index)

    def read_columns(self, row_groups: Sequence[int], names: Sequence[str]) -> dict[str, _Column]:
        """Return the columns called `names`, from the row groups at the indexes `row_groups`."""
        table = self.read_row_groups(row_groups, names).unify_dictionaries().combine_chunks()
        return {name: _Column(table[name].chunk(0)) for name in names}


class _Column:
    """A column as an array. `values` holds its numbers, or for text indexes into `dictionary`."""

    def __init__(self, array: pa.Array) -> None:
        self.dictionary: list[str] = []
        if pa.types.is_dictionary(array.type):
            self.dictionary = array.dictionary.to_pylist()
            array = array.indices
        self.values: np.ndarray = array.to_numpy(zero_copy_only=False)

    def __getitem__(self, row: int) -> Any:
        value = self.values[row].item()
        if self.dictionary:
            return self.dictionary[value]
        return None if value != value else value

    def to_indexes(self, categories: Sequence[str], rows: slice) -> np.ndarray:
        """Return the index in `categories` of the text in each of `rows`."""
        category_indexes = np.array([categories.index(text) for text in self.dictionary])
        return category_indexes[self.values[rows]]


def _group_rows(columns: dict[str, _Column], keys: Sequence[str]) -> Iterator[tuple[Any, slice]]:
    """Yield the values and the slice of each group of consecutive rows with equal `keys`."""
    has_changed = np.any([np.diff(columns[key].values) != 0 for key in keys], axis=0)
    boundaries = [0, *(np.flatnonzero(has_changed) + 1).tolist(), len(has_changed) + 1]
    for start, stop in pairwise(boundaries):
        yield tuple(columns[key][start] for key in keys), slice(start, stop)


def _read_unit(file: _ScoreFile, names: UnitNames) -> UnitScores:
    keys = (*_PIPELINE_AND_SEED_COLUMNS, "indicator")
    columns = file.read_columns(file.unit_row_groups[names], (*keys, "score", "boundary"))
    all_series = list(_group_rows(columns, keys))
    all_windows = _read_windows(file, names, [rows for _, rows in all_series])
    cells: dict[Any, CellScores] = {}
    for (series_names, rows), windows in zip(all_series, all_windows, strict=True):
        cell, indicator = series_names[:-1], series_names[-1]
        if cell not in cells:
            boundary = columns["boundary"][rows.start]
            cells[cell] = CellScores(windows, [], np.empty((0, len(windows.role))), boundary)
        scores = cells[cell]
        scores.indicators.append(indicator)
        scores.values = np.vstack([scores.values, columns["score"].values[rows]])
    return UnitScores(names, cells)


def _read_windows(
    file: _ScoreFile, names: UnitNames, series_rows: list[slice]
) -> list[UnitWindows]:
    """Return the windows of each of a unit's `series_rows`. Equal ones are the same object."""
    row_groups = file.unit_row_groups[names]
    if "snapshot" not in file.schema_arrow.names:  # then all series repeat the first one's windows
        group_ends = np.cumsum([file.metadata.row_group(index).num_rows for index in row_groups])
        group_count = int(group_ends.searchsorted(series_rows[0].stop)) + 1
        columns = file.read_columns(row_groups[:group_count], WINDOW_COLUMNS)
        return [_build_windows(columns, series_rows[0])] * len(series_rows)
    columns = file.read_columns(row_groups, (*WINDOW_COLUMNS, "snapshot"))
    keys = [
        compute_key(*(columns[name].values[rows] for name in ("window", "time", "snapshot")))
        for rows in series_rows
    ]
    rows_by_key = dict(zip(keys, series_rows, strict=True))
    windows_by_key = {key: _build_windows(columns, rows) for key, rows in rows_by_key.items()}
    return [windows_by_key[key] for key in keys]


def _build_windows(columns: dict[str, _Column], rows: slice) -> UnitWindows:
    record_codes = columns["record"].values[rows]
    window = columns["window"].values[rows].copy()
    is_record_start = np.append(True, (np.diff(record_codes) != 0) | (np.diff(window) <= 0))
    records = [
        RecordInfo(columns["record"][row], columns["condition"][row], columns["state"][row])
        for row in (rows.start + np.flatnonzero(is_record_start)).tolist()
    ]
    return UnitWindows(
        records=records,
        record=np.cumsum(is_record_start) - 1,
        window=window,
        time=columns["time"].values[rows].copy(),
        role=columns["role"].to_indexes(ROLES, rows),
        label=columns["label"].to_indexes(LABELS, rows),
        snapshot=columns["snapshot"].values[rows].copy() if "snapshot" in columns else None,
    )


def _add_perturbed_scores(unit: UnitScores, file: _ScoreFile) -> None:
    if unit.names not in file.unit_row_groups:
        return
    keys = (*_PIPELINE_AND_SEED_COLUMNS, "perturbation", "level")
    column_names = (*keys, "stretch", "row", "score", "boundary")
    columns = file.read_columns(file.unit_row_groups[unit.names], column_names)
    for (preprocessor, detector, seed, perturbation, level), rows in _group_rows(columns, keys):
        scores = unit.cells[preprocessor, detector, seed]
        shape = len(scores.indicators), -1
        perturbed = PerturbedScores(
            perturbation=perturbation,
            level=level,
            rows=columns["row"].values[rows].reshape(shape)[0],
            segment=columns["stretch"].values[rows].reshape(shape)[0],
            values=columns["score"].values[rows].reshape(shape),
            boundary=columns["boundary"][rows.start],
        )
        scores.perturbed.append(perturbed)
