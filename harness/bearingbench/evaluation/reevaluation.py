"""Evaluating a stored run's scores again, with other metrics, thresholds or percentiles."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from math import isnan
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import structs

from bearingbench.api.errors import InputError
from bearingbench.api.plugin import Kind, Plugin
from bearingbench.config.configured import ConfiguredPlugin
from bearingbench.config.file import PluginEntry, convert_table, to_list
from bearingbench.config.resolver import Resolver, validate_unique_labels
from bearingbench.evaluation.results import describe_metric, update_results
from bearingbench.protocol.settings import ProtocolSettings
from bearingbench.registry.registry import Registry
from bearingbench.store.info import RunInfo
from bearingbench.store.rows import PUBLISHED, ResultRow, get_unit_pipeline_names
from bearingbench.store.stored_run import StoredRun, get_relative_base


class EvaluationOptions(NamedTuple):
    """The arguments of `bb.evaluate` that select results. An empty one keeps the run's value."""

    metrics: Sequence[Any]
    thresholds: Sequence[Any]
    percentiles: Sequence[float]
    rank_by: str | None
    added_plugins: Sequence[Plugin[Any]]  # their metrics and thresholds are always included


def evaluate_stored_run(
    old_run: StoredRun, options: EvaluationOptions, registry: Registry, output_directory: Path
) -> StoredRun:
    """Return a new run with results computed from the scores of `old_run`. Nothing is written.

    Args:
        old_run: The run to evaluate. Its cells are updated, and shared with the new run.
        options: The metrics, thresholds and percentiles of the new run.
        registry: The source of metric and threshold plugins.
        output_directory: The directory of the new run.
    """
    old_info = old_run.info
    metrics = _PluginSelection("metric", old_run, registry)
    metrics.add_entries(to_list(options.metrics), options.added_plugins)
    thresholds = _PluginSelection("threshold", old_run, registry)
    thresholds.add_entries(to_list(options.thresholds), options.added_plugins)
    ranking = structs.replace(old_info.ranking, metric=options.rank_by or old_info.ranking.metric)
    metrics.add_missing([ranking.metric, ranking.false_alarms, *ranking.label_free_metrics[::-1]])

    settings = _build_settings(old_info.settings, thresholds.tables, options)
    info = structs.replace(
        old_info,
        benchmark=structs.replace(
            old_info.benchmark,
            base=get_relative_base(output_directory, old_run.project_directory),
            metrics=tuple(metrics.tables),
            protocol=settings,
        ),
        ranking=structs.replace(ranking, percentile=settings.ranking_percentile),
        metrics={
            label: describe_metric(metric) if metric else old_info.metrics[label]
            for label, metric in metrics.by_label.items()
        },
        threshold_names=list(thresholds.by_label),
    )

    published_results, old_run = _split_published_results(old_run, info)
    new_run = replace(old_run, directory=output_directory, info=info)
    update_results(new_run, old_run.read_unit_scores(), metrics.available, thresholds.available)
    _copy_stored_values(old_run, new_run, metrics.unavailable_labels, thresholds.unavailable_labels)
    new_run.results += published_results
    return new_run


def is_result_in_run(row: ResultRow, info: RunInfo) -> bool:
    """Return whether `info` has the metric, the threshold and the percentile of `row`."""
    return (
        row.metric in info.metrics
        and (not row.threshold or row.threshold in info.threshold_names)
        and (isnan(row.percentile) or row.percentile in info.settings.percentiles)
    )


