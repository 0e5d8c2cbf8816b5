"""Harmonic combs on an envelope spectrum, searched around each candidate impact frequency."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

HARMONIC_COUNT = 3
FREQUENCY_TOLERANCE = 0.03  # the slip plus the error of a nameplate speed
OVERSAMPLING = 2  # spectral points per frequency bin


def tile_range(low: float, high: float) -> np.ndarray:
    """Return candidates from `low` to `high` whose search intervals leave no gap."""
    return np.exp(np.arange(np.log(low), np.log(high), 2 * FREQUENCY_TOLERANCE))


# For unknown fault orders: those of common bearings, above the first two shaft harmonics.
SEARCH_ORDERS = tile_range(2.5, 15)


class Combs(NamedTuple):
    """The spectral points of every comb within `FREQUENCY_TOLERANCE` of each candidate.

    Attributes:
        points: Indices into the oversampled envelope spectrum, as (harmonics, combs).
        starts: The index of each candidate's first comb, as (candidates,).
        point_count: The number of spectral points that `points` spans.
    """

    points: np.ndarray
    starts: np.ndarray
    point_count: int

    def sum_harmonics(self, spectrum: np.ndarray) -> np.ndarray:
        """Return each candidate's highest sum, as (..., candidates) for (..., points)."""
        sums = spectrum.take(self.points, axis=-1).sum(axis=-2)
        return np.maximum.reduceat(sums, self.starts, axis=-1)


@lru_cache
def build_combs(impact_counts: tuple[float, ...], envelope_length: int) -> Combs:
    """Return the combs for an envelope of `envelope_length` samples.

    Args:
        impact_counts: The number of impacts in a window, for each candidate.
        envelope_length: The spectrum is its real FFT, zero-padded by the factor `OVERSAMPLING`.
    """
    # One step of the search moves the last harmonic by one point.
    centres = OVERSAMPLING * HARMONIC_COUNT * np.array(impact_counts)
    first_steps = np.rint(centres * (1 - FREQUENCY_TOLERANCE)).astype(int)
    comb_counts = np.rint(centres * (1 + FREQUENCY_TOLERANCE)).astype(int) + 1 - first_steps
    starts = np.cumsum(comb_counts) - comb_counts
    steps = np.arange(comb_counts.sum()) + np.repeat(first_steps - starts, comb_counts)
    harmonics = np.arange(1, HARMONIC_COUNT + 1)
    fft_length = OVERSAMPLING * envelope_length
    points = np.rint(np.outer(harmonics, steps) / HARMONIC_COUNT).astype(int) % fft_length
    points = np.minimum(points, fft_length - points)  # a harmonic above Nyquist aliases
    return Combs(points, starts, point_count=int(points.max()) + 1)
