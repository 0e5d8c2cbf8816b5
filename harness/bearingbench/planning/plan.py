"""Planning a benchmark: a cell for every valid combination of unit, split, pipeline and seed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np

from bearingbench.api.errors import InputError, Unsuitable, suggestion
from bearingbench.api.tags import METADATA_FIELDS
from bearingbench.cache.keys import derive_seed
from bearingbench.cache.serialization import SerializedArgument
from bearingbench.config.benchmark import Benchmark, ConfiguredDetector, PreprocessorChain
from bearingbench.config.configured import PluginCode
from bearingbench.config.file import DetectorScope
from bearingbench.data.windows.dependencies import (
    format_preprocessor_names,
    list_required_fields,
    select_required_preprocessors,
)
from bearingbench.data.windows.folds import Fold, FoldPart, WindowSelection, build_fold
from bearingbench.data.windows.index import DatasetIndex
from bearingbench.planning.fold_assignment import FoldAssigner
from bearingbench.planning.perturbing import (
    PerturbationPlan,
    plan_perturbations,
    reframe_perturbations,
)
from bearingbench.planning.reframing import Reframer, WindowSetting, describe_record_window
from bearingbench.protocol.settings import Split
from bearingbench.store.scores import PipelineNames, RecordInfo, UnitNames, UnitWindows

MAX_CELLS = 1_000_000


@dataclass(frozen=True, eq=False)
class PipelineSpec:
    """An unfitted pipeline: a detector, and those preprocessors of one chain that it requires."""

    preprocessors: PreprocessorChain
    detector: ConfiguredDetector
    scope: DetectorScope = field(default_factory=DetectorScope)

    @cached_property
    def names(self) -> PipelineNames:
        return format_preprocessor_names(self.preprocessors), self.detector.label

    @cached_property
    def serialized(self) -> SerializedArgument[tuple[PreprocessorChain, ConfiguredDetector]]:
        return SerializedArgument((self.preprocessors, self.detector))

    @property
    def code(self) -> tuple[PluginCode, ...]:
        return (*(preprocessor.code for preprocessor in self.preprocessors), self.detector.code)

    @property
    def required_metadata(self) -> list[str]:
        """The record fields, such as `shaft_hz`, that any of its plugins needs."""
        return list_required_fields(self.preprocessors, self.detector.tags.needs)


class CellInputs(NamedTuple):
    """A unit in one window length. All of its cells with that length share them."""

    fold: Fold
    windows: UnitWindows
    perturbations: PerturbationPlan


class Cell(NamedTuple):
    """One pipeline under one seed, in the `Unit` that lists it."""

    pipeline_spec: PipelineSpec
    seed: int
    pretraining_windows: WindowSelection | None
    inputs: CellInputs


@dataclass(frozen=True)
class Unit:
    """One unit under one split, in the dataset's own windows, and its cells."""

    names: UnitNames
    fold: Fold
    windows: UnitWindows
    cells: list[Cell]
    parts: list[FoldPart]


@dataclass
class Plan:
    """All units of a benchmark. `notes` says, by dataset, what is skipped and why."""

    benchmark: Benchmark
    dataset_indexes: Sequence[DatasetIndex]
    units: list[Unit] = field(default_factory=list)
    notes: dict[str, list[str]] = field(default_factory=dict)

    def format_notes(self) -> list[str]:
        """Return all notes, each prefixed with its dataset."""
        return [f"{dataset}: {note}" for dataset, notes in self.notes.items() for note in notes]


