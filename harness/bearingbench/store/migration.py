"""Support for runs stored by earlier releases. All conversions happen in memory.

Format 1 has no checksums, no file list, no `origin`, and only the threshold `percentile`. Its
runs used protocol 1, which assigned roles and hashed folds differently. Format 2 lacks
only what has a default: snapshot decisions, and confounders.
"""

from collections.abc import Collection
from math import isnan
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bearingbench import protocol
from bearingbench.cache.keys import compute_key
from bearingbench.data.windows.folds import Fold, FoldPart
from bearingbench.protocol.table import RoleAssignment
from bearingbench.store.info import RunInfo
from bearingbench.store.rows import CellRow, ResultRow, get_cell_names
from bearingbench.store.scores import UnitScores

if TYPE_CHECKING:
    from bearingbench.data.windows.index import DatasetIndex

_FORMAT_1_FILES = (
    "run.json",
    "scores.parquet",
    "leaderboard.md",
    "results.csv",
    "cells.csv",
    "exhibits.json",
    "cells.log",
)
_FORMAT_1_THRESHOLD = "percentile"
_PERCENT_METRICS = ("fpr", "recall", "nuisance-alarms")


def migrate_info(raw_info: dict[str, Any]) -> dict[str, Any]:
    """Return `raw_info`, the content of a `run.json`, with the keys of the current format."""
    raw_info = add_percent_tags(raw_info)
    if raw_info["format_version"] != 1:
        return raw_info
    benchmark = raw_info["benchmark"] | {"import_folders": raw_info["import_folders"]}
    benchmark["protocol"]["thresholds"] = [{"use": _FORMAT_1_THRESHOLD}]
    detectors = {
        entry["as"]: {
            "family": entry["as"],
            "plugin": entry["use"],
            "seeds": entry.get("seeds", ()),
        }
        for entry in benchmark["detectors"]
    }
    return raw_info | {
        "benchmark": benchmark,
        "detectors": detectors,
        "threshold_names": [_FORMAT_1_THRESHOLD],
    }


def add_percent_tags(raw_info: dict[str, Any]) -> dict[str, Any]:
    """Return `raw_info` with the tag `percent` on each metric, which release 0.2.0 lacked."""
    metrics = {
        name: {"percent": name in _PERCENT_METRICS} | metric
        for name, metric in raw_info["metrics"].items()
    }
    return raw_info | {"metrics": metrics}


def has_checksums(info: RunInfo) -> bool:
    """Return whether the run described by `info` stored the checksums of its files."""
    return info.format_version != 1


def has_reproducible_roles(info: RunInfo) -> bool:
    """Return whether today's splits assign the roles of the run that `info` describes.

    They are unchanged since protocol 2. Later versions differ only in what no fit depends on.
    """
    return info.protocol_version >= 2


def list_written_files(raw_info: dict[str, Any]) -> list[str]:
    """Return the names of the files written by the run whose `run.json` is `raw_info`."""
    return [*_FORMAT_1_FILES, *raw_info.get("files", ())]


def read_replaced_file_names(list_path: Path, all_names: Collection[str]) -> Collection[str]:
    """Return the names of the files that a pending replacement removes, from `list_path`.

    Format 1 created neither that list nor its directory, and replaced `all_names`.
    """
    if not list_path.parent.is_dir():
        return all_names
    return list_path.read_text().split()


def has_same_inputs(
    raw_info: dict[str, Any], origin: list[str], dataset_paths: Collection[str]
) -> bool:
    """Return whether the run whose `run.json` is `raw_info` was run on the given files.

    Format 2 stores the benchmark's `origin`. Format 1 has only the absolute `dataset_paths`.
    """
    if "origin" in raw_info:
        return bool(raw_info["origin"] == origin)
    datasets = raw_info["benchmark"]["datasets"]
    return all(entry["path"] in dataset_paths for entry in datasets if "path" in entry)


