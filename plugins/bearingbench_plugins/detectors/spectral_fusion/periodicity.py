"""How far the harmonics of each candidate impact frequency stand out in the envelope spectra."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from bearingbench_plugins.common import dsp
from bearingbench_plugins.common.combs import (
    HARMONIC_COUNT,
    OVERSAMPLING,
    SEARCH_ORDERS,
    Combs,
    build_combs,
    tile_range,
)

ENVELOPE_BAND_COUNT = 4
# The minimum width of the noise floor's moving average, which one line then hardly raises.
_FLOOR_WIDTH_HZ, _FLOOR_WIDTH_BINS = 60, 20
_MIN_SEARCH_HZ, _MIN_SEARCH_IMPACTS = 20, 5


class Candidates(NamedTuple):
    """The frequencies at which a fault may cause impacts.

    Attributes:
        values: Shaft orders, or frequencies in Hz if the speed is unknown, as (candidates,).
        fault_names: The fault of each order. It is empty if the candidates tile a range.
    """

    values: np.ndarray
    fault_names: tuple[str, ...] = ()


class EnvelopeAnalyzer:
    """Demodulates windows that last `seconds`.

    Args:
        seconds: The duration of a window.
        taper: The taper that the signal had, at the sample times of one band's envelope.
    """

    def __init__(self, seconds: float, taper: np.ndarray) -> None:
        self._seconds = seconds
        self._taper = taper
        self._taper_sum = taper.sum()
        self._floor_half_width = max(_FLOOR_WIDTH_BINS, int(_FLOOR_WIDTH_HZ * seconds))
        max_hz = len(taper) / seconds / 2 / HARMONIC_COUNT
        min_hz = min(max(_MIN_SEARCH_HZ, _MIN_SEARCH_IMPACTS / seconds), max_hz / 2)
        self._search_frequencies_hz = tile_range(min_hz, max_hz)

    def list_candidates(
        self, has_speed: bool, fault_orders: Mapping[str, float] | None
    ) -> Candidates:
        """Return `fault_orders` if they are known and `has_speed`, and else a range to search."""
        if not has_speed:
            return Candidates(self._search_frequencies_hz)
        impact_orders = dsp.get_impact_orders(fault_orders)
        if not impact_orders:
            return Candidates(SEARCH_ORDERS)
        names = tuple(sorted(impact_orders))
        return Candidates(np.array([impact_orders[name] for name in names]), names)

    def measure_periodicity(
        self, spectrum: np.ndarray, candidates: Candidates, shaft_hz: np.ndarray | None
    ) -> np.ndarray:
        """Return the mean of ln(1 + line power / noise floor) over each candidate's harmonics.

        Args:
            spectrum: The complex spectrum of the tapered signal, as (windows, channels, bins).
            candidates: The result of `list_candidates`.
            shaft_hz: The speed in each window, as (windows,), or None.

        Returns:
            An array of (windows, channels, `ENVELOPE_BAND_COUNT`, candidates).
        """
        speeds = [1.0] * len(spectrum) if shaft_hz is None else shaft_hz.tolist()
        combs = {speed: self._build_combs(candidates, speed) for speed in set(speeds)}
        point_count = max(speed_combs.point_count for speed_combs in combs.values())
        prominence = self._compute_prominence(spectrum, point_count)
        sums = [
            combs[speed].sum_harmonics(row) for speed, row in zip(speeds, prominence, strict=True)
        ]
        return np.array(sums) / HARMONIC_COUNT

    def _build_combs(self, candidates: Candidates, speed: float) -> Combs:
        impact_counts = candidates.values * (speed * self._seconds)
        return build_combs(tuple(impact_counts.tolist()), len(self._taper))

    def _compute_prominence(self, spectrum: np.ndarray, point_count: int) -> np.ndarray:
        """Return (windows, channels, bands, points), valid for the first `point_count` points."""
        from scipy import fft, ndimage

        envelope = np.abs(fft.ifft(spectrum.reshape(*spectrum.shape[:2], ENVELOPE_BAND_COUNT, -1)))
        envelope *= self._taper_sum / (envelope.sum(axis=-1, keepdims=True) + dsp.EPSILON)
        envelope -= self._taper  # the envelope of a stationary signal
        lines = dsp.compute_rfft(envelope, OVERSAMPLING * len(self._taper))
        power = dsp.compute_power(lines[..., : point_count + self._floor_half_width]) + dsp.EPSILON
        # Only rounding error remains at 0 Hz, and its logarithm would lower the floor near it.
        power[..., 0] = power[..., OVERSAMPLING]
        width = 2 * self._floor_half_width + 1
        log_floor = ndimage.uniform_filter1d(np.log(power), width, mode="mirror")
        # The mean of exponentially distributed power is exp(gamma) times its geometric mean.
        log_floor += np.euler_gamma
        power /= np.exp(log_floor, out=log_floor)
        power += 1
        return np.log(power, out=power)
