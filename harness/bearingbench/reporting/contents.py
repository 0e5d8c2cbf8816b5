"""Everything that the page and the export show, computed from the stored run."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from msgspec import structs

from bearingbench.evaluation.ranking import (
    RankingEntry,
    RankingRow,
    RankingTable,
    build_ranking_tables,
)
from bearingbench.registry.registry import Registry
from bearingbench.reporting import ranking_charts, tables
from bearingbench.reporting.amoc import AmocCurves
from bearingbench.reporting.chart import Chart
from bearingbench.reporting.display import Table
from bearingbench.reporting.focus import build_focus_tables
from bearingbench.reporting.glossary import Glossary
from bearingbench.reporting.leaderboard import build_failure_table, build_leakage_gap_tables
from bearingbench.reporting.networks import build_parameter_count_tables
from bearingbench.reporting.overall import build_overall_tables
from bearingbench.reporting.page_data import encode_unit
from bearingbench.reporting.pairwise import PairwiseComparison, iterate_comparisons
from bearingbench.reporting.perturbation_charts import build_perturbation_charts
from bearingbench.reporting.perturbation_curves import PerturbationCurves
from bearingbench.reporting.provenance import build_parameter_table, build_provenance_table
from bearingbench.reporting.roc import RocCurves
from bearingbench.reporting.run import Run
from bearingbench.reporting.timelines import DatasetSplit, iterate_unit_timelines
from bearingbench.reporting.verdict import Verdict, build_verdict
from bearingbench.store.exhibits import read_training_logs


@dataclass
class View:
    """What is shown for one selection of dataset, split, threshold and percentile."""

    comparison: PairwiseComparison
    verdict: Verdict
    leaderboard_table: Table
    focus_tables: list[Table] = field(default_factory=list)
    charts: dict[str, list[Chart]] = field(default_factory=dict)  # by section of the page
    unit_tables: dict[str, Table] = field(default_factory=dict)  # by metric
    detail_tables: list[Table] = field(default_factory=list)


class ReportContents:
    """The views and tables of the report on `run`, with the plugins of `registry`.

    Attributes:
        views: One for each selection that the page offers.
        main_views: By dataset, the view that the page opens with.
        entry_ids: The number that identifies a row across views.
        unit_payloads: By dataset, unit and split, the encoded timelines.
        scored_entries: The dataset, split and entry of each row that has stored scores.
    """

    def __init__(self, run: Run, registry: Registry) -> None:
        stored = run.stored
        self.run = run
        self.registry = registry
        self.info = stored.info
        self.glossary = Glossary(self.info, registry)
        self.entry_ids: dict[RankingEntry, int] = {}
        self.unit_payloads: dict[tuple[str, str, str], str] = {}
        self.scored_entries: set[tuple[str, str, RankingEntry]] = set()
        self._comparisons = list(iterate_comparisons(stored))
        self._curves = PerturbationCurves(stored.curves, self.info.ranking.percentile)
        self._roc_curves = RocCurves()
        self._amoc_curves = AmocCurves()
        self._untuned_leaderboards: dict[float, list[RankingTable]] = {}  # by percentile
        self._read_scores()
        self.views = list(map(self._build_view, self._comparisons))
        self.main_views = {
            view.comparison.leaderboard.dataset: view for view in reversed(self.views)
        }
        self.overall_tables = build_overall_tables(run.boards, self.info)
        self.failure_table = build_failure_table(stored, max_rows=None)
        self.about_tables = [build_parameter_table(self.info), build_provenance_table(self.info)]
        self.about_tables += build_parameter_count_tables(read_training_logs(stored))

    def _read_scores(self) -> None:
        """Fill the attributes that depend on the scores, in one pass over `scores.parquet`."""
        entries: dict[DatasetSplit, dict[RankingEntry, None]] = {}
        unit_keys = set()
        for comparison in self._comparisons:
            dataset, split = comparison.leaderboard.dataset, comparison.leaderboard.split
            unit_keys |= {(dataset, unit, split) for unit in comparison.units}
            for row in comparison.leaderboard.rows:
                entries.setdefault((dataset, split), {})[row.entry] = None
                self.entry_ids.setdefault(row.entry, len(self.entry_ids))

        for unit in iterate_unit_timelines(self.run.stored, self.registry, entries):
            unit_key = unit.dataset, unit.unit, unit.split
            if unit_key not in unit_keys or not unit.timelines:
                continue
            self.unit_payloads[unit_key] = encode_unit(unit, self.entry_ids)
            self.scored_entries |= {(unit.dataset, unit.split, entry) for entry in unit.timelines}
            self._amoc_curves.add_unit(unit)
            self._roc_curves.add_unit(unit)

    def _build_view(self, comparison: PairwiseComparison) -> View:
        verdict = build_verdict(comparison, self._curves)
        view = View(comparison, verdict, tables.build_leaderboard_with_tests(comparison))
        if not comparison.ranked_rows:
            return view
        by_percentile, leaky = self._find_related_comparisons(comparison)
        view.charts = self._build_charts(comparison, by_percentile, leaky)
        view.focus_tables = build_focus_tables([comparison.leaderboard], comparison.info)
        for metric in comparison.main_metrics:
            view.unit_tables[metric] = tables.build_unit_table(comparison, metric)
        leaderboards = [other.leaderboard for other in (comparison, *leaky)]
        detail_tables = [
            *build_leakage_gap_tables(leaderboards, comparison.info),
            tables.build_percentile_table(comparison, by_percentile),
            self._amoc_curves.build_table(comparison),
        ]
        if comparison.percentile == self.info.ranking.percentile and not comparison.threshold:
            detail_tables.append(tables.build_label_sensitivity_table(comparison))
        view.detail_tables = list(filter(None, detail_tables))
        return view

    def _find_related_comparisons(
        self, comparison: PairwiseComparison
    ) -> tuple[list[PairwiseComparison], list[PairwiseComparison]]:
        """Return `comparison` at each percentile and, if leak-free, under each leaky split."""
        dataset, split = comparison.leaderboard.dataset, comparison.leaderboard.split
        is_leak_free = self.info.settings.is_leak_free
        by_percentile, leaky = [], []
        for other in self._comparisons:
            if other.leaderboard.dataset != dataset or other.threshold != comparison.threshold:
                continue
            if other.leaderboard.split == split:
                by_percentile.append(other)
            has_leakage_gap = is_leak_free(split) and not is_leak_free(other.leaderboard.split)
            if has_leakage_gap and other.percentile == comparison.percentile:
                leaky.append(other)
        return sorted(by_percentile, key=lambda other: other.percentile), leaky

    def _build_charts(
        self,
        comparison: PairwiseComparison,
        by_percentile: list[PairwiseComparison],
        leaky: list[PairwiseComparison],
    ) -> dict[str, list[Chart]]:
        leakage_charts: list[Chart] = []
        for other in leaky:
            leakage_charts += ranking_charts.build_leakage_gap_charts(comparison, other)
        sections: dict[str, Iterable[Chart]] = {
            "leaderboard": ranking_charts.build_top_row_charts(comparison),
            "injected": build_perturbation_charts(comparison, self._curves),
            "alarms": [
                ranking_charts.build_false_alarm_chart(comparison),
                *ranking_charts.build_percentile_charts(comparison, by_percentile),
                self._roc_curves.build_roc_chart(comparison),
                self._roc_curves.build_precision_recall_chart(comparison),
                *self._amoc_curves.build_charts(comparison),
            ],
            "details": [
                *leakage_charts,
                *ranking_charts.build_grid_charts(comparison, self._get_grid_rows(comparison)),
                ranking_charts.build_cost_chart(comparison),
            ],
        }
        return {
            section: [chart for chart in charts if not chart.is_empty]
            for section, charts in sections.items()
        }

    def _get_grid_rows(self, comparison: PairwiseComparison) -> list[RankingRow]:
        """Return a row for every grid point, of which `tune_on` leaves only the selected ones."""
        if not self.info.settings.tune_on:
            return comparison.ranked_rows
        percentile, units = comparison.percentile, set(comparison.units)
        if percentile not in self._untuned_leaderboards:
            protocol = structs.replace(self.info.settings, tune_on=())
            benchmark = structs.replace(self.info.benchmark, protocol=protocol)
            untuned = replace(self.run.stored, info=structs.replace(self.info, benchmark=benchmark))
            self._untuned_leaderboards[percentile] = build_ranking_tables(untuned, percentile)
        dataset_split = comparison.leaderboard.dataset, comparison.leaderboard.split
        return [
            row.select_units(units)
            for leaderboard in self._untuned_leaderboards[percentile]
            if (leaderboard.dataset, leaderboard.split) == dataset_split
            for row in PairwiseComparison(leaderboard, self.info).ranked_rows
        ]
