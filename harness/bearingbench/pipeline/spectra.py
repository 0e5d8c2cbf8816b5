"""A recording's spectrum and envelope spectra, which the evidence page compares."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

# As fractions of the Nyquist frequency. They overlap, so that no resonance is split between two.
DEMODULATION_BANDS = tuple((low / 16, (low + 4) / 16) for low in (1, 2, 4, 6, 8, 10, 12))
_MAX_SAMPLE_COUNT = 1 << 19  # more would not improve the averages
_SIGNAL_FRAME_LENGTH = 1024
_REVOLUTIONS_PER_FRAME = 32  # of an envelope
_MAX_ENVELOPE_ORDER = 40
_DEFAULT_SHAFT_HZ = 25.0


class Spectrum(NamedTuple):
    """A power spectral density. The field names are stored in model files.

    Attributes:
        power: The density per Hz along the last axis, from 0 Hz.
        step_hz: The spacing of the bins.
        resolution_hz: The smallest distance at which two lines can be told apart.
    """

    power: np.ndarray
    step_hz: float
    resolution_hz: float

    @property
    def frequencies_hz(self) -> np.ndarray:
        """The frequency of each bin."""
        return np.arange(self.power.shape[-1]) * self.step_hz


class Spectra(NamedTuple):
    """The spectra of one recording, or their average. The field names are stored in model files.

    Attributes:
        signal: The spectrum of the signal, as (channels, bins).
        envelope: The envelope spectra, as (channels, `DEMODULATION_BANDS`, bins).
        max_frequency_hz: The frequency that the bands are fractions of.
        shaft_hz: The shaft speed, if known.
    """

    signal: Spectrum
    envelope: Spectrum
    max_frequency_hz: float
    shaft_hz: float | None


def compute_spectra(
    samples: np.ndarray,
    sample_rate: float,
    shaft_hz: float | None,
    max_frequency_hz: float | None = None,
) -> Spectra:
    """Return the spectra of a recording.

    Args:
        samples: An array of (channels, samples).
        sample_rate: In Hz.
        shaft_hz: The shaft speed, if known. It sets the envelope spectra's resolution and range.
        max_frequency_hz: That of another recording's spectra, for the same bands. By default, the
            Nyquist frequency.
    """
    samples = samples[:, :_MAX_SAMPLE_COUNT].astype(float)
    samples -= samples.mean(axis=1, keepdims=True)
    max_frequency_hz = max_frequency_hz or sample_rate / 2
    return Spectra(
        signal=_compute_welch(samples, sample_rate, _SIGNAL_FRAME_LENGTH, padding_factor=1),
        envelope=_compute_envelope_spectra(
            samples, sample_rate, shaft_hz or _DEFAULT_SHAFT_HZ, max_frequency_hz
        ),
        max_frequency_hz=max_frequency_hz,
        shaft_hz=shaft_hz,
    )


def average_spectra(recordings: Sequence[Spectra]) -> Spectra:
    """Average the spectra of `recordings` at one speed, on the bins of the first."""

    def compute_mean(spectra: list[Spectrum]) -> Spectrum:
        powers = [interpolate_power(spectrum, spectra[0].frequencies_hz) for spectrum in spectra]
        return spectra[0]._replace(power=np.mean(powers, axis=0).astype(np.float32))

    return recordings[0]._replace(
        signal=compute_mean([spectra.signal for spectra in recordings]),
        envelope=compute_mean([spectra.envelope for spectra in recordings]),
    )


def interpolate_power(spectrum: Spectrum, frequencies_hz: np.ndarray) -> np.ndarray:
    """Return the power of `spectrum` at `frequencies_hz`, as (..., frequencies)."""
    bins_hz = spectrum.frequencies_hz
    return np.apply_along_axis(
        lambda power: np.interp(frequencies_hz, bins_hz, power), -1, spectrum.power
    )


def _compute_envelope_spectra(
    samples: np.ndarray, sample_rate: float, shaft_hz: float, max_frequency_hz: float
) -> Spectrum:
    length = samples.shape[1]
    bins = np.fft.rfft(samples)
    band_width_hz = max_frequency_hz / 4
    band_width = max(4, round(band_width_hz * length / sample_rate))
    band_envelopes = []
    for low_fraction, _ in DEMODULATION_BANDS:
        start = min(
            round(low_fraction * max_frequency_hz * length / sample_rate), bins.shape[1] - 1
        )
        analytic_signal = np.fft.ifft(bins[:, start : start + band_width], 2 * band_width)
        band_envelopes.append(np.abs(analytic_signal))
    envelopes = np.stack(band_envelopes, axis=1) * (4 * band_width / length)
    envelope_rate = sample_rate * 2 * band_width / length
    frame_length = round(_REVOLUTIONS_PER_FRAME / shaft_hz * envelope_rate)
    spectrum = _compute_welch(envelopes, envelope_rate, frame_length, padding_factor=4)
    bin_count = int(min(_MAX_ENVELOPE_ORDER * shaft_hz, band_width_hz) / spectrum.step_hz) + 1
    return spectrum._replace(power=spectrum.power[..., :bin_count].copy())


def _compute_welch(
    values: np.ndarray, sample_rate: float, frame_length: int, padding_factor: int
) -> Spectrum:
    """Welch's method. Zero padding adds bins between those that a frame resolves."""
    frame_length = max(4, min(frame_length, values.shape[-1]))
    fft_length = padding_factor * frame_length
    frames = sliding_window_view(values, frame_length, axis=-1)[..., :: frame_length // 2, :]
    taper = np.hanning(frame_length + 1)[:-1]
    power = 0.0
    for frame in np.moveaxis(frames, -2, 0):
        detrended = frame - frame.mean(axis=-1, keepdims=True)
        power += np.abs(np.fft.rfft(detrended * taper, fft_length)) ** 2
    density = np.asarray(power) * 2 / (frames.shape[-2] * sample_rate * (taper @ taper))
    return Spectrum(
        density, step_hz=sample_rate / fft_length, resolution_hz=sample_rate / frame_length
    )
