"""Refinement of a record's stated shaft speed from the lines in its spectrum."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import bearingbench as bb
from bearingbench_plugins.common import dsp
from bearingbench_plugins.common.state import ExplicitState

_SHAFT_ORDERS = (1.0, 2.0, 3.0)
_MAX_TOLERANCE = 0.25  # beyond it, one shaft harmonic can be taken for its neighbour
_RELATIVE_STEP = 1e-4  # between candidate speeds
_MIN_REVOLUTIONS = 10  # fewer do not separate a line from its noise floor
_MAX_FRAME_REVOLUTIONS = 128  # a longer record is averaged over frames
_ZERO_PADDING_FACTOR = 8
# Of ln(1 + power / median power), for one bin of Gaussian noise.
_NOISE_MEAN, _NOISE_STD = 0.77, 0.52
_MIN_Z_SCORE = 3.5  # about 1% of records of pure noise reach it at the default tolerance


@bb.preprocessor(
    "refine-speed",
    on="records",
    needs="shaft_hz",
    gives="shaft_hz",
    deterministic=True,
    cacheable=True,
)
@dataclass
class RefineSpeed(ExplicitState):
    """Replace the stated shaft speed by the one that best matches the lines in the spectrum.

    The lines are the first three shaft harmonics, and the fault frequencies if they are known.
    A record keeps its stated speed if they do not stand out from the noise, or if it has fewer
    than 10 revolutions.

    Attributes:
        tolerance: The largest relative difference from the stated speed.
    """

    tolerance: float = 0.05

    state_version = 1

    def __post_init__(self) -> None:
        if not 0 < self.tolerance <= _MAX_TOLERANCE:
            raise bb.InputError(
                f"refine-speed: tolerance must be a fraction above 0 and up to {_MAX_TOLERANCE}, "
                f"not {self.tolerance}"
            )

    def transform(self, signal: bb.Signal) -> bb.Signal:
        """Return `signal` with the refined `shaft_hz`, and its samples unchanged."""
        assert signal.shaft_hz is not None
        samples_per_revolution = signal.sample_rate / float(np.mean(signal.shaft_hz))
        orders = [*_SHAFT_ORDERS, *dsp.get_impact_orders(signal.fault_orders).values()]
        orders = [
            order for order in orders if self._get_band(order)[1] < samples_per_revolution / 2
        ]
        if not orders or signal.samples.shape[1] < _MIN_REVOLUTIONS * samples_per_revolution:
            return signal
        max_order = self._get_band(max(orders))[1]
        bin_orders, power = _compute_order_spectrum(
            signal.samples, samples_per_revolution, max_order
        )
        step_count = math.ceil(self.tolerance / _RELATIVE_STEP)
        factors = 1 + np.linspace(-self.tolerance, self.tolerance, 2 * step_count + 1)
        line_sums = np.zeros(len(factors))
        for order in orders:
            band = slice(*bin_orders.searchsorted(self._get_band(order)))
            noise_floor = np.median(power[:, band], axis=1, keepdims=True)
            ratios = dsp.divide_or_zero(power[:, band], noise_floor).mean(axis=0)
            line_sums += np.log1p(np.interp(order * factors, bin_orders[band], ratios))
        best = int(line_sums.argmax())
        z_score = (line_sums[best] / len(orders) - _NOISE_MEAN) / _NOISE_STD * len(orders) ** 0.5
        if z_score < _MIN_Z_SCORE or best in (0, len(factors) - 1):  # an edge is not a peak
            return signal
        return replace(signal, shaft_hz=signal.shaft_hz * factors[best])

    def _get_band(self, order: float) -> tuple[float, float]:
        """Return the range of orders in which the line at `order` and its noise floor lie."""
        return order * (1 - self.tolerance) - 0.5, order * (1 + self.tolerance) + 0.5


def _compute_order_spectrum(
    samples: np.ndarray, samples_per_revolution: float, max_order: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return each bin's order, and the power of `samples` as (channels, bins), to `max_order`."""
    import soxr

    decimation = max(1, int(samples_per_revolution / (2.5 * max_order)))
    decimated = soxr.resample(dsp.remove_mean(samples).T, decimation, 1).T
    samples_per_revolution /= decimation
    frame_length = min(decimated.shape[1], round(_MAX_FRAME_REVOLUTIONS * samples_per_revolution))
    frames = sliding_window_view(decimated, frame_length, axis=1)[:, :: frame_length // 2]
    fft_length = _ZERO_PADDING_FACTOR * frame_length
    spectra = np.fft.rfft(frames * np.hanning(frame_length), fft_length)
    bin_orders = np.fft.rfftfreq(fft_length) * samples_per_revolution
    return bin_orders, dsp.compute_power(spectra).mean(axis=1)
