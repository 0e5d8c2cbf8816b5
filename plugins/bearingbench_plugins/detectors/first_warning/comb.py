"""The periodicity of each band's envelope at the frequencies that a fault could have."""

from collections.abc import Mapping
from typing import Self

import numpy as np

from bearingbench_plugins.common import dsp
from bearingbench_plugins.detectors.first_warning.bands import FilterBank

_HARMONIC_COUNT = 3
_MAX_SLIP = 0.015
_MIN_IMPACTS_PER_WINDOW = 5  # where the fault frequency is searched for
_OVERSAMPLING = 2  # of the envelope spectrum


class CombFilter:
    """Samples the envelope spectrum at the harmonics of candidate fault frequencies.

    Args:
        filter_bank: The source of the envelopes.
        bins_per_hz: Each harmonic's bin per Hz of shaft speed, as
            (harmonics, slips, candidates).
        healthy_power: What the power at each harmonic is divided by, with one more axis of size 1.
    """

    def __init__(
        self, filter_bank: FilterBank, bins_per_hz: np.ndarray, healthy_power: np.ndarray
    ) -> None:
        self.bins_per_hz = bins_per_hz
        self.healthy_power = healthy_power
        width = filter_bank.band_width
        bins = np.arange(_OVERSAMPLING * width // 2 + 1) / _OVERSAMPLING
        noise_spectrum = np.interp(bins, np.arange(width), filter_bank.noise_spectrum)
        self._noise_spectrum = noise_spectrum.astype(np.float32)

    @classmethod
    def from_fault_orders(
        cls,
        filter_bank: FilterBank,
        fault_orders: Mapping[str, float] | None,
        window_seconds: float,
        max_shaft_hz: float,
    ) -> Self:
        """Return a comb with a candidate for each fault order, or else for every frequency.

        Args:
            filter_bank: The source of the envelopes.
            fault_orders: The fault frequencies over the shaft frequency, if known.
            window_seconds: The duration of a window.
            max_shaft_hz: The highest shaft speed. Without `fault_orders`, any value will do.
        """
        revolutions = window_seconds * max_shaft_hz
        orders = list(dsp.get_impact_orders(fault_orders).values())
        if orders:
            slip_bins = _MAX_SLIP * max(orders) * revolutions * _OVERSAMPLING * _HARMONIC_COUNT
            slips = np.linspace(-_MAX_SLIP, _MAX_SLIP, 2 * int(np.ceil(slip_bins / 2)) + 1)
            candidate_orders = np.outer(1 + slips, orders)
        else:
            bins = np.arange(_MIN_IMPACTS_PER_WINDOW, filter_bank.band_width / 4, 1 / _OVERSAMPLING)
            candidate_orders = bins[None] / revolutions
        harmonic_orders = np.multiply.outer(np.arange(1, _HARMONIC_COUNT + 1), candidate_orders)
        bins_per_hz = _OVERSAMPLING * window_seconds * harmonic_orders
        return cls(filter_bank, bins_per_hz, np.ones((*bins_per_hz.shape, 1), np.float32))

    @property
    def candidate_count(self) -> int:
        """The number of candidate fault frequencies."""
        return int(self.bins_per_hz.shape[2])

    def compute_harmonic_power(self, envelopes: np.ndarray, shaft_hz: np.ndarray) -> np.ndarray:
        """Return (windows, harmonics, slips, candidates, bands). Noise gives 1 on average.

        Args:
            envelopes: An array of (windows, bands, points).
            shaft_hz: The shaft speed in each window.
        """
        from scipy import fft

        fft_length = _OVERSAMPLING * envelopes.shape[-1]
        bins = np.rint(np.multiply.outer(shaft_hz, self.bins_per_hz)).astype(int) % fft_length
        bins = np.minimum(bins, fft_length - bins)  # a harmonic above the Nyquist frequency aliases
        rows = np.arange(len(envelopes))[:, None, None, None]
        power = dsp.compute_power(fft.rfft(envelopes, fft_length)[rows, :, bins])
        energy = np.vecdot(envelopes, envelopes)[:, None, None, None] + dsp.EPSILON
        return power / energy / self._noise_spectrum[bins, None]

    def set_healthy_power(self, mean_power: np.ndarray) -> None:
        """Treat a periodicity that the healthy machine has in any band as noise in all of them.

        Args:
            mean_power: The mean of `compute_harmonic_power` over healthy windows.
        """
        self.healthy_power = np.maximum(mean_power.max(axis=-1, keepdims=True), 1)

    def compute_periodicity(self, envelopes: np.ndarray, shaft_hz: np.ndarray) -> np.ndarray:
        """Return (windows, candidates, bands), in standard deviations of noise, at the best slip.

        Args:
            envelopes: An array of (windows, bands, points).
            shaft_hz: The shaft speed in each window.
        """
        relative_power = self.compute_harmonic_power(envelopes, shaft_hz) / self.healthy_power
        harmonic_sum = relative_power.sum(axis=1).max(axis=1)
        return (harmonic_sum - _HARMONIC_COUNT) / _HARMONIC_COUNT**0.5
