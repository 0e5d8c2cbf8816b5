"""The signal quality check: whether samples are an intact recording of a running machine."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from bearingbench.api.errors import InputError

type DefectKind = Literal["dead", "railed", "not a waveform", "stopped", "clipped"]

_BLOCK_SAMPLES = 1 << 18
_STOPPED_RMS_RATIO = 0.1  # of all channels together, to their baseline
_DEAD_RMS_RATIO = 0.02  # of one channel, to its baseline
_RAILED_FRACTION, _CLIPPED_FRACTION = 0.9, 0.01  # of the samples, at the extreme values
# Of samples at the extreme values to those at the next values. A quantized sine has up to 2.4.
_CLIPPED_COUNT_RATIO = 4
_MONOTONIC_PROBE_COUNT = 32  # fewer samples can be sorted by chance
_DESCRIPTIONS: dict[DefectKind, str] = {  # in order of decreasing severity
    "dead": "it holds no signal",
    "railed": "it is stuck at one value",
    "not a waveform": "it only climbs or falls, or holds magnitudes",
    "clipped": f"{_CLIPPED_FRACTION:.0%} or more of its samples are at the sensor's limit",
}


class SignalDefect(NamedTuple):
    """A failed signal quality check.

    Attributes:
        kind: The type of defect. Only a "clipped" record still shows the bearing's state.
        reason: A description that names the channel, to follow the record's name in messages.
    """

    kind: DefectKind
    reason: str


def check_signal(
    samples: np.ndarray, channels: Sequence[str], baseline_rms: Sequence[float] | None = None
) -> SignalDefect | None:
    """Return the most severe defect of a signal, or None.

    Args:
        samples: An array of shape (channels, samples).
        channels: The name of each row.
        baseline_rms: The RMS of each channel on the running machine, from `estimate_baseline_rms`.
            Without it, a stopped machine or a loose cable is not detected.
    """
    channel_rms, defect_kinds = measure_channels(samples, "the signal")
    return classify_defect(channel_rms, defect_kinds, channels, baseline_rms)


def measure_channels(samples: np.ndarray, name: str) -> tuple[list[float], list[str]]:
    """Return each channel's RMS about its mean, and each channel's `DefectKind` or "".

    Args:
        samples: An array of shape (channels, samples).
        name: The name of the signal, for error messages.

    Raises:
        InputError: There are no samples, or a sample is not finite.
    """
    if not samples.size:
        raise InputError(f"{name}: it has no samples")
    sample_count = samples.shape[1]
    square_sums = np.zeros(len(samples))
    with np.errstate(all="ignore"):
        means = samples.sum(axis=1, keepdims=True) / sample_count
        for start in range(0, sample_count, _BLOCK_SAMPLES):
            centred = samples[:, start : start + _BLOCK_SAMPLES] - means
            square_sums += np.vecdot(centred, centred)
    channel_rms = [math.sqrt(total / sample_count) for total in square_sums.tolist()]
    if not math.isfinite(sum(channel_rms)):
        non_finite = np.argwhere(~np.isfinite(samples.T))
        if not len(non_finite):
            raise InputError(
                f"{name}: its values, up to {np.abs(samples).max():.3g}, are too large to "
                "compute with in float32"
            )
        sample, channel = non_finite[0] + 1
        raise InputError(f"{name}: sample {sample} of channel {channel} is NaN or infinite")
    return channel_rms, list(map(_detect_defect_kind, samples, means[:, 0].tolist()))


def classify_defect(
    channel_rms: Sequence[float],
    defect_kinds: Sequence[str],
    channels: Sequence[str],
    baseline_rms: Sequence[float] | None,
) -> SignalDefect | None:
    """Return the most severe defect of a measured signal, or None.

    `channel_rms` and `defect_kinds` are the results of `measure_channels`. `channels` and
    `baseline_rms` are as for `check_signal`.
    """
    defect = None
    if any(defect_kinds):
        kind = next(kind for kind in _DESCRIPTIONS if kind in defect_kinds)
        defect = _create_defect(kind, channels[defect_kinds.index(kind)])
    if baseline_rms is None or not is_usable(defect):
        return defect
    if math.hypot(*channel_rms) < _STOPPED_RMS_RATIO * math.hypot(*baseline_rms):
        reason = "its level is under a tenth of the baseline: a stopped machine, or a loose cable"
        return SignalDefect("stopped", reason)
    for index, rms in enumerate(channel_rms):
        if rms < _DEAD_RMS_RATIO * baseline_rms[index]:
            return _create_defect("dead", channels[index])
    return defect


def is_usable(defect: SignalDefect | None) -> bool:
    """Return whether a record with this `defect` still shows the bearing's state."""
    return defect is None or defect.kind == "clipped"


def mark_defects(defects: Sequence[SignalDefect | None], kind: DefectKind) -> np.ndarray:
    """Return a boolean mask of the `defects` of this `kind`."""
    return np.array([defect is not None and defect.kind == kind for defect in defects])


def estimate_baseline_rms(channel_rms: Sequence[Sequence[float]] | np.ndarray) -> list[float]:
    """Return the RMS of each channel on the running machine.

    This is the upper quartile, since a machine may be stopped for most of the day.

    Args:
        channel_rms: The RMS of healthy records, of shape (records, channels).
    """
    baseline: list[float] = np.quantile(channel_rms, 0.75, axis=0, method="nearest").tolist()
    return baseline


def compute_overall_rms(channel_rms: Sequence[float]) -> float:
    """Return the RMS of all channels together, from the `channel_rms` of each."""
    return math.hypot(*channel_rms) / math.sqrt(len(channel_rms))


def _create_defect(kind: DefectKind, channel: str) -> SignalDefect:
    return SignalDefect(kind, f"the channel {channel} is {kind}: {_DESCRIPTIONS[kind]}")


def _detect_defect_kind(values: np.ndarray, mean: float) -> str:
    minimum, maximum = float(values.min()), float(values.max())
    if minimum == maximum:
        return "railed" if minimum else "dead"
    extreme_counts = np.count_nonzero(values == minimum), np.count_nonzero(values == maximum)
    if max(extreme_counts) >= _RAILED_FRACTION * len(values):
        return "railed"
    # A waveform oscillates about its mean. A spectrum or an envelope is bounded below by zero.
    is_magnitude = 0 <= minimum < mean / 10 and maximum > 2.5 * mean
    if is_magnitude or _is_monotonic(values):
        return "not a waveform"
    if sum(extreme_counts) >= _CLIPPED_FRACTION * len(values):
        inner = values[(values > minimum) & (values < maximum)]
        next_count = np.isin(inner, [inner.min(), inner.max()]).sum() if len(inner) else 0
        if sum(extreme_counts) > _CLIPPED_COUNT_RATIO * next_count:
            return "clipped"
    return ""


def _is_monotonic(values: np.ndarray) -> bool:
    if len(values) < _MONOTONIC_PROBE_COUNT:
        return False
    probes = values[:: len(values) // _MONOTONIC_PROBE_COUNT].tolist()
    if probes[0] == probes[-1] or sorted(probes) not in (probes, probes[::-1]):
        return False
    steps = np.diff(values)
    return bool(max(np.mean(steps >= 0), np.mean(steps <= 0)) > 0.99)
