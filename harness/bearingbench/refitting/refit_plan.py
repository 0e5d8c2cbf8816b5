"""Planning the repetition of one fit of a stored run, from its benchmark and its recordings."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import structs

from bearingbench.api.errors import InputError, Unsuitable
from bearingbench.api.records import Record
from bearingbench.cache.keys import compute_key
from bearingbench.config.benchmark import Benchmark, Overrides
from bearingbench.config.file import BenchmarkFile
from bearingbench.config.loading import LocatedBenchmark, load_benchmark
from bearingbench.data.ingest.scan import scan_dataset, validate_record
from bearingbench.data.ingest.source import DatasetSource
from bearingbench.data.windows.folds import Fold, FoldPart, WindowSelection, build_fold
from bearingbench.data.windows.index import DatasetIndex, build_dataset_index
from bearingbench.planning.device import resolve_device
from bearingbench.planning.fold_assignment import FoldAssigner
from bearingbench.planning.plan import PipelineSpec, build_pipeline_specs, should_score_training
from bearingbench.planning.reading import read_uncached_records
from bearingbench.refitting.fit_selection import SelectedFit
from bearingbench.registry.registry import Registry
from bearingbench.store import migration
from bearingbench.store.stored_run import StoredRun
from bearingbench.workers.session import Session


class RefitPlan(NamedTuple):
    """The inputs of one fit.

    Attributes:
        benchmark: The run's benchmark, reduced to this fit.
        pipeline_spec: The preprocessors and the detector.
        parts: The windows of each dataset. The last part is the evaluated unit.
        fold: The same windows, with their roles.
        pretraining_windows: For a detector that has `pretrain`.
        device: For torch detectors.
        is_hash_verified: Whether the run's hash shows that these are the run's windows.
    """

    benchmark: Benchmark
    pipeline_spec: PipelineSpec
    parts: list[FoldPart]
    fold: Fold
    pretraining_windows: WindowSelection | None
    device: str
    is_hash_verified: bool


class DataChangedError(InputError):
    """The dataset of `fit` no longer gives the windows that `run` used."""

    def __init__(self, run: StoredRun, fit: SelectedFit) -> None:
        super().__init__(
            f"the recordings or labels of {fit.dataset} have changed since the run in "
            f"{run.directory}, so its fit cannot be repeated. Run the benchmark again."
        )


def plan_refit(
    run: StoredRun, fit: SelectedFit, plugins: Sequence[Any], registry: Registry, session: Session
) -> RefitPlan:
    """Find the records of a fit again. Records that a dataset has gained since are ignored.

    Args:
        run: The stored run.
        fit: The fit to repeat.
        plugins: Plugin files or objects, which replace the run's files of the same name.
        registry: Gains the run's plugins.
        session: Reads the records that are not cached.
    """
    try:
        for plugin in plugins:
            registry.add_plugin(plugin)
        file = _reduce_benchmark(run, fit, {path.name for path in registry.plugin_files})
        located = LocatedBenchmark(file, _find_project_directory(run), Overrides())
        planner = _Planner(run, fit, load_benchmark(located, registry), registry, session)
        sources = [
            DatasetSource.from_config(*entry, registry, download=False)
            for entry in planner.benchmark.datasets
        ]
        if migration.has_reproducible_roles(run.info):
            with suppress(InputError):  # a file that was added since the run may be unreadable
                return planner.build_plan(planner.index_datasets(sources))
        indexes = planner.index_datasets([_filter_source(source, run) for source in sources])
    except InputError as error:
        raise InputError(
            f"the fit in {run.directory} cannot be repeated: {error}\nIf its recordings or "
            "plugins have moved, run the benchmark again from where they are now. A model file "
            "from `export` needs no recordings."
        ) from error
    return planner.build_plan(indexes)


@dataclass(frozen=True)
class _Planner:
    run: StoredRun
    fit: SelectedFit
    benchmark: Benchmark
    registry: Registry
    session: Session

    def index_datasets(self, sources: list[DatasetSource]) -> list[DatasetIndex]:
        scans = [scan_dataset(source, self.registry) for source in sources]
        read_uncached_records(scans, self.session)
        return [build_dataset_index(scan) for scan in scans]

    def build_plan(self, indexes: list[DatasetIndex]) -> RefitPlan:
        """Raise `DataChangedError` if `indexes` do not give the unit that the run had."""
        fit, settings = self.fit, self.benchmark.settings
        specs = build_pipeline_specs(self.benchmark)
        spec = next(spec for spec in specs if spec.names[0] == fit.preprocessor)
        index = next(index for index in indexes if index.name == fit.dataset)
        assigner = FoldAssigner(indexes, self.benchmark)
        split = settings.get_split(fit.split)
        run_hashes = {unit.hash for unit in self.run.info.units}
        if migration.has_reproducible_roles(self.run.info):
            parts = self._assign_parts(assigner, index)
            fold = build_fold(parts, should_score_training(split, index))
            fold_hash = fold.key
            if fold_hash not in run_hashes:
                raise DataChangedError(self.run, fit)
        else:  # an earlier protocol assigned the roles, so they are read from the run
            parts = [self._restore_part(index)]
            fold = build_fold(parts)
            fold_hash = migration.compute_protocol_1_hash(parts[0], fold)
        window = spec.scope.window
        pretraining_windows = None
        if hasattr(spec.detector.plugin.factory, "pretrain"):
            dataset = spec.scope.pretrain_on
            pretraining_windows = assigner.select_pretraining_windows(parts, split, dataset, window)
        if window is not None:
            parts = assigner.reframer.reframe_parts(parts, window)
            fold = build_fold(parts, should_score_training(split, index))
        return RefitPlan(
            benchmark=self.benchmark,
            pipeline_spec=spec,
            parts=parts,
            fold=fold,
            pretraining_windows=pretraining_windows,
            device=resolve_device(self.benchmark, self.registry, self.session),
            is_hash_verified=fold_hash in run_hashes,
        )

    def _assign_parts(self, assigner: FoldAssigner, index: DatasetIndex) -> list[FoldPart]:
        split = self.benchmark.settings.get_split(self.fit.split)
        with suppress(Unsuitable):
            for parts in assigner.iterate_units(index, split, {}):
                if parts[-1].assignment.unit == self.fit.unit:
                    return parts
        raise DataChangedError(self.run, self.fit)

    def _restore_part(self, index: DatasetIndex) -> FoldPart:
        fit = self.fit
        (unit_scores,) = self.run.read_unit_scores(
            False, dataset=fit.dataset, unit=fit.unit, split=fit.split
        )
        part = migration.restore_protocol_1_part(unit_scores, index)
        if part is None:
            raise DataChangedError(self.run, fit)
        return part


def _find_project_directory(run: StoredRun) -> Path:
    """Return the directory that the run's paths are relative to, even if the run moved alone."""
    paths = [*run.info.origin, *run.info.benchmark.plugins]

    def count_existing_paths(directory: Path) -> int:
        return sum((directory / path).exists() for path in paths)

    return max([run.project_directory, Path.cwd()], key=count_existing_paths)


