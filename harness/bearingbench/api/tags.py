"""The properties that a plugin declares, with one class for each kind of plugin.

The decorator of each kind documents its tags.
"""

from dataclasses import dataclass
from typing import Literal

VIEWS = ("signal", "features", "spectrogram")
METADATA_FIELDS = ("shaft_hz", "fault_orders")
RECORD_FIELDS = (*METADATA_FIELDS, "tachometer")  # what a preprocessor of records may need

PerturbationRole = Literal["fault", "nuisance", "training"]
MetricInput = Literal[
    "alarms",
    "scores",
    "events",
    "trend",
    "life",
    "lives",
    "faults",
    "nuisances",
    "confounders",
    "evidence",
]


@dataclass(frozen=True)
class DatasetTags:
    simulated: bool = False


@dataclass(frozen=True)
class PreprocessorTags:
    needs: tuple[str, ...] = ("signal",)
    gives: str = "features"
    on_records: bool = False  # the decorator has on="records"
    gives_speed: bool = False  # the decorator has gives="shaft_hz"
    learns: bool = False  # the class has fit()
    deterministic: bool = False


@dataclass(frozen=True)
class DetectorTags:
    needs: tuple[str, ...] = ("features",)
    deterministic: bool = False
    trained: bool = True
    uses_faults: bool = False
    sequential: bool = False
    slow: bool = False
    altered: str = ""


@dataclass(frozen=True)
class MetricTags:
    needs: tuple[MetricInput, ...] = ("alarms",)
    higher_is_better: bool = True
    per_state: bool = False
    ceiling: float | None = None
    percent: bool = False


@dataclass(frozen=True)
class ThresholdTags:
    running: bool = False  # the class has statistic()


@dataclass(frozen=True)
class SplitTags:
    time_ordered: bool = True


@dataclass(frozen=True)
class PerturbationTags:
    role: PerturbationRole = "fault"
    levels: tuple[float, ...] = tuple(range(-24, 7, 3))
    needs_faults: bool = False
