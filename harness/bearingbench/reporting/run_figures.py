"""The figures that `Run` plots: those of the export, for selected detectors and units."""

from collections.abc import Iterator, Sequence
from typing import Any

from bearingbench.api.errors import InputError
from bearingbench.api.figure import Figure
from bearingbench.evaluation import significance
from bearingbench.registry.registry import Registry
from bearingbench.reporting.amoc import AmocCurves
from bearingbench.reporting.chart import Chart
from bearingbench.reporting.critical_differences import build_critical_difference_figure
from bearingbench.reporting.pairwise import PairwiseComparison, find_groups
from bearingbench.reporting.paper_figures import build_chart_figure, build_score_figure
from bearingbench.reporting.perturbation_charts import build_level_charts
from bearingbench.reporting.perturbation_curves import PerturbationCurves
from bearingbench.reporting.roc import RocCurves
from bearingbench.reporting.selection import Names, list_names, resolve_name
from bearingbench.reporting.timelines import UnitTimelines, iterate_unit_timelines
from bearingbench.reporting.training_curves import build_training_figure, group_training_logs
from bearingbench.store.exhibits import read_training_logs
from bearingbench.store.stored_run import StoredRun

_MAX_SCORE_PANELS = 120
_MAX_GROUPED_ROWS = 20
_LEVEL_METRICS = ("balanced_accuracy", "recall", "false_alarms")


class SelectionFigures:
    """Builds the figures of `comparison`, a selection from the run `stored`.

    `plugins` are files or objects with the run's thresholds.
    """

    def __init__(
        self, stored: StoredRun, comparison: PairwiseComparison, plugins: Sequence[Any]
    ) -> None:
        self._stored = stored
        self._comparison = comparison
        self._plugins = plugins

    def build_score_figure(self) -> Figure:
        """Return the scores over time, with a panel for each row in each unit."""
        comparison = self._comparison
        panel_count = len(comparison.units) * len(comparison.ranked_rows)
        if panel_count > _MAX_SCORE_PANELS:
            raise InputError(
                f"{len(comparison.units)} units and {len(comparison.ranked_rows)} detectors are "
                f"over the limit of {_MAX_SCORE_PANELS} panels; name fewer of either"
            )
        units = sorted(self._read_units(), key=lambda unit: comparison.units.index(unit.unit))
        return build_score_figure(comparison, units, range(len(comparison.ranked_rows)))

    def build_roc_figure(self) -> Figure:
        """Return the ROC curves."""
        chart = self._read_roc_curves().build_roc_chart(self._comparison)
        return self._build_chart_figure([chart], "faulty windows")

    def build_precision_recall_figure(self) -> Figure:
        """Return the precision-recall curves."""
        chart = self._read_roc_curves().build_precision_recall_chart(self._comparison)
        return self._build_chart_figure([chart], "faulty windows")

    def build_amoc_figure(self, delay_unit: str) -> Figure:
        """Return the AMOC curves, with delays in `delay_unit`: "snapshots" or "hours"."""
        curves = AmocCurves()
        for unit in self._read_units():
            curves.add_unit(unit)
        charts = {chart.variant: chart for chart in curves.build_charts(self._comparison)}
        chart = charts[resolve_name("delay_unit", delay_unit, list(charts))]
        return self._build_chart_figure([chart], f"a run to failure with delays in {delay_unit}")

    def build_sensitivity_figure(self, perturbations: Names, metric: str) -> Figure:
        """Return `metric` against the level of each of `perturbations`, or of each fault."""
        self._stored.get_directory()
        available = self._stored.info.perturbations
        names = list_names(perturbations)
        names = names or [name for name, entry in available.items() if entry.role == "fault"]
        if not names:
            raise InputError('the run has no injected faults. Add perturbations = ["impacts"].')
        variant = resolve_name("metric", metric, _LEVEL_METRICS).replace("_", " ")
        curves = PerturbationCurves(self._stored.curves, self._comparison.percentile)
        charts = []
        for name in names:
            resolve_name("perturbations", name, list(available))
            level_charts = build_level_charts(self._comparison, curves, name)
            charts += [chart for chart in level_charts if chart.variant == variant]
        return self._build_chart_figure(charts, f"values of {metric} under {', '.join(names)}")

    def build_critical_difference_figure(self) -> Figure:
        """Return the diagram of all rows, with a correction for all of their pairs."""
        comparison = self._comparison
        row_count = len(comparison.ranked_rows)
        if not 2 <= row_count <= _MAX_GROUPED_ROWS:
            raise InputError(f"detectors must name 2 to {_MAX_GROUPED_ROWS} rows, not {row_count}")
        tests = significance.compare_all_pairs(comparison.paired_values)
        if tests is None:
            min_unit_count = significance.compute_min_unit_count(row_count * (row_count - 1) // 2)
            raise InputError(
                f"testing all pairs of {row_count} detectors needs {min_unit_count} units, and "
                f"{comparison.scope} has {comparison.paired_unit_count}. Add units, or name fewer "
                "detectors."
            )
        return build_critical_difference_figure(comparison, find_groups(range(row_count), tests))

    def build_training_figure(self) -> Figure:
        """Return the training curves of the rows that have any."""
        logs = read_training_logs(self._stored)
        panels = group_training_logs(logs, self._comparison.leaderboard)
        if not panels:
            raise InputError(
                f"no training curve is stored for {', '.join(self._comparison.names)}. A detector "
                "reports one with bb.report_losses."
            )
        return build_training_figure(panels, self._stored.info)

    def _build_chart_figure(self, charts: list[Chart], requirement: str) -> Figure:
        comparison = self._comparison
        charts = [chart for chart in charts if not chart.is_empty]
        if not charts:
            raise InputError(
                f"this figure needs {requirement}, which the selected units of {comparison.scope} "
                "do not have"
            )
        return build_chart_figure(comparison, charts, list(range(len(comparison.ranked_rows))))

    def _read_roc_curves(self) -> RocCurves:
        curves = RocCurves()
        for unit in self._read_units():
            curves.add_unit(unit)
        return curves

    def _read_units(self) -> Iterator[UnitTimelines]:
        """Yield the timelines of the selected units, and raise InputError if a row has none."""
        comparison = self._comparison
        dataset, split = comparison.leaderboard.dataset, comparison.leaderboard.split
        entries = [row.entry for row in comparison.ranked_rows]
        missing_names = dict(zip(entries, comparison.names, strict=True))
        filters = {"dataset": dataset, "split": split}
        if len(comparison.units) == 1:
            filters["unit"] = comparison.units[0]
        with Registry() as registry:
            for plugin in self._plugins:
                registry.add_plugin(plugin)
            entries_by_table = {(dataset, split): entries}
            for unit in iterate_unit_timelines(self._stored, registry, entries_by_table, **filters):
                if unit.unit in comparison.units:
                    for entry in unit.timelines:
                        missing_names.pop(entry, None)
                    yield unit
        if missing_names:
            raise InputError(
                f"{', '.join(missing_names.values())}: no scores are stored for these units, "
                "since the result is published or its cells failed. Name others with detectors=."
            )
