"""Selecting the rows that one source contributes to the merged run, under their merged names."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import isnan, nan

from msgspec import structs

from bearingbench.comparison.sources import SourceRun
from bearingbench.evaluation.reevaluation import is_result_in_run
from bearingbench.store.info import CellLimits, RunInfo
from bearingbench.store.rows import CellRow, CurveRow, ResultRow, get_cell_names


def select_cells(source: SourceRun, info: RunInfo) -> Iterator[CellRow]:
    """Yield the cells of `source` that belong to the merged run `info`.

    A cell's diagnostics depend on the threshold, percentile and metric that its run ranked by, so
    they are cleared if the merged run ranks differently.
    """
    has_same_limits = _get_limit_settings(source.info) == _get_limit_settings(info)
    has_same_metric = source.info.ranking.metric == info.ranking.metric
    for cell in _rename_rows(source, source.stored_run.cells):
        cell.saturated &= has_same_limits
        if not (has_same_limits and has_same_metric):
            cell.unclear_as_faulty = nan
        yield cell


def select_results(source: SourceRun, info: RunInfo) -> list[ResultRow]:
    """Return the results of `source` that belong to the merged run `info`."""
    results = []
    perturbation_results = []
    changed_tables = _find_changed_populations(source, info)
    for row in _rename_rows(source, source.stored_run.results):
        if not is_result_in_run(row, info):
            continue
        if info.metrics[row.metric].is_population and (row.dataset, row.split) in changed_tables:
            row.value = nan
        if info.metrics[row.metric].uses_perturbations:
            if row.state and row.state not in info.perturbations:
                continue
            if row.rule:  # a failed cell has none
                perturbation_results.append(row)
        results.append(row)
    reduced_roles = {
        perturbation.role
        for name, perturbation in source.info.perturbations.items()
        if name not in info.perturbations
    }
    if reduced_roles:
        _update_perturbation_means(perturbation_results, source.info, reduced_roles)
    return results


def select_curves(source: SourceRun, info: RunInfo) -> Iterator[CurveRow]:
    """Yield the curve points of `source` that belong to the merged run `info`."""
    for row in _rename_rows(source, source.stored_run.curves):
        if (
            row.perturbation in info.perturbations
            and row.threshold in ("", *info.threshold_names)
            and (isnan(row.percentile) or row.percentile == info.ranking.percentile)
        ):
            yield row


def select_limits(source: SourceRun, info: RunInfo) -> Iterator[CellLimits]:
    """Yield the limits of `source` at the thresholds and percentiles of the merged run `info`.

    The limit of the rule `own` is stored with the first threshold, so it moves to the first shared
    one.
    """
    percentile_indexes = [
        source.info.settings.percentiles.index(percentile)
        for percentile in info.settings.percentiles
    ]
    pending_boundaries = {}
    for row in _rename_rows(source, source.info.thresholds):
        cell = get_cell_names(row)
        if "own" in row.thresholds:
            pending_boundaries[cell] = {"own": row.thresholds["own"]}
        if row.threshold in info.threshold_names:
            limits_by_rule = {
                rule: [limits[index] for index in percentile_indexes]
                for rule, limits in row.thresholds.items()
                if rule != "own"
            }
            row.thresholds = limits_by_rule | pending_boundaries.pop(cell, {})
            yield row


def _rename_rows[Row: (CellRow, ResultRow, CurveRow, CellLimits)](
    source: SourceRun, rows: Sequence[Row]
) -> Iterator[Row]:
    """Yield a copy, with merged names, of each of `rows` whose unit and pipeline are merged."""
    for row in rows:
        unit_names = source.unit_map.get((row.dataset, row.unit, row.split))
        detector = source.detector_map.get((row.preprocessor, row.detector))
        if unit_names and detector:
            dataset, _, split = unit_names
            yield structs.replace(row, dataset=dataset, split=split, detector=detector)


def _find_changed_populations(source: SourceRun, info: RunInfo) -> set[tuple[str, str]]:
    """Return the merged dataset and split of each table that ranks other units than `source`."""
    merged_tables = {}
    changed_tables = set()
    for dataset, unit, split in source.units:
        merged_names = source.unit_map.get((dataset, unit, split))
        if merged_names:
            merged_tables[dataset, split] = merged_names[0], merged_names[2]
        was_tuning = source.info.settings.is_tuning_data(dataset, unit)
        if not merged_names or info.settings.is_tuning_data(merged_names[0], unit) != was_tuning:
            changed_tables.add((dataset, split))
    return {merged_tables[table] for table in changed_tables if table in merged_tables}


def _get_limit_settings(info: RunInfo) -> tuple[object, ...]:
    return info.threshold_names[0], info.ranking.percentile, info.settings.rules


def _update_perturbation_means(
    results: list[ResultRow], source_info: RunInfo, reduced_roles: set[str]
) -> None:
    """Recompute each mean over perturbations whose role has lost a perturbation."""
    groups = defaultdict(list)
    for row in results:
        key = row.rule, str(row.percentile), row.threshold, row.metric
        groups[get_cell_names(row), key].append(row)
    for group in groups.values():
        mean_row, *perturbation_rows = sorted(group, key=lambda row: bool(row.state))
        if not perturbation_rows:
            mean_row.value = nan
        elif source_info.perturbations[perturbation_rows[0].state].role in reduced_roles:
            mean_row.value = sum(row.value for row in perturbation_rows) / len(perturbation_rows)
