"""The methods of `Run` that give a paper's table and figures. Plots import matplotlib on use."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

from bearingbench.api.errors import InputError
from bearingbench.api.figure import Figure
from bearingbench.evaluation.ranking import RankingTable, build_ranking_tables
from bearingbench.reporting.pairwise import PairwiseComparison
from bearingbench.reporting.selection import (
    Names,
    list_names,
    select_comparison,
    select_leaderboard,
)
from bearingbench.store.stored_run import StoredRun

if TYPE_CHECKING:
    import matplotlib.figure

    from bearingbench.reporting.run_figures import SelectionFigures


class RunPlots:
    """The base class of `Run`, with the LaTeX table and the plots of the run `stored`."""

    def __init__(self, stored: StoredRun) -> None:
        self.stored = stored
        self.plugin_objects: list[Any] = []

    @cached_property
    def boards(self) -> list[RankingTable]:
        """Each dataset under each split as typed models, for the harness's own use."""
        return build_ranking_tables(self.stored)

    def format_latex_table(
        self, columns: Names = None, *, dataset: str | None = None, split: str | None = None
    ) -> str:
        """Return one leaderboard as a LaTeX `tabular`: the export's table "for a paper".

        Args:
            columns: The metrics to show. The default is all.
            dataset: The dataset, where the run has several.
            split: The split. The default is the dataset's main split.
        """
        from bearingbench.reporting import latex

        table = select_leaderboard(self.boards, self.stored.info, dataset, split, units=())
        comparison = PairwiseComparison(table, self.stored.info)
        if not comparison.ranked_rows:
            raise InputError(f"no detector finished every cell of {comparison.scope}")
        latex.validate_columns(list_names(columns), [table], "columns")
        return latex.build_paper_table(comparison, list_names(columns))[1]

    def plot_scores(
        self,
        unit: Names = None,
        detectors: Names = None,
        *,
        dataset: str | None = None,
        split: str | None = None,
    ) -> matplotlib.figure.Figure:
        """Plot the first seed's scores over time, with the threshold, the alarms and the onset.

        Args:
            unit: One unit or several. The default is all units of the leaderboard.
            detectors: Names of detectors or grids, each of which stands for its best row. The
                default is the first four rows and the baseline.
            dataset: The dataset, where several have these units.
            split: The split. The default is the dataset's main split.
        """
        figures = self._select_figures(detectors, unit, dataset, split, allow_unranked=True)
        return _draw_figure(figures.build_score_figure())

    def plot_roc_curves(
        self,
        detectors: Names = None,
        units: Names = None,
        *,
        dataset: str | None = None,
        split: str | None = None,
    ) -> matplotlib.figure.Figure:
        """Plot recall against false alarms, for the first seed and as a mean over `units`.

        `detectors`, `units`, `dataset` and `split` are as in `plot_scores`.
        """
        figures = self._select_figures(detectors, units, dataset, split)
        return _draw_figure(figures.build_roc_figure())

    def plot_precision_recall_curves(
        self,
        detectors: Names = None,
        units: Names = None,
        *,
        dataset: str | None = None,
        split: str | None = None,
    ) -> matplotlib.figure.Figure:
        """Plot precision against recall, for the first seed and as a mean over `units`.

        `detectors`, `units`, `dataset` and `split` are as in `plot_scores`.
        """
        figures = self._select_figures(detectors, units, dataset, split)
        return _draw_figure(figures.build_precision_recall_figure())

    def plot_amoc_curves(
        self,
        detectors: Names = None,
        units: Names = None,
        *,
        delay_unit: str = "snapshots",
        dataset: str | None = None,
        split: str | None = None,
    ) -> matplotlib.figure.Figure:
        """Plot detection delay against false events, for the first seed and as a mean over `units`.

        `detectors`, `units`, `dataset` and `split` are as in `plot_scores`.

        Args:
            delay_unit: `"snapshots"`, or `"hours"` for a dataset with real times.
        """
        figures = self._select_figures(detectors, units, dataset, split)
        return _draw_figure(figures.build_amoc_figure(delay_unit))

    def plot_critical_differences(
        self,
        detectors: Names = None,
        units: Names = None,
        *,
        dataset: str | None = None,
        split: str | None = None,
    ) -> matplotlib.figure.Figure:
        """Plot the mean ranks over `units`, with a bar for each group that does not differ.

        The groups come from Friedman's test, and Wilcoxon's with Holm's correction for all pairs of
        `detectors`. Those, `units`, `dataset` and `split` are as in `plot_scores`.
        """
        figures = self._select_figures(detectors, units, dataset, split)
        return _draw_figure(figures.build_critical_difference_figure())

    def plot_sensitivity(
        self,
        detectors: Names = None,
        units: Names = None,
        *,
        perturbations: Names = None,
        metric: str = "balanced_accuracy",
        dataset: str | None = None,
        split: str | None = None,
    ) -> matplotlib.figure.Figure:
        """Plot detection against the level of injected faults, as a mean over seeds and `units`.

        `detectors`, `units`, `dataset` and `split` are as in `plot_scores`.

        Args:
            perturbations: Those to show, with a panel for each. The default is all injected faults.
            metric: `"balanced_accuracy"`, `"recall"` or, except for faults, `"false_alarms"`.
        """
        figures = self._select_figures(detectors, units, dataset, split)
        return _draw_figure(figures.build_sensitivity_figure(perturbations, metric))

    def plot_training_curves(
        self,
        detectors: Names = None,
        units: Names = None,
        *,
        dataset: str | None = None,
        split: str | None = None,
    ) -> matplotlib.figure.Figure:
        """Plot the losses that detectors reported, with a line for each seed in each of `units`.

        `detectors` is by default each one that has a curve. Otherwise it, `units`, `dataset` and
        `split` are as in `plot_scores`.
        """
        if detectors is None:
            table = select_leaderboard(
                self.boards, self.stored.info, dataset, split, list_names(units)
            )
            detectors = [row.entry.detector for row in table.rows if row.entry.rule]
        figures = self._select_figures(detectors, units, dataset, split, allow_unranked=True)
        return _draw_figure(figures.build_training_figure())

    def _select_figures(
        self,
        detectors: Names,
        units: Names,
        dataset: str | None,
        split: str | None,
        allow_unranked: bool = False,
    ) -> SelectionFigures:
        from bearingbench.reporting.run_figures import SelectionFigures

        info = self.stored.info
        table = select_leaderboard(self.boards, info, dataset, split, list_names(units))
        comparison = select_comparison(table, info, detectors, units, allow_unranked)
        return SelectionFigures(self.stored, comparison, self.plugin_objects)


def _draw_figure(figure: Figure) -> matplotlib.figure.Figure:
    from bearingbench.reporting.drawing import draw_figure

    return draw_figure(figure)
