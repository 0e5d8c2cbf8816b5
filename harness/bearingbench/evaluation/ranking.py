"""Averaging results over seeds and units, selecting on the `tune_on` units, and ranking."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import fsum, inf, isfinite, isnan, nan, sqrt
from typing import NamedTuple

from bearingbench.protocol.rules import select_ranked_rules
from bearingbench.store.info import RunInfo, UnitInfo
from bearingbench.store.rows import CellRow, ResultRow
from bearingbench.store.scores import PipelineNames
from bearingbench.store.stored_run import StoredRun

_TIE_DECIMALS = 12  # means that differ only by rounding error are tied

type _SeedValues = dict[str, dict[str, dict[int, float]]]


class RankingEntry(NamedTuple):
    """A pipeline under one rule and threshold, which identifies a row of a ranking table."""

    preprocessor: str
    detector: str
    rule: str
    threshold: str


class Spread(NamedTuple):
    """Sample standard deviations of a metric. Each is NaN with fewer than two values.

    Attributes:
        sd_units: Of the units' means over seeds.
        sd_seeds: Of the seeds' means over units.
    """

    sd_units: float
    sd_seeds: float


@dataclass
class RankingRow:
    """The results of one entry on one dataset under one split.

    Attributes:
        entry: The pipeline, rule and threshold.
        by_unit: By unit and column, such as "fpr" or "recall: outer", the mean over seeds.
        cells: The pipeline's cells.
        rank: From 1, or NaN if a cell failed or a unit has no value.
        seed_values: By unit, column and seed, the values that `by_unit` averages.
    """

    entry: RankingEntry
    by_unit: dict[str, dict[str, float]]
    cells: list[CellRow]
    rank: float = nan
    seed_values: _SeedValues = field(default_factory=dict)

    @cached_property
    def means(self) -> dict[str, float]:
        """The mean over units of each column."""
        columns = dict.fromkeys(column for values in self.by_unit.values() for column in values)
        return {column: compute_nanmean(self.get_values(column)) for column in columns}

    @property
    def has_own_threshold(self) -> bool:
        """Whether, in some unit, the protocol's threshold has no effect on the scores."""
        return self.entry.rule != "own" and any(cell.own_threshold for cell in self.cells)

    def get_mean(self, column: str) -> float:
        """Return the mean of `column` over units, or NaN if it has no values."""
        return self.means.get(column, nan)

    def get_values(self, column: str) -> list[float]:
        """Return the value of `column` in each unit that has one."""
        values = (unit_values.get(column, nan) for unit_values in self.by_unit.values())
        return [value for value in values if not isnan(value)]

    def compute_seed_means(self, column: str) -> dict[int, float]:
        """Return, by seed, the mean of `column` over the units that have it under every seed."""
        seeds = dict.fromkeys(cell.seed for cell in self.cells)
        unit_values = (self.seed_values.get(unit, {}).get(column, {}) for unit in self.by_unit)
        complete_units = [
            values
            for values in unit_values
            if not any(isnan(values.get(seed, nan)) for seed in seeds)
        ]
        return {seed: compute_nanmean(values[seed] for values in complete_units) for seed in seeds}

    def compute_spread(self, column: str) -> Spread:
        """Return the standard deviations of `column` over units and over seeds."""
        seed_means = list(self.compute_seed_means(column).values())
        return Spread(_compute_deviation(self.get_values(column)), _compute_deviation(seed_means))

    def select_units(self, units: set[str]) -> RankingRow:
        """Return an unranked copy that is restricted to the names in `units`."""
        by_unit = {unit: values for unit, values in self.by_unit.items() if unit in units}
        cells = [cell for cell in self.cells if cell.unit in units]
        return RankingRow(self.entry, by_unit, cells, seed_values=self.seed_values)


@dataclass
class RankingTable:
    """The ranking of one dataset under one split.

    Attributes:
        dataset: The dataset's name.
        split: The split's name.
        units: The units that the ranking covers.
        rows: Best first. Rows without a rank are last.
        metric: The metric by which it is ranked.
        columns: The names of the metric columns.
        tuned_on: The units or datasets on which grid points and thresholds were selected.
        untuned_detectors: The detectors that have no result on those.
    """

    dataset: str
    split: str
    units: list[UnitInfo]
    rows: list[RankingRow]
    metric: str = ""
    columns: list[str] = field(default_factory=list)
    tuned_on: list[str] = field(default_factory=list)
    untuned_detectors: list[str] = field(default_factory=list)


