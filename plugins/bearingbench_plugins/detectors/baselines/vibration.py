"""The baselines of vibration analysis."""

from dataclasses import dataclass

import numpy as np

import bearingbench as bb
from bearingbench_plugins.common import dsp
from bearingbench_plugins.common.state import ExplicitState, State
from bearingbench_plugins.detectors.parameters import require_window_length
from bearingbench_plugins.preprocessors.bands import compute_envelope_spectrum

_MAX_SLIP = 0.02
_FRAME_LENGTHS = (16, 32, 64, 128)
_MIN_FRAMES_PER_WINDOW = 4  # without overlap


@bb.detector(
    "envelope-peaks",
    needs=("signal", "shaft_hz", "fault_orders"),
    deterministic=True,
    trained=False,
    cacheable=True,
)
@dataclass
class EnvelopePeaks(ExplicitState):
    """The envelope spectrum's amplitude at the strongest fault frequency and its harmonics.

    Attributes:
        harmonics: The number of harmonics whose power is summed.
        low_hz: The lower edge of the demodulation band. By default, a tenth of Nyquist.
        high_hz: Its upper edge. By default, the Nyquist frequency.
    """

    harmonics: int = 3
    low_hz: float | None = None
    high_hz: float | None = None

    state_version = 1

    def score(self, windows: bb.Windows) -> np.ndarray:
        """Return the amplitude for each of `windows`, in the signal's unit."""
        return np.concatenate([self._score_batch(batch) for batch in windows.batches()])

    def _score_batch(self, windows: bb.Windows) -> np.ndarray:
        assert windows.fault_orders and windows.shaft_hz is not None
        spectrum = compute_envelope_spectrum(windows, self.low_hz, self.high_hz)
        # A damaged ball hits both races in one spin.
        orders = [
            order * (2 if name.lower() == "bsf" else 1)
            for name, order in windows.fault_orders.items()
        ]
        harmonic_orders = np.outer(orders, np.arange(1, self.harmonics + 1))
        bins_per_hz = windows.signal.shape[-1] / windows.sample_rate
        scores = np.empty(len(windows))
        for shaft_hz in np.unique(windows.shaft_hz):
            rows = windows.shaft_hz == shaft_hz
            peaks = [
                [_find_peak_power(spectrum[rows], centre_bin) for centre_bin in harmonic_bins]
                for harmonic_bins in harmonic_orders * shaft_hz * bins_per_hz
            ]
            scores[rows] = np.sqrt(np.sum(peaks, axis=1).max(axis=(0, 2)))
        return scores


def _find_peak_power(spectrum: np.ndarray, centre_bin: float) -> np.ndarray:
    """Return the largest power within the slip of `centre_bin`. `spectrum` starts at bin 1."""
    first_bin = max(int(centre_bin * (1 - _MAX_SLIP)), 1)
    last_bin = int(np.ceil(centre_bin * (1 + _MAX_SLIP)))
    return np.asarray(spectrum[..., first_bin - 1 : last_bin].max(axis=-1, initial=0))


@bb.detector("spectral-kurtosis", needs="signal", deterministic=True, trained=False, cacheable=True)
class SpectralKurtosis(ExplicitState):
    """The peak of the STFT kurtogram over channels, frequencies and four frame sizes."""

    state_version = 1

    def score(self, windows: bb.Windows) -> np.ndarray:
        """Return the peak for each of `windows`."""
        batches = windows.batches(1 << 18)
        return np.concatenate([_compute_kurtogram_peak(batch.signal) for batch in batches])


def _compute_kurtogram_peak(signal: np.ndarray) -> np.ndarray:
    require_window_length(signal.shape[-1], _MIN_FRAMES_PER_WINDOW * _FRAME_LENGTHS[0])
    signal = dsp.remove_mean(signal)
    signal = dsp.divide_or_zero(signal, np.abs(signal).max(axis=-1, keepdims=True))
    peaks = []
    for frame_length in _FRAME_LENGTHS:
        if _MIN_FRAMES_PER_WINDOW * frame_length > signal.shape[-1]:
            break
        stft = dsp.compute_stft(signal, frame_length, frame_length // 2)
        # The bins at 0 Hz and at the Nyquist frequency are real, and so have another kurtosis.
        power = dsp.compute_power(stft)[..., 1:-1]
        power_sum = np.einsum("...fb->...b", power)
        square_sum = np.einsum("...fb,...fb->...b", power, power)
        moment_ratio = dsp.divide_or_zero(square_sum * power.shape[-2], power_sum**2)
        peaks.append(moment_ratio.max(axis=(1, 2)) - 2)
    return np.asarray(np.max(peaks, axis=0))


@bb.detector(
    "mahalanobis",
    needs="signal",
    deterministic=True,
    imports=["sklearn.covariance"],
    cacheable=True,
)
@dataclass
class Mahalanobis(ExplicitState):
    """Mahalanobis distance of the log spectrum, with a Ledoit-Wolf covariance.

    Attributes:
        bands: The number of equally wide bands in each channel's spectrum.
    """

    bands: int = 32

    state_version = 1

    def fit(self, train: bb.Windows) -> None:
        """Estimate the mean and the precision matrix of the log spectra of `train`."""
        from sklearn.covariance import LedoitWolf

        covariance = LedoitWolf().fit(self._compute_log_spectrum(train))
        self._mean = covariance.location_
        self._precision = covariance.precision_

    def score(self, windows: bb.Windows) -> np.ndarray:
        """Return the distance of each of `windows` from the training mean."""
        deviation = self._compute_log_spectrum(windows) - self._mean
        return np.sqrt(np.maximum(np.vecdot(deviation @ self._precision, deviation), 0))

    def _compute_log_spectrum(self, windows: bb.Windows) -> np.ndarray:
        spectra = (dsp.compute_power_spectrum(batch.signal) for batch in windows.batches())
        band_power = np.concatenate([dsp.sum_bands(spectrum, self.bands) for spectrum in spectra])
        return np.log10(band_power.reshape(len(windows), -1) + dsp.EPSILON)

    def _get_fitted_state(self) -> State:
        return {"mean": self._mean, "precision": self._precision}

    def _set_fitted_state(self, state: State) -> None:
        self._mean = state["mean"]
        self._precision = state["precision"]