class _PluginSelection:
    """The metrics or the thresholds of the new run.

    Attributes:
        by_label: Each configured plugin, or None for one of the old run that is not installed.
        tables: The benchmark file entry of each, in the same order.
    """

    def __init__(self, kind: Kind, old_run: StoredRun, registry: Registry) -> None:
        self._kind = kind
        self._resolver = Resolver(registry, old_run.project_directory, old_run.project_directory)
        info = old_run.info
        self._old_tables = info.metric_tables if kind == "metric" else info.threshold_tables
        self.by_label: dict[str, ConfiguredPlugin[Any] | None] = {}
        self.tables: list[dict[str, Any]] = []

    @property
    def available(self) -> list[ConfiguredPlugin[Any]]:
        return [configured for configured in self.by_label.values() if configured]

    @property
    def unavailable_labels(self) -> list[str]:
        return [label for label, configured in self.by_label.items() if not configured]

    def add_entries(self, entries: list[Any], added_plugins: Sequence[Plugin[Any]]) -> None:
        """Add `entries`, or if it is empty those of the old run, and then `added_plugins`."""
        for entry in entries or self._old_tables:
            self._add_entry(entry)
        self.add_missing(plugin.name for plugin in added_plugins if plugin.kind == self._kind)

    def add_missing(self, names: Iterable[str]) -> None:
        """Add each of `names` that is not yet selected, as a label or as a plugin name."""
        for name in names:
            plugin_names = [configured.plugin.name for configured in self.available]
            if name not in self.by_label and name not in plugin_names:
                self._add_entry(name)

    def _add_entry(self, entry: Any) -> None:
        """Add `entry`. A label of the old run stands for that run's entry, with its parameters."""
        old_table = self._old_tables.get(entry) if isinstance(entry, str) else None
        registry = self._resolver.registry
        if old_table and not registry.has_plugin(self._kind, PluginEntry.from_value(old_table).use):
            self.by_label[entry] = None
            self.tables.append(old_table)
            return
        parsed_entry = self._resolver.parse_entry(old_table or entry)
        for configured in self._resolver.expand_grid(self._kind, parsed_entry):
            validate_unique_labels(self._kind, [*self.by_label, configured.label])
            self.by_label[configured.label] = configured
            self.tables.append(self._resolver.to_table(configured))


def _build_settings(
    old_settings: ProtocolSettings, thresholds: list[dict[str, Any]], options: EvaluationOptions
) -> ProtocolSettings:
    table = structs.asdict(old_settings) | {"thresholds": thresholds}
    if to_list(options.percentiles):
        table["percentiles"] = options.percentiles
    if options.rank_by:
        table["rank_by"] = options.rank_by
    return convert_table(table, ProtocolSettings)


def _split_published_results(
    old_run: StoredRun, info: RunInfo
) -> tuple[list[ResultRow], StoredRun]:
    """Return the published rows of a comparison that `info` selects, and `old_run` without any.

    Published rows have no scores, so InputError is raised if `info` asks for a value they lack.
    """
    published = {
        get_unit_pipeline_names(cell) for cell in old_run.cells if cell.source == PUBLISHED
    }
    if not published:
        return [], old_run
    old_definitions = _list_definitions(old_run.info)
    missing = [
        name for name, value in _list_definitions(info) if (name, value) not in old_definitions
    ]
    if missing:
        raise InputError(
            f"{old_run.directory} contains published results, which have no scores to compute "
            f"{', '.join(missing)} from. Evaluate your own run, or run the other detectors too."
        )
    published_results = []
    other_results = []
    for row in old_run.results:
        if get_unit_pipeline_names(row) not in published:
            other_results.append(row)
        elif row.rule and is_result_in_run(row, info):
            published_results.append(row)
    return published_results, replace(old_run, results=other_results)


def _list_definitions(info: RunInfo) -> list[tuple[str, Any]]:
    """Return the name and the definition of each metric, threshold and percentile of `info`."""
    return [
        *info.metric_tables.items(),
        *info.threshold_tables.items(),
        *((f"the percentile {value:g}", value) for value in info.settings.percentiles),
    ]


def _copy_stored_values(
    old_run: StoredRun, new_run: StoredRun, metrics: list[str], thresholds: list[str]
) -> None:
    """Copy the rows of `metrics` and `thresholds`, whose plugins are unavailable, to `new_run`."""
    if not metrics and not thresholds:
        return
    info = new_run.info
    new_run.results += [
        row
        for row in old_run.results
        if (row.metric in metrics or row.threshold in thresholds) and is_result_in_run(row, info)
    ]
    if info.settings.percentiles == old_run.info.settings.percentiles:
        new_run.curves += [row for row in old_run.curves if row.threshold in thresholds]
        info.thresholds += [row for row in old_run.info.thresholds if row.threshold in thresholds]
    note = f"{', '.join(metrics + thresholds)}: stored values, since the plugin was not available."
    info.notes = list(dict.fromkeys([*info.notes, note]))