def build_ranking_tables(
    stored_run: StoredRun, percentile: float | None = None
) -> list[RankingTable]:
    """Return the tables of `stored_run` at `percentile`, by default its ranking percentile."""
    info = stored_run.info
    tables = list(_build_unranked_tables(stored_run, percentile or info.ranking.percentile))
    if info.settings.tune_on:
        tables = list(_select_tuned_rows(tables, info))
    return [_rank_table(table, info) for table in tables]


def compute_nanmean(values: Iterable[float]) -> float:
    """Return the mean of the `values` that are not NaN, or NaN if there are none."""
    defined_values = [value for value in values if not isnan(value)]
    return fsum(defined_values) / len(defined_values) if defined_values else nan


def _compute_deviation(values: Sequence[float]) -> float:
    """Return the sample standard deviation, or NaN unless there are two or more finite `values`."""
    if len(values) < 2 or not all(map(isfinite, values)):
        return nan
    mean = fsum(values) / len(values)
    return sqrt(fsum((value - mean) * (value - mean) for value in values) / (len(values) - 1))


def format_column_name(metric: str, state: str) -> str:
    """Return the column of `metric` for a fault `state` or perturbation, or overall if it is ""."""
    return f"{metric}: {state}" if state else metric


def _build_unranked_tables(stored_run: StoredRun, percentile: float) -> Iterator[RankingTable]:
    info = stored_run.info
    results: defaultdict[tuple[str, ...], list[ResultRow]] = defaultdict(list)
    for row in stored_run.results:
        if row.status == "ok" and (row.percentile == percentile or isnan(row.percentile)):
            results[row.dataset, row.split, row.preprocessor, row.detector].append(row)
    cells_by_table: dict[tuple[str, str], dict[PipelineNames, list[CellRow]]] = defaultdict(dict)
    for cell in stored_run.cells:
        pipeline = cell.preprocessor, cell.detector
        cells_by_table[cell.dataset, cell.split].setdefault(pipeline, []).append(cell)

    for (dataset, split), cells_by_pipeline in cells_by_table.items():
        rows: list[RankingRow] = []
        states_by_metric = {metric: {""} for metric in info.metrics}
        for pipeline, cells in cells_by_pipeline.items():
            pipeline_results = results[dataset, split, *pipeline]
            if any(cell.status != "skipped" for cell in cells):
                rows += _build_rows(pipeline, pipeline_results, cells, info)
            for result in pipeline_results:
                states_by_metric[result.metric].add(result.state)
        units = [unit for unit in info.units if (unit.dataset, unit.split) == (dataset, split)]
        columns = [
            format_column_name(metric, state)
            for metric, states in states_by_metric.items()
            for state in sorted(states)
        ]
        yield RankingTable(dataset, split, units, rows, columns=columns)


def _build_rows(
    pipeline: PipelineNames, results: list[ResultRow], cells: list[CellRow], info: RunInfo
) -> Iterator[RankingRow]:
    """Yield a row per ranked rule and threshold, or one empty row if `results` has none."""
    rules = select_ranked_rules({result.rule for result in results}, info.settings.rules)
    seed_values: dict[tuple[str, str], _SeedValues] = {}  # by rule and threshold
    for result in results:
        if result.rule in rules:
            units = seed_values.setdefault((result.rule, result.threshold), {})
            column = format_column_name(result.metric, result.state)
            units.setdefault(result.unit, {}).setdefault(column, {})[result.seed] = result.value
    if not seed_values:
        yield RankingRow(RankingEntry(*pipeline, rule="", threshold=""), {}, cells)
    for (rule, threshold), units in seed_values.items():
        by_unit = {
            unit: {column: compute_nanmean(values.values()) for column, values in columns.items()}
            for unit, columns in units.items()
        }
        yield RankingRow(
            RankingEntry(*pipeline, rule, threshold), by_unit, cells, seed_values=units
        )


def _rank_table(table: RankingTable, info: RunInfo) -> RankingTable:
    metric = _select_ranking_metric(table, info)
    losses = _compute_losses(table.rows, metric, info)
    rank_by_loss: dict[float, int] = {}
    for rank, loss in enumerate(sorted(losses), start=1):
        rank_by_loss.setdefault(loss, rank)
    for row, loss in zip(table.rows, losses, strict=True):
        row.rank = nan if loss == inf else rank_by_loss[loss]
    sign = -1 if info.metrics[metric].higher_is_better else 1

    def get_sort_key(row: RankingRow) -> list[float]:
        mean_loss = sign * round(row.get_mean(metric), _TIE_DECIMALS)
        selection_loss = -row.get_mean(info.ranking.selection_metric or "")
        keys = row.rank, mean_loss, selection_loss, row.get_mean(info.ranking.false_alarms)
        return [inf if isnan(key) else key for key in keys]

    return replace(table, rows=sorted(table.rows, key=get_sort_key), metric=metric)


