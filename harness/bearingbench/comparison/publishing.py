"""Reducing a run to the values that a comparison needs, for publication."""

from collections import defaultdict
from dataclasses import replace
from math import isnan
from pathlib import Path

from msgspec import structs

from bearingbench.evaluation.ranking import compute_nanmean
from bearingbench.protocol.rules import select_ranked_rules
from bearingbench.store.rows import PUBLISHED, CellRow, ResultRow, get_unit_pipeline_names
from bearingbench.store.stored_run import StoredRun

STATE_VALUE_DECIMALS = 3  # the precision that the leaderboard displays
_TIME_COLUMNS = ("fit_seconds", "score_seconds_per_window", "total_seconds")


def pack_run(stored_run: StoredRun, path: Path) -> None:
    """Write the means over seeds of `stored_run` to `path`, as a published run.

    Only the ranking percentile and the ranked rules are kept. Values that can determine a rank
    stay exact, so that a detector with the same result ties. Values per fault state or
    perturbation, such as "recall: outer", are rounded.
    """
    from bearingbench.store.packed import write_packed_run

    info = stored_run.info
    settings = structs.replace(info.settings, percentiles=(info.ranking.percentile,))
    benchmark = structs.replace(
        info.benchmark, base="", plugins=(), import_directories=(), datasets=(), protocol=settings
    )
    packed_run = replace(
        stored_run,
        info=structs.replace(
            info, benchmark=benchmark, origin=[], inputs=None, thresholds=[], files={}
        ),
        cells=_aggregate_cells(stored_run),
        results=_aggregate_results(stored_run),
    )
    write_packed_run(packed_run, path)


def _aggregate_cells(stored_run: StoredRun) -> list[CellRow]:
    """Return one cell for all seeds. It has the status of the first failed seed, if any."""
    groups = defaultdict(list)
    for cell in stored_run.cells:
        groups[get_unit_pipeline_names(cell)].append(cell)
    aggregated_cells = []
    for cells in groups.values():
        mean_times = {
            column: float(f"{compute_nanmean(getattr(cell, column) for cell in cells):.3g}")
            for column in _TIME_COLUMNS
        }
        aggregated_cell = structs.replace(
            next((cell for cell in cells if cell.status != "ok"), cells[0]),
            source=PUBLISHED,
            peak_memory_mb=max(cell.peak_memory_mb for cell in cells),
            saturated=any(cell.saturated for cell in cells),
            own_threshold=any(cell.own_threshold for cell in cells),
            unclear_as_faulty=compute_nanmean(cell.unclear_as_faulty for cell in cells),
            **mean_times,
        )
        aggregated_cells.append(aggregated_cell)
    return aggregated_cells


def _aggregate_results(stored_run: StoredRun) -> list[ResultRow]:
    info = stored_run.info
    rules_by_pipeline = defaultdict(set)
    groups = defaultdict(list)
    for row in stored_run.results:
        if row.percentile == info.ranking.percentile or isnan(row.percentile):
            rules_by_pipeline[row.preprocessor, row.detector].add(row.rule)
            key = row.rule, row.threshold, row.metric, row.state, row.status
            groups[get_unit_pipeline_names(row), key].append(row)
    kept_rules = {  # a failed cell has the rule ""
        pipeline: ["", *select_ranked_rules(rules, info.settings.rules)]
        for pipeline, rules in rules_by_pipeline.items()
    }
    results = []
    for rows in groups.values():
        first_row = rows[0]
        if first_row.rule in kept_rules[first_row.preprocessor, first_row.detector]:
            value = compute_nanmean(row.value for row in rows)
            if first_row.state:
                value = round(value, STATE_VALUE_DECIMALS)
            results.append(structs.replace(first_row, value=value))
    return results
