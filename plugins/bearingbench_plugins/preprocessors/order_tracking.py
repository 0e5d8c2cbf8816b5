"""Computed order tracking: resampling a record at equal angles of the shaft."""

from dataclasses import dataclass, replace

import numpy as np

import bearingbench as bb
from bearingbench_plugins.common.state import ExplicitState
from bearingbench_plugins.preprocessors.resample import PASSBAND_FRACTION, resample_band_limited

# At the record's own rate, the gain of a spline near the Nyquist frequency depends on the position
# between samples, which would put false lines into the envelope spectrum.
_OVERSAMPLING_FACTOR = 4
_MIN_SPEED_FRACTION = 0.5  # of the mean speed


@bb.preprocessor(
    "order-tracking",
    on="records",
    needs="shaft_hz",
    gives="shaft_hz",
    deterministic=True,
    cacheable=True,
)
@dataclass
class OrderTracking(ExplicitState):
    """Resample each record at equal shaft angles, as if the shaft had turned at its mean speed.

    The record keeps its length and sample rate. A preprocessor such as `tachometer` must supply
    the varying speed. See Fyfe and Munck, Mechanical Systems and Signal Processing 11(2), 1997.
    """

    state_version = 1

    def transform(self, signal: bb.Signal) -> bb.Signal:
        """Return `signal` at equal angles, with its mean speed as `shaft_hz`."""
        from scipy.ndimage import map_coordinates

        assert signal.shaft_hz is not None
        indices = np.arange(signal.samples.shape[1])
        speeds_hz = np.broadcast_to(signal.shaft_hz, indices.shape)
        step_speeds_hz = (speeds_hz[1:] + speeds_hz[:-1]) / 2
        mean_hz, min_hz = float(step_speeds_hz.mean()), float(step_speeds_hz.min())
        if min_hz < _MIN_SPEED_FRACTION * mean_hz:
            raise bb.Unsuitable(
                f"order-tracking: the speed falls to {60 * min_hz:.0f} rpm, under half of its mean "
                f"of {60 * mean_hz:.0f} rpm, which would remove over half of the band. Divide the "
                "recording."
            )
        # The unit of angle is the rotation during one sample at the mean speed.
        angles = np.cumulative_sum(step_speeds_hz / mean_hz, include_initial=True)
        positions = np.interp(indices, angles, indices) * _OVERSAMPLING_FACTOR
        # Where the shaft is slow, equal angles are far apart in time and would alias.
        passband_rate = signal.sample_rate * min(PASSBAND_FRACTION, min_hz / mean_hz)
        oversampled_rate = _OVERSAMPLING_FACTOR * signal.sample_rate
        samples = np.empty_like(signal.samples)
        for index, channel in enumerate(signal.samples):
            (oversampled,) = resample_band_limited(
                channel[None], signal.sample_rate, passband_rate, oversampled_rate
            )
            samples[index] = map_coordinates(oversampled, [positions], mode="mirror")
        return replace(signal, samples=samples, shaft_hz=mean_hz)
