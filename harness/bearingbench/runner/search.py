"""Searching for detectors' parameters with Optuna, on the `tune_on` units alone."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from math import inf, isfinite, isnan
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import structs

from bearingbench.api.errors import InputError
from bearingbench.config.benchmark import Benchmark, DetectorEntry, DetectorSearch
from bearingbench.config.search import Range, SearchSpace
from bearingbench.data.windows.index import DatasetIndex
from bearingbench.evaluation.ranking import (
    RankingEntry,
    RankingRow,
    build_ranking_tables,
    compute_nanmean,
)
from bearingbench.evaluation.results import update_results
from bearingbench.planning.plan import build_pipeline_specs, build_plan
from bearingbench.registry.registry import Registry
from bearingbench.runner.collecting import collect_outputs
from bearingbench.runner.execution import execute_jobs
from bearingbench.runner.jobs import build_jobs
from bearingbench.runner.provenance import build_run_info
from bearingbench.store.info import TrialInfo
from bearingbench.store.stored_run import StoredRun
from bearingbench.workers.session import Session

if TYPE_CHECKING:
    import optuna

_SIGNIFICANT_DIGITS = 4  # of a drawn float, which becomes part of a detector's name


@dataclass(frozen=True)
class TrialRunner:
    """Runs trials with the datasets, plugins, workers and torch device of a run."""

    dataset_indexes: Sequence[DatasetIndex]
    registry: Registry
    session: Session
    device: str
    directory: Path  # of the run; nothing is written to it

    def run_round(self, benchmark: Benchmark) -> StoredRun:
        """Return the results of `benchmark` on its `tune_on` units alone."""
        specs = build_pipeline_specs(benchmark)
        plan = build_plan(benchmark, specs, self.dataset_indexes, tuning_only=True)
        perturbation_code = tuple(entry.configured.code for entry in benchmark.perturbations)
        replies = execute_jobs(build_jobs(plan), perturbation_code, self.device, self.session)
        output = collect_outputs(plan, replies)
        info = build_run_info(plan, specs, self.registry, self.device, self.directory, {})
        run = StoredRun(self.directory, info, output.cells, results=[], curves=[])
        # A rule may name an indicator of a detector that has no search.
        update_results(
            run, output.units, benchmark.metrics, benchmark.thresholds, validates_rules=False
        )
        return run


def search_parameters(
    benchmark: Benchmark, runner: TrialRunner
) -> tuple[Benchmark, list[TrialInfo]]:
    """Return `benchmark` with the best trial of each search in place of it, and all trials.

    Each round runs one trial of every search, so that the detectors share the workers.

    Args:
        benchmark: A benchmark that has searches.
        runner: Runs the trials.

    Raises:
        InputError: If no trial of a search has a result.
    """
    settings, searches = benchmark.settings, benchmark.searches
    first_split_file = structs.replace(
        benchmark.file, protocol=structs.replace(settings, splits=settings.splits[:1])
    )
    trials: list[TrialInfo] = []
    best_losses = [inf] * len(searches)
    best_detectors = {}
    with _silence_optuna():
        studies = [_create_study(settings.split_seed) for _ in searches]
        for number in range(1, settings.trials + 1):
            optuna_trials = [study.ask() for study in studies]
            detectors = [
                search.configure_point(_draw_point(optuna_trial, search.space))
                for search, optuna_trial in zip(searches, optuna_trials, strict=True)
            ]
            run = runner.run_round(replace(benchmark, file=first_split_file, detectors=detectors))
            used_metrics = (trial.metric for trial in trials if trial.value is not None)
            results = _TrialResults(run, next(used_metrics, ""))
            for index, detector in enumerate(detectors):
                trial = results.describe_trial(detector, number)
                trials.append(trial)
                # A failure counts as the worst loss, so that the sampler avoids its region.
                loss = inf if trial.value is None else results.sign * trial.value
                studies[index].tell(optuna_trials[index], loss)
                if loss < best_losses[index]:
                    best_losses[index], best_detectors[index] = loss, detector

    for index, search in enumerate(searches):
        if index not in best_detectors:
            trial = trials[index]
            raise InputError(
                f"{trial.detector}: none of its {settings.trials} trials has a result on "
                f"tune_on={list(settings.tune_on)}. The first: {trial.message}"
            )
        benchmark = _replace_detector(benchmark, search, best_detectors[index])
    return benchmark, trials


def describe_searches(benchmark: Benchmark) -> list[str]:
    """Return a note on the searches of `benchmark`, if it has any."""
    names = [
        benchmark.detectors[search.detector_index].configured.family
        for search in benchmark.searches
    ]
    settings = benchmark.settings
    note = (
        f"Optuna chooses the parameters of {', '.join(names)} in {settings.trials} trials each, on "
        f"{', '.join(settings.tune_on)} under the {settings.all_splits[0].name} split."
    )
    return [note] if names else []


class _TrialResults:
    """The results of `run`, which has the tuning units alone, by `metric` or else as it ranks."""

    def __init__(self, run: StoredRun, metric: str) -> None:
        self._run = run
        info = run.info
        protocol = structs.replace(info.settings, tune_on=())
        info.benchmark = structs.replace(info.benchmark, protocol=protocol)
        tables = build_ranking_tables(run)
        self.metric = metric or tables[0].metric
        # The ranking falls back to false alarms, by which a detector that never alarms would win.
        if self.metric == info.ranking.false_alarms:
            self.metric = info.ranking.metric
        self.sign = -1 if info.metrics[self.metric].higher_is_better else 1
        self._rows: dict[RankingEntry, list[RankingRow]] = defaultdict(list)
        for table in tables:
            for row in table.rows:
                self._rows[row.entry].append(row)

    def describe_trial(self, detector: DetectorEntry, number: int) -> TrialInfo:
        """Return trial `number`, with the mean of the best pipeline and threshold of `detector`."""
        configured = detector.configured
        means = [
            compute_nanmean(value for row in rows for value in row.get_values(self.metric))
            for entry, rows in self._rows.items()
            if entry.detector == configured.label and not any(isnan(row.rank) for row in rows)
        ]
        value = min(filter(isfinite, means), key=lambda mean: self.sign * mean, default=None)
        causes = (
            cell.message
            for cell in self._run.cells
            if cell.detector == configured.label and cell.status != "ok"
        )
        return TrialInfo(
            detector=configured.family,
            trial=number,
            point=self._run.info.detectors[configured.label].point,
            metric=self.metric,
            value=value,
            message=next(causes, f"{self.metric} is undefined") if value is None else "",
        )


@contextmanager
def _silence_optuna() -> Iterator[None]:
    import optuna

    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(verbosity)


def _create_study(seed: int) -> optuna.Study:
    import optuna

    return optuna.create_study(direction="minimize", sampler=optuna.samplers.TPESampler(seed=seed))


def _draw_point(trial: optuna.Trial, space: SearchSpace) -> dict[str, Any]:
    point = {}
    for name, values in space.items():
        if not isinstance(values, Range):  # Optuna's choices must be scalars, so it draws an index
            point[name] = values[trial.suggest_categorical(name, range(len(values)))]
        elif values.is_integer:
            point[name] = trial.suggest_int(name, int(values.low), int(values.high), log=values.log)
        else:
            value = trial.suggest_float(name, values.low, values.high, log=values.log)
            rounded = float(f"{value:.{_SIGNIFICANT_DIGITS}g}")
            point[name] = min(max(rounded, values.low), values.high)
    return point


def _replace_detector(
    benchmark: Benchmark, search: DetectorSearch, detector: DetectorEntry
) -> Benchmark:
    detectors, tables = list(benchmark.detectors), list(benchmark.file.detectors)
    detectors[search.detector_index] = detector
    tables[search.detector_index] = search.to_table(detector)
    file = structs.replace(benchmark.file, detectors=tuple(tables))
    return replace(benchmark, file=file, detectors=detectors)
