"""The resonances that injected faults excite. Frequencies are in cycles per sample."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import bearingbench as bb

type ResonanceSource = Literal["random", "measured"]

MEASURED_FREQUENCY_RANGE = (0.02, 0.45)
_TONE_FILTER_BINS = 9  # a median over these bins removes the 4 that a tone covers


class Resonance(NamedTuple):
    """A resonance's `frequency`, and its amplitude in each channel, of shape (channels, 1)."""

    frequency: float
    channel_gains: np.ndarray


def get_broadband_spectrum(seeding: bb.Seeding) -> np.ndarray:
    """Return the healthy power spectrum of `seeding` without tones, as (channels, bins)."""
    padding = _TONE_FILTER_BINS // 2
    power = np.pad(seeding.healthy_spectrum(), ((0, 0), (padding, padding)), "reflect")
    return np.sort(sliding_window_view(power, _TONE_FILTER_BINS, axis=1))[..., padding]


def draw_measured_resonance(power: np.ndarray, rng: np.random.Generator) -> Resonance:
    """Draw a peak of a spectrum, with a probability in proportion to the power under it.

    Args:
        power: The spectrum from 0 to the Nyquist frequency, of shape (channels, bins).
        rng: The generator of the injection segment.
    """
    frequencies = np.linspace(0, 0.5, power.shape[1])
    min_frequency, max_frequency = MEASURED_FREQUENCY_RANGE
    bins = np.flatnonzero((frequencies >= min_frequency) & (frequencies <= max_frequency))
    total_power = power[:, bins].sum(axis=0)
    cumulative_power = total_power.cumsum()
    if not cumulative_power[-1]:
        raise bb.Unsuitable('resonance = "measured" needs healthy recordings that are not silent')
    start = int(cumulative_power.searchsorted(rng.random() * cumulative_power[-1]))
    peak_bin = bins[_find_nearest_peak(total_power, start)]
    peak_power = power[:, peak_bin, None]
    return Resonance(float(frequencies[peak_bin]), np.sqrt(peak_power / peak_power.max()))


def _find_nearest_peak(power: np.ndarray, index: int) -> int:
    """Return the index of the local maximum of `power`, shape (bins,), uphill from `index`."""
    while True:
        start = max(0, index - _TONE_FILTER_BINS // 2)
        neighbours = power[start : index + _TONE_FILTER_BINS // 2 + 1]
        if neighbours.max() == power[index]:
            return start + round(np.flatnonzero(neighbours == power[index]).mean())
        index = start + int(neighbours.argmax())
