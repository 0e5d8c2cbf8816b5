"""A benchmark with every plugin resolved and configured."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from bearingbench.api import tags
from bearingbench.config.configured import ConfiguredPlugin
from bearingbench.config.file import BenchmarkFile, DetectorScope
from bearingbench.config.framing import Framing
from bearingbench.config.search import SearchSpace
from bearingbench.protocol.segments import Profile
from bearingbench.protocol.settings import ProtocolSettings

type ConfiguredPreprocessor = ConfiguredPlugin[tags.PreprocessorTags]
type PreprocessorChain = tuple[ConfiguredPreprocessor, ...]
type ConfiguredDetector = ConfiguredPlugin[tags.DetectorTags]
type ConfiguredMetric = ConfiguredPlugin[tags.MetricTags]
type ConfiguredSplit = ConfiguredPlugin[tags.SplitTags]
type ConfiguredThreshold = ConfiguredPlugin[tags.ThresholdTags]


class DatasetEntry(NamedTuple):
    """A dataset, and how its records are cut into windows."""

    configured: ConfiguredPlugin[tags.DatasetTags]
    framing: Framing


class DetectorEntry(NamedTuple):
    """A detector, and the cells in which it runs."""

    configured: ConfiguredDetector
    scope: DetectorScope


class DetectorSearch(NamedTuple):
    """A detector whose parameters are still to be chosen.

    Attributes:
        detector_index: The index in `Benchmark.detectors` of the placeholder for the chosen point.
        space: The range or the choices of each parameter.
        configure_point: Returns the detector with the given parameters, as a grid of one point.
        to_table: Returns the entry in a benchmark file of such a detector.
    """

    detector_index: int
    space: SearchSpace
    configure_point: Callable[[dict[str, Any]], DetectorEntry]
    to_table: Callable[[DetectorEntry], dict[str, Any]]


class PerturbationEntry(NamedTuple):
    """A perturbation, its levels in ascending order, and how a fault reaches each level."""

    configured: ConfiguredPlugin[tags.PerturbationTags]
    levels: tuple[float, ...]
    profile: Profile


@dataclass(frozen=True)
class Overrides:
    """The options that change a benchmark. `bb.run` documents each one."""

    data: Mapping[str, str | PathLike[str]] = field(default_factory=dict)
    plugins: Sequence[Any] = ()
    sample_rate: float | None = None
    download: bool = False
    channels: Sequence[str | int] | None = None
    window: int | str | None = None
    snapshot: int | str | None = None
    rpm: float | None = None
    fault_orders: Mapping[str, float] | None = None
    geometry: Mapping[str, float] | None = None
    only: Sequence[Any] = ()
    seeds: Sequence[int] | None = None
    set: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Benchmark:
    """A benchmark that is ready to run.

    Attributes:
        file: A benchmark file that reproduces it, with every grid expanded.
        project_directory: The directory to which the paths in `file` and `origin` are relative.
        origin: The paths of the benchmark file and the data. They distinguish runs of one name.
        splits: The splits that are plugins, by their names in results.
        download: Whether public datasets may be downloaded.
        has_name: False for a dict with no `name`.
    """

    file: BenchmarkFile
    project_directory: Path
    origin: list[str]
    datasets: list[DatasetEntry]
    chains: list[PreprocessorChain]
    detectors: list[DetectorEntry]
    searches: list[DetectorSearch]
    metrics: list[ConfiguredMetric]
    thresholds: list[ConfiguredThreshold]
    perturbations: list[PerturbationEntry]
    splits: dict[str, ConfiguredSplit]
    download: bool
    has_name: bool = True

    @property
    def settings(self) -> ProtocolSettings:
        return self.file.protocol

    @property
    def scoring_plugins(self) -> list[ConfiguredPlugin[Any]]:
        """The plugins on which the scores depend."""
        entries: list[Any] = [*self.datasets, *self.detectors, *self.perturbations]
        preprocessors = [preprocessor for chain in self.chains for preprocessor in chain]
        return [entry.configured for entry in entries] + preprocessors
