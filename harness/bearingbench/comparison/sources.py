"""Loading and naming the runs that are compared."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from bearingbench.api.errors import InputError
from bearingbench.evaluation.loading import load_stored_run
from bearingbench.registry.registry import Registry
from bearingbench.store.info import RunInfo, UnitInfo
from bearingbench.store.scores import PipelineNames, UnitNames
from bearingbench.store.stored_run import StoredRun


@dataclass(eq=False)
class SourceRun:
    """One of the compared runs, with maps from its names to those in the merged run.

    Merging fills the maps. Whatever a map does not contain is omitted from the merged run.

    Attributes:
        name: The run's name in messages and detector labels.
        stored_run: Its info and tables.
        directory: Its resolved directory, or None for a published run, which has no scores.
        dataset_map: The merged name of each dataset.
        unit_map: The merged names of each unit.
        detector_map: The merged detector label of each pipeline.
        family_map: The merged name of each detector family.
    """

    name: str
    stored_run: StoredRun
    directory: Path | None
    dataset_map: dict[str, str] = field(default_factory=dict)
    unit_map: dict[UnitNames, UnitNames] = field(default_factory=dict)
    detector_map: dict[PipelineNames, str] = field(default_factory=dict)
    family_map: dict[str, str] = field(default_factory=dict)

    @property
    def info(self) -> RunInfo:
        return self.stored_run.info

    @cached_property
    def units(self) -> dict[UnitNames, UnitInfo]:
        return {(unit.dataset, unit.unit, unit.split): unit for unit in self.info.units}


def load_sources(locations: Sequence[str | Path], registry: Registry) -> list[SourceRun]:
    """Return each distinct run.

    Args:
        locations: Run directories, or as strings also the names of published runs.
        registry: The source of published runs, and of plugins if results must be recomputed.
    """
    from bearingbench.store.packed import read_packed_run

    published_paths = registry.published_runs
    runs: dict[Path, StoredRun] = {}  # by absolute directory, or by published name
    for location in locations:
        if isinstance(location, str) and location in published_paths:
            runs[Path(location)] = read_packed_run(published_paths[location])
        elif Path(location).exists():
            runs[Path(location).resolve()] = load_stored_run(location, registry)
        else:
            installed_names = ", ".join(published_paths) or "none"
            raise InputError(
                f"{location} is neither a run directory nor a published run "
                f"(installed: {installed_names})"
            )
    return [
        SourceRun(
            name=_get_shortest_name(path, list(runs)),
            stored_run=stored_run,
            directory=path if path.is_absolute() else None,
        )
        for path, stored_run in runs.items()
    ]


def _get_shortest_name(path: Path, all_paths: Sequence[Path]) -> str:
    """Return the fewest trailing components of `path` that distinguish it within `all_paths`."""
    other_paths = [other for other in all_paths if other != path]
    for length in range(1, len(path.parts)):
        suffix = path.parts[-length:]
        if all(other.parts[-length:] != suffix for other in other_paths):
            return Path(*suffix).as_posix()
    return path.as_posix()
