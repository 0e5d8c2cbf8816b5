"""Computing all result rows of a run from its scores."""

from collections.abc import Iterable, Iterator, Sequence
from math import nan

from bearingbench.api.errors import InputError, suggestion
from bearingbench.cache.keys import compute_key
from bearingbench.config.benchmark import ConfiguredMetric, ConfiguredThreshold
from bearingbench.evaluation.candidates import format_pipeline
from bearingbench.evaluation.ground_truth import GroundTruth
from bearingbench.evaluation.metrics import PERTURBATION_NEEDS, CellEvaluation, UnitEvaluator
from bearingbench.evaluation.population import update_population_results
from bearingbench.protocol.rules import RESERVED_RULES
from bearingbench.store.info import CellLimits, MetricInfo, RunInfo
from bearingbench.store.rows import (
    CellRow,
    CurveRow,
    ResultRow,
    get_cell_names,
    get_unit_pipeline_names,
)
from bearingbench.store.scores import UnitScores, UnitWindows
from bearingbench.store.stored_run import StoredRun


def update_results(
    stored_run: StoredRun,
    units: Iterable[UnitScores],
    metrics: Sequence[ConfiguredMetric],
    thresholds: Sequence[ConfiguredThreshold],
    validates_rules: bool = True,
) -> None:
    """Replace the results, curves and limits of a run, and update the diagnostics of its cells.

    Args:
        stored_run: The run to modify.
        units: The scores of each of its units.
        metrics: The metrics to compute.
        thresholds: The thresholds to apply.
        validates_rules: Whether to raise `InputError` for a rule that no detector has.
    """
    info = stored_run.info
    evaluations = {}
    available_rules = set(RESERVED_RULES)
    needs_evidence = any(metric.tags.needs[0] == "evidence" for metric in metrics)
    for unit in units:
        evaluators = {
            windows: UnitEvaluator(ground_truth, info, metrics, thresholds)
            for windows, ground_truth in build_ground_truths(info, unit).items()
        }
        # A deterministic detector has the same scores under each seed, so evaluate them once.
        evaluation_by_key: dict[tuple[UnitWindows, str, str], CellEvaluation] = {}
        for names, scores in unit.cells.items():
            perturbed_values = (level.values for level in scores.perturbed)
            content = compute_key(
                scores.indicators, scores.boundary, scores.values, *perturbed_values
            )
            pipeline = format_pipeline(info, names[:2]) if needs_evidence else ""
            key = scores.windows, content, pipeline
            if key not in evaluation_by_key:
                evaluation_by_key[key] = evaluators[scores.windows].evaluate_cell(scores, pipeline)
            evaluations[*unit.names, *names] = evaluation_by_key[key]
            if len(scores.indicators) > 1:
                available_rules.update(scores.indicators)
    if validates_rules and all(cell.status == "ok" for cell in stored_run.cells):
        _validate_rules(info.settings.rules, available_rules)

    stored_run.results = []
    stored_run.curves = []
    info.thresholds = []
    datasets_with_unclear = {unit.dataset for unit in info.units if unit.unclear}
    for cell in stored_run.cells:
        evaluation = evaluations.get(get_cell_names(cell))
        if evaluation:
            cell.saturated = evaluation.saturated
            cell.own_threshold = evaluation.own_threshold
            has_unclear = cell.dataset in datasets_with_unclear
            cell.unclear_as_faulty = evaluation.unclear_as_faulty if has_unclear else nan
            stored_run.results += _build_result_rows(cell, evaluation)
            stored_run.curves += _iterate_curve_rows(cell, evaluation, info)
            info.thresholds += [
                CellLimits(*get_cell_names(cell), thresholds=limits, threshold=name)
                for name, limits in evaluation.limits.items()
            ]
        elif cell.status not in ("ok", "skipped"):
            stored_run.results += [_build_failure_row(cell, metric.label) for metric in metrics]
    update_population_results(stored_run, evaluations, metrics)


def build_ground_truths(info: RunInfo, unit: UnitScores) -> dict[UnitWindows, GroundTruth]:
    """Return the ground truth for the `windows` of each cell of `unit`, in the run of `info`."""
    dataset, _, split_name = unit.names
    split = info.settings.get_split(split_name)
    bearing_records = None
    if split.is_plugin:
        units = (item for item in info.units if (item.dataset, item.unit, item.split) == unit.names)
        bearing_records = next(units).bearing_records
    return {
        windows: GroundTruth(windows, info.datasets[dataset], split, bearing_records)
        for windows in dict.fromkeys(scores.windows for scores in unit.cells.values())
    }


def describe_metric(metric: ConfiguredMetric) -> MetricInfo:
    """Return the entry of `metric` in `run.json`."""
    return MetricInfo(
        higher_is_better=metric.tags.higher_is_better,
        uses_perturbations=metric.tags.needs[0] in PERTURBATION_NEEDS,
        ceiling=metric.tags.ceiling,
        percent=metric.tags.percent,
        is_population=metric.tags.needs[0] == "lives",
        summary=metric.plugin.summary,
    )


def _validate_rules(rules: Iterable[str], available_rules: set[str]) -> None:
    for rule in rules:
        if rule not in available_rules:
            raise InputError(
                f"unknown rule {rule!r} in protocol.rules: no detector has an indicator of that "
                f"name. {suggestion(rule, available_rules)} Correct it, and add --resume."
            )


def _build_result_rows(cell: CellRow, evaluation: CellEvaluation) -> list[ResultRow]:
    names = get_unit_pipeline_names(cell)
    notes = ["trained with faults" if cell.used_faults else "", cell.message]
    note = "; ".join(filter(None, notes))
    return [
        ResultRow(
            *names,
            rule=rule,
            seed=cell.seed,
            percentile=percentile,
            metric=metric,
            state=state,
            value=value,
            status="error" if error else "ok",
            message=error or note,
            threshold=threshold,
        )
        for rule, threshold, percentile, metric, state, value, error in evaluation.values
    ]


def _build_failure_row(cell: CellRow, metric: str) -> ResultRow:
    return ResultRow(
        *get_unit_pipeline_names(cell),
        rule="",
        seed=cell.seed,
        percentile=nan,
        metric=metric,
        state="",
        value=nan,
        status=cell.status,
        message=cell.message,
    )


def _iterate_curve_rows(
    cell: CellRow, evaluation: CellEvaluation, info: RunInfo
) -> Iterator[CurveRow]:
    names = get_unit_pipeline_names(cell)
    for rule, threshold, percentile, perturbation, curve in evaluation.curves:
        columns = curve.levels.tolist(), curve.false_alarms.tolist(), curve.recall.tolist()
        for level, false_alarms, recall in zip(*columns, strict=True):
            yield CurveRow(
                *names,
                rule=rule,
                seed=cell.seed,
                percentile=percentile,
                threshold=threshold,
                perturbation=perturbation,
                role=info.perturbations[perturbation].role,
                level=level,
                false_alarms=false_alarms,
                recall=recall,
                balanced_accuracy=(recall + 1 - false_alarms) / 2,
            )
