"""Limits that depend on the shaft speed, or on the recording where the speed is unknown."""

import numpy as np

import bearingbench as bb

SPEED_TOLERANCE = 0.03  # speeds that differ by less than this fraction are one operating point
_MAX_OPERATING_POINTS = 32
_MIN_WINDOW_COUNT = 10  # per operating point


def group_by_operating_point(train: bb.Windows) -> list[np.ndarray]:
    """Return the row indices of `train` for each speed, slowest first, or else for each recording.

    If that gives too many groups, or one that is too small, all rows form one group.
    """
    if train.shaft_hz is not None:
        group_ids = np.rint(np.log(train.shaft_hz) / SPEED_TOLERANCE)
    else:
        group_ids = np.zeros(len(train)) if train.run is None else train.run
    unique_ids, window_counts = np.unique(group_ids, return_counts=True)
    if len(unique_ids) > _MAX_OPERATING_POINTS or window_counts.min() < _MIN_WINDOW_COUNT:
        return [np.arange(len(train))]
    return [np.flatnonzero(group_ids == group_id) for group_id in unique_ids]


def interpolate_limits(
    shaft_hz: np.ndarray, training_shaft_hz: np.ndarray, limits: np.ndarray
) -> np.ndarray:
    """Return the limits at each speed, as (speeds, limits). They are continuous in the speed.

    A level may change anywhere between two training speeds. So each limit rises from the lower of
    its two values and reaches the higher one halfway. Outside the training range it is constant.

    Args:
        shaft_hz: The speeds to give limits for, of shape (speeds,).
        training_shaft_hz: The training speeds in ascending order, of shape (operating points,).
        limits: The upper limits at those, of shape (operating points, limits).
    """
    position = np.interp(shaft_hz, training_shaft_hz, np.arange(len(training_shaft_hz)))
    slower = limits[np.floor(position).astype(int)]
    faster = limits[np.ceil(position).astype(int)]
    fraction = position[:, None] % 1
    linear = slower + fraction * (faster - slower)
    return linear + np.minimum(fraction, 1 - fraction) * abs(faster - slower)
