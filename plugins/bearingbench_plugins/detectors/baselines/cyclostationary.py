"""The enhanced envelope spectrum: the spectral coherence, averaged over carrier frequencies."""

from dataclasses import dataclass

import numpy as np

import bearingbench as bb
from bearingbench_plugins.common import dsp
from bearingbench_plugins.common.state import ExplicitState, State
from bearingbench_plugins.detectors.parameters import require_positive, require_window_length

_MAX_SLIP = 0.02
_MIN_FRAME_COUNT = 64
_MIN_IMPACTS_PER_WINDOW = 5  # where the fault frequency is searched for


@bb.detector("cyclostationary", needs="signal", deterministic=True, cacheable=True)
@dataclass
class Cyclostationary(ExplicitState):
    """The enhanced envelope spectrum at a fault's harmonics, over its healthy mean.

    Attributes:
        size: The STFT frame length in samples. Cyclic frequencies up to the sample rate over
            `size` are resolved best.
        harmonics: The number of harmonics that are averaged.
    """

    size: int = 32
    harmonics: int = 3

    state_version = 1

    def fit(self, train: bb.Windows) -> None:
        """Learn the mean spectrum of `train`."""
        require_positive(size=self.size, harmonics=self.harmonics)
        if self.size % 4:
            raise bb.InputError(f"size must be a multiple of 4, not {self.size}")
        sums = [self.compute_spectrum(batch.signal).sum(axis=0) for batch in train.batches()]
        self._healthy_spectrum = np.sum(sums, axis=0) / len(train)

    def score(self, windows: bb.Windows) -> np.ndarray:
        """Return the strongest harmonic series in each of `windows`.

        Its fundamental is a fault frequency, or any frequency if those are unknown.
        """
        return np.concatenate([self._score_batch(batch) for batch in windows.batches(1 << 18)])

    def compute_spectrum(self, signal: np.ndarray) -> np.ndarray:
        """Return (windows, cyclic frequencies), from 0 Hz in steps of half a bin of the window.

        Args:
            signal: An array of (windows, channels, samples). The channels are averaged.
        """
        from scipy import fft

        hop_length = self.size // 4
        require_window_length(signal.shape[-1], _MIN_FRAME_COUNT * hop_length)
        stft = dsp.compute_stft(dsp.remove_mean(signal), self.size, hop_length)
        power = dsp.compute_power(stft)[..., 1:-1]
        modulation = dsp.divide_or_zero(power, power.sum(axis=2, keepdims=True)).swapaxes(2, 3)
        fft_length = 2 * (signal.shape[-1] // hop_length)
        coherence = np.abs(fft.rfft(dsp.remove_mean(modulation), fft_length))
        return coherence.mean(axis=(1, 2))

    def _score_batch(self, windows: bb.Windows) -> np.ndarray:
        spectrum = dsp.divide_or_zero(self.compute_spectrum(windows.signal), self._healthy_spectrum)
        last_bin = spectrum.shape[1] - 1
        orders = list(dsp.get_impact_orders(windows.fault_orders).values())
        if windows.shaft_hz is not None and orders:
            slipped_orders = np.outer(orders, 1 + np.linspace(-_MAX_SLIP, _MAX_SLIP, 21)).ravel()
            bins_per_hz = 2 * last_bin * (self.size // 4) / windows.sample_rate
            fundamental_bins = np.outer(windows.shaft_hz * bins_per_hz, slipped_orders)
        else:
            start = 2 * _MIN_IMPACTS_PER_WINDOW
            stop = max(start + 1, last_bin / self.harmonics)
            fundamental_bins = np.arange(start, stop, 0.5)[None]
        multiples = np.arange(1, self.harmonics + 1)
        harmonic_bins = np.rint(np.multiply.outer(fundamental_bins, multiples)).astype(int)
        rows = np.arange(len(spectrum))[:, None, None]
        amplitudes = spectrum[rows, np.minimum(harmonic_bins, last_bin)]
        return np.where(harmonic_bins <= last_bin, amplitudes, 1).mean(axis=2).max(axis=1)

    def _get_fitted_state(self) -> State:
        return {"healthy_spectrum": self._healthy_spectrum}

    def _set_fitted_state(self, state: State) -> None:
        self._healthy_spectrum = state["healthy_spectrum"]
