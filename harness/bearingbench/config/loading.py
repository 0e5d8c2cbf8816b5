"""Locating a benchmark, and loading it with every plugin that it names."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from msgspec import structs

from bearingbench.api.errors import InputError, suggestion
from bearingbench.config.assignments import Assignments
from bearingbench.config.benchmark import Benchmark, Overrides
from bearingbench.config.builder import BenchmarkBuilder
from bearingbench.config.file import BenchmarkFile, PluginEntry, read_table
from bearingbench.config.parameters import resolve_path
from bearingbench.config.resolver import Resolver
from bearingbench.registry.registry import Registry

type BenchmarkSource = str | os.PathLike[str] | Mapping[str, Any]


@dataclass(frozen=True)
class LocatedBenchmark:
    """A parsed benchmark file whose plugins are not loaded yet.

    Attributes:
        file: Its content.
        directory: The directory to which its paths are relative.
        overrides: The options that change it.
        path: The path of the file, if it is the user's.
        has_name: False for a dict with no `name`.
    """

    file: BenchmarkFile
    directory: Path
    overrides: Overrides
    path: Path | None = None
    has_name: bool = True


def find_benchmark(
    source: BenchmarkSource, registry: Registry, overrides: Overrides
) -> LocatedBenchmark:
    """Locate and parse a benchmark.

    Args:
        source: A built-in benchmark's name, a TOML file, a directory of recordings, or a dict.
        registry: Provides the built-in benchmarks and the defaults.
        overrides: The options that change the benchmark.
    """
    if isinstance(source, Mapping):
        file = _parse_benchmark(source, registry)
        has_name = bool(file.name.strip())
        file = _apply_default_name(file, "benchmark")
        return LocatedBenchmark(file, Path.cwd(), overrides, has_name=has_name)
    if isinstance(source, str) and source in registry.benchmarks:
        path = registry.benchmarks[source]
        file = BenchmarkFile.from_table(read_table(path))
        return LocatedBenchmark(_apply_default_name(file, source), path.parent, overrides)
    path = Path(source)
    if not path.exists():
        hint = suggestion(os.fspath(source), registry.benchmarks)
        raise InputError(f"{source} is not a file, a directory or a built-in benchmark. {hint}")
    if path.is_dir() or path.suffix.lower() in registry.defaults["folder_suffixes"]:
        return _make_default_benchmark(path, registry, overrides)
    try:
        file = _parse_benchmark(read_table(path), registry)
    except InputError as error:
        raise InputError(f"{source}: {error}") from error
    file = _apply_default_name(file, path.stem)
    return LocatedBenchmark(file, path.resolve().parent, overrides, path=path)


def load_benchmark(located: LocatedBenchmark, registry: Registry) -> Benchmark:
    """Add the plugin files of `located` to `registry`, and configure every entry."""
    assignments = Assignments(located.overrides)
    file = assignments.apply_to_file(located.file)
    base_directory = resolve_path(file.base, located.directory)
    project_directory = Path.cwd().resolve()
    if located.path:
        registry.snapshot.add_directory(base_directory)
        if file.base or not base_directory.is_relative_to(project_directory):
            project_directory = base_directory
    resolver = Resolver(registry, base_directory, project_directory)
    try:
        builder = BenchmarkBuilder(file, located.overrides, assignments, resolver)
        return builder.build_benchmark(
            located.path, located.has_name or "name" in located.overrides.set
        )
    except InputError as error:
        if located.path:
            raise InputError(f"{located.path}: {error}") from error
        raise


def _make_default_benchmark(
    data_path: Path, registry: Registry, overrides: Overrides
) -> LocatedBenchmark:
    """Return the default benchmark for a directory, archive or manifest of recordings."""
    file = BenchmarkFile.from_table(_read_default_table(registry))
    if data_path.suffix.lower() == ".zip":
        name = data_path.stem
    else:
        name = (data_path if data_path.is_dir() else data_path.parent).resolve().name
    dataset_name = PluginEntry.from_value(file.datasets[0]).use
    return LocatedBenchmark(
        file=structs.replace(file, name=name or file.name),
        directory=Path.cwd(),
        overrides=replace(overrides, data={dataset_name: data_path}),
    )


def _read_default_table(registry: Registry) -> dict[str, Any]:
    return read_table(registry.benchmarks[registry.defaults["folder_benchmark"]])


def _parse_benchmark(table: Mapping[str, Any], registry: Registry) -> BenchmarkFile:
    """Parse `table`. If it has no `detectors`, missing keys come from the default benchmark."""
    file = BenchmarkFile.from_table(table)
    if "detectors" in table:
        return file
    defaults = _read_default_table(registry)
    del defaults["name"], defaults["description"], defaults["datasets"]
    protocol = defaults["protocol"] | dict(table.get("protocol", {}))
    return BenchmarkFile.from_table({**defaults, **table, "protocol": protocol})


def _apply_default_name(file: BenchmarkFile, default_name: str) -> BenchmarkFile:
    return file if file.name.strip() else structs.replace(file, name=default_name)