def build_plan(
    benchmark: Benchmark,
    specs: list[PipelineSpec],
    dataset_indexes: Sequence[DatasetIndex],
    tuning_only: bool = False,
) -> Plan:
    """Return the cells of `benchmark`, for the pipelines `specs` on `dataset_indexes`.

    With `tuning_only`, the plan has only the units of `tune_on`.

    Raises:
        InputError: There are no cells, or more than `MAX_CELLS`.
    """
    plan = Plan(benchmark, dataset_indexes)
    assigner = FoldAssigner(dataset_indexes, benchmark)
    settings = benchmark.settings
    cell_count = 0
    for dataset_index in dataset_indexes:
        is_run_to_failure = dataset_index.table.run_to_failure
        notes = list(assigner.notes.get(dataset_index.name, ()))
        supported_specs = _select_supported_specs(specs, dataset_index, assigner.reframer, notes)
        for split in settings.all_splits if supported_specs else ():
            skipped_units: dict[str, str] = {}
            try:
                for parts in assigner.iterate_units(dataset_index, split, skipped_units):
                    bearing = parts[-1].assignment.unit if is_run_to_failure else ""
                    if tuning_only and not settings.is_tuning_data(dataset_index.name, bearing):
                        continue
                    unit = _build_unit(benchmark, supported_specs, split, parts, assigner, notes)
                    if unit.cells:
                        plan.units.append(unit)
                    cell_count += len(unit.cells)
                    if cell_count > MAX_CELLS:
                        raise InputError(
                            f"the benchmark is over the limit of {MAX_CELLS:,} cells; reduce its "
                            "grids, seeds, splits or datasets"
                        )
            except Unsuitable as reason:
                notes.append(f"The {split.name} split is skipped: {reason}.")
            for unit_name, cause in skipped_units.items():
                notes.append(f"{unit_name} is left out of {split.name}: {cause}.")
        plan.notes[dataset_index.name] = list(dict.fromkeys(notes))
    if not plan.units:
        scope = f" on tune_on={list(settings.tune_on)}" if tuning_only else ""
        raise InputError("\n".join([f"there is nothing to run{scope}.", *plan.format_notes()]))
    return plan


def build_pipeline_specs(benchmark: Benchmark) -> list[PipelineSpec]:
    """Return each distinct combination of a detector and a preprocessor chain of `benchmark`."""
    specs: dict[PipelineNames, PipelineSpec] = {}
    for detector, scope in benchmark.detectors:
        for preprocessors in _select_chains(benchmark.chains, detector, scope):
            spec = PipelineSpec(preprocessors, detector, scope)
            specs.setdefault(spec.names, spec)
    return list(specs.values())


def should_score_training(split: Split, dataset_index: DatasetIndex) -> bool:
    """Return whether folds of `dataset_index` under `split` score their training windows.

    If each bearing trains on all others, those scores grow quadratically, and no metric uses them.
    """
    return not (split.use in ("grouped", "transfer") and dataset_index.table.run_to_failure)


def _select_chains(
    chains: Sequence[PreprocessorChain], detector: ConfiguredDetector, scope: DetectorScope
) -> list[PreprocessorChain]:
    """Return the `chains` in `scope` that satisfy `detector`, without unneeded preprocessors."""
    needs = detector.tags.needs
    reduced_chains = [select_required_preprocessors(chain, needs) for chain in chains]
    usable_chains = [chain for chain in reduced_chains if chain is not None]
    if not usable_chains:
        views = " and ".join(name for name in needs if name not in ("signal", *METADATA_FIELDS))
        raise InputError(
            f"no preprocessor chain gives the {views} that {detector.label} needs. "
            "`bearingbench list preprocessors` shows what each one gives."
        )
    names = [format_preprocessor_names(chain) for chain in usable_chains]
    for name in scope.preprocessors:
        if name not in names:
            raise InputError(
                f"{detector.label}: preprocessors names {name!r}, which is not a chain that it "
                f"can use. {suggestion(name, names)}"
            )
    selected_names = scope.preprocessors or names
    return [
        chain for chain, name in zip(usable_chains, names, strict=True) if name in selected_names
    ]


def _select_supported_specs(
    specs: list[PipelineSpec], dataset_index: DatasetIndex, reframer: Reframer, notes: list[str]
) -> list[PipelineSpec]:
    """Return the `specs` whose metadata and window the dataset has, and add others to `notes`."""
    supported_specs = []
    for spec in specs:
        required = spec.required_metadata
        missing = dataset_index.find_missing_metadata(required) if required else []
        try:
            if missing:
                raise Unsuitable(f"it needs {' and '.join(missing)}")
            reframer.get_index(dataset_index, spec.scope.window)
        except Unsuitable as reason:
            chain_name, name = spec.names
            if not set(missing) <= set(spec.detector.tags.needs):
                name += f" after {chain_name}"
            notes.append(f"{name} is skipped: {reason}.")
        else:
            supported_specs.append(spec)
    if any(spec.scope.window == "record" for spec in supported_specs):
        notes += describe_record_window(dataset_index)
    return supported_specs


