"""The onset rule: labels for run-to-failure snapshots, from their level (RMS about the mean)."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bearingbench.protocol import FAULTY, HEALTHY, UNCLEAR

RULE_DESCRIPTION = (
    "with the level smoothed by a running median of 5 snapshots and divided by its early "
    "median at the same speed, faulty starts where it exceeds 1.5x permanently, and any rise that "
    "reaches 1.5x or stays above 1.15x is unclear from its start"
)
_UNCLEAR_RATIO = 1.15
_FAULTY_RATIO = 1.5
_MEDIAN_WIDTH = 5
_MIN_SNAPSHOTS = 3  # the fewest whose median is robust to one outlier


def label_snapshots(levels: np.ndarray, operating_points: np.ndarray | None = None) -> np.ndarray:
    """Return `HEALTHY`, `FAULTY` or `UNCLEAR` for each snapshot of one running bearing.

    Args:
        levels: The level of each snapshot in time order, shape (snapshots,).
        operating_points: An ID for each snapshot, which is equal where speed and condition are.
            By default, all snapshots have the same.
    """
    if operating_points is None:
        operating_points = np.zeros(len(levels), int)
    relative_levels = compute_relative_levels(levels, operating_points)
    labels = np.full(len(levels), UNCLEAR)
    has_baseline = ~np.isnan(relative_levels)
    if has_baseline.any():
        labels[has_baseline] = _classify_relative_levels(relative_levels[has_baseline])
    return labels


def compute_relative_levels(levels: np.ndarray, operating_points: np.ndarray) -> np.ndarray:
    """Return each level divided by the baseline of its operating point, or NaN if there is none.

    Args:
        levels: The level of each snapshot in time order, shape (snapshots,).
        operating_points: The operating point ID of each snapshot, shape (snapshots,).
    """
    relative_levels = np.full(len(levels), np.nan)
    first_indices = np.unique(operating_points, return_index=True)[1]
    for start in np.sort(first_indices):
        indices = np.flatnonzero(operating_points == operating_points[start])
        earlier = relative_levels[:start]
        preceding = earlier[~np.isnan(earlier)][-_MEDIAN_WIDTH:]
        # An operating point that first occurs at a raised level may have no healthy snapshot.
        starts_raised = len(preceding) > 0 and np.median(preceding) > _UNCLEAR_RATIO
        if len(indices) < _MIN_SNAPSHOTS or starts_raised:
            continue
        point_levels = levels[indices]
        # The overall median is the lower one if the recordings start with a worn bearing.
        baseline = min(np.median(get_early_life(point_levels)), np.median(point_levels))
        relative_levels[indices] = point_levels / baseline
    return relative_levels


def get_early_life(snapshots: np.ndarray) -> np.ndarray:
    """Return the first fifth of `snapshots`, at least three, along the first (time) axis."""
    return snapshots[: max(_MIN_SNAPSHOTS, len(snapshots) // 5)]


def _classify_relative_levels(relative_levels: np.ndarray) -> np.ndarray:
    smoothed = np.median(_get_neighbourhoods(relative_levels), axis=1)
    suffix_minimum = np.minimum.accumulate(smoothed[::-1])[::-1]
    is_raised = (smoothed > _FAULTY_RATIO) | (suffix_minimum > _UNCLEAR_RATIO)
    labels = np.full(len(smoothed), UNCLEAR)
    if not is_raised.all():
        # A rise is a run of snapshots above the baseline. It starts before it exceeds a ratio.
        is_above_baseline = is_raised | (smoothed > np.median(smoothed[~is_raised]))
        rise_ids = np.cumsum(~is_above_baseline)
        is_in_rise = is_above_baseline & np.isin(rise_ids, rise_ids[is_raised])
        # The running median can shift each edge by two snapshots.
        is_near_rise = _get_neighbourhoods(is_in_rise).any(axis=1)
        labels[~is_near_rise] = HEALTHY
    labels[suffix_minimum > _FAULTY_RATIO] = FAULTY
    return labels


def _get_neighbourhoods(values: np.ndarray) -> np.ndarray:
    """Return the centred sliding window of each value, shape (len(values), _MEDIAN_WIDTH)."""
    return sliding_window_view(np.pad(values, _MEDIAN_WIDTH // 2, "edge"), _MEDIAN_WIDTH)
