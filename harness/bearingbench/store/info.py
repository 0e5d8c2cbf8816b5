"""The schema of `run.json`: the benchmark, data, code and environment of a run."""

import json
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec import Struct, field

from bearingbench.config.file import BenchmarkFile
from bearingbench.protocol.segments import Profile
from bearingbench.protocol.settings import ProtocolSettings

FORMAT_VERSION = 3


class RankingSettings(Struct):
    """How the ranking tables are ordered.

    Attributes:
        metric: The ranking metric.
        percentile: The threshold percentile at which entries are ranked, from 0 to 100.
        false_alarms: The metric that breaks ties, and ranks if no other metric is defined.
        baseline: The label of the baseline detector, if the run has it.
        injected_fault_metric: The metric of sensitivity, or None if no faults were injected.
        nuisance_metric: The metric of alarms under nuisances, or None if none were added.
        selection_metric: The metric that ranks where the labels cannot. If it is None or
            undefined, `injected_fault_metric` does.
    """

    metric: str
    percentile: float
    false_alarms: str
    baseline: str | None
    injected_fault_metric: str | None = field(default=None, name="seeded")
    nuisance_metric: str | None = None
    selection_metric: str | None = None

    @property
    def label_free_metrics(self) -> list[str]:
        """The metrics that can rank without real faults, in order of preference."""
        return list(filter(None, [self.selection_metric, self.injected_fault_metric]))


class MetricInfo(Struct):
    """A metric's tags. With `uses_perturbations`, it depends on perturbations."""

    higher_is_better: bool
    uses_perturbations: bool = field(default=False, name="seeded")
    ceiling: float | None = None
    summary: str = ""
    percent: bool = False
    is_population: bool = False  # it has one value for all bearings of a dataset


class DatasetInfo(Struct):
    """A dataset's summary. `records` and `windows` are counts, and `sample_rates` are in Hz."""

    hash: str
    simulated: bool
    run_to_failure: bool
    records: int
    windows: int
    sample_rates: list[float]
    channels: list[str]
    notes: list[str]
    window_seconds: float | None = None
    labels_from_rule: bool = False
    time_in_seconds: bool = False
    # Hashes by bearing ("" for a labelled dataset), then by aspect: "samples", "labels" and so on.
    bearings: dict[str, dict[str, str]] = {}
    # Under snapshot decisions: the number of snapshots, and their median duration.
    snapshots: int = 0
    snapshot_seconds: float | None = None


class GridPoint(Struct, omit_defaults=True):
    """The parameter values in `point`, and the name `family` that all points of a grid share."""

    family: str
    point: dict[str, Any] = {}


class DetectorInfo(GridPoint, omit_defaults=True):
    """A detector's grid point and plugin. `seeds` is empty if it ran with all of the protocol's.

    `is_local` marks a plugin from the user's own file or Python session, and not an installed one.
    """

    plugin: str = ""
    altered: str = ""
    seeds: tuple[int, ...] = ()
    is_local: bool = False
    window: int | str | None = None  # if it is not the dataset's


class PerturbationInfo(Struct):
    """A perturbation's settings. `hash` covers its plugin name and parameters."""

    role: str
    levels: tuple[float, ...]
    summary: str = ""
    hash: str = ""
    profile: Profile = "step"
    needs_faults: bool = False


class UnitInfo(Struct):
    """The size of one unit under one split: by role, and for evaluation by label.

    The counts are of windows or of snapshots, as the protocol's `decision` says. Under a split
    plugin, `bearing_records` is the start and stop of the evaluated bearing among the unit's
    records.
    """

    dataset: str
    unit: str
    split: str
    train: int
    calibration: int
    healthy: int
    faulty: int
    unclear: int
    hash: str
    confounder: int = 0
    bearing_records: tuple[int, int] | None = None


class CellLimits(Struct):
    """The alarm limits of one cell under the threshold named `threshold`.

    `thresholds` maps each rule to a limit per percentile, or to a single limit for the rule `own`.
    A limit is None if the threshold failed.
    """

    dataset: str
    unit: str
    split: str
    preprocessor: str
    detector: str
    seed: int
    thresholds: dict[str, list[float | None]]
    threshold: str = "percentile"


