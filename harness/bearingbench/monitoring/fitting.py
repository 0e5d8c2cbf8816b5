"""Repeating one fit of a stored run, which gives a model that can score new recordings."""

import copy
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bearingbench.api.records import Record
from bearingbench.config.benchmark import ConfiguredThreshold
from bearingbench.data.ingest.channels import has_per_file_channel_names
from bearingbench.data.ingest.signal_quality import estimate_baseline_rms
from bearingbench.data.windows.folds import FoldPart
from bearingbench.data.windows.views import ViewSet
from bearingbench.evaluation.loading import load_stored_run
from bearingbench.evaluation.thresholding import apply_threshold
from bearingbench.pipeline.fitted import FittedModel, ModelInput, PipelineState
from bearingbench.pipeline.metadata import (
    ModelMetadata,
    OperatingPoint,
    PreprocessorMetadata,
    SensorMetadata,
)
from bearingbench.pipeline.pipeline import Pipeline
from bearingbench.pipeline.scoring import Scorer
from bearingbench.protocol import CALIBRATION, EVALUATION
from bearingbench.protocol.rules import apply_rules
from bearingbench.protocol.segments import group_rows_by_run
from bearingbench.refitting.fit_selection import FitRequest, SelectedFit, select_fit
from bearingbench.refitting.inline_fit import CHANGED_FIT_MESSAGE, emulate_worker, prepare_refit
from bearingbench.refitting.refit_plan import DataChangedError, RefitPlan
from bearingbench.registry.generators import seed_everything
from bearingbench.registry.registry import Registry
from bearingbench.runner.baseline import (
    BaselineRecord,
    compute_baseline_spectra,
    group_by_operating_point,
    list_baseline_records,
    list_records,
    load_healthy_windows,
)
from bearingbench.store.stored_run import StoredRun


class RefitResult(NamedTuple):
    """A model, with what only its run knows.

    Attributes:
        model: With the threshold under which it ranks best.
        thresholds: All thresholds of the run, by name.
        records: The unit's records that are one file each, by the absolute path of that file.
        healthy_input: A recording of the baseline.
        explanation: As in `SelectedFit`.
    """

    model: FittedModel
    thresholds: dict[str, ConfiguredThreshold]
    records: dict[str, Record]
    healthy_input: ModelInput
    explanation: str


def refit_model(
    run_directory: str | os.PathLike[str],
    request: FitRequest,
    plugins: Sequence[Any],
    registry: Registry,
) -> RefitResult:
    """Repeat a fit in this process, so that even a detector that cannot be saved can score.

    Args:
        run_directory: The stored run.
        request: Which of its fits to repeat.
        plugins: The run's plugins that were given as objects, or whose files have moved.
        registry: Gains the run's plugins.
    """
    run = load_stored_run(run_directory, registry)
    fit = select_fit(run, request)
    plan = prepare_refit(run, fit, plugins, registry)
    thresholds = dict(zip(run.info.threshold_names, plan.benchmark.thresholds, strict=True))
    baseline = list_baseline_records(plan.parts)
    with emulate_worker(fit):
        percentile = run.info.ranking.percentile
        model = _fit_model(plan, fit, thresholds[fit.threshold], percentile, baseline)
    if not _has_stored_limits(model, run, fit):
        if not plan.is_hash_verified:
            raise DataChangedError(run, fit)
        model.metadata.caveats.append(CHANGED_FIT_MESSAGE)
    return RefitResult(
        model=model,
        thresholds=thresholds,
        records=_index_records_by_path(plan.parts[-1]),
        healthy_input=baseline[-1].load_input(),
        explanation=fit.explanation,
    )


def _fit_model(
    plan: RefitPlan,
    fit: SelectedFit,
    threshold: ConfiguredThreshold,
    percentile: float,
    baseline: list[BaselineRecord],
) -> FittedModel:
    preprocessors, detector = plan.pipeline_spec.preprocessors, plan.pipeline_spec.detector
    pipeline = Pipeline(preprocessors, detector, fit.seed, plan.device)
    views = pipeline.fit(plan.fold.train, plan.fold.faults, plan.pretraining_windows)
    boundary = pipeline.boundary
    scorer = Scorer()
    calibration_scores, initial_state = _calibrate_pipeline(pipeline, scorer, views, plan)
    source = plan.parts[-1].dataset_index.scan.source
    has_reader = hasattr(source.configured.plugin.factory, "read")
    metadata = ModelMetadata(
        fitted_on=f"{fit.dataset}, unit {fit.unit}, under {fit.split} with seed {fit.seed}",
        caveats=list(fit.caveats),
        detector=detector.plugin.name,
        label=detector.label,
        needs=pipeline.needs,
        sequential=detector.tags.sequential,
        chain=[
            PreprocessorMetadata(step.plugin.name, step.label, step.tags) for step in preprocessors
        ],
        dataset=source.configured.plugin.name if has_reader else "",
        indicators=scorer.indicators,
        boundary=boundary,
        rule=fit.rule,
        threshold=threshold.plugin.name,
        threshold_label=fit.threshold,
        percentile=percentile,
        fitted_rate=views.sample_rate,
        **_describe_training_data(plan.parts[-1], baseline),
    )
    seed_everything(fit.seed)
    instances = [
        pipeline.fitted_preprocessors[index]
        if index in pipeline.fitted_preprocessors
        else step.create_instance(seed=fit.seed)
        for index, step in enumerate(preprocessors)
    ]
    dataset = None
    if has_reader:
        dataset = source.configured.create_instance(readers=source.readers, download=False)
    needs_tachometer = "tachometer" in plan.pipeline_spec.required_metadata
    return FittedModel(
        metadata=metadata,
        preprocessors=instances,
        initial_state=initial_state,
        threshold=threshold.create_instance(),
        dataset=dataset,
        calibration_scores=calibration_scores,
        healthy_spectra=compute_baseline_spectra(baseline),
        healthy_windows=load_healthy_windows(baseline, needs_tachometer),
    )


