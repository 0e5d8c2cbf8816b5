"""How severe a recording's vibration is: its rise over the baseline, and its velocity."""

import math
from collections.abc import Sequence

import numpy as np

from bearingbench.api.errors import Unsuitable
from bearingbench.api.velocity import compute_velocity_rms
from bearingbench.pipeline.metadata import ModelMetadata

SPEED_TOLERANCE = 1.03  # speeds within this ratio count as the same
# The size of each unit of acceleration in mm/s².
ACCELERATION_UNITS = {"g": 9806.65, "mg": 9.80665, "m/s2": 1000.0, "mm/s2": 1.0}
# A healthy machine's RMS grows with about the square of its speed; the cube leaves a margin.
_SPEED_EXPONENT = 3
# The margin for resonances grows from the first value to the second with the speed's distance.
_MIN_MARGIN_DB, _MAX_MARGIN_DB = 0.5, 3.0
_MAX_KURTOSIS_RATIO = 2.0


def get_baseline_rms(metadata: ModelMetadata, shaft_hz: float | None) -> list[float]:
    """Return each channel's highest healthy RMS at `shaft_hz`, for the model of `metadata`.

    It is interpolated between training speeds. Beyond them it is that of the nearest.
    """
    points = metadata.regimes
    if len(points) == 1:
        return points[0].levels
    if shaft_hz is None or not metadata.speeds:
        return np.max([point.levels for point in points], axis=0).tolist()
    speeds = np.array([point.shaft_hz for point in points], float)
    levels = np.array([point.levels for point in points])
    is_same_speed = np.abs(np.log(speeds[:, None] / speeds)) <= math.log(SPEED_TOLERANCE)
    max_levels = np.array([levels[mask].max(axis=0) for mask in is_same_speed])
    return [float(np.interp(shaft_hz, speeds, column)) for column in max_levels.T]


def get_min_baseline_rms(metadata: ModelMetadata, shaft_hz: float | None) -> list[float]:
    """Return each channel's lowest healthy RMS at `shaft_hz`, for the model of `metadata`."""
    points = metadata.regimes
    if shaft_hz and metadata.speeds:
        speeds = [point.shaft_hz or 0.0 for point in points]
        min_hz = max((speed for speed in speeds if speed <= shaft_hz * SPEED_TOLERANCE), default=0)
        points = [point for point in points if (point.shaft_hz or 0.0) >= min_hz]
    return min((point.levels for point in points), key=sum)


def compute_rise_db(rms: float, baseline_rms: float) -> float:
    """Return the ratio of `rms` to `baseline_rms` in dB; both must be above 0."""
    return 20 * math.log10(rms / baseline_rms)


def is_rise_unexplained(rise_db: float, metadata: ModelMetadata, shaft_hz: float | None) -> bool:
    """Return whether `rise_db` is more than `shaft_hz` explains, for the model of `metadata`.

    A speed above the training range explains some rise, and a lower one explains none.
    """
    if not (shaft_hz and metadata.speeds):
        return rise_db > _MAX_MARGIN_DB
    min_hz, max_hz = metadata.speeds
    explained_db = _SPEED_EXPONENT * compute_rise_db(max(shaft_hz, max_hz), max_hz)
    distance = max(shaft_hz / max_hz, min_hz / shaft_hz)
    margin_db = _MAX_MARGIN_DB
    if distance > SPEED_TOLERANCE:
        growth_db = _SPEED_EXPONENT * compute_rise_db(distance, SPEED_TOLERANCE)
        margin_db = min(_MIN_MARGIN_DB + growth_db, _MAX_MARGIN_DB)
    return rise_db > explained_db + margin_db


def has_new_impacts(samples: np.ndarray, healthy_window: np.ndarray, window_length: int) -> bool:
    """Return whether a channel is far more impulsive than when healthy, which no speed explains.

    Args:
        samples: The recording, shape (channels, samples).
        healthy_window: The same channels when healthy, shape (channels, samples).
        window_length: In samples. The median window counts, so that one click does not.
    """
    window_count = samples.shape[1] // window_length
    windows = samples[:, : window_count * window_length].reshape(len(samples), window_count, -1)
    kurtosis = np.median(_compute_kurtosis(windows), axis=1)
    healthy_kurtosis = np.maximum(_compute_kurtosis(healthy_window), 3)
    return bool((kurtosis > _MAX_KURTOSIS_RATIO * healthy_kurtosis).any())


def compute_max_velocity(samples: np.ndarray, sample_rate: float, units: Sequence[str]) -> float:
    """Return the highest channel's velocity RMS from 10 to 1,000 Hz, in mm/s.

    The result is NaN if no channel is in a unit of `ACCELERATION_UNITS`, or if the recording is
    too short or too slowly sampled for the band.

    Args:
        samples: Accelerations, shape (channels, samples).
        sample_rate: In Hz.
        units: The unit of each channel.
    """
    indices = [index for index, unit in enumerate(units) if unit in ACCELERATION_UNITS]
    if not indices:
        return math.nan
    try:
        velocities = compute_velocity_rms(samples[indices], sample_rate)
    except Unsuitable:
        return math.nan
    scales = [ACCELERATION_UNITS[units[index]] for index in indices]
    return float((velocities * scales).max())


def _compute_kurtosis(values: np.ndarray) -> np.ndarray:
    squares = np.square(values - values.mean(axis=-1, keepdims=True), dtype=float)
    return np.asarray(np.square(squares).mean(axis=-1) / (squares.mean(axis=-1) ** 2 + 1e-300))
