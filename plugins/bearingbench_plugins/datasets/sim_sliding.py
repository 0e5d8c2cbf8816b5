"""Simulated acoustic emission of a sliding bearing, under a drive's interference.

It substitutes for the recordings of the AADI-AD paper, which are not public. The constants were
fitted only to that paper's signal statistics (Table 1 and section 2.1), never to a detector.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np

import bearingbench as bb

_SAMPLE_RATE = 216_000
_WINDOW_LENGTH = 108_000
_SPEEDS_RPM = (60, 90, 115)
_BLOCK_LENGTH = 1 << 16


class _BurstType(NamedTuple):
    per_revolution: float
    amplitude: float
    decay_seconds: float
    low_mode_gain: float  # relative amplitude of the housing's modes below the high-pass cutoff


class _WearState(NamedTuple):
    record_count: int
    total_seconds: float
    window_count: int
    scar_bursts: _BurstType | None


_ASPERITY_BURSTS = _BurstType(
    per_revolution=150, amplitude=30.5, decay_seconds=1.5e-4, low_mode_gain=0.0
)
_MILD_BURSTS = _BurstType(per_revolution=16, amplitude=78.0, decay_seconds=2e-4, low_mode_gain=13.8)
_SEVERE_BURSTS = _BurstType(
    per_revolution=96, amplitude=64.0, decay_seconds=2e-4, low_mode_gain=8.3
)
_WEAR_STATES = {
    "healthy": _WearState(
        record_count=9, total_seconds=1133.38, window_count=2261, scar_bursts=None
    ),
    "mild": _WearState(
        record_count=3, total_seconds=401.45, window_count=802, scar_bursts=_MILD_BURSTS
    ),
    "severe": _WearState(
        record_count=3, total_seconds=399.09, window_count=797, scar_bursts=_SEVERE_BURSTS
    ),
}
_SENSOR_NOISE_RMS = 6.0
_RUMBLE_RMS = 165.0
_RUMBLE_CUTOFF_HZ = 1500
_HUM_AMPLITUDE = 165.0
_FUNDAMENTAL_AMPLITUDE = 25.0
_HARMONIC_AMPLITUDES = (30.0, 18.0, 12.0, 8.0, 6.0, 4.0)
_HIGH_MODE_RANGE_HZ = (24_000, 100_000)
_LOW_MODE_RANGE_HZ = (3000, 8000)


@bb.dataset("sim-sliding", simulated=True, cacheable=True)
@dataclass
class SimSliding:
    """Simulated: the AADI-AD paper's 15 records of a sliding bearing, in three wear states.

    Attributes:
        scale: Multiplies the lengths of windows and records, and the shaft's period, so that a
            window still spans the same fraction of a revolution.
        share: The fraction of each record that is kept.
        seed: The random seed.
    """

    scale: float = 1.0
    share: float = 1.0
    seed: int = 0

    check_parameters: ClassVar = {"scale": 0.02, "share": 0.1}

    def __post_init__(self) -> None:
        for name, value in (("scale", self.scale), ("share", self.share)):
            if not 0.01 <= value <= 1:
                raise bb.InputError(f"{name} must be from 0.01 to 1, not {value}")
        self.window = round(_WINDOW_LENGTH * self.scale)

    def records(self) -> Iterator[bb.Record]:
        """Yield the single-channel records of each wear state, at three speeds."""
        for state_index, (state, wear) in enumerate(_WEAR_STATES.items()):
            # Each record ends in an incomplete window, which makes up the published duration.
            total_windows = wear.total_seconds * _SAMPLE_RATE / _WINDOW_LENGTH
            incomplete_window = (total_windows - wear.window_count) / wear.record_count
            for record_index in range(wear.record_count):
                full_window_count = len(range(record_index, wear.window_count, wear.record_count))
                window_count = round(full_window_count * self.share)
                sample_count = int((window_count + incomplete_window) * self.window)
                repetition, speed_index = divmod(record_index, len(_SPEEDS_RPM))
                rpm = _SPEEDS_RPM[speed_index]
                seed = [self.seed, state_index, record_index]
                yield bb.Record(
                    signal=partial(self._simulate_record, wear, rpm, sample_count, seed),
                    files=(),
                    sample_rate=_SAMPLE_RATE,
                    name=f"{state}-{rpm}rpm-{repetition + 1}",
                    label="faulty" if wear.scar_bursts else "healthy",
                    state=state if wear.scar_bursts else "",
                    condition=f"{rpm} rpm",
                    shaft_hz=rpm / 60 / self.scale,
                )

    def _simulate_record(
        self, wear: _WearState, rpm: int, sample_count: int, seed: list[int]
    ) -> np.ndarray:
        rng = np.random.default_rng(seed)
        signal = _simulate_background(sample_count, rng)
        # Asperity contacts are a Poisson process whose rate does not depend on `scale`.
        mean_count = _ASPERITY_BURSTS.per_revolution * sample_count * rpm / 60 / _SAMPLE_RATE
        positions = rng.uniform(0, sample_count, rng.poisson(mean_count))
        _add_bursts(signal, positions, _ASPERITY_BURSTS, 1.0, rng)
        if wear.scar_bursts:
            # Scars make contact at fixed angles. Their bursts shorten with `scale`, to a limit.
            decay_scale = max(self.scale, 0.25)
            scar_count = max(2, round(wear.scar_bursts.per_revolution * self.scale / decay_scale))
            shaft_period = _SAMPLE_RATE * 60 / rpm * self.scale
            revolutions = np.arange(sample_count / shaft_period)[:, None] + rng.random(scar_count)
            revolutions += rng.normal(0, 0.002, revolutions.shape)
            positions = revolutions.ravel() * shaft_period
            _add_bursts(signal, positions, wear.scar_bursts, decay_scale, rng)
        signal *= np.float32(rng.lognormal(0, 0.02))  # the sensor's coupling
        return signal


def _add_bursts(
    signal: np.ndarray,
    positions: np.ndarray,
    burst_type: _BurstType,
    decay_scale: float,
    rng: np.random.Generator,
) -> None:
    """Add a decaying sinusoid to `signal` at each of `positions`, which are in samples."""
    burst_length = int(6 * burst_type.decay_seconds * decay_scale * _SAMPLE_RATE)
    time = np.arange(burst_length) / _SAMPLE_RATE
    envelope = np.exp(-time / (burst_type.decay_seconds * decay_scale))
    starts = positions[(positions >= 0) & (positions < len(signal) - burst_length)].astype(int)
    column_shape = (len(starts), 1)
    median_amplitude = burst_type.amplitude * rng.lognormal(0, 0.05)
    amplitudes = median_amplitude * rng.lognormal(0, 0.3, column_shape)
    high_mode_hz = rng.uniform(*_HIGH_MODE_RANGE_HZ, column_shape)
    bursts = np.sin(2 * np.pi * high_mode_hz * time) * envelope
    if burst_type.low_mode_gain:
        # A Hann envelope has little leakage, so the high-pass filter removes all of this part.
        hann_envelope = np.sin(np.pi * time / time[-1]) ** 2
        low_mode_hz = rng.uniform(*_LOW_MODE_RANGE_HZ, column_shape)
        bursts += burst_type.low_mode_gain * hann_envelope * np.sin(2 * np.pi * low_mode_hz * time)
    indices = starts[:, None] + np.arange(burst_length)
    np.add.at(signal, indices, (amplitudes * bursts).astype(np.float32))


def _simulate_background(sample_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return the sum of sensor noise, the rig's rumble and hum, and the drive's tones."""
    from scipy.signal import butter, sosfilt

    fundamental_hz = 15_000 + rng.uniform(-150, 150)
    tones = [(rng.uniform(280, 320), _HUM_AMPLITUDE), (fundamental_hz, _FUNDAMENTAL_AMPLITUDE)]
    for harmonic, amplitude in enumerate(_HARMONIC_AMPLITUDES, start=2):
        tones.append((harmonic * fundamental_hz, amplitude))
    frequencies, nominal_amplitudes = np.array(tones).T
    amplitudes = nominal_amplitudes * rng.lognormal(0, 0.05, len(tones))
    initial_phasors = amplitudes * np.exp(2j * np.pi * rng.random(len(tones)))
    rotations = np.exp(2j * np.pi * np.outer(frequencies, np.arange(_BLOCK_LENGTH)) / _SAMPLE_RATE)
    tone_basis = np.vstack([rotations.real, -rotations.imag]).astype(np.float32)

    lowpass = butter(2, _RUMBLE_CUTOFF_HZ, fs=_SAMPLE_RATE, output="sos").astype(np.float32)
    noise_bandwidth_hz = 1.11 * _RUMBLE_CUTOFF_HZ
    rumble_gain = np.float32(_RUMBLE_RMS / np.sqrt(noise_bandwidth_hz / (_SAMPLE_RATE / 2)))
    filter_state = np.zeros((1, 2), np.float32)

    signal = np.empty(sample_count, np.float32)
    for start in range(0, sample_count, _BLOCK_LENGTH):
        sensor_noise, white_noise = rng.standard_normal((2, _BLOCK_LENGTH), np.float32)
        rumble, filter_state = sosfilt(lowpass, white_noise, zi=filter_state)
        phasors = initial_phasors * np.exp(2j * np.pi * frequencies * start / _SAMPLE_RATE)
        tone_sum = np.append(phasors.real, phasors.imag).astype(np.float32) @ tone_basis
        block = _SENSOR_NOISE_RMS * sensor_noise + rumble_gain * rumble + tone_sum
        signal[start : start + _BLOCK_LENGTH] = block[: sample_count - start]
    return signal
