"""The metadata of a model: everything but its fitted objects and arrays."""

from msgspec import Struct

from bearingbench.api.plugin import Plugin
from bearingbench.api.tags import PreprocessorTags
from bearingbench.config.benchmark import ConfiguredPreprocessor
from bearingbench.config.configured import ConfiguredPlugin


class PreprocessorMetadata(Struct):
    """A step of the chain, by the name of its plugin and by its name in the run."""

    plugin: str
    label: str
    tags: PreprocessorTags

    def to_configured(self) -> ConfiguredPreprocessor:
        return ConfiguredPlugin(
            Plugin("preprocessor", self.plugin, object, **vars(self.tags)), {}, self.label
        )


class SensorMetadata(Struct):
    """How the training files were read, and what a new one is held to.

    Attributes:
        example: The name of a training recording. The next four fields are its own.
        channels: The names of the channels in use.
        offered: All that its file has.
        units: Each channel's unit, or "".
        left_out: The columns of its file that are not used, and why.
        picked: The channels that each record asked for, if they all asked for the same.
        chosen: The channels that the benchmark asked for.
        names_may_differ: Whether a file may call its channels otherwise.
        given_rate: The rate in Hz for files that state none.
        rate: The rate in Hz of the training recordings.
        tachometer: The name of the tachometer's column, or "".
        pulses_per_revolution: Of that tachometer.
    """

    example: str
    channels: list[str]
    offered: list[str]
    units: list[str]
    left_out: dict[str, str]
    picked: list[str | int] | None
    chosen: list[str | int] | None
    names_may_differ: bool
    given_rate: float | None
    rate: float
    tachometer: str = ""
    pulses_per_revolution: float = 1.0


class OperatingPoint(Struct):
    """Each channel's usual level at one speed or under one condition."""

    shaft_hz: float | None
    levels: list[float]


class ModelMetadata(Struct, kw_only=True):
    """All of a model but its fitted objects and arrays.

    Attributes:
        fitted_on: The dataset, unit, split and seed, in words.
        caveats: Sentences that go with every use of it.
        detector: The name of its plugin.
        label: Its name in the run.
        needs: The views and facts that it takes.
        sequential: Whether it has memory.
        chain: The steps before it.
        dataset: The name of the dataset's plugin, if that reads files in its own way.
        indicators: The names of the detector's scores.
        boundary: The detector's own limit.
        rule: How the indicators are combined.
        threshold: The name of the threshold's plugin.
        threshold_label: Its name in the run.
        percentile: What the threshold is given.
        sensors: How files are read.
        window_seconds: The length of a window.
        overlap: The share of a window that the next repeats.
        fitted_rate: The rate in Hz that reaches the detector.
        snapshots: Whether a file is one step in time, and not each of its windows.
        shaft_hz: The speed of files that are given none.
        speeds: The lowest and highest speed in training, if they are known.
        fault_orders: The fault frequencies over the shaft's.
        diagnosis_orders: Replace `fault_orders` in the diagnosis. The detector never sees them.
        regimes: What is usual.
        apart: The hashes of the run's own recordings that leave no trace in memory.
        cuts: By hash, the windows before which the run cut a recording to filter its pieces.
    """

    fitted_on: str
    caveats: list[str] = []
    detector: str
    label: str
    needs: tuple[str, ...]
    sequential: bool
    chain: list[PreprocessorMetadata]
    dataset: str
    indicators: list[str]
    boundary: float | None
    rule: str
    threshold: str
    threshold_label: str
    percentile: float
    sensors: SensorMetadata
    window_seconds: float
    overlap: float
    fitted_rate: float
    snapshots: bool
    shaft_hz: float | None
    speeds: tuple[float, float] | None
    fault_orders: dict[str, float] | None
    diagnosis_orders: dict[str, float] | None = None
    regimes: list[OperatingPoint]
    apart: set[str]
    cuts: dict[str, list[int]]

    @property
    def plugins(self) -> list[tuple[str, str]]:
        """The kind and the name of each plugin that the model is made of."""
        named = [("detector", self.detector), ("threshold", self.threshold)]
        named += [("preprocessor", step.plugin) for step in self.chain]
        return named + [("dataset", self.dataset)] * bool(self.dataset)
