"""Building the description of a run that is stored in `run.json`."""

import os
import platform
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import structs

from bearingbench import __version__, protocol
from bearingbench.cache.keys import compute_key
from bearingbench.config.benchmark import Benchmark, PreprocessorChain
from bearingbench.config.parameters import get_defaults
from bearingbench.data.windows.index import DatasetIndex
from bearingbench.evaluation.results import describe_metric
from bearingbench.planning.plan import PipelineSpec, Plan, Unit
from bearingbench.protocol.snapshots import WindowGroups
from bearingbench.protocol.table import find_run_starts
from bearingbench.registry.registry import Registry
from bearingbench.runner.inputs import describe_inputs
from bearingbench.store.info import (
    DatasetInfo,
    DetectorInfo,
    GridPoint,
    PerturbationInfo,
    RankingSettings,
    RunInfo,
    UnitInfo,
    format_current_time,
)
from bearingbench.store.stored_run import get_relative_base
from bearingbench.workers.memory import get_total_memory


def build_run_info(
    plan: Plan,
    specs: list[PipelineSpec],
    registry: Registry,
    device: str,
    output_directory: Path,
    library_defaults: dict[str, dict[str, Any]],
) -> RunInfo:
    """Return the description of a run, without its limits and checksums.

    Args:
        plan: The run's benchmark, datasets and units.
        specs: Its pipelines.
        registry: The source of plugin hashes, library versions and ranking defaults.
        device: The torch device that was used.
        output_directory: The run directory, to which stored paths are relative.
        library_defaults: The default parameters of each wrapped estimator, by detector plugin.
    """
    benchmark = plan.benchmark
    base = get_relative_base(output_directory, benchmark.project_directory)
    # Fingerprinting also records the library versions, so it must precede reading them.
    plugin_hashes = {
        f"{entry.plugin.kind} {entry.plugin.name}": registry.get_fingerprint(entry.plugin).key
        for entry in [*benchmark.scoring_plugins, *benchmark.splits.values()]
    }
    inputs = describe_inputs(benchmark, registry)
    return RunInfo(
        bearingbench_version=__version__,
        protocol_version=protocol.VERSION,
        created=format_current_time(),
        benchmark=structs.replace(benchmark.file, base=base),
        origin=benchmark.origin,
        device=device,
        ranking=_build_ranking_settings(benchmark, registry),
        metrics={metric.label: describe_metric(metric) for metric in benchmark.metrics},
        datasets={
            dataset_index.name: describe_dataset(dataset_index, plan.notes[dataset_index.name])
            for dataset_index in plan.dataset_indexes
        },
        detectors=_describe_detectors(benchmark, registry),
        chains={
            spec.names[0]: _describe_grid_point(spec.preprocessors)
            for spec in specs
            if any(preprocessor.grid_point for preprocessor in spec.preprocessors)
        },
        threshold_names=[threshold.label for threshold in benchmark.thresholds],
        perturbations=_describe_perturbations(benchmark),
        plugin_hashes=plugin_hashes,
        plugin_defaults=_collect_plugin_defaults(benchmark, library_defaults),
        libraries=dict(sorted(registry.fingerprinter.versions.items())),
        inputs=inputs,
        hardware={
            "system": f"{platform.system()} {platform.machine()}",
            "python": platform.python_version(),
            "cores": os.cpu_count(),
            "memory_gb": round(get_total_memory() / 2**30, 1),
        },
        units=[_describe_unit(unit, benchmark) for unit in plan.units],
    )


def _build_ranking_settings(benchmark: Benchmark, registry: Registry) -> RankingSettings:
    defaults = registry.defaults
    baseline_labels = (
        detector.label
        for detector, _ in benchmark.detectors
        if detector.plugin.name == defaults["baseline"]
    )
    roles = {entry.configured.tags.role for entry in benchmark.perturbations}
    return RankingSettings(
        metric=benchmark.settings.rank_by or defaults["rank_by"],
        percentile=benchmark.settings.ranking_percentile,
        false_alarms=defaults["false_alarms"],
        baseline=next(baseline_labels, None),
        injected_fault_metric=defaults["seeded"]["fault"] if "fault" in roles else None,
        nuisance_metric=defaults["seeded"]["nuisance"] if "nuisance" in roles else None,
        selection_metric=defaults["selection"] if "fault" in roles else None,
    )


def _describe_detectors(benchmark: Benchmark, registry: Registry) -> dict[str, DetectorInfo]:
    return {
        detector.label: DetectorInfo(
            family=detector.family,
            point=_to_json_scalars(detector.grid_point),
            plugin=detector.plugin.name,
            altered=detector.tags.altered,
            seeds=scope.seeds,
            is_local=registry.is_local(detector.plugin),
            window=scope.window,
        )
        for detector, scope in benchmark.detectors
    }


def _describe_perturbations(benchmark: Benchmark) -> dict[str, PerturbationInfo]:
    return {
        perturbation.label: PerturbationInfo(
            role=perturbation.tags.role,
            levels=levels,
            profile=profile,
            needs_faults=perturbation.tags.needs_faults,
            summary=perturbation.plugin.summary,
            hash=compute_key(perturbation.plugin.name, sorted(perturbation.parameters.items())),
        )
        for perturbation, levels, profile in benchmark.perturbations
    }


