"""Nuisances, which should change no verdict."""

import numpy as np

import bearingbench as bb
from bearingbench_plugins.common import dsp
from bearingbench_plugins.perturbations.mixing import add_at_rms

_SPIKE_LENGTH = 8  # samples
_TONE_FREQUENCY_RANGE = (0.15, 0.4)  # cycles per sample


@bb.perturbation("spike", role="nuisance", levels=[-4], cacheable=True)
class Spike:
    """One short mechanical impulse or electrical spike in every window."""

    def apply(self, signal: bb.Signal, seeding: bb.Seeding) -> np.ndarray:
        """Return `signal` plus spikes at `seeding.rms`, of shape (channels, samples)."""
        channel_count, sample_count = signal.samples.shape
        window_length = min(signal.window, sample_count)
        window_count = sample_count // window_length
        spike_length = min(_SPIKE_LENGTH, window_length)
        offsets = seeding.rng.integers(window_length - spike_length + 1, size=window_count)
        starts = np.arange(window_count) * window_length + offsets
        taper = np.hanning(spike_length + 2)[1:-1]
        spikes = seeding.rng.standard_normal((channel_count, window_count, spike_length)) * taper
        spikes /= np.linalg.norm(spikes, axis=(0, 2), keepdims=True)
        spike_train = np.zeros((channel_count, sample_count), np.float32)
        spike_train[:, starts[:, None] + np.arange(spike_length)] = spikes
        return add_at_rms(signal, spike_train, seeding.rms)


@bb.perturbation("tone", role="nuisance", levels=[-6], cacheable=True)
class Tone:
    """A steady tone, as from a motor drive."""

    def apply(self, signal: bb.Signal, seeding: bb.Seeding) -> np.ndarray:
        """Return `signal` plus a sine at `seeding.rms`, of shape (channels, samples)."""
        frequency = seeding.stretch_rng.uniform(*_TONE_FREQUENCY_RANGE)
        cycles = frequency * np.arange(signal.samples.shape[-1]) + seeding.rng.random()
        cycles -= np.floor(cycles)  # keeps the phase precise in float32, whose sine is faster
        return add_at_rms(signal, np.sin(2 * np.pi * cycles, dtype=np.float32), seeding.rms)


@bb.perturbation("noise", role="nuisance", levels=[-10], cacheable=True)
class Noise:
    """White noise, as from a poorer sensor or cable."""

    def apply(self, signal: bb.Signal, seeding: bb.Seeding) -> np.ndarray:
        """Return `signal` plus white noise at `seeding.rms`, of shape (channels, samples)."""
        noise = seeding.rng.standard_normal(signal.samples.shape, np.float32)
        return add_at_rms(signal, noise, seeding.rms)


@bb.perturbation("gain", role="nuisance", levels=[-20], cacheable=True)
class Gain:
    """A more sensitive sensor: 10% at -20 dB."""

    def apply(self, signal: bb.Signal, seeding: bb.Seeding) -> np.ndarray:
        """Return `signal` amplified about its mean, of shape (channels, samples).

        `seeding.level` is the relative increase of the gain, in dB.
        """
        gain_increase = _convert_db_to_ratio(seeding.level)
        return signal.samples + gain_increase * dsp.remove_mean(signal.samples)


@bb.perturbation("speed", role="nuisance", levels=[-34], cacheable=True)
class Speed:
    """The signal played faster: 2% at -34 dB."""

    def apply(self, signal: bb.Signal, seeding: bb.Seeding) -> np.ndarray:
        """Return `signal` compressed in time, of shape (channels, samples).

        `seeding.level` is the relative increase of the speed, in dB.
        """
        from scipy import fft

        sample_count = signal.samples.shape[-1]
        # In steps of 0.1%: in a long signal, even the smallest change would shift every sample.
        speed_increase = round(_convert_db_to_ratio(seeding.level), 3)
        padding = round(sample_count * speed_increase)
        if not padding:
            return signal.samples.copy()
        offset = signal.samples.mean(axis=-1, keepdims=True)
        # The compressed signal ends early; reflection extends it without a discontinuity.
        padded = np.pad(signal.samples - offset, ((0, 0), (0, padding)), "reflect")
        resampled = fft.irfft(fft.rfft(padded, norm="forward"), sample_count, norm="forward")
        return dsp.remove_mean(resampled) + offset


def _convert_db_to_ratio(level_db: float) -> float:
    return float(10 ** (level_db / 20))
