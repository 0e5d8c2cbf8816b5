"""Building a `Benchmark` from a parsed benchmark file."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise, product
from pathlib import Path
from typing import Any

from msgspec import structs

from bearingbench.api.errors import InputError, suggestion
from bearingbench.api.plugin import Kind, Plugin
from bearingbench.config.assignments import Assignments
from bearingbench.config.benchmark import (
    Benchmark,
    ConfiguredMetric,
    Overrides,
    PerturbationEntry,
    PreprocessorChain,
)
from bearingbench.config.configured import ConfiguredPlugin
from bearingbench.config.datasets import configure_datasets
from bearingbench.config.detectors import DetectorBuilder
from bearingbench.config.file import (
    BenchmarkFile,
    PerturbationScope,
    PluginEntry,
    to_list,
)
from bearingbench.config.limits import MAX_LEVEL_COUNT
from bearingbench.config.resolver import Resolver, validate_unique_labels
from bearingbench.config.splits import configure_splits, expand_splits, list_split_entries
from bearingbench.protocol.segments import DEFAULT_PROFILE


class BenchmarkBuilder:
    """Configures the plugins that `file` and `overrides` name, through `resolver`.

    `assignments` change their entries first.
    """

    def __init__(
        self,
        file: BenchmarkFile,
        overrides: Overrides,
        assignments: Assignments,
        resolver: Resolver,
    ) -> None:
        self._file = file
        self._overrides = overrides
        self._assignments = assignments
        self._resolver = resolver
        self._registry = resolver.registry
        self._detector_builder = DetectorBuilder(file.protocol, resolver)
        self._only = [resolver.parse_entry(value) for value in to_list(overrides.only)]

    def build_benchmark(self, path: Path | None, has_name: bool) -> Benchmark:
        """Return the benchmark. `path` is its file, if any; `has_name` is as in `Benchmark`."""
        entries, chain_entries = self._collect_entries()
        datasets = configure_datasets(
            entries["dataset"], self._overrides, self._resolver, self._file.protocol.has_snapshots
        )
        chains = list(self._configure_chains(chain_entries))
        detectors, searches = self._detector_builder.configure_entries(entries["detector"])
        perturbations = list(self._configure_perturbations(entries["perturbation"]))
        thresholds = self._resolver.expand_entries("threshold", entries["threshold"])
        for threshold in thresholds:
            threshold.create_instance()  # its constructor may reject a parameter
        metrics = self._configure_metrics(entries["metric"], perturbations)

        origin = [path.resolve()] if path else []
        for dataset in datasets:
            origin += dataset.configured.get_paths()
        benchmark = Benchmark(
            file=self._file,
            project_directory=self._resolver.project_directory,
            origin=self._resolver.to_toml_value(origin),
            datasets=datasets,
            chains=chains or [()],
            detectors=detectors,
            searches=searches,
            metrics=metrics,
            thresholds=thresholds,
            perturbations=perturbations,
            splits=configure_splits(entries["split"], self._resolver),
            download=self._overrides.download,
            has_name=has_name,
        )
        _validate_benchmark(benchmark)
        return replace(benchmark, file=self._build_expanded_file(benchmark, entries["dataset"]))

    def _collect_entries(self) -> tuple[dict[Kind, list[PluginEntry]], list[list[PluginEntry]]]:
        """Return the entries of each kind but preprocessors, and those of each chain."""
        file, defaults = self._file, self._registry.defaults
        parse_entry = self._resolver.parse_entry
        extra_plugins = self._register_plugins()
        values_by_kind: dict[Kind, Any] = {
            "dataset": file.datasets,
            "detector": file.detectors,
            "metric": file.metrics or defaults["metrics"],
            "threshold": file.protocol.thresholds or [defaults["threshold"]],
            "perturbation": file.perturbations,
        }
        entries = {kind: list(map(parse_entry, values)) for kind, values in values_by_kind.items()}
        entries["split"] = list_split_entries(file.protocol)
        chains = [list(map(parse_entry, to_list(chain))) for chain in file.preprocessors]
        self._registry.validate_unique_names()
        for plugin in extra_plugins:  # a plugin passed by the user joins the benchmark
            if plugin.unavailable:
                continue
            if plugin.kind == "preprocessor":
                if all(entry.use != plugin.name for chain in chains for entry in chain):
                    chains.append([PluginEntry(plugin.name)])
            elif all(entry.use != plugin.name for entry in entries[plugin.kind]):
                entries[plugin.kind].append(PluginEntry(plugin.name))
        if self._only:
            entries["detector"] = self._select_detectors(entries["detector"])
        preprocessors = [entry for chain in chains for entry in chain]
        self._assignments.apply_to_entries(
            {**entries, "preprocessor": preprocessors}, self._registry
        )
        return entries, chains

    def _register_plugins(self) -> list[Plugin[Any]]:
        """Register the plugins of the file and of the overrides, and return the latter."""
        for directory in self._file.import_directories:
            self._registry.snapshot.add_directory(self._resolver.locate_path(directory))
        for source in self._file.plugins:
            self._register_plugin(source, self._resolver.base_directory)
        extra_plugins = []
        for source in self._overrides.plugins:
            extra_plugins += self._register_plugin(source, Path())
        return extra_plugins

    def _register_plugin(self, source: Any, base_directory: Path) -> list[Plugin[Any]]:
        if isinstance(source, str | Path):
            source = self._resolver.locate_path(source, base_directory)
        return self._registry.add_plugin(source)

    def _select_detectors(self, entries: list[PluginEntry]) -> list[PluginEntry]:
        """Apply `only`. A detector that is not among `entries` runs as `only` gives it."""
        selected = []
        for requested in self._only:
            matches = [entry for entry in entries if entry.label == requested.label]
            selected += matches or [requested]
        return selected

    def _configure_chains(self, chains: list[list[PluginEntry]]) -> Iterator[PreprocessorChain]:
        for entries in chains:
            grids = [self._resolver.expand_grid("preprocessor", entry) for entry in entries]
            for chain in product(*grids):
                for previous, current in pairwise(chain):
                    if current.tags.on_records and not previous.tags.on_records:
                        raise InputError(
                            f"{current.label} works on whole records, so it cannot follow "
                            f"{previous.label}: put it first in its chain"
                        )
                yield chain

    def _configure_perturbations(self, entries: list[PluginEntry]) -> Iterator[PerturbationEntry]:
        for entry in entries:
            scope = entry.pop_fields(PerturbationScope)
            levels = scope.levels
            if len(levels) > MAX_LEVEL_COUNT:
                raise InputError(
                    f"{entry.label}: {len(levels):,} levels are "
                    f"over the limit of {MAX_LEVEL_COUNT:,}"
                )
            for perturbation in self._resolver.expand_grid("perturbation", entry):
                low, high = (0, 1) if perturbation.tags.role == "training" else (-200, 100)
                for level in levels:
                    if not low <= level <= high:
                        raise InputError(
                            f"{entry.label}: levels must lie from {low} to {high}, not {level:g}"
                        )
                unique_levels = set(map(float, levels or perturbation.tags.levels))
                _validate_parameters(perturbation)
                is_fault = perturbation.tags.role == "fault"
                if scope.profile == "ramp" and not is_fault:
                    raise InputError(
                        f'{entry.label}: profile = "ramp" applies to faults only, and its role is '
                        f"{perturbation.tags.role}"
                    )
                profile = scope.profile or (DEFAULT_PROFILE if is_fault else "step")
                yield PerturbationEntry(perturbation, tuple(sorted(unique_levels)), profile)

    def _configure_metrics(
        self, entries: list[PluginEntry], perturbations: list[PerturbationEntry]
    ) -> list[ConfiguredMetric]:
        """Configure `entries`, and the metrics that the ranking and the perturbations require."""
        defaults = self._registry.defaults
        roles = {entry.configured.tags.role for entry in perturbations}
        required = [self._file.protocol.rank_by or defaults["rank_by"], defaults["false_alarms"]]
        required += [name for role, name in defaults["seeded"].items() if role in roles]
        if "fault" in roles:
            required.append(defaults["selection"])
        labels = {entry.label for entry in entries}
        missing = [PluginEntry(name) for name in dict.fromkeys(required) if name not in labels]
        return self._resolver.expand_entries("metric", entries + missing)

    def _build_expanded_file(
        self, benchmark: Benchmark, dataset_entries: list[PluginEntry]
    ) -> BenchmarkFile:
        """Return a file that reproduces `benchmark` without overrides or unused datasets."""
        to_table, to_toml_value = self._resolver.to_table, self._resolver.to_toml_value
        unused_datasets = {entry.label for entry in dataset_entries if not entry.grid}
        unused_datasets -= {dataset.configured.label for dataset in benchmark.datasets}
        protocol = self._file.protocol
        tune_on = [name for name in protocol.tune_on if name.split("/")[0] not in unused_datasets]
        thresholds = tuple(map(to_table, benchmark.thresholds))
        import_directories = list(map(Path, self._registry.snapshot.directories))
        # Without any chain in the file, `benchmark.chains` holds the empty chain.
        chains = benchmark.chains if self._file.preprocessors or any(benchmark.chains) else []
        name_suffixes = [entry.label for entry in self._only] + self._assignments.name_suffixes
        return structs.replace(
            self._file,
            name="-".join([self._file.name, *name_suffixes]),
            base="",
            plugins=tuple(to_toml_value(self._registry.plugin_files)),
            import_directories=tuple(to_toml_value(import_directories)),
            datasets=tuple(
                to_table(dataset, framing.to_dict()) for dataset, framing in benchmark.datasets
            ),
            preprocessors=tuple(list(map(to_table, chain)) for chain in chains),
            detectors=tuple(map(self._detector_builder.to_table, benchmark.detectors)),
            metrics=tuple(map(to_table, benchmark.metrics)),
            perturbations=tuple(
                to_table(perturbation, {"levels": levels, "profile": profile})
                for perturbation, levels, profile in benchmark.perturbations
            ),
            protocol=structs.replace(
                protocol,
                splits=expand_splits(protocol, benchmark.splits.values(), self._resolver),
                thresholds=thresholds,
                tune_on=tuple(tune_on),
            ),
        )


def _validate_parameters(perturbation: ConfiguredPlugin[Any]) -> None:
    """Raise the InputError with which the constructor of `perturbation` rejects a parameter."""
    try:
        perturbation.create_instance()
    except InputError:
        raise
    except Exception:  # the run skips this perturbation, and reports the cause
        return


def _validate_benchmark(benchmark: Benchmark) -> None:
    dataset_labels = [entry.configured.label for entry in benchmark.datasets]
    detector_labels = [entry.configured.label for entry in benchmark.detectors]
    for kind, labels in (("dataset", dataset_labels), ("detector", detector_labels)):
        if not labels:
            raise InputError(f"the benchmark lists no {kind}s, and needs at least one")
        validate_unique_labels(kind, labels)
    perturbation_labels = [entry.configured.label for entry in benchmark.perturbations]
    validate_unique_labels("perturbation", perturbation_labels)
    # Several chains may contain the same preprocessor, but one label must mean one configuration.
    preprocessors = {(item.label, item.key) for chain in benchmark.chains for item in chain}
    validate_unique_labels("preprocessor", [label for label, _ in preprocessors])
    for _, scope in benchmark.detectors:
        if scope.pretrain_on and scope.pretrain_on not in dataset_labels:
            hint = suggestion(scope.pretrain_on, dataset_labels)
            raise InputError(f"pretrain_on: no dataset {scope.pretrain_on!r} here. {hint}")