def _select_ranking_metric(table: RankingTable, info: RunInfo) -> str:
    """Return the first ranking metric that has values in `table`.

    Labels that the onset rule derived from the amplitude favour amplitude detectors, so on such a
    dataset the metrics that need no labels have priority.
    """
    candidates = [info.ranking.metric, *info.ranking.label_free_metrics]
    if info.datasets[table.dataset].labels_from_rule and not info.settings.rank_by:
        candidates.append(candidates.pop(0))
    for metric in candidates:
        if any(row.get_values(metric) for row in table.rows):
            return metric
    return info.ranking.false_alarms


def _compute_losses(rows: Sequence[RankingRow], metric: str, info: RunInfo) -> list[float]:
    """Return each row's mean `metric`, signed so that lower is better, or inf if incomplete."""
    sign = -1 if info.metrics[metric].higher_is_better else 1
    unit_counts = [len(row.get_values(metric)) for row in rows]
    max_unit_count = max(unit_counts, default=0)
    losses = []
    for row, unit_count in zip(rows, unit_counts, strict=True):
        has_all_units = unit_count == max_unit_count > 0
        is_complete = has_all_units and all(cell.status == "ok" for cell in row.cells)
        losses.append(round(sign * row.get_mean(metric), _TIE_DECIMALS) if is_complete else inf)
    return losses


@dataclass
class _TuningResults:
    """The results on all `tune_on` units under one split."""

    first_table: RankingTable  # restricted to those units; it determines the metric
    rows: dict[RankingEntry, RankingRow] = field(default_factory=dict)  # pooled over datasets
    names: list[str] = field(default_factory=list)  # of the units or whole datasets


def _select_tuned_rows(tables: list[RankingTable], info: RunInfo) -> Iterator[RankingTable]:
    """Yield `tables` without the `tune_on` units, and with only the rows that are best on those.

    One grid point and threshold is selected for each pipeline family and rule.
    """
    tuning_by_split = _collect_tuning_results(tables, info)
    for table in tables:
        test_units = [unit for unit in table.units if not _is_tuning_unit(unit, info)]
        if not test_units:
            continue
        tuning = tuning_by_split.get(table.split) or _TuningResults(table)
        metric = _select_ranking_metric(tuning.first_table, info)
        rows_by_family = defaultdict(list)
        for row in table.rows:
            rows_by_family[_get_family(row.entry, info)].append(row)

        test_unit_names = {unit.unit for unit in test_units}
        selected_rows = []
        untuned_detectors = []
        for (_, detector, _), candidates in rows_by_family.items():
            tuning_rows = [
                tuning.rows.get(row.entry, RankingRow(row.entry, {}, [])) for row in candidates
            ]
            losses = _compute_losses(tuning_rows, metric, info)
            best_row = candidates[losses.index(min(losses))]
            selected_rows.append(best_row.select_units(test_unit_names))
            if len(candidates) > 1 and min(losses) == inf:
                untuned_detectors.append(detector)
        yield replace(
            table,
            units=test_units,
            rows=selected_rows,
            tuned_on=tuning.names,
            untuned_detectors=untuned_detectors,
        )


def _collect_tuning_results(tables: list[RankingTable], info: RunInfo) -> dict[str, _TuningResults]:
    tuning_by_split: dict[str, _TuningResults] = {}
    for table in tables:
        unit_names = [unit.unit for unit in table.units if _is_tuning_unit(unit, info)]
        if not unit_names:
            continue
        rows = [row.select_units(set(unit_names)) for row in table.rows]
        tuning = tuning_by_split.setdefault(table.split, _TuningResults(replace(table, rows=rows)))
        tuning.names += [table.dataset] if table.dataset in info.settings.tune_on else unit_names
        for row in rows:
            pooled_row = tuning.rows.setdefault(row.entry, RankingRow(row.entry, {}, []))
            for unit, values in row.by_unit.items():
                pooled_row.by_unit[f"{table.dataset} {unit}"] = values
            pooled_row.cells += row.cells
    return tuning_by_split


def _is_tuning_unit(unit: UnitInfo, info: RunInfo) -> bool:
    bearing = unit.unit if info.datasets[unit.dataset].run_to_failure else ""
    return info.settings.is_tuning_data(unit.dataset, bearing)


def _get_family(entry: RankingEntry, info: RunInfo) -> tuple[str, str, str]:
    """Return the preprocessor, detector and rule of `entry`, without grid parameters."""
    grid_point = info.chains.get(entry.preprocessor)
    preprocessor = grid_point.family if grid_point else entry.preprocessor
    return preprocessor, info.detectors[entry.detector].family, entry.rule
