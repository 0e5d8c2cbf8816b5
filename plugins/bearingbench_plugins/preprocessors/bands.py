"""Band power features of the spectrum and of the envelope spectrum."""

import numpy as np

import bearingbench as bb
from bearingbench_plugins.common import dsp
from bearingbench_plugins.common.state import ExplicitState


@bb.preprocessor("band-energy", deterministic=True, cacheable=True)
class BandEnergy(ExplicitState):
    """Log power of each channel in equally wide bands up to the Nyquist frequency.

    Args:
        bands: The number of bands.
    """

    state_version = 1

    def __init__(self, bands: int = 16) -> None:
        _validate_band_count(bands)
        self.bands = bands

    def transform(self, windows: bb.Windows) -> dict[str, np.ndarray]:
        """Return the features of `windows` by name, each of shape (windows, channels)."""
        spectrum = dsp.compute_power_spectrum(windows.signal)
        return _compute_log_band_powers("band", spectrum, self.bands)


@bb.preprocessor("envelope", deterministic=True, cacheable=True)
class Envelope(ExplicitState):
    """Log power of the envelope spectrum in bands up to `max_hz`, and its peakiness.

    Args:
        low_hz: The lower edge of the demodulation band. By default, a tenth of the Nyquist
            frequency.
        high_hz: The upper edge of the demodulation band. By default, the Nyquist frequency.
        max_hz: The highest frequency of the envelope spectrum that is used.
        bands: The number of bands.
    """

    state_version = 1

    def __init__(
        self,
        low_hz: float | None = None,
        high_hz: float | None = None,
        max_hz: float = 1000.0,
        bands: int = 8,
    ) -> None:
        _validate_band_count(bands)
        self.low_hz = low_hz
        self.high_hz = high_hz
        self.max_hz = max_hz
        self.bands = bands

    def transform(self, windows: bb.Windows) -> dict[str, np.ndarray]:
        """Return the features of `windows` by name, each of shape (windows, channels)."""
        bin_count = max(1, int(self.max_hz * windows.signal.shape[-1] / windows.sample_rate))
        spectrum = compute_envelope_spectrum(windows, self.low_hz, self.high_hz)[..., :bin_count]
        peakiness = dsp.divide_or_zero(spectrum.max(axis=-1), spectrum.mean(axis=-1))
        features = _compute_log_band_powers("envelope", spectrum, self.bands)
        return features | {"envelope-peakiness": peakiness}


def compute_envelope_spectrum(
    windows: bb.Windows, low_hz: float | None, high_hz: float | None
) -> np.ndarray:
    """Return the power of the envelope in each bin above 0 Hz, of shape (windows, channels, bins).

    `windows`, `low_hz` and `high_hz` are as in `compute_envelope`.
    """
    return dsp.compute_power_spectrum(compute_envelope(windows, low_hz, high_hz))


def compute_envelope(
    windows: bb.Windows, low_hz: float | None, high_hz: float | None
) -> np.ndarray:
    """Return the envelope in the signal's unit, of shape (windows, channels, samples).

    Args:
        windows: The windows to demodulate.
        low_hz: The lower edge of the demodulation band; None for a tenth of the Nyquist frequency.
        high_hz: The upper edge of the demodulation band; None for the Nyquist frequency.
    """
    window_length = windows.signal.shape[-1]
    nyquist_hz = windows.sample_rate / 2
    if low_hz is None:
        low_hz = nyquist_hz / 10
    high_hz = high_hz or nyquist_hz
    if not 0 <= low_hz < high_hz <= nyquist_hz:
        raise bb.Unsuitable(
            f"low_hz = {low_hz:g} to high_hz = {high_hz:g} is not a band between 0 and the "
            f"Nyquist frequency of {nyquist_hz:g} Hz"
        )
    first_bin = round(low_hz * window_length / windows.sample_rate)
    last_bin = round(high_hz * window_length / windows.sample_rate)
    spectrum = dsp.compute_rfft(dsp.remove_mean(windows.signal))
    band = spectrum[..., first_bin : last_bin + 1] * np.float32(2 / window_length)
    del spectrum  # lowers the peak memory of the transforms that follow
    return np.sqrt(dsp.compute_squared_envelope(band, window_length))


def _compute_log_band_powers(
    prefix: str, spectrum: np.ndarray, band_count: int
) -> dict[str, np.ndarray]:
    log_powers = np.log10(dsp.sum_bands(spectrum, band_count) + dsp.EPSILON)
    return {f"{prefix}{index + 1}": log_powers[..., index] for index in range(log_powers.shape[-1])}


def _validate_band_count(bands: int) -> None:
    if bands < 1:
        raise bb.InputError(f"bands must be 1 or more, not {bands}")