def _calibrate_pipeline(
    pipeline: Pipeline, scorer: Scorer, views: ViewSet, plan: RefitPlan
) -> tuple[np.ndarray, PipelineState]:
    """Return the calibration scores, and the state with which the run began its evaluation."""
    fold = plan.fold
    is_calibration = fold.roles == CALIBRATION
    evaluated_run = fold.run[fold.roles == EVALUATION][:1]
    is_sequential = pipeline.detector.tags.sequential
    run_ids = fold.run if is_sequential else np.zeros_like(fold.run)
    row_groups = group_rows_by_run(run_ids, is_calibration)
    score_blocks = []
    calibrated_detector = None
    for rows in row_groups:
        windows = views.select_windows(fold.window_indices[rows], pipeline.needs)
        detector = pipeline.fitted_detector
        if is_sequential:
            detector = copy.deepcopy(detector)
            score_blocks.append(scorer.score_sequentially(detector, windows, fold.time_step[rows]))
        else:
            score_blocks.append(scorer.score_in_batches(detector, windows))
        if fold.run[rows[-1]] in evaluated_run:
            calibrated_detector = detector
    scores = np.hstack(score_blocks)[:, np.concatenate(row_groups).argsort()]
    is_single_life = len(plan.parts) == 1 and plan.parts[0].dataset_index.table.run_to_failure
    if is_single_life and calibrated_detector is not None:
        preceding_scores = scores[:, fold.run[is_calibration] == evaluated_run[0]]
        return scores, PipelineState(calibrated_detector, preceding_scores)
    return scores, PipelineState(pipeline.fitted_detector, scores[:, :0])


def _describe_training_data(unit: FoldPart, baseline: list[BaselineRecord]) -> dict[str, Any]:
    """Return the fields of `ModelMetadata` that describe the recordings."""
    index, assignment = unit
    unit_records = list_records(unit)
    first_index, first = baseline[0]
    shard = first_index.shards[first.shard_index]
    window_length = shard.window_lengths[first.index_in_shard]
    speeds_hz = [record.parsed.record.shaft_hz or np.nan for record in baseline]
    fault_orders = [dict(parsed.record.fault_orders or {}) for parsed in unit_records]
    stateless_records = unit_records
    if index.table.run_to_failure:
        stateless_records = [record.parsed for record in list_baseline_records([unit])]
    return {
        "sensors": _describe_sensors(unit),
        "window_seconds": float(window_length / shard.sample_rates[first.index_in_shard]),
        "overlap": index.scan.source.framing.overlap,
        "snapshots": index.table.run_to_failure,
        "shaft_hz": _get_common_value([parsed.record.shaft_hz for parsed in unit_records]),
        "speeds": None if np.isnan(speeds_hz).any() else (min(speeds_hz), max(speeds_hz)),
        "fault_orders": _get_common_value(fault_orders) or None,
        "regimes": [
            OperatingPoint(
                group[0].parsed.record.shaft_hz,
                estimate_baseline_rms([record.parsed.channel_rms for record in group]),
            )
            for group in group_by_operating_point(baseline)
        ],
        "apart": {parsed.digest for parsed in stateless_records},
        "cuts": {
            index.parsed_records[record_index].digest: list(map(int, window_indices))
            for record_index, window_indices in assignment.cuts.items()
        },
    }


def _describe_sensors(unit: FoldPart) -> SensorMetadata:
    records = list_records(unit)
    baseline = list_baseline_records([unit])
    example = baseline[0].parsed if baseline else records[0]
    record_channels = _get_common_value([parsed.record.channels for parsed in records])
    benchmark_channels = unit.dataset_index.scan.source.framing.channels
    return SensorMetadata(
        example=example.record.name,
        channels=example.channels,
        offered=example.available_channels,
        units=example.channel_units,
        left_out=example.left_out,
        picked=list(record_channels) if record_channels else None,
        chosen=list(benchmark_channels) if benchmark_channels else None,
        names_may_differ=bool(benchmark_channels) or has_per_file_channel_names(records),
        given_rate=_get_common_value([parsed.record.sample_rate for parsed in records]),
        rate=example.sample_rate,
        tachometer=example.record.tachometer,
        pulses_per_revolution=example.record.pulses_per_revolution,
    )


def _has_stored_limits(model: FittedModel, run: StoredRun, fit: SelectedFit) -> bool:
    """Return whether `model` reproduces the limit that `run` stored under each rule."""
    metadata, scores = model.metadata, model.calibration_scores
    stored_limits = fit.find_limits(run)
    assert stored_limits
    rows = np.arange(scores.shape[1])
    outputs = apply_rules(metadata.indicators, scores, rows, metadata.boundary)
    percentile_index = run.info.settings.percentiles.index(metadata.percentile)
    for rule, limits in stored_limits.thresholds.items():
        if rule not in outputs:
            return False
        expected = limits[0 if rule == "own" else percentile_index]
        if expected is None:
            continue
        decision = apply_threshold(outputs[rule], model.threshold, metadata.percentile, rows)
        if not np.isclose(decision.limits[0], expected, rtol=1e-4):
            return False
    return True


def _index_records_by_path(unit: FoldPart) -> dict[str, Record]:
    records = (parsed.record for parsed in list_records(unit))
    return {
        os.path.abspath(record.files[0]): record
        for record in records
        if record.signal is None and record.files and len(record.files) == 1
    }


def _get_common_value[T](values: list[T]) -> T | None:
    return values[0] if all(value == values[0] for value in values) else None
