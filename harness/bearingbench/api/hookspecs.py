"""The hook specifications. The registry implements the first seven for decorated plugins."""

# mypy: disable-error-code="empty-body"
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pluggy

if TYPE_CHECKING:
    from bearingbench.api.figure import Figure
    from bearingbench.api.plugin import Plugin
    from bearingbench.api.readers import Reader
    from bearingbench.api.records import Record

hookspec = pluggy.HookspecMarker("bearingbench")
hookimpl = pluggy.HookimplMarker("bearingbench")


@hookspec
def bearingbench_datasets() -> Iterable[Plugin[Any]]:
    """Return dataset plugins."""


@hookspec
def bearingbench_preprocessors() -> Iterable[Plugin[Any]]:
    """Return preprocessor plugins."""


@hookspec
def bearingbench_detectors() -> Iterable[Plugin[Any]]:
    """Return detector plugins."""


@hookspec
def bearingbench_metrics() -> Iterable[Plugin[Any]]:
    """Return metric plugins."""


@hookspec
def bearingbench_thresholds() -> Iterable[Plugin[Any]]:
    """Return threshold plugins."""


@hookspec
def bearingbench_perturbations() -> Iterable[Plugin[Any]]:
    """Return perturbation plugins."""


@hookspec
def bearingbench_splits() -> Iterable[Plugin[Any]]:
    """Return split plugins."""


@hookspec(firstresult=True)
def bearingbench_detector_by_path(path: str) -> Plugin[Any] | None:
    """Wrap the class at the import `path`, such as `sklearn.svm.OneClassSVM`, as a detector."""


@hookspec
def bearingbench_state_classes() -> Mapping[str, type]:
    """Name the `Stateful` classes that are not a plugin's factory, for model files."""


@hookspec
def bearingbench_readers() -> Iterable[Reader]:
    """Return readers for file formats."""


@hookspec
def bearingbench_manifest(path: Path) -> list[Record] | None:
    """For `score`: return the records of the manifest or directory at `path`, or None."""


@hookspec(firstresult=True)
def bearingbench_name_times(names: Sequence[str]) -> list[float | None] | None:
    """For `score`: return the time that each of the file `names` states, in seconds since 1970.

    Raise `InputError` if they state an order in time that can be neither read nor sorted by.
    """


@hookspec
def bearingbench_benchmarks() -> Iterable[Path]:
    """Return benchmark files. Each is named by its file stem."""


@hookspec
def bearingbench_published_runs() -> Iterable[Path]:
    """Return packed runs for `compare`. Each is named by its file stem."""


@hookspec
def bearingbench_defaults() -> Path:
    """Return a TOML file of defaults that name plugins. Later files override earlier keys."""


@hookspec
def bearingbench_citations(kind: str, name: str, parameters: Mapping[str, Any]) -> Iterable[str]:
    """Return any BibTeX entries of the plugin with this `kind`, `name` and `parameters`."""


@hookspec
def bearingbench_figures(run: Any) -> Iterable[Figure]:
    """Return figures for the report, computed only from `run`, a stored `Run`."""
