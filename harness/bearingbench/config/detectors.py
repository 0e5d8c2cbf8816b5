"""Configuring the detectors of a benchmark, with their scopes, grids and searches."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from typing import Any

from msgspec import structs, to_builtins

from bearingbench.api.errors import InputError
from bearingbench.config.benchmark import DetectorEntry, DetectorSearch
from bearingbench.config.file import DetectorScope, PluginEntry
from bearingbench.config.framing import validate_snapshot_length
from bearingbench.config.parameters import get_parameters
from bearingbench.config.resolver import Resolver
from bearingbench.config.search import list_boundary_points, parse_search_space
from bearingbench.protocol.settings import ProtocolSettings


@dataclass(frozen=True)
class DetectorBuilder:
    """Configures detectors for the protocol `settings`, through `resolver`."""

    settings: ProtocolSettings
    resolver: Resolver

    def configure_entries(
        self, entries: list[PluginEntry]
    ) -> tuple[list[DetectorEntry], list[DetectorSearch]]:
        """Return the detectors of `entries` and the searches, each of which has one placeholder."""
        detectors: list[DetectorEntry] = []
        searches = []
        for entry in entries:
            if "search" not in entry.parameters or self._has_parameter(entry, "search"):
                detectors += self._expand_entry(entry)
                continue
            if entry.grid:
                raise InputError(f"{entry.label}: give a grid or a search, not both")
            space = parse_search_space(entry.parameters.pop("search"), entry.label)
            configure_point = partial(self._configure_point, entry)
            searches.append(DetectorSearch(len(detectors), space, configure_point, self.to_table))
            # Configuring each bound and choice rejects a wrong name or type before any trial.
            placeholder, *_ = map(configure_point, list_boundary_points(space))
            detectors.append(placeholder)
        if searches:
            self._validate_searches(detectors, searches)
        return detectors, searches

    def to_table(self, detector: DetectorEntry) -> dict[str, Any]:
        """Return the entry that reproduces `detector`."""
        return self.resolver.to_table(detector.configured, to_builtins(detector.scope))

    def _configure_point(self, entry: PluginEntry, point: dict[str, Any]) -> DetectorEntry:
        grid = {name: [value] for name, value in point.items()}
        entry = structs.replace(entry, grid=grid, parameters=dict(entry.parameters))
        return next(self._expand_entry(entry))

    def _expand_entry(self, entry: PluginEntry) -> Iterator[DetectorEntry]:
        seeds = self.settings.seeds
        sets_window = "window" in entry.parameters | entry.grid
        is_window_parameter = sets_window and self._has_parameter(entry, "window")
        scope = entry.pop_fields(DetectorScope, keep=["window"] if is_window_parameter else [])
        scope_keys = [] if is_window_parameter else ["window"]
        if scope.seeds != seeds[: len(scope.seeds)]:
            raise InputError(
                f"{entry.label}: seeds must be the first of protocol.seeds={list(seeds)}, "
                f"not {list(scope.seeds)}"
            )
        for detector in self.resolver.expand_grid("detector", entry, scope_keys):
            if scope.pretrain_on and not hasattr(detector.plugin.factory, "pretrain"):
                raise InputError(
                    f"{entry.label} has no pretrain(), "
                    f"so it takes no pretrain_on={scope.pretrain_on!r}"
                )
            window = detector.grid_point.get("window", scope.window) if scope_keys else None
            if window is not None:
                key = f"{entry.label}: window"
                validate_snapshot_length(window, key, self.settings.has_snapshots)
            yield DetectorEntry(detector, structs.replace(scope, window=window))

    def _has_parameter(self, entry: PluginEntry, name: str) -> bool:
        return name in get_parameters(self.resolver.registry.find_plugin("detector", entry.use))

    def _validate_searches(
        self, detectors: list[DetectorEntry], searches: list[DetectorSearch]
    ) -> None:
        families = [detectors[search.detector_index].configured.family for search in searches]
        if not self.settings.tune_on:
            raise InputError(
                f"{families[0]}: a search needs protocol.tune_on, the bearings or datasets on "
                "which its trials run"
            )
        point_counts = Counter(detector.configured.family for detector in detectors)
        for family, point_count in point_counts.items():
            if family in families and point_count > 1:
                raise InputError(
                    f"the detector {family!r} is listed twice. Remove one, or rename it with `as`."
                )
            if point_count > self.settings.trials:
                raise InputError(
                    f"{family}: its grid has {point_count} points, but a search has only "
                    f"protocol.trials={self.settings.trials}. Give each method the same budget."
                )
        if not find_spec("optuna"):
            raise InputError(f'{families[0]}: a search needs an extra: pip install ".[tuning]"')
