"""Sample rates and pauses, from the metadata of a file and from its time columns."""

import re
from collections.abc import Sequence
from enum import IntEnum
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

import bearingbench as bb
from bearingbench_plugins.readers.names import UNITS_PER_SECOND

RATE_TOLERANCE = 2e-4  # relative; files store rates and time steps with as few as four digits
SERIAL_DATES = 36_526, 73_051  # the years 2000 to 2099, as a spreadsheet counts days
INVALID_RATE = "it is not a plausible sample rate"
# Patterns for the value and the unit of a rate, each with one group.
RATE_VALUE = r"((?:\d{1,3} (?=\d{3}\b))?\d+(?:[.,]\d+)?(?:e[-+]?\d+)?)"
RATE_UNIT = r"(k?(?:hz|sa?/s))"

_RATE_TEXT = re.compile(rf"(?i){RATE_VALUE}\s*{RATE_UNIT}?")
_FULL_RATE_NAME = r"sampl(?:e|ing)[ _]?(?:rate|freq(?:uency)?)"
_RATE_NAME = re.compile(rf"(?i)(?:({_FULL_RATE_NAME})|fs|sr|rate)[ _]?[\[(]?(k?hz)?[\])]?")
_STEP_NAME = re.compile(r"(?i)(x[ _]?)?increment|dt|delta[ _]?[tx]")
# A number without a unit outside this range is a shaft speed, or is in another unit.
_MIN_PLAUSIBLE_HZ, _MAX_PLAUSIBLE_HZ = 100, 1e8
_SECONDS_PER_DAY = 86_400
_MAX_LATENCY_PACKETS = 128  # half the cycle of an 8-bit counter, which hides a loss of 256
_MIN_CLOCK_TICKS = 100  # to estimate a rate from a clock that is coarser than the samples


class RateSource(IntEnum):
    """The origin of a sample rate, in order of decreasing reliability."""

    STATED = 0
    SHORT_NAME = 1  # a number named `fs` or `dt`, which may denote something else
    TIME_COLUMN = 2  # times that have no unit, or uneven steps


class SampleRate(NamedTuple):
    """A sample rate in `hertz`, and its `source`."""

    hertz: float
    source: RateSource = RateSource.STATED


@lru_cache(maxsize=1024)
def is_rate_name(name: str) -> bool:
    """Return whether a number called `name` may be a sample rate or a time step."""
    return bool(_RATE_NAME.fullmatch(name) or _STEP_NAME.fullmatch(name))


def convert_to_rate(name: str, value: float) -> SampleRate | None:
    """Return the sample rate of the number `value`, or None if it is implausible.

    Args:
        name: It determines whether `value` is a rate in Hz or kHz, or a time step in seconds.
        value: The number.
    """
    if not 0 < value < np.inf:
        return None
    if _STEP_NAME.fullmatch(name):
        return _create_plausible_rate(1 / value, RateSource.SHORT_NAME)
    match = _RATE_NAME.fullmatch(name)
    if not match:
        return None
    full_name, unit = match.groups("")
    hertz = value * 1000 if unit.lower() == "khz" else value
    if full_name and unit:
        return SampleRate(hertz)
    return _create_plausible_rate(hertz, RateSource.STATED if full_name else RateSource.SHORT_NAME)


def parse_rate(name: str, value: str | float) -> SampleRate | None:
    """Return the rate that a `value` such as 25600 or "25.6 kHz" gives under `name`, or None."""
    if not isinstance(value, str):
        return convert_to_rate(name, float(value))
    match = _RATE_TEXT.fullmatch(value.strip())
    if not match:
        return None
    digits, unit = match.groups("")
    if unit:
        name = re.sub(r"(?i)[ _]?[\[(]?k?hz[\])]?$", "", name)
        name += "khz" if unit.lower().startswith("k") else "hz"
    is_ambiguous = re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", digits)  # 25,600 could be 25.6
    if is_ambiguous and "khz" not in name.lower():
        return None
    return convert_to_rate(name, float(digits.replace(",", ".").replace(" ", "")))


def select_rate(path: str, rates: Sequence[SampleRate]) -> SampleRate | None:
    """Return the most reliable of the `rates` of the file at `path`, or None if there are none.

    Raises:
        InputError: Rates from the most reliable source differ by more than 1%.
    """
    if not rates:
        return None
    best = min(rates, key=lambda rate: rate.source)
    candidates_hz = [rate.hertz for rate in rates if rate.source == best.source]
    min_hz, max_hz = min(candidates_hz), max(candidates_hz)
    if max_hz > 1.01 * min_hz:
        raise bb.InputError(f"{path}: it states several sample rates: {min_hz:g} and {max_hz:g} Hz")
    return best


