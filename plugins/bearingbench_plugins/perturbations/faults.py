"""Injected faults, which should raise alarms."""

import math
from dataclasses import dataclass

import numpy as np

import bearingbench as bb
from bearingbench_plugins.common import dsp
from bearingbench_plugins.perturbations.mixing import add_at_rms
from bearingbench_plugins.perturbations.resonances import (
    MEASURED_FREQUENCY_RANGE,
    Resonance,
    ResonanceSource,
    draw_measured_resonance,
    get_broadband_spectrum,
)

# Ranges bound uniform draws. Frequencies are in cycles per sample, unless the name says Hz.
_RESONANCE_FREQUENCY_RANGE = (0.08, 0.4)
_DAMPING_RATIO_RANGE = (0.02, 0.08)
_DECAY_TIME_CONSTANTS = 7  # until the impulse response has decayed by 60 dB
_MAX_SLIP = 0.01
_MAX_SPEED_ERROR = 0.5
_RELATIVE_JITTER = 0.01
_AMPLITUDE_SIGMA = 0.25
_LOAD_MODULATION_DEPTH = 0.5
_SHAFT_HZ_RANGE = (15.0, 60.0)
_MAX_SHAFT_FREQUENCY = 1 / 200
_ELEMENT_COUNT_RANGE = (7, 17)
_ELEMENT_TO_PITCH_DIAMETER_RANGE = (0.12, 0.28)
_WEAR_MIN_FREQUENCY = 0.05
_WEAR_MAX_FREQUENCY = 0.45
_WEAR_BANDWIDTH_RANGE = (0.1, 0.2)


@bb.perturbation("impacts", cacheable=True)
@dataclass
class Impacts:
    """An outer-race, inner-race or ball fault that excites a resonance.

    Attributes:
        resonance: `measured` draws it from the peaks of the healthy spectrum, and `random` from
            a fixed range.
        speed_error: The true shaft speed differs from the stated one by up to this fraction.
    """

    resonance: ResonanceSource = "random"
    speed_error: float = 0.0

    def __post_init__(self) -> None:
        if not 0 <= self.speed_error <= _MAX_SPEED_ERROR:
            raise bb.InputError(
                f"speed_error must be a fraction from 0 to {_MAX_SPEED_ERROR}, such as 0.03 for "
                f"3%, not {self.speed_error:g}"
            )

    def apply(self, signal: bb.Signal, seeding: bb.Seeding) -> np.ndarray:
        """Return `signal` plus impacts at `seeding.rms`, of shape (channels, samples)."""
        segment_rng = seeding.stretch_rng
        if self.resonance == "measured":
            resonance = draw_measured_resonance(get_broadband_spectrum(seeding), segment_rng)
        else:
            resonance = Resonance(segment_rng.uniform(*_RESONANCE_FREQUENCY_RANGE), np.ones(1))
        impulse_response = _draw_impulse_response(resonance.frequency, segment_rng)
        impact_hz, modulation_hz = _draw_fault_frequencies(seeding, signal.sample_rate)
        speed_ratio = 1 + segment_rng.uniform(-self.speed_error, self.speed_error)
        impact_hz *= speed_ratio
        modulation_hz *= speed_ratio
        if impact_hz > signal.sample_rate / 2:
            raise bb.Unsuitable(
                f"impacts at {impact_hz:.0f} Hz are above the Nyquist frequency at "
                f"{signal.sample_rate:g} samples/s"
            )
        rng = seeding.rng
        sample_count = signal.samples.shape[-1]
        padding = len(impulse_response) - 1  # earlier impacts decay into the signal
        indices = _draw_impact_indices(rng, signal.sample_rate / impact_hz, padding, sample_count)
        modulation_cycles = indices * modulation_hz / signal.sample_rate + rng.random()
        amplitudes = rng.lognormal(0, _AMPLITUDE_SIGMA, len(indices))
        amplitudes *= 1 + _LOAD_MODULATION_DEPTH * np.cos(2 * np.pi * modulation_cycles)
        impulse_train = np.zeros(padding + sample_count, np.float32)
        impulse_train[padding + indices] = amplitudes
        impacts = np.convolve(impulse_train, impulse_response, "valid")
        return add_at_rms(signal, impacts * np.float32(resonance.channel_gains), seeding.rms)


