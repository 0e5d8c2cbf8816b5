"""Recordings, as readers, datasets and record filters exchange them."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal

import numpy as np

Label = Literal["healthy", "faulty", "unclear", "confounder"]

RATE_TOLERANCE = 2e-4  # files store rates and time steps with as few as four digits


@dataclass(frozen=True)
class Recording:
    """The content of one file.

    Attributes:
        channels: The vibration signals by name, each of shape (samples,).
        sample_rate: In Hz, if the file provides it.
        rate_inferred: Whether that rate is inferred from a name or an unlabelled column, and not
            stated. The user's rate then takes precedence.
        units: By name, the unit of each channel or spare column that states one.
        left_out: Each column, variable or range of rows that is not in `channels`, and why.
        spare: Those left-out columns that hold numbers. The user may still choose them by name.
        pauses: The indices of the samples that follow a pause in the recording.
    """

    channels: Mapping[str, np.ndarray]
    sample_rate: float | None = None
    rate_inferred: bool = False
    units: Mapping[str, str] = field(default_factory=dict)
    left_out: Mapping[str, str] = field(default_factory=dict)
    spare: Mapping[str, np.ndarray] = field(default_factory=dict)
    pauses: Sequence[int] = ()


@dataclass(frozen=True)
class Signal:
    """One record before it is windowed.

    Only a preprocessor with `on="records"` receives the attributes after `window`. Those that its
    result omits are kept for the next one, except a tachometer of another length.

    Attributes:
        samples: An array of shape (channels, samples).
        sample_rate: In Hz.
        window: The number of samples in each window that will be cut from it.
        shaft_hz: The shaft frequency in Hz: a number, an array of shape (samples,), or None if it
            is unknown. A preprocessor with `gives="shaft_hz"` may replace it.
        fault_orders: The fault frequencies as multiples of the shaft frequency, or None.
        tachometer: The tachometer's signal, of shape (samples,), or None.
        pulses_per_revolution: Of that tachometer.
    """

    samples: np.ndarray
    sample_rate: float
    window: int
    shaft_hz: float | np.ndarray | None = None
    fault_orders: Mapping[str, float] | None = None
    tachometer: np.ndarray | None = None
    pulses_per_revolution: float = 1.0


@dataclass(slots=True, kw_only=True)
class Record:
    """One recording, or one snapshot of a run-to-failure bearing (a `unit` and a `time`).

    Attributes:
        signal: An array, (samples,) or (channels, samples), or a function that returns one or a
            `Recording`. Without it, `files` are read and joined in time.
        files: The files to read. Beside a function, those that it reads (none for a simulator);
            if they are not given, every run calls the function.
        channels: The channels to take, by name or by zero-based index. By default, all.
        sample_rate: In Hz. A rate that a file states overrides it; an inferred rate does not.
        name: Shown in scores and messages. By default, the first file.
        label: "healthy", "faulty", "unclear", or "confounder" for a healthy bearing in a machine
            with another fault. A snapshot without one gets the onset rule's.
        unit: The bearing. The `grouped` split keeps a bearing's records on one side.
        time: When the snapshot was taken. It makes the records of a `unit` a run to failure.
        order: In a set without times, sorts the recordings for the `forward` split. Ties are
            sorted by name.
        condition: The operating condition, such as a speed and a load.
        state: The kind or grade of the fault or the confounder.
        shaft_hz: The shaft frequency in Hz. 0 means a stopped machine, which is excluded.
        fault_orders: Fault frequencies as multiples of the shaft frequency, such as
            `{"bpfo": 3.58, "bpfi": 5.42}`.
        tachometer: The name of the column with a tachometer's pulses. It is not a channel: only
            preprocessors see it. The rows of an array are named "ch1", "ch2" and so on.
        pulses_per_revolution: Of that tachometer.
    """

    signal: np.ndarray | Callable[[], np.ndarray | Recording] | None = None
    files: Sequence[str | os.PathLike[str]] | None = None
    channels: Sequence[str | int] | None = None
    sample_rate: float | None = None
    name: str = ""
    label: Label | None = None
    unit: str = ""
    time: float | None = None
    order: float = 0.0
    condition: str = ""
    state: str = ""
    shaft_hz: float | None = None
    fault_orders: Mapping[str, float] | None = None
    tachometer: str = ""
    pulses_per_revolution: float = 1.0


def is_same_rate(first: float, second: float) -> bool:
    """Return whether the sample rates `first` and `second`, in Hz, agree within the tolerance."""
    return abs(first - second) <= RATE_TOLERANCE * max(first, second)


@lru_cache(maxsize=64)
def normalize_rate(rate: float) -> float:
    """Return `rate`, in Hz, without the rounding error of a time step: 65535.95 gives 65536."""
    for candidate in (float(f"{rate:.3g}"), float(round(rate))):
        if abs(candidate - rate) <= RATE_TOLERANCE / 2 * rate:
            return candidate
    return float(rate)
