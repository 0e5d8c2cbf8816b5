"""Writing `scores.parquet` and `perturbed.parquet`, one unit at a time."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import accumulate, groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bearingbench.protocol import LABELS, ROLES
from bearingbench.store.scores import UnitScores, UnitWindows

CELL_COLUMNS = ("dataset", "unit", "split", "preprocessor", "detector", "seed")
WINDOW_COLUMNS = ("record", "window", "time", "condition", "state", "role", "label")
# The column "stretch" holds the segment number.
_PERTURBED_COLUMNS = ("perturbation", "level", "stretch", "row", "record", "window")
_SCORE_COLUMNS = ("indicator", "score", "boundary")
_COLUMNS_BY_FILE = {
    "scores.parquet": (*CELL_COLUMNS, *WINDOW_COLUMNS, *_SCORE_COLUMNS),
    "perturbed.parquet": (*CELL_COLUMNS, *_PERTURBED_COLUMNS, *_SCORE_COLUMNS),
}
_NUMERIC_TYPES = {
    **dict.fromkeys(("seed", "window", "snapshot", "stretch", "row"), pa.int64()),
    **dict.fromkeys(("time", "level", "score", "boundary"), pa.float64()),
}
_TEXT_TYPE = pa.dictionary(pa.int32(), pa.string())
_ROW_GROUP_SIZE = 1 << 19


class _Series(NamedTuple):
    """The rows of one indicator of one cell, unperturbed or at one perturbation level."""

    constants: dict[str, Any]  # the columns that have one value in all rows
    windows: UnitWindows
    window_rows: np.ndarray  # indexes into `windows`
    arrays: dict[str, np.ndarray]  # the remaining columns


def write_scores(directory: Path, units: Iterable[UnitScores], has_snapshots: bool) -> None:
    """Write the scores of `units` to `directory`. `perturbed.parquet` is omitted if empty.

    With `has_snapshots`, both files end with the column `snapshot`.
    """
    with ExitStack() as stack:
        scores_writer = stack.enter_context(
            _open_writer(directory / "scores.parquet", has_snapshots)
        )
        perturbed_writer = None
        for unit in units:
            for group in _split_row_groups(_iterate_unperturbed_series(unit)):
                scores_writer.write_table(_build_table(group, scores_writer.schema))
            for group in _split_row_groups(_iterate_perturbed_series(unit)):
                if perturbed_writer is None:
                    path = directory / "perturbed.parquet"
                    perturbed_writer = stack.enter_context(_open_writer(path, has_snapshots))
                table = _build_table(group, perturbed_writer.schema)
                perturbed_writer.write_table(table)


def _open_writer(path: Path, has_snapshots: bool) -> pq.ParquetWriter:
    names = _COLUMNS_BY_FILE[path.name] + (("snapshot",) if has_snapshots else ())
    return pq.ParquetWriter(
        path,
        pa.schema([(name, _NUMERIC_TYPES.get(name, _TEXT_TYPE)) for name in names]),
        store_schema=False,  # so that readers get plain strings instead of categories
        use_dictionary=[name for name in names if name != "score"],
        write_statistics=list(CELL_COLUMNS),
    )


def _iterate_unperturbed_series(unit: UnitScores) -> Iterator[_Series]:
    for cell, scores in unit.cells.items():
        rows = np.arange(len(scores.windows.role))
        constants = dict(zip(CELL_COLUMNS, (*unit.names, *cell), strict=True))
        constants["boundary"] = scores.boundary
        for indicator, values in zip(scores.indicators, scores.values, strict=True):
            yield _Series(
                constants | {"indicator": indicator}, scores.windows, rows, {"score": values}
            )


def _iterate_perturbed_series(unit: UnitScores) -> Iterator[_Series]:
    for cell, scores in unit.cells.items():
        cell_constants = dict(zip(CELL_COLUMNS, (*unit.names, *cell), strict=True))
        for perturbed in scores.perturbed:
            constants = cell_constants | {
                "boundary": perturbed.boundary,
                "perturbation": perturbed.perturbation,
                "level": perturbed.level,
            }
            for indicator, values in zip(scores.indicators, perturbed.values, strict=True):
                arrays = {"score": values, "stretch": perturbed.segment, "row": perturbed.rows}
                yield _Series(
                    constants | {"indicator": indicator}, scores.windows, perturbed.rows, arrays
                )


def _split_row_groups(all_series: Iterable[_Series]) -> Iterator[list[_Series]]:
    """Yield `all_series` in groups that end once they have `_ROW_GROUP_SIZE` rows."""
    group = []
    row_count = 0
    for series in all_series:
        group.append(series)
        row_count += len(series.window_rows)
        if row_count >= _ROW_GROUP_SIZE:
            yield group
            group = []
            row_count = 0
    if group:
        yield group


def _build_table(group: list[_Series], schema: pa.Schema) -> pa.Table:
    parts = groupby(group, lambda series: series.windows)
    return pa.concat_tables([_build_part(windows, list(part), schema) for windows, part in parts])


def _build_part(windows: UnitWindows, group: list[_Series], schema: pa.Schema) -> pa.Table:
    rows = np.concatenate([series.window_rows for series in group])
    series_lengths = [len(series.window_rows) for series in group]
    series_indexes = np.repeat(np.arange(len(group)), series_lengths)
    record_indexes = windows.record[rows]
    record_names, conditions, states = zip(*windows.records, strict=True)
    # Each column is `values[indexes]`, so that text is encoded once per value, not once per row.
    columns: dict[str, tuple[Any, Any]] = {
        "record": (record_names, record_indexes),
        "condition": (conditions, record_indexes),
        "state": (states, record_indexes),
        "role": (ROLES, windows.role[rows]),
        "label": (LABELS, windows.label[rows]),
        "window": (windows.window, rows),
        "time": (windows.time, rows),
        "snapshot": (windows.snapshot, rows),
    }
    for name in group[0].constants:
        columns[name] = [series.constants[name] for series in group], series_indexes
    for name in group[0].arrays:
        columns[name] = np.concatenate([series.arrays[name] for series in group]), slice(None)
    arrays = [_build_column(field.type, *columns[field.name]) for field in schema]
    return pa.Table.from_arrays(arrays, schema=schema)


def _build_column(data_type: pa.DataType, values: Sequence[Any], indexes: Any) -> pa.Array:
    """Return `values[indexes]`. Arrays are built from buffers, since `pa.array` imports pandas."""
    if data_type != _TEXT_TYPE:
        dtype = np.float64 if data_type == pa.float64() else np.int64
        return _build_numeric_array(data_type, np.asarray(values, dtype)[indexes])
    code_by_text: dict[str, int] = {}
    codes = np.array([code_by_text.setdefault(text, len(code_by_text)) for text in values], "i4")
    encoded_texts = [str(text).encode(errors="backslashreplace") for text in code_by_text]
    offsets = np.array([0, *accumulate(map(len, encoded_texts))], np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded_texts))]
    dictionary = pa.Array.from_buffers(pa.string(), len(encoded_texts), buffers)
    row_codes = _build_numeric_array(pa.int32(), codes[indexes])
    return pa.DictionaryArray.from_arrays(row_codes, dictionary, safe=False)


def _build_numeric_array(data_type: pa.DataType, values: np.ndarray) -> pa.Array:
    """Return `values` as an Arrow array, in which NaN is null."""
    validity = pa.py_buffer(np.packbits(values == values, bitorder="little"))
    return pa.Array.from_buffers(data_type, len(values), [validity, pa.py_buffer(values)])