def restore_cells(cells: list[CellRow], info: RunInfo) -> list[CellRow]:
    """Return `cells`, the rows of a `cells.csv` without a verified copy, in their original order.

    Raises:
        ValueError: They are not the cells that `info` describes.
    """
    unit_indexes = {
        (unit.dataset, unit.unit, unit.split): index for index, unit in enumerate(info.units)
    }
    for cell in cells:
        if get_cell_names(cell)[:3] not in unit_indexes or cell.detector not in info.detectors:
            raise ValueError(f"run.json has no cell {get_cell_names(cell)}")
    finished_cells = {get_cell_names(cell) for cell in cells if cell.status == "ok"}
    for limits in info.thresholds:
        if get_cell_names(limits) not in finished_cells:
            raise ValueError(f"it has no row of status 'ok' for the cell {get_cell_names(limits)}")
    expected_count = info.rows[1]
    if not len(cells) == len(set(map(get_cell_names, cells))) == expected_count:
        raise ValueError(f"it does not have the run's {expected_count} distinct rows")

    detector_indexes = {name: index for index, name in enumerate(info.detectors)}
    pipelines = dict.fromkeys((limits.preprocessor, limits.detector) for limits in info.thresholds)
    pipeline_indexes = {pipeline: index for index, pipeline in enumerate(pipelines)}
    seed_indexes = {seed: index for index, seed in enumerate(info.settings.seeds)}
    return sorted(
        cells,
        key=lambda cell: (
            unit_indexes[cell.dataset, cell.unit, cell.split],
            detector_indexes[cell.detector],
            pipeline_indexes.get((cell.preprocessor, cell.detector), len(pipeline_indexes)),
            cell.preprocessor,
            seed_indexes.get(cell.seed, len(seed_indexes)),
        ),
    )


def restore_format_1_results(
    results: list[ResultRow], cells: list[CellRow], info: RunInfo
) -> list[ResultRow]:
    """Return `results`, the rows of a format 1 `results.csv`, in a deterministic order.

    Raises:
        ValueError: They do not belong to `cells` and to the metrics in `info`.
    """
    cell_indexes = {get_cell_names(cell): index for index, cell in enumerate(cells)}
    metric_indexes = {name: index for index, name in enumerate(info.metrics)}
    if len(results) != info.rows[0]:
        raise ValueError(f"it has {len(results)} rows, and the run has {info.rows[0]}")
    for row in results:
        if get_cell_names(row) not in cell_indexes or row.metric not in metric_indexes:
            raise ValueError(f"the run has no {row.metric!r} for the cell {get_cell_names(row)}")
        row.threshold = "" if row.rule in ("", "own") else _FORMAT_1_THRESHOLD
    return sorted(
        results,
        key=lambda row: (
            cell_indexes[get_cell_names(row)],
            row.rule,
            metric_indexes[row.metric],
            0 if isnan(row.percentile) else row.percentile,
            row.state,
        ),
    )


def restore_protocol_1_part(
    unit_scores: UnitScores, dataset_index: DatasetIndex
) -> FoldPart | None:
    """Return the windows of `unit_scores` as rows of `dataset_index`, with their stored roles.

    Protocol 1 assigned roles by other rules, so they cannot be computed again. Return None if a
    training or calibration window is no longer in the dataset.
    """
    _, unit, split = unit_scores.names
    windows = unit_scores.first_windows
    table = dataset_index.table
    record_indexes = {
        item.record.name: index for index, item in enumerate(dataset_index.parsed_records)
    }
    stored_records = np.array([record_indexes.get(record.name, -1) for record in windows.records])
    records = stored_records[windows.record]
    dataset_windows = zip(table.record.tolist(), table.window.tolist(), strict=True)
    row_by_window = {window: row for row, window in enumerate(dataset_windows)}
    stored_windows = zip(records.tolist(), windows.window.tolist(), strict=True)
    rows = np.array([row_by_window.get(window, -1) for window in stored_windows])
    if (rows[windows.role != protocol.EVALUATION] < 0).any():
        return None

    cuts: dict[int, list[int]] = {}
    if split == "forward":
        is_role_change = (np.diff(windows.role) != 0) & (np.diff(windows.record) == 0)
        for index in np.flatnonzero(is_role_change) + 1:
            cuts.setdefault(int(records[index]), []).append(int(windows.window[index]))
    is_present = rows >= 0
    return FoldPart(
        dataset_index, RoleAssignment(unit, rows[is_present], windows.role[is_present], cuts)
    )


def compute_protocol_1_hash(part: FoldPart, fold: Fold) -> str:
    """Return the `UnitInfo.hash` that protocol 1 gave the `fold` built from `part`."""
    dataset_index, (_, rows, roles, cuts) = part
    table = dataset_index.table
    is_training_fault = (roles == protocol.TRAIN) & (table.label[rows] == protocol.FAULTY)
    return compute_key(
        1,
        dataset_index.record_signatures[table.record[rows]],
        table.window[rows],
        roles.astype(np.int8),
        is_training_fault,
        fold.run.astype(int),
        [*cuts.values()],
        fold.shards[0].fault_orders,
    )
