"""Limiting the size of a training set."""

import numpy as np

import bearingbench as bb


def sample_evenly(train: bb.Windows, max_count: int) -> bb.Windows:
    """Return at most `max_count` of the windows in `train`, evenly spaced."""
    indices = np.linspace(0, len(train) - 1, min(max_count, len(train))).round().astype(int)
    return train[indices]
