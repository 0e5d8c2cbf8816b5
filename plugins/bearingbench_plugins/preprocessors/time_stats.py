"""The five time statistics of the AADI-AD paper's comparisons."""

import numpy as np

import bearingbench as bb
from bearingbench_plugins.common import dsp
from bearingbench_plugins.common.state import ExplicitState


@bb.preprocessor("time-stats", deterministic=True, cacheable=True)
class TimeStats(ExplicitState):
    """RMS, peak, crest factor, kurtosis and skewness of each channel."""

    state_version = 1

    def transform(self, windows: bb.Windows) -> dict[str, np.ndarray]:
        """Return the statistics of `windows` by name, each of shape (windows, channels)."""
        signal = windows.signal
        moments = dsp.compute_moments(signal)
        rms = np.sqrt(moments.variance + moments.mean**2)
        peak = np.maximum(signal.max(axis=-1), -signal.min(axis=-1)).astype(float)
        return {
            "rms": rms,
            "peak": peak,
            "crest": dsp.divide_or_zero(peak, rms),
            "kurtosis": moments.kurtosis,
            "skewness": moments.skewness,
        }