def _build_unit(
    benchmark: Benchmark,
    specs: list[PipelineSpec],
    split: Split,
    parts: list[FoldPart],
    assigner: FoldAssigner,
    notes: list[str],
) -> Unit:
    """Return the unit that consists of `parts`, and add the skipped `specs` to `notes`."""
    settings = benchmark.settings
    dataset_index, assignment = parts[-1]
    scores_training = should_score_training(split, dataset_index)
    fold, windows = _build_fold_and_windows(parts, scores_training)
    scored_parts = _select_scored_parts(parts, scores_training)
    is_trainable = np.concatenate([_get_trainable_mask(part) for part in scored_parts])
    unit_seed = derive_seed(settings.split_seed, assignment.unit)
    perturbations = plan_perturbations(
        benchmark.perturbations, fold, windows.label, is_trainable, unit_seed
    )

    @cache
    def get_inputs(window: WindowSetting) -> CellInputs:
        if not settings.has_snapshots:
            return CellInputs(fold, windows, perturbations)
        reframed_parts = assigner.reframer.reframe_parts(parts, window)
        new_fold, new_windows = _build_fold_and_windows(reframed_parts, scores_training)
        return CellInputs(
            new_fold, new_windows, reframe_perturbations(perturbations, fold, new_fold)
        )

    get_pretraining_windows = cache(partial(assigner.select_pretraining_windows, parts, split))
    cells = []
    for spec in specs:
        scope = spec.scope
        pretraining_windows = None
        try:
            if spec.detector.tags.sequential and not settings.is_leak_free(split.name):
                raise Unsuitable("it is sequential, and this split has no order in time")
            inputs = get_inputs(scope.window)
            if hasattr(spec.detector.plugin.factory, "pretrain"):
                pretraining_windows = get_pretraining_windows(scope.pretrain_on, scope.window)
        except Unsuitable as reason:
            notes.append(f"{spec.detector.label} is skipped under {split.name}: {reason}.")
            continue
        cells += [
            Cell(spec, seed, pretraining_windows, inputs) for seed in scope.seeds or settings.seeds
        ]
    if cells:
        notes += perturbations.notes
    return Unit((dataset_index.name, assignment.unit, split.name), fold, windows, cells, parts)


def _select_scored_parts(parts: list[FoldPart], scores_training: bool) -> list[FoldPart]:
    return parts if scores_training else [part.drop_training_rows() for part in parts]


def _build_fold_and_windows(
    parts: list[FoldPart], scores_training: bool
) -> tuple[Fold, UnitWindows]:
    windows = build_unit_windows(_select_scored_parts(parts, scores_training))
    return build_fold(parts, scores_training), windows


def _get_trainable_mask(part: FoldPart) -> np.ndarray:
    is_trainable = part.dataset_index.table.trainable
    rows = part.assignment.rows
    return np.ones(len(rows), bool) if is_trainable is None else is_trainable[rows]


def build_unit_windows(parts: list[FoldPart]) -> UnitWindows:
    """Return the record, time, role and label of each window of `parts`."""
    records: list[RecordInfo] = []
    part_columns = []
    for dataset_index, assignment in parts:
        table = dataset_index.table
        rows = assignment.rows
        used_records, record_indexes = np.unique(table.record[rows], return_inverse=True)
        columns = {
            "record": record_indexes + len(records),
            "window": table.window[rows],
            "time": dataset_index.time[rows],
            "role": assignment.roles,
            "label": table.label[rows],
        }
        if table.snapshot is not None:
            columns["snapshot"] = table.snapshot[rows]
        part_columns.append(columns)
        for index in used_records.tolist():
            record = dataset_index.parsed_records[index].record
            records.append(RecordInfo(record.name, record.condition, record.state))
    arrays = {name: np.concatenate([part[name] for part in part_columns]) for name in columns}
    return UnitWindows(records, **arrays)