def _reduce_benchmark(run: StoredRun, fit: SelectedFit, plugin_names: set[str]) -> BenchmarkFile:
    """Return the part of the stored benchmark that `fit` needs, without files in `plugin_names`."""
    info, file = run.info, run.info.benchmark
    detector = dict(zip(info.detectors, file.detectors, strict=True))[fit.detector]
    dataset = dict(zip(info.datasets, file.datasets, strict=True))[fit.dataset]
    split = info.settings.get_split(fit.split)
    needs_other_datasets = (
        split.source or split.target or detector.get("pretrain_on") or info.settings.tune_on
    )
    return structs.replace(
        file,
        base="",
        plugins=tuple(path for path in file.plugins if Path(path).name not in plugin_names),
        datasets=file.datasets if needs_other_datasets else (dataset,),
        detectors=(detector,),
        metrics=(),
        perturbations=(),
        protocol=structs.replace(info.settings, splits=(split,), rank_by=""),
    )


@dataclass(frozen=True)
class _FilteredSource(DatasetSource):
    record_names: frozenset[str]

    def open_dataset(self) -> Any:
        return _FilteredDataset(super().open_dataset(), self.record_names)


class _FilteredDataset:
    """A proxy for `dataset` that lists only the records in `record_names`."""

    def __init__(self, dataset: Any, record_names: frozenset[str]) -> None:
        self._dataset = dataset
        self._record_names = record_names

    def __getattr__(self, name: str) -> Any:
        return getattr(self._dataset, name)

    def records(self) -> Iterator[Record]:
        for index, record in enumerate(self._dataset.records()):
            validate_record(record, index)
            if record.name in self._record_names:
                yield record


def _filter_source(source: DatasetSource, run: StoredRun) -> DatasetSource:
    """Restrict `source` to the records that `run` has scores of."""
    units = run.read_unit_scores(False, dataset=source.configured.label)
    record_names = frozenset(record.name for unit in units for record in unit.first_windows.records)
    if not record_names:  # the dataset was used for training only
        return source
    source = replace(source, key=compute_key(source.key, sorted(record_names)))
    return _FilteredSource(**vars(source), record_names=record_names)
