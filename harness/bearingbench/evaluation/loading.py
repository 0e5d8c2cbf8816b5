"""Opening a run directory, with results recomputed where no verified copy of them exists."""

import copy
import os
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from bearingbench.api.plugin import Kind
from bearingbench.config.configured import ConfiguredPlugin
from bearingbench.config.file import PluginEntry
from bearingbench.config.resolver import Resolver
from bearingbench.evaluation.results import update_results
from bearingbench.registry.registry import Registry
from bearingbench.store.rows import PUBLISHED
from bearingbench.store.stored_run import StoredRun, read_run


def load_stored_run(
    directory: str | os.PathLike[str], registry: Registry | None = None
) -> StoredRun:
    """Return the run in `directory`.

    Args:
        directory: The run directory.
        registry: The source of metrics and thresholds, if results must be recomputed. The default
            has the installed plugins.
    """
    return read_run(directory, partial(_recompute_results, registry=registry))


def _recompute_results(stored_run: StoredRun, registry: Registry | None) -> StoredRun:
    """Return a copy of `stored_run` with results and curves computed from its scores."""
    if any(cell.source == PUBLISHED for cell in stored_run.cells):
        raise ValueError("published rows have no scores to recompute it from; run `compare` again")
    project_directory = stored_run.project_directory
    resolver = Resolver(registry or Registry(), project_directory, project_directory)
    metrics = _resolve_plugins(resolver, "metric", stored_run.info.benchmark.metrics)
    thresholds = _resolve_plugins(resolver, "threshold", stored_run.info.settings.thresholds)
    cells = list(map(copy.copy, stored_run.cells))
    recomputed_run = replace(stored_run, info=copy.copy(stored_run.info), cells=cells)
    update_results(recomputed_run, stored_run.read_unit_scores(), metrics, thresholds)
    return recomputed_run


def _resolve_plugins(
    resolver: Resolver, kind: Kind, tables: Iterable[Any]
) -> list[ConfiguredPlugin[Any]]:
    entries = [PluginEntry.from_value(table) for table in tables]
    for entry in entries:
        if not resolver.registry.has_plugin(kind, entry.use):
            raise ValueError(
                f"recomputing it needs the {kind} {entry.use!r}; run `bearingbench evaluate` with "
                "that --plugin"
            )
    return resolver.expand_entries(kind, entries)
