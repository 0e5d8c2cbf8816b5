"""Recording which files and distributions a run needs, so that it can be archived later."""

import os
from collections.abc import Container, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import to_builtins

from bearingbench.cache.keys import compute_file_key, compute_key
from bearingbench.cache.sources import get_module_name, get_top_level_name
from bearingbench.config.benchmark import Benchmark
from bearingbench.config.configured import ConfiguredPlugin, iterate_leaves
from bearingbench.registry.registry import Registry
from bearingbench.store.info import RunInputs

_TOML_TYPES = (bool, int, float, str, Path, np.ndarray)
_LABEL_FILE_PARAMETER = "onsets"  # every other path of a dataset counts as recordings


def describe_inputs(benchmark: Benchmark, registry: Registry) -> RunInputs:
    """Return the inputs of a run of `benchmark`, whose plugins are in `registry`."""
    values = iterate_leaves(to_builtins(benchmark.file))
    absolute_paths = {
        Path(value) for value in values if type(value) is str and os.path.isabs(value)
    }

    def format_path(path: Path) -> str:
        return _format_path(path, benchmark.project_directory, absolute_paths)

    inputs = RunInputs()
    sources, import_roots = collect_local_sources(registry)
    inputs.sources = {format_path(path): compute_key(code) for path, code in sources.items()}
    inputs.import_roots = list(map(format_path, import_roots))
    plugins = [*benchmark.scoring_plugins, *benchmark.metrics, *benchmark.thresholds]
    plugins += benchmark.splits.values()
    for configured in plugins:
        for path, is_data in _iterate_paths(configured):
            if not is_data:
                inputs.files[format_path(path)] = compute_file_key(path)
            elif format_path(path) not in inputs.data:
                inputs.data.append(format_path(path))
        for name, value in configured.parameters.items():
            if not all(isinstance(leaf, _TOML_TYPES) for leaf in iterate_leaves(value)):
                inputs.object_parameters.append(f"{name} of {configured.label}")
    inputs.requirements = collect_requirements(registry, plugins)
    return inputs


def collect_local_sources(registry: Registry) -> tuple[dict[Path, bytes], list[Path]]:
    """Return the drop-in files of `registry` and the local modules that they import.

    Returns:
        The code of each file by its path, and the directories from which they are imported.
    """
    fingerprinter = registry.fingerprinter
    sources = {}
    import_roots: dict[Path, None] = {}
    for module in sorted(fingerprinter.compute_fingerprint((*registry.snapshot.sources,)).modules):
        if get_top_level_name(module) in fingerprinter.plugin_packages:
            continue
        source = fingerprinter.sources[module]
        path = Path(source.path).absolute()
        sources[path] = source.code
        is_package = source.is_package and path not in registry.plugin_files
        import_roots[path.parents[module.count(".") + is_package]] = None
    return sources, list(import_roots)


def collect_requirements(
    registry: Registry, plugins: list[ConfiguredPlugin[Any]]
) -> dict[str, str]:
    """Return the versions of what provides `plugins`, and of what those of `registry` import."""
    versions = registry.fingerprinter.versions
    names = registry.fingerprinter.imported_distributions & versions.keys()
    requirements = {name: versions[name] for name in names}
    packages = {get_top_level_name(get_module_name(entry.plugin.factory)) for entry in plugins}
    distributions = {
        get_top_level_name(module): distribution
        for module, distribution in registry.distributions.items()
    }
    for package, distribution in distributions.items():
        if distribution and package in packages:
            metadata = distribution.metadata
            requirements[metadata["Name"]] = metadata["Version"]
    return dict(sorted(requirements.items()))


def _iterate_paths(configured: ConfiguredPlugin[Any]) -> Iterator[tuple[Path, bool]]:
    """Yield each path among the parameters of `configured`, and whether it holds recordings."""
    paths = configured.get_paths()
    for name, value in configured.parameters.items():
        for leaf in iterate_leaves(value):
            if type(leaf) is str and (name == "path" or os.path.isfile(leaf)):
                paths.append(Path(leaf))
    label_file = configured.parameters.get(_LABEL_FILE_PARAMETER)
    for path in paths:
        yield path.absolute(), configured.plugin.kind == "dataset" and path != label_file


def _format_path(path: Path, project_directory: Path, absolute_paths: Container[Path]) -> str:
    """Return `path` relative to `project_directory`, unless it is under one of `absolute_paths`."""
    is_absolute = any(candidate in absolute_paths for candidate in (path, *path.parents))
    is_inside = path.is_relative_to(project_directory)
    if (is_absolute and not is_inside) or path.anchor != project_directory.anchor:
        return path.as_posix()
    return path.relative_to(project_directory, walk_up=True).as_posix()
