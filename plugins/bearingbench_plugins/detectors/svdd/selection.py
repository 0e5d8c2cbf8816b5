"""The two features that GA-SVDD fuses: one that shows a trend, and one that separates faults."""

from collections.abc import Sequence

import numpy as np

import bearingbench as bb
from bearingbench_plugins.common.inversions import count_inversions
from bearingbench_plugins.detectors.baselines.levels import find_feature_index

PAPER_FEATURES = ("std-frequency", "rms")


def select_features(
    requested: Sequence[str] | str, train: bb.Windows, faults: np.ndarray | None
) -> list[int]:
    """Return the indices of the features to use.

    Args:
        requested: Their names, or "all", or "select" for the most monotonic feature and the one
            that best separates the faults.
        train: The healthy windows, in time order.
        faults: The faulty features, of shape (windows, features), if there are any.
    """
    names = train.feature_names
    if requested == "all":
        return list(range(len(names)))
    if requested != "select":
        return [find_feature_index(name, names) for name in requested]
    trend_index = int(np.abs(_compute_mon2(train) - 0.5).argmax())
    if faults is None or not len(faults):
        return list(dict.fromkeys([trend_index, find_feature_index(PAPER_FEATURES[1], names)]))
    variance_sum = train.features.var(axis=0) + faults.var(axis=0)
    mean_difference = train.features.mean(axis=0) - faults.mean(axis=0)
    fisher_ratio = mean_difference**2 / (variance_sum + 1e-300)
    fisher_ratio[trend_index] = -1
    return [trend_index, int(fisher_ratio.argmax())]


def get_run_ids(train: bb.Windows) -> np.ndarray:
    """Return the number of the bearing or recording of each window in `train`."""
    return np.zeros(len(train), int) if train.run is None else train.run


def _compute_mon2(train: bb.Windows) -> np.ndarray:
    """Return each feature's fraction of window pairs that are in ascending order."""
    runs = np.split(train.features.T, np.flatnonzero(np.diff(get_run_ids(train))) + 1, axis=1)
    pair_count = sum(run.shape[1] * (run.shape[1] - 1) / 2 for run in runs)
    return np.asarray(1 - sum(count_inversions(run) for run in runs) / max(pair_count, 1))
