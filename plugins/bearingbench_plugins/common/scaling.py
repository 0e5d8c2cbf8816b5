"""Feature scaling, fitted on the training windows."""

from typing import NamedTuple

import numpy as np


class Scaler(NamedTuple):
    """An affine map of each feature. `offset` and `scale` have the shape (features,)."""

    offset: np.ndarray
    scale: np.ndarray

    def transform(self, features: np.ndarray) -> np.ndarray:
        """Return `features` (windows, features), minus `offset` and divided by `scale`."""
        return np.asarray((features - self.offset) / self.scale)


def fit_standard_scaler(features: np.ndarray) -> Scaler:
    """Return the scaler that gives `features` (windows, features) zero mean and unit variance."""
    return _make_scaler(features, offset=features.mean(axis=0), scale=features.std(axis=0))


def fit_min_max_scaler(features: np.ndarray) -> Scaler:
    """Return the scaler that maps `features` (windows, features) to the range 0 to 1."""
    return _make_scaler(features, offset=features.min(axis=0), scale=np.ptp(features, axis=0))


def _make_scaler(features: np.ndarray, offset: np.ndarray, scale: np.ndarray) -> Scaler:
    """A feature that is constant in training gets the scale 1."""
    varies = scale > 1e-12 * np.abs(features).max(axis=0)
    return Scaler(offset, np.where(varies, scale, 1.0))
