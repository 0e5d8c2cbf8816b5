"""Metrics that compare the lives of several bearings, and so have one value for all of them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from bearingbench.api.outcome import Life, Outcome
from bearingbench.config.benchmark import ConfiguredMetric
from bearingbench.evaluation.metrics import CellEvaluation, call_metric
from bearingbench.store.rows import ResultRow, get_cell_names
from bearingbench.store.stored_run import StoredRun


def update_population_results(
    stored_run: StoredRun,
    evaluations: Mapping[tuple[str, str, str, str, str, int], CellEvaluation],
    metrics: Sequence[ConfiguredMetric],
) -> None:
    """Fill in the result rows of the `metrics` that have `needs="lives"`.

    A population is the bearings of one dataset, with those of `tune_on` apart. Its value goes into
    the row of its first bearing only, since copies would count as independent in paired tests.

    Args:
        stored_run: The run to modify, in which those rows are NaN.
        evaluations: The evaluation of each successful cell, by `get_cell_names`.
        metrics: All metrics of the run.
    """
    metric_by_label = {item.label: item for item in metrics if item.tags.needs[0] == "lives"}
    if not metric_by_label:
        return
    populations: dict[tuple[object, ...], list[tuple[ResultRow, Life]]] = defaultdict(list)
    for row in stored_run.results:
        evaluation = evaluations.get(get_cell_names(row)) if row.metric in metric_by_label else None
        if evaluation and row.rule in evaluation.lives:
            is_tuning = stored_run.info.settings.is_tuning_data(row.dataset, row.unit)
            entry = row.preprocessor, row.detector, row.rule, row.threshold
            key = row.dataset, row.split, is_tuning, *entry, row.seed, row.metric
            populations[key].append((row, evaluation.lives[row.rule]))
    for members in populations.values():
        first_row = members[0][0]
        _update_row(first_row, metric_by_label[first_row.metric], [life for _, life in members])


def _update_row(row: ResultRow, metric: ConfiguredMetric, lives: list[Life]) -> None:
    faulty = np.concatenate([life.faulty[life.evaluated] for life in lives])
    score = np.concatenate([life.score[life.evaluated] for life in lives])
    row.value, error = call_metric(metric, Outcome(faulty, score, lives=lives))
    row.status = "error" if error else "ok"
    row.message = error or f"one value for all bearings (n = {len(lives)})"