def estimate_rate_and_pauses(
    times: np.ndarray, unit: str, lost_packets: Sequence[int] | None = None
) -> tuple[SampleRate | None, list[int]]:
    """Return the sample rate of a time column, and the indices of the samples after each pause.

    Args:
        times: Increasing times, of shape (samples,).
        unit: The normalized unit of `times`. If it is "", seconds are assumed where plausible.
        lost_packets: The result of `find_lost_packets`, if the file has a packet counter.
    """
    elapsed = np.subtract(times, times[0], dtype=float)
    steps = elapsed[1:] - elapsed[:-1]
    tick_count = np.count_nonzero(steps > 0)
    if not tick_count:
        return None, []
    pauses = _find_pauses(elapsed, steps)
    if lost_packets is not None:
        pauses = sorted({*lost_packets, *_drop_late_arrivals(pauses, steps)})

    segments = pairwise([0, *pauses, len(times)])
    start, end = max(segments, key=lambda segment: segment[1] - segment[0])
    uniform_step = _fit_uniform_step(elapsed[start:end], steps[start : end - 1])
    step = uniform_step or float(np.delete(steps, [index - 1 for index in pauses]).mean())
    if not step > 0 or tick_count < min(_MIN_CLOCK_TICKS, len(steps) / 2):
        return None, pauses
    if unit in UNITS_PER_SECOND:
        source = RateSource.STATED if uniform_step else RateSource.TIME_COLUMN
        return SampleRate(UNITS_PER_SECOND[unit] / step, source), pauses
    # Serial dates count days, so one row per second would be read as 86.4 kHz.
    may_be_days = SERIAL_DATES[0] <= times[0] < SERIAL_DATES[1] and step < 1.01 / _SECONDS_PER_DAY
    if unit or may_be_days:
        return None, pauses
    return _create_plausible_rate(1 / step, RateSource.TIME_COLUMN), pauses


def find_lost_packets(counter: np.ndarray) -> list[int] | None:
    """Return the indices that follow a skipped value, or None if `counter` does not count by 1.

    Args:
        counter: Of shape (samples,). It may repeat for the samples of one packet, and wrap from
            its maximum to its minimum.
    """
    steps = np.subtract(counter[1:], counter[:-1], dtype=float)
    wraps = (counter[:-1] == counter.max()) & (counter[1:] == counter.min())
    skips = np.flatnonzero((steps != 0) & (steps != 1) & ~wraps)
    return (skips + 1).tolist() if np.count_nonzero(steps == 1) > 10 * len(skips) else None


def _drop_late_arrivals(pauses: list[int], steps: np.ndarray) -> list[int]:
    """Return `pauses` without those that the latency of arrival times explains.

    Packets that queue behind a late one arrive in quick succession, which no sample clock does.
    """
    intervals = steps[steps > 0]
    median_interval = np.median(intervals)
    if intervals.min() >= 0.45 * median_interval:  # rounding can halve a step, but no more
        return pauses
    max_latency = _MAX_LATENCY_PACKETS * median_interval
    return [index for index in pauses if not 0 <= steps[index - 1] < max_latency]


def _create_plausible_rate(hertz: float, source: RateSource) -> SampleRate | None:
    is_plausible = _MIN_PLAUSIBLE_HZ <= hertz * (1 + 1e-6) <= _MAX_PLAUSIBLE_HZ
    return SampleRate(hertz, source) if is_plausible else None


def _find_pauses(times: np.ndarray, steps: np.ndarray) -> list[int]:
    """Return the index after each step that is negative, or too long for jitter or rounding."""
    min_step, max_step = steps.min(), steps.max()
    if max_step < 1.5 * min_step:
        return []
    short_step = np.quantile(steps[steps >= 0], 0.1, method="lower")
    long_step = np.quantile(steps[steps > 0], 0.9, method="lower")
    threshold = long_step + max(long_step / 2, 3 * (long_step - short_step))
    outliers = np.flatnonzero((steps < 0) | (steps > threshold))
    # At 950 Hz, whole milliseconds step by 1 and occasionally by 2, but stay on a straight line.
    may_be_rounding = len(outliers) > 2 and (min_step == 0 or max_step < 2.01 * min_step)
    if may_be_rounding and _fit_uniform_step(times, steps):
        outliers = outliers[steps[outliers] >= _MAX_LATENCY_PACKETS * long_step]
    return (outliers + 1).tolist()


def _fit_uniform_step(times: np.ndarray, steps: np.ndarray) -> float | None:
    """Return the slope of `times` if they are linear up to their rounding, else None."""
    if not len(steps):
        return None
    resolution = steps.max() - steps.min()
    if resolution < 1e-6 * steps[0]:
        return float(times[-1] - times[0]) / len(steps)
    centred_index = np.arange(len(times)) - len(steps) / 2
    step = float(times @ centred_index / (centred_index @ centred_index))
    tolerance = 1.2 * max(resolution, step / 100)
    is_uniform = step > 0 and np.ptp(times - step * centred_index) <= tolerance
    return step if is_uniform else None
