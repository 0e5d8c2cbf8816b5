"""Envelope analysis for whole snapshots, whose resolution is finer than the speed's error."""

from dataclasses import dataclass

import numpy as np

import bearingbench as bb
from bearingbench_plugins.common import dsp
from bearingbench_plugins.common.combs import OVERSAMPLING, SEARCH_ORDERS, build_combs
from bearingbench_plugins.common.state import ExplicitState
from bearingbench_plugins.preprocessors.bands import compute_envelope


@bb.detector(
    "envelope-comb", needs=("signal", "shaft_hz"), deterministic=True, trained=False, cacheable=True
)
@dataclass
class EnvelopeComb(ExplicitState):
    """The envelope's amplitude at three harmonics of a fault frequency, with the speed refined.

    The speed is the one within 3% of the stated speed that gives the highest amplitude. Without
    fault orders, all orders from 2.5 to 15 are searched.

    Attributes:
        low_hz: The lower edge of the demodulation band. By default, a tenth of Nyquist.
        high_hz: Its upper edge. By default, the Nyquist frequency.
    """

    low_hz: float | None = None
    high_hz: float | None = None

    state_version = 1

    def score(self, windows: bb.Windows) -> np.ndarray:
        """Return the RMS amplitude for each of `windows`, in the signal's unit."""
        return np.concatenate([self._score_batch(batch) for batch in windows.batches()])

    def _score_batch(self, windows: bb.Windows) -> np.ndarray:
        assert windows.shaft_hz is not None
        envelope = dsp.remove_mean(compute_envelope(windows, self.low_hz, self.high_hz))
        length = envelope.shape[-1]
        power = dsp.compute_power(dsp.compute_rfft(envelope, OVERSAMPLING * length))
        impact_orders = dsp.get_impact_orders(windows.fault_orders)
        orders = np.array(list(impact_orders.values())) if impact_orders else SEARCH_ORDERS
        comb_power = np.empty(len(windows))
        for shaft_hz in np.unique(windows.shaft_hz):
            rows = windows.shaft_hz == shaft_hz
            combs = build_combs(tuple(orders * shaft_hz * length / windows.sample_rate), length)
            comb_power[rows] = combs.sum_harmonics(power[rows]).max(axis=(1, 2))
        return np.sqrt(2 * comb_power) / length