@bb.perturbation("wear", cacheable=True)
@dataclass
class Wear:
    """Gaussian noise in one broad band, with no periodicity.

    Attributes:
        resonance: `measured` centres the band on a peak of the healthy spectrum and gives it that
            spectrum's shape. `random` places a flat band anywhere.
    """

    resonance: ResonanceSource = "random"

    def apply(self, signal: bb.Signal, seeding: bb.Seeding) -> np.ndarray:
        """Return `signal` plus band noise at `seeding.rms`, of shape (channels, samples)."""
        from scipy import fft

        segment_rng = seeding.stretch_rng
        bandwidth = segment_rng.uniform(*_WEAR_BANDWIDTH_RANGE)
        if self.resonance == "measured":
            power = get_broadband_spectrum(seeding)
            centre = draw_measured_resonance(power, segment_rng).frequency
            min_frequency, max_frequency = MEASURED_FREQUENCY_RANGE
            lower_edge = min(max(centre - bandwidth / 2, min_frequency), max_frequency - bandwidth)
        else:
            power = np.ones((1, 2))
            lower_edge = segment_rng.uniform(_WEAR_MIN_FREQUENCY, _WEAR_MAX_FREQUENCY - bandwidth)
        channel_count, sample_count = signal.samples.shape
        fft_length = fft.next_fast_len(sample_count, real=True)
        first_bin = math.ceil(lower_edge * fft_length)
        bin_count = max(1, int(bandwidth * fft_length))
        real_and_imaginary = seeding.rng.standard_normal((channel_count, 2 * bin_count), np.float32)
        spectrum = np.zeros((channel_count, first_bin + bin_count), np.complex64)
        spectrum[:, first_bin:] = real_and_imaginary.view(np.complex64)
        frequencies = np.arange(first_bin, first_bin + bin_count) / fft_length
        power_bins = np.rint(2 * frequencies * (power.shape[1] - 1)).astype(int)
        spectrum[:, first_bin:] *= np.sqrt(power / power.max()).take(power_bins, 1, mode="clip")
        noise = fft.irfft(spectrum, fft_length)[:, :sample_count]
        return add_at_rms(signal, noise, seeding.rms)


@bb.perturbation("transplant", needs_faults=True, cacheable=True)
class Transplant:
    """The unit's own faulty recordings, scaled to the level."""

    def apply(self, signal: bb.Signal, seeding: bb.Seeding) -> np.ndarray:
        """Return `signal` plus faulty samples at `seeding.rms`, of shape (channels, samples)."""
        return add_at_rms(signal, dsp.remove_mean(seeding.faulty()), seeding.rms)


def _draw_impulse_response(frequency: float, rng: np.random.Generator) -> np.ndarray:
    """Draw the damping of a resonance at `frequency`, and return its response to one impact."""
    omega = 2 * np.pi * frequency
    damping_ratio = rng.uniform(*_DAMPING_RATIO_RANGE)
    phase = np.arange(omega, _DECAY_TIME_CONSTANTS / damping_ratio, omega, dtype=np.float32)
    return np.exp(-damping_ratio * phase) * np.sin(phase)


def _draw_fault_frequencies(seeding: bb.Seeding, sample_rate: float) -> tuple[float, float]:
    """Draw a fault type, and return its impact and load-zone modulation frequencies in Hz.

    A plausible speed and geometry are drawn as defaults for those that `seeding` lacks.
    """
    rng = seeding.stretch_rng
    default_shaft_hz = min(rng.uniform(*_SHAFT_HZ_RANGE), _MAX_SHAFT_FREQUENCY * sample_rate)
    default_orders = bb.compute_fault_orders(
        element_count=int(rng.integers(*_ELEMENT_COUNT_RANGE)),
        element_diameter=rng.uniform(*_ELEMENT_TO_PITCH_DIAMETER_RANGE),
        pitch_diameter=1,
    )
    orders = {name.lower(): order for name, order in (seeding.fault_orders or {}).items()}
    if orders.keys() <= {"ftf"}:
        orders = default_orders | orders
    cage_order = orders.pop("ftf", default_orders["ftf"])
    fault_type = sorted(orders)[rng.integers(len(orders))]
    impacts_per_cycle = 2 if fault_type == "bsf" else 1  # a ball contacts both races in each spin
    modulation_order = {"bpfi": 1, "bsf": cage_order}.get(fault_type, 0)
    shaft_hz = seeding.shaft_hz or default_shaft_hz
    return impacts_per_cycle * orders[fault_type] * shaft_hz, modulation_order * shaft_hz


def _draw_impact_indices(
    rng: np.random.Generator, period: float, padding: int, sample_count: int
) -> np.ndarray:
    """Return sample indices from `-padding` to below `sample_count`, about `period` apart.

    At least one index is 0 or more.
    """
    period /= 1 + rng.uniform(-_MAX_SLIP, _MAX_SLIP)
    count_before = math.ceil(1.1 * padding / period) + 1
    count_after = math.ceil(1.1 * sample_count / period) + 1
    times = np.cumsum(rng.normal(period, _RELATIVE_JITTER * period, count_before + count_after))
    first_time = rng.uniform(0, min(period, sample_count))
    indices = np.floor(times - times[count_before] + first_time).astype(int)
    return indices[(indices >= -padding) & (indices < sample_count)]
