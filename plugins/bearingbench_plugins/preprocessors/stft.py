"""Spectrograms with one dB reference for all windows."""

import numpy as np

import bearingbench as bb
from bearingbench_plugins.common import dsp
from bearingbench_plugins.common.state import ExplicitState, State

_REFERENCE_QUANTILE = 0.999
_POWER_FLOOR = 1e-12  # 120 dB below the reference


@bb.preprocessor("stft", gives="spectrogram", deterministic=True, cacheable=True)
class Stft(ExplicitState):
    """Magnitudes in dB, relative to the 99.9th percentile of the training amplitudes.

    Args:
        size: The frame length, in samples. By default, it depends on the window length.
        hop: The distance between frames, in samples. By default, half of `size`.
    """

    state_version = 1

    def __init__(self, size: int | None = None, hop: int | None = None) -> None:
        if size is not None and size < 2:
            raise bb.InputError(f"stft: size must be 2 or more, not {size}")
        if hop is not None and hop < 1:
            raise bb.InputError(f"stft: hop must be 1 or more, not {hop}")
        self.size = size
        self.hop = hop

    def fit(self, train: bb.Windows) -> None:
        """Set the 0 dB reference from the amplitudes of the windows in `train`."""
        self.reference_amplitude = _compute_reference_amplitude(train) or 1.0

    def transform(self, windows: bb.Windows) -> np.ndarray:
        """Return `windows` as spectrograms, of shape (windows, channels, frequencies, frames)."""
        window_length = windows.signal.shape[-1]
        size = self.size or _choose_frame_length(window_length)
        if size > window_length:
            raise bb.Unsuitable(
                f"stft: size = {size} is longer than a window of {window_length} samples"
            )
        # The Hann window sums to size / 2.
        scaled = windows.signal * np.float32(2 / (size * self.reference_amplitude))
        spectrogram = dsp.compute_power(dsp.compute_stft(scaled, size, self.hop or size // 2))
        spectrogram += _POWER_FLOOR
        np.log10(spectrogram, out=spectrogram)
        spectrogram *= 10
        return spectrogram.swapaxes(-1, -2)

    def _get_fitted_state(self) -> State:
        return {"reference_amplitude": self.reference_amplitude}

    def _set_fitted_state(self, state: State) -> None:
        self.reference_amplitude = state["reference_amplitude"]


def _choose_frame_length(window_length: int) -> int:
    """Return the power of two that keeps AADI-AD's aspect ratio: 1024 for its 108,000 samples."""
    exponent = round(np.log2(np.sqrt(window_length) * 3))
    return int(min(1024, window_length, 2**exponent))


def _compute_reference_amplitude(train: bb.Windows) -> float:
    """Return the exact `_REFERENCE_QUANTILE` of the magnitudes, keeping only the largest ones."""
    sample_count = len(train) * train[:1].signal.size
    descending_rank = (sample_count - 1) * (1 - _REFERENCE_QUANTILE)
    required_count = int(descending_rank) + 2
    largest = np.zeros(0, np.float32)
    lower_bound = np.float32(-1)
    for batch in train.batches():
        magnitude = np.abs(batch.signal).ravel()
        largest = np.append(largest, magnitude[magnitude > lower_bound])
        if len(largest) > 2 * required_count:
            largest = np.partition(largest, -required_count)[-required_count:]
            lower_bound = largest[0]
    return float(np.interp(descending_rank, np.arange(len(largest)), np.sort(largest)[::-1]))