class RunInputs(Struct, omit_defaults=True):
    """What a run needs besides bearingbench. Paths are stored like those of its benchmark.

    Attributes:
        sources: The checksum of each plugin file, and of each local module that one imports.
        import_roots: The directories from which `sources` are imported.
        files: The checksum of each file or directory that a plugin's parameter names.
        data: The paths of recordings.
        requirements: The version of each distribution that provides a plugin or is imported by one.
        object_parameters: The parameters whose values a benchmark file cannot hold.
    """

    sources: dict[str, str] = {}
    import_roots: list[str] = []
    files: dict[str, str] = {}
    data: list[str] = []
    requirements: dict[str, str] = {}
    object_parameters: list[str] = []


class TrialInfo(Struct):
    """One trial of the search of `detector`, counted from 1.

    `value` is the mean of `metric` on the tuning units, or None for the reason in `message`.
    """

    detector: str
    trial: int
    point: dict[str, Any]
    metric: str
    value: float | None
    message: str = ""


class RunInfo(Struct, kw_only=True):
    """The content of `run.json`.

    Paths in `benchmark` are relative to its `base`, which is relative to the run directory.
    """

    bearingbench_version: str  # first, because it identifies the directory as a run
    format_version: int = FORMAT_VERSION
    protocol_version: int
    created: str
    benchmark: BenchmarkFile
    origin: list[str] = []
    compared: list[str] = []  # the names of the runs that `compare` merged
    device: str
    ranking: RankingSettings
    metrics: dict[str, MetricInfo]
    datasets: dict[str, DatasetInfo]
    detectors: dict[str, DetectorInfo]
    chains: dict[str, GridPoint] = {}  # only those with a parameter grid
    threshold_names: list[str] = []
    perturbations: dict[str, PerturbationInfo] = {}
    trials: list[TrialInfo] = []
    notes: list[str] = []
    focus: str = ""  # the detector that is tested against baselines
    against: list[str] = []  # those baselines, or empty for every other row
    plugin_hashes: dict[str, str]  # by "<kind> <name>"
    plugin_defaults: dict[str, dict[str, Any]] = {}  # by "<kind> <name>"
    libraries: dict[str, str]
    inputs: RunInputs | None = None  # None for a comparison, and before format 3
    hardware: dict[str, Any]
    rows: tuple[int, int] = (0, 0)  # the row counts of results.csv and cells.csv
    units: list[UnitInfo]
    thresholds: list[CellLimits] = []
    files: dict[str, str] = {}  # the checksum of each file that the run wrote

    @property
    def settings(self) -> ProtocolSettings:
        return self.benchmark.protocol

    @property
    def metric_tables(self) -> dict[str, Any]:
        """The benchmark file entry of each metric, by label."""
        return dict(zip(self.metrics, self.benchmark.metrics, strict=True))

    @property
    def threshold_tables(self) -> dict[str, Any]:
        """The benchmark file entry of each threshold, by label."""
        return dict(zip(self.threshold_names, self.settings.thresholds, strict=True))

    def to_dict(self) -> dict[str, Any]:
        """Return the content as JSON-compatible values."""
        return dict(json.loads(self.to_json()))

    def to_json(self) -> str:
        """Return JSON with one line per key or list item, so that large runs stay readable."""
        fields = msgspec.structs.asdict(self)
        lines = [f' "{name}": {_format_json_value(value)}' for name, value in fields.items()]
        return "{\n" + ",\n".join(lines) + "\n}\n"


def format_current_time() -> str:
    """Return the current UTC time in the ISO 8601 format of `RunInfo.created`."""
    return datetime.now(UTC).isoformat(timespec="seconds")


def _format_json_value(value: Any) -> str:
    if isinstance(value, list) and value and isinstance(value[0], Struct):
        return "[\n  " + ",\n  ".join(map(_format_json_value, value)) + "\n ]"
    return json.dumps(msgspec.to_builtins(value))
