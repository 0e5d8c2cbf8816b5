"""Conversion of records to one sample rate."""

from typing import ClassVar

import numpy as np

import bearingbench as bb
from bearingbench_plugins.common.state import ExplicitState

# A recorder's anti-aliasing filter attenuates the top fifth of its band, so that part is removed.
PASSBAND_FRACTION = 0.8


@bb.preprocessor("resample", on="records", deterministic=True, cacheable=True)
class Resample(ExplicitState):
    """Resample each record to `rate` Hz. Windows keep their duration.

    Every record passes the same low-pass filter, even if it is at `rate` already: a filter on
    only some records would make them distinguishable from the others.

    Args:
        rate: The new sample rate, in Hz. Frequencies above 0.4 times `rate` are removed.
    """

    check_parameters: ClassVar = {"rate": 12_800}
    state_version = 1

    def __init__(self, rate: float) -> None:
        if not rate > 0:
            raise bb.InputError(f"resample: rate must be above 0, not {rate}")
        self.rate = float(rate)

    def transform(self, signal: bb.Signal) -> bb.Signal:
        """Return `signal`, with samples of shape (channels, samples), at `rate` Hz."""
        if signal.sample_rate < self.rate:
            raise bb.Unsuitable(
                f"resample: rate = {self.rate:g} is above a record's {signal.sample_rate:g} Hz, "
                "and the empty band would identify that record"
            )
        samples = resample_band_limited(
            signal.samples, signal.sample_rate, PASSBAND_FRACTION * self.rate, self.rate
        )
        ratio = self.rate / signal.sample_rate
        return bb.Signal(samples, self.rate, int(signal.window * ratio + 1e-6))


def resample_band_limited(
    samples: np.ndarray, input_rate: float, passband_rate: float, output_rate: float
) -> np.ndarray:
    """Return `samples`, shape (channels, samples), low-pass filtered and at another rate.

    Args:
        samples: The signal.
        input_rate: Its sample rate, in Hz.
        passband_rate: Frequencies above half of this rate, in Hz, are removed.
        output_rate: The sample rate of the result, in Hz.
    """
    import soxr

    ratio = output_rate / input_rate
    # The filter pads with zeros, so an offset would cause a transient at both ends.
    offset = samples.mean(axis=1, keepdims=True)
    # Both conversions round the length, so the input is padded and the output truncated.
    padded = np.pad(samples - offset, ((0, 0), (0, int(4 / min(ratio, 1)))))
    band_limited = soxr.resample(padded.T, input_rate, passband_rate)
    resampled = soxr.resample(band_limited, passband_rate, output_rate).T
    return resampled[:, : round(samples.shape[1] * ratio)] + offset
