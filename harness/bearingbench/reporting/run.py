"""A finished run, as pandas frames."""

import os
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import Struct, structs

from bearingbench.api.errors import InputError
from bearingbench.evaluation.amoc import read_amoc_curve
from bearingbench.evaluation.loading import load_stored_run
from bearingbench.evaluation.ranking import RankingRow, Spread
from bearingbench.refitting.fit_selection import FitRequest
from bearingbench.registry.registry import Registry
from bearingbench.reporting.focus import build_test_frame
from bearingbench.reporting.leaderboard import Costs, compute_costs, get_grid_point
from bearingbench.reporting.networks import build_parameter_count_frame, build_training_curve_frame
from bearingbench.reporting.overall import get_main_leaderboard
from bearingbench.reporting.run_plots import RunPlots
from bearingbench.reporting.selection import resolve_fit_request
from bearingbench.reporting.summary import format_summary
from bearingbench.store.exhibits import read_exhibits, read_training_logs
from bearingbench.store.info import TrialInfo, UnitInfo
from bearingbench.store.rows import CellRow, CurveRow, ResultRow

if TYPE_CHECKING:
    import pandas as pd

    from bearingbench.refitting.fitted_pipeline import FittedPipeline


class Run(RunPlots):
    """A stored run. `run`, `evaluate`, `compare` and `load` return one.

    Attributes:
        stored: Its tables as typed models, for the harness's own use.
        plugin_objects: The plugins that `run` received as Python objects, likewise.
    """

    @property
    def folder(self) -> Path:
        """The run directory."""
        return self.stored.get_directory()

    @cached_property
    def ok(self) -> bool:
        """Whether no cell and no metric failed."""
        return all(row.status == "ok" for row in self.stored.results)

    @cached_property
    def info(self) -> dict[str, Any]:
        """The content of `run.json`."""
        return self.stored.info.to_dict()

    @cached_property
    def results(self) -> pd.DataFrame:
        """`results.csv`: every value of every cell."""
        return _build_frame(ResultRow, self.stored.results)

    @cached_property
    def cells(self) -> pd.DataFrame:
        """`cells.csv`: each cell's status and costs."""
        return _build_frame(CellRow, self.stored.cells)

    @cached_property
    def perturbed(self) -> pd.DataFrame:
        """`perturbed.csv`: false alarms and recall at each level of each perturbation."""
        return _build_frame(CurveRow, self.stored.curves)

    @cached_property
    def scores(self) -> pd.DataFrame:
        """`scores.parquet`: every window's raw score in every cell."""
        return self.scores_of()

    @cached_property
    def exhibits(self) -> list[dict[str, Any]]:
        """`exhibits.json`: the data that detectors and record filters saved for figures."""
        return read_exhibits(self.stored)

    @cached_property
    def parameter_counts(self) -> pd.DataFrame:
        """The `parameter_count` of each cell whose detector reported one."""
        return build_parameter_count_frame(read_training_logs(self.stored))

    @cached_property
    def training_curves(self) -> pd.DataFrame:
        """Each cell's `loss`, by `curve` and by `position` on its `axis`: "epoch" or "step"."""
        return build_training_curve_frame(read_training_logs(self.stored))

    @cached_property
    def trials(self) -> pd.DataFrame:
        """Each `trial` of each detector's search: its `point`, and its `value` on `tune_on`."""
        return _build_frame(TrialInfo, self.stored.info.trials)

    @cached_property
    def markdown(self) -> str:
        """The text of `leaderboard.md`."""
        return format_summary(self.stored, self.boards)

    @cached_property
    def leaderboard(self) -> pd.DataFrame:
        """The rows of all leaderboards, best first, with a column per metric and grid parameter.

        `sd_units` and `sd_seeds` are the ranking metric's standard deviations over units and seeds.
        """
        import pandas as pd

        rows = []
        parameters: dict[str, Any] = {}
        for table in self.boards:
            for row in table.rows:
                grid_point = get_grid_point(self.stored.info, row.entry)
                parameters |= grid_point
                rows.append(
                    {"dataset": table.dataset, "split": table.split, "rank": float(row.rank)}
                    | row.entry._asdict()
                    | row.means
                    | row.compute_spread(table.metric)._asdict()
                    | compute_costs(row)._asdict()
                    | {"units": len(row.by_unit), "ranked_by": table.metric, **grid_point}
                    | {"used_faults": any(cell.used_faults for cell in row.cells)}
                )
        columns = ["dataset", "split", "rank", "preprocessor", "detector", "rule"]
        columns += [*self._metric_columns, "units", *Costs._fields]
        columns += ["used_faults", "ranked_by", "threshold", *parameters, *Spread._fields]
        return pd.DataFrame(rows, columns=columns)

    @cached_property
    def by_unit(self) -> pd.DataFrame:
        """Each metric at the ranking percentile, per unit, averaged over seeds.

        The index has a level for the threshold only where the run has several.
        """
        return self._build_metric_frame("unit", lambda row: row.by_unit)

    @cached_property
    def by_seed(self) -> pd.DataFrame:
        """Like `by_unit`, but per seed, averaged over the units that have a value for each seed."""

        def compute_values(row: RankingRow) -> dict[int, dict[str, float]]:
            values: dict[int, dict[str, float]] = {}
            for column in row.means:
                for seed, mean in row.compute_seed_means(column).items():
                    values.setdefault(seed, {})[column] = mean
            return values

        return self._build_metric_frame("seed", compute_values)

    def board(self, dataset: str, split: str) -> pd.DataFrame:
        """Return the rows of `leaderboard` for one dataset and split.

        Args:
            dataset: The name of the dataset.
            split: The name of the split.
        """
        table = self.leaderboard
        return table[(table["dataset"] == dataset) & (table["split"] == split)]

    def get_pairwise_tests(
        self, detector: str, against: str | Sequence[str] | None = None, metric: str | None = None
    ) -> pd.DataFrame:
        """Test a detector against baselines, paired by unit: one row per baseline and leaderboard.

        The p-values of a leaderboard are corrected for its tested baselines alone. The columns
        hold the effect sizes, the interval, the `finding`, and a `statement` of them for a paper.

        Args:
            detector: The name of a detector, grid or grid point. Its best row is tested.
            against: Such names, each of which stands for its best row. The default is every other
                row of the leaderboard.
            metric: The metric to test. The default is the one that ranks each leaderboard.
        """
        return build_test_frame(self.boards, self.stored.info, detector, against, metric)

    def fit_pipeline(
        self,
        detector: str | None = None,
        unit: str | None = None,
        *,
        dataset: str | None = None,
        split: str | None = None,
        preprocessor: str | None = None,
        seed: int | None = None,
        device: str | None = None,
        plugins: Sequence[Any] = (),
    ) -> FittedPipeline:
        """Repeat the fit of one cell in this process. It needs the run's recordings and plugins.

        It warns if the new fit does not reproduce the run's calibration scores.

        Args:
            detector: The name of a detector, or of a grid for its best point. The default is the
                first of the leaderboard.
            unit: The unit, where the run has several.
            dataset: The dataset, where several have that unit.
            split: The split. The default is the dataset's main split.
            preprocessor: The preprocessors. The default is those with which it ranks best.
            seed: One of the run's seeds. The default is the first.
            device: The torch device. The default is `cpu` if the run used it, and else `auto`.
            plugins: For a run from `load`: its plugins that were objects, or whose files moved.
        """
        from bearingbench.refitting.fitted_pipeline import refit_pipeline

        self.stored.get_verified_path("scores.parquet")
        request = FitRequest(
            detector=detector,
            preprocessor=preprocessor,
            dataset=dataset,
            unit=unit,
            split=split,
            seed=seed,
        )
        request = resolve_fit_request(request, self.boards, self.stored.info)
        return refit_pipeline(self.stored, request, plugins or self.plugin_objects, device)

    def scores_of(self, columns: list[str] | None = None, **where: object) -> pd.DataFrame:
        """Read part of `scores`.

        Args:
            columns: The columns to read. The default is all.
            where: The values that columns must have, such as `unit="Bearing1_1"`.
        """
        import pandas as pd

        filters = [(column, "==", value) for column, value in where.items()]
        path = self.stored.get_verified_path("scores.parquet")
        return pd.read_parquet(path, columns=columns, filters=filters or None)

    def thresholds_of(self, **cell: object) -> dict[str, float]:
        """Return the limit by rule of the first matching cell, at the ranking percentile.

        Args:
            cell: Values of `dataset`, `unit`, `split`, `preprocessor`, `detector`, `seed` or
                `threshold`.
        """
        info = self.stored.info
        percentile_index = info.settings.percentiles.index(info.ranking.percentile)
        for candidate in info.thresholds:
            if cell.items() <= structs.asdict(candidate).items():
                limits = {
                    rule: values[0 if rule == "own" else percentile_index]
                    for rule, values in candidate.thresholds.items()
                }
                return {rule: limit for rule, limit in limits.items() if limit is not None}
        raise InputError(f"no finished cell of this run has {cell}. `Run.cells` lists the cells.")

    def compute_amoc_curve(self, rule: str | None = None, **cell: object) -> pd.DataFrame:
        """Return the first matching cell's detection delay against its false events.

        Each row is a constant `threshold`, from the highest down, with its `false_events` per
        1,000 healthy snapshots, its `delay` in snapshots and its `delay_hours`.

        Args:
            rule: How several indicators are combined. The default is the rule that is ranked.
            cell: Values of `dataset`, `unit`, `split`, `preprocessor`, `detector` or `seed`.
        """
        import pandas as pd

        return pd.DataFrame(read_amoc_curve(self.stored, rule, **cell)._asdict())

    def splits(self, dataset: str) -> list[str]:
        """Return the splits under which a dataset has a leaderboard.

        Args:
            dataset: The name of the dataset.
        """
        return [table.split for table in self.boards if table.dataset == dataset]

    def main_split(self, dataset: str) -> str:
        """Return the main split of a dataset: its first leak-free one, or else its first.

        Args:
            dataset: The name of the dataset.
        """
        return get_main_leaderboard(self.boards, self.stored.info, dataset).split

    def units(self, dataset: str, split: str) -> pd.DataFrame:
        """Return each unit's count of windows or snapshots: by role, and for evaluation by label.

        Args:
            dataset: The name of the dataset.
            split: The name of the split.
        """
        units = self.stored.info.units
        matches = [unit for unit in units if unit.dataset == dataset and unit.split == split]
        return _build_frame(UnitInfo, matches)

    def _build_metric_frame(
        self, level: str, get_values: Callable[[RankingRow], dict[Any, dict[str, float]]]
    ) -> pd.DataFrame:
        """Return the metrics that `get_values` gives for each row, by the index `level`."""
        import pandas as pd

        rows = [
            {"dataset": table.dataset, "split": table.split, level: key}
            | row.entry._asdict()
            | values
            for table in self.boards
            for row in table.rows
            for key, values in get_values(row).items()
        ]
        index = ["dataset", "split", "preprocessor", "detector", "rule", "threshold", level]
        if len(self.stored.info.threshold_names) < 2:
            index.remove("threshold")
        return pd.DataFrame(rows, columns=index + self._metric_columns).set_index(index)

    @property
    def _metric_columns(self) -> list[str]:
        """The columns of all leaderboards, in the order of the metrics and then by state."""
        order = {name: index for index, name in enumerate(self.stored.info.metrics)}

        def get_sort_key(column: str) -> tuple[int, str]:
            metric = column if column in order else column.partition(": ")[0]
            return order[metric], column

        columns = {column for table in self.boards for column in table.columns}
        return sorted(columns, key=get_sort_key)

    def __fspath__(self) -> str:
        """Return the run directory. Raise InputError if another run has replaced its scores."""
        return str(self.stored.get_verified_path("scores.parquet").parent)

    def __repr__(self) -> str:
        location = self.stored.published_name or self.folder
        return f"<Run of {len(self.stored.cells)} cells in {location}>"

    def _repr_markdown_(self) -> str:
        """Return the leaderboards, for display in a notebook."""
        return self.markdown


def load(folder: str | os.PathLike[str]) -> Run:
    """Open a stored run, of this release or an earlier one.

    Args:
        folder: The run directory. If there is none of that name, the name of a published run, such
            as `"reference"`, which has results and no scores.
    """
    if isinstance(folder, str) and not Path(folder, "run.json").exists():
        published_path = Registry().published_runs.get(folder)
        if published_path:
            from bearingbench.store.packed import read_packed_run

            return Run(read_packed_run(published_path))
    return Run(load_stored_run(folder))


def _build_frame(row_type: type[Struct], rows: Sequence[Struct]) -> pd.DataFrame:
    import pandas as pd

    return pd.DataFrame(list(map(structs.astuple, rows)), columns=row_type.__struct_fields__)
