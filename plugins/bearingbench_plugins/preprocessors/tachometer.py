"""The shaft speed from the pulses of a tachometer."""

from dataclasses import dataclass, replace

import numpy as np

import bearingbench as bb
from bearingbench_plugins.common.state import ExplicitState

_MEDIAN_INTERVAL_COUNT = 5
_INTERVAL_TOLERANCE = 0.25  # of a regular interval, from the median of its neighbours
_MIN_REGULAR_FRACTION = 0.8
_MAX_SPEED_RATIO = 1.5  # between the measured and the stated speed


@bb.preprocessor(
    "tachometer",
    on="records",
    needs="tachometer",
    gives="shaft_hz",
    deterministic=True,
    cacheable=True,
)
@dataclass
class Tachometer(ExplicitState):
    """Measure the shaft speed at each sample from the pulses of the record's tachometer.

    The speed is averaged over one revolution, which cancels any uneven spacing of the marks on
    the shaft. An isolated missing or extra pulse is bridged.
    """

    state_version = 1

    def transform(self, signal: bb.Signal) -> bb.Signal:
        """Return `signal` with a `shaft_hz` of shape (samples,), and its samples unchanged."""
        if signal.tachometer is None:
            raise bb.Unsuitable(
                "signal.tachometer is None: tachometer needs a record of its dataset, and must "
                "precede any preprocessor that resamples"
            )
        edges = _find_rising_edges(signal.tachometer)
        revolutions = _count_pulses(edges) / signal.pulses_per_revolution
        span = min(max(1, round(signal.pulses_per_revolution)), len(edges) - 1)
        seconds = (edges[span:] - edges[:-span]) / signal.sample_rate
        speeds_hz = (revolutions[span:] - revolutions[:-span]) / seconds
        centres = (edges[span:] + edges[:-span]) / 2
        shaft_hz = np.interp(np.arange(len(signal.tachometer)), centres, speeds_hz)
        if signal.shaft_hz is not None:
            measured_rpm, stated_rpm = 60 * shaft_hz.mean(), 60 * np.mean(signal.shaft_hz)
            if not 1 / _MAX_SPEED_RATIO < measured_rpm / stated_rpm < _MAX_SPEED_RATIO:
                raise bb.Unsuitable(
                    f"the tachometer gives {measured_rpm:.0f} rpm with pulses_per_revolution = "
                    f"{signal.pulses_per_revolution:g}, but the stated speed is {stated_rpm:.0f} "
                    "rpm. Correct one of them."
                )
        return replace(signal, shaft_hz=shaft_hz)


def _find_rising_edges(voltage: np.ndarray) -> np.ndarray:
    """Return the fractional sample index of each rising edge of `voltage`, with hysteresis."""
    is_upper_half = voltage > (float(voltage.min()) + float(voltage.max())) / 2
    if is_upper_half.all() or not is_upper_half.any():
        return np.zeros(0)
    low, high = np.median(voltage[~is_upper_half]), np.median(voltage[is_upper_half])
    lower_threshold, upper_threshold = np.linspace(low, high, 4)[1:3]
    settled_indices = np.flatnonzero((voltage < lower_threshold) | (voltage > upper_threshold))
    is_high = voltage[settled_indices] > upper_threshold
    after = settled_indices[1:][is_high[1:] & ~is_high[:-1]]
    return after - (voltage[after] - upper_threshold) / (voltage[after] - voltage[after - 1])


def _count_pulses(edges: np.ndarray) -> np.ndarray:
    """Return the number of pulse periods from the first of `edges` to each, shape (edges,)."""
    from scipy.ndimage import median_filter

    if len(edges) < 2:
        raise bb.Unsuitable(f"the tachometer has {len(edges)} pulse(s), and a speed needs 2")
    intervals = np.diff(edges)
    periods = intervals / median_filter(intervals, _MEDIAN_INTERVAL_COUNT, mode="mirror")
    is_regular = np.abs(periods - 1) <= _INTERVAL_TOLERANCE
    if is_regular.mean() < _MIN_REGULAR_FRACTION:
        raise bb.Unsuitable(
            f"only {is_regular.mean():.0%} of the tachometer's pulses are evenly spaced, and a "
            f"speed needs {_MIN_REGULAR_FRACTION:.0%}: the sensor or the machine may be off"
        )
    return np.cumulative_sum(np.where(is_regular, 1, periods), include_initial=True)