def _collect_plugin_defaults(
    benchmark: Benchmark, library_defaults: dict[str, dict[str, Any]]
) -> dict[str, dict[str, Any]]:
    defaults = {
        f"{entry.plugin.kind} {entry.plugin.name}": get_defaults(entry.plugin, deep=False)
        for entry in [
            *benchmark.scoring_plugins,
            *benchmark.metrics,
            *benchmark.thresholds,
            *benchmark.splits.values(),
        ]
    }
    defaults |= {f"detector {name}": values for name, values in library_defaults.items()}
    return {name: values for name, values in defaults.items() if values}


def _to_json_scalars(parameters: dict[str, object]) -> dict[str, object]:
    return {
        name: value if type(value) in (bool, int, float, str) else str(value)
        for name, value in parameters.items()
    }


def _describe_grid_point(preprocessors: PreprocessorChain) -> GridPoint:
    family = "+".join(preprocessor.family for preprocessor in preprocessors)
    parameters = {
        f"{preprocessor.family}.{name}": value
        for preprocessor in preprocessors
        for name, value in preprocessor.grid_point.items()
    }
    return GridPoint(family, _to_json_scalars(parameters))


def describe_dataset(dataset_index: DatasetIndex, plan_notes: list[str]) -> DatasetInfo:
    """Return the summary and checksums of `dataset_index`, with `plan_notes` after its notes."""
    layout = dataset_index.snapshots
    sample_rates = {rate for shard in dataset_index.shards for rate in shard.sample_rates.tolist()}
    return DatasetInfo(
        hash=compute_key(dataset_index.record_signatures, dataset_index.table.label),
        simulated=dataset_index.scan.source.configured.tags.simulated,
        run_to_failure=dataset_index.table.run_to_failure,
        records=len(dataset_index.parsed_records),
        windows=len(dataset_index.table.label),
        sample_rates=sorted(sample_rates),
        channels=dataset_index.parsed_records[0].channels,
        notes=dataset_index.notes + plan_notes,
        window_seconds=dataset_index.window_seconds,
        labels_from_rule=dataset_index.labels_from_rule,
        time_in_seconds=dataset_index.scan.time_in_seconds,
        bearings=_hash_bearings(dataset_index),
        snapshots=len(layout.record) if layout else 0,
        snapshot_seconds=float(np.median(layout.seconds)) if layout else None,
    )


def _hash_bearings(dataset_index: DatasetIndex) -> dict[str, dict[str, str]]:
    """Hash each aspect of each bearing separately, so that `compare` can name what differs.

    A labelled dataset is hashed as a whole, under the name "".
    """
    table = dataset_index.table
    record_starts = find_run_starts(table.record)
    rows_by_bearing = {"": record_starts}
    if table.run_to_failure:
        bearing_starts = find_run_starts(table.group[record_starts])
        rows_by_bearing = {
            table.group_names[table.group[rows[0]]]: rows
            for rows in np.split(record_starts, bearing_starts[1:])
        }
    hashes = {}
    for bearing, rows in rows_by_bearing.items():
        records = table.record[rows]
        # The columns are the digest, sample rate, window length, hop length and shaft speed.
        signatures = dataset_index.record_signatures[records]
        states = [
            str(dataset_index.parsed_records[index].record.state) for index in records.tolist()
        ]
        hashes[bearing] = {
            "samples": compute_key(signatures[:, 0]),
            "windows": compute_key(signatures[:, 1:4]),
            "speeds or times": compute_key(signatures[:, 4], dataset_index.time[rows]),
            "labels": compute_key(table.label[rows].tolist(), states),
        }
    return hashes


def _describe_unit(unit: Unit, benchmark: Benchmark) -> UnitInfo:
    fold = unit.fold
    first_rows = unit.windows.decision_groups.starts
    role = unit.windows.role[first_rows]
    training_count = fold.train.window_count + fold.faults.window_count
    if fold.has_snapshots:
        training_indices = np.append(fold.train.window_indices, fold.faults.window_indices)
        training_count = len(WindowGroups.from_keys(fold.get_decision_ids(training_indices)))
    evaluation_labels = unit.windows.label[first_rows][role == protocol.EVALUATION]
    label_counts = np.bincount(evaluation_labels, minlength=len(protocol.LABELS)).tolist()
    return UnitInfo(
        *unit.names,
        train=training_count,
        calibration=int((role == protocol.CALIBRATION).sum()),
        healthy=label_counts[protocol.HEALTHY],
        faulty=label_counts[protocol.FAULTY],
        unclear=label_counts[protocol.UNCLEAR],
        hash=fold.key,
        confounder=label_counts[protocol.CONFOUNDER],
        bearing_records=_find_bearing_records(unit) if unit.names[2] in benchmark.splits else None,
    )


def _find_bearing_records(unit: Unit) -> tuple[int, int] | None:
    """Return the range of the evaluated bearing in `unit.windows.records`, if it ran to failure."""
    dataset_index, assignment = unit.parts[-1]
    table = dataset_index.table
    if not table.run_to_failure:
        return None
    is_evaluated_bearing = table.group[assignment.rows] == table.group_names.index(assignment.unit)
    bearing_records = unit.windows.record[is_evaluated_bearing]
    return int(bearing_records[0]), int(bearing_records[-1]) + 1
