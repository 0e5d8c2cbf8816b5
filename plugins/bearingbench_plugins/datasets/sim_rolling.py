"""A simulated rolling bearing, run to failure."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

import bearingbench as bb
from bearingbench_plugins.datasets.geometry import FAULT_ORDERS_6205

_ORDER_NAME_BY_FAULT = {"outer-race": "bpfo", "inner-race": "bpfi"}
_SHAFT_FREQUENCIES_HZ = (30.0, 27.5, 25.0)
_SNAPSHOT_INTERVAL_SECONDS = 10.0
_RELATIVE_JITTER = 0.01  # of the interval between impacts
_DAMPING_RATIO = 0.04
_CHANNEL_GAINS = np.array([[1.0], [0.6]])  # the load acts along the first channel
_MIN_SAMPLES_PER_PULSE = 10
_PARAMETER_RANGES = {
    "bearings": (1, 1_000_000),
    "snapshots": (1, 1_000_000),
    "samples": (8, 100_000_000),
    "sample_rate": (100, 10_000_000),
    "run_in": (0, 1000),
    "drift": (0, 1000),
    "fault_rise": (0, 1000),
    "seed": (0, 2**63),
    "speed_ramp": (-1, 1),
    "pulses_per_revolution": (0, 10_000),
}


@dataclass(frozen=True)
class _Bearing:
    """The parameters of one simulated bearing.

    Attributes:
        index: From 0.
        shaft_hz: The shaft frequency.
        fault: A key of `_ORDER_NAME_BY_FAULT`.
        onset: The fraction of life at which the impacts start.
        resonance_frequency: Of the mode that the impacts excite, in cycles per sample.
        drift_frequency: Of the mode whose gain drifts, in cycles per sample.
        amplitude: The scale of the whole signal.
    """

    index: int
    shaft_hz: float
    fault: str
    onset: float
    resonance_frequency: float
    drift_frequency: float
    amplitude: float

    def compute_damage(self, life_fraction: float) -> float:
        """Return the impacts' amplitude at `life_fraction`, relative to the end of life."""
        return float(np.sqrt(max(0.0, life_fraction - self.onset) / (1 - self.onset)))


@bb.dataset("sim-rolling", simulated=True, cacheable=True)
@dataclass
class SimRolling:
    """Simulated: run-in, slow drift, then impacts at a fault frequency that excite a resonance.

    The faulty stage starts when the impacts have half their final amplitude.

    Attributes:
        bearings: The number of bearings.
        snapshots: The number of snapshots of each bearing.
        samples: The number of samples in each snapshot.
        sample_rate: In Hz.
        run_in: The relative excess of the noise amplitude at the start of life.
        drift: The size of the slow rise in the gain of one structural mode.
        fault_rise: The relative rise in RMS that the impacts cause at the end of life.
        seed: The random seed.
        speed_ramp: The linear change in speed from the start to the end of each snapshot, as a
            fraction of the stated speed, which is its mean.
        pulses_per_revolution: Of a simulated tachometer. With 0, there is none.
    """

    bearings: int = 4
    snapshots: int = 600
    samples: int = 2560
    sample_rate: float = 25_600.0
    run_in: float = 0.25
    drift: float = 0.05
    fault_rise: float = 0.6
    seed: int = 0
    speed_ramp: float = 0.0
    pulses_per_revolution: int = 0

    time_in_seconds: ClassVar = True

    def __post_init__(self) -> None:
        for name, (minimum, maximum) in _PARAMETER_RANGES.items():
            value = getattr(self, name)
            if not minimum <= value <= maximum:
                raise bb.InputError(f"{name} must be from {minimum:,} to {maximum:,}, not {value}")
        max_shaft_hz = max(_SHAFT_FREQUENCIES_HZ) * (1 + abs(self.speed_ramp) / 2)
        max_pulse_count = int(self.sample_rate / max_shaft_hz / _MIN_SAMPLES_PER_PULSE)
        if self.pulses_per_revolution > max_pulse_count:
            raise bb.InputError(
                f"pulses_per_revolution must be at most {max_pulse_count} at sample_rate = "
                f"{self.sample_rate:g}, not {self.pulses_per_revolution}"
            )

    def records(self) -> Iterator[bb.Record]:
        """Yield the snapshots of each bearing in time order, with two vibration channels."""
        for bearing_index in range(self.bearings):
            bearing = self._draw_bearing(bearing_index)
            unit = f"sim{bearing_index + 1}"
            for snapshot_index in range(self.snapshots):
                damage = bearing.compute_damage(snapshot_index / self.snapshots)
                yield bb.Record(
                    signal=partial(self._simulate_snapshot, bearing, snapshot_index),
                    files=(),
                    sample_rate=self.sample_rate,
                    name=f"{unit}/{snapshot_index + 1}",
                    label=_classify_damage(damage),
                    unit=unit,
                    time=snapshot_index * _SNAPSHOT_INTERVAL_SECONDS,
                    condition=f"{bearing.shaft_hz * 60:g} rpm",
                    state=bearing.fault if damage else "",
                    shaft_hz=bearing.shaft_hz,
                    fault_orders=FAULT_ORDERS_6205,
                    tachometer="ch3" if self.pulses_per_revolution else "",
                    pulses_per_revolution=self.pulses_per_revolution or 1,
                )

    def _draw_bearing(self, index: int) -> _Bearing:
        rng = np.random.default_rng([self.seed, index])
        faults = list(_ORDER_NAME_BY_FAULT)
        return _Bearing(
            index=index,
            shaft_hz=_SHAFT_FREQUENCIES_HZ[index % len(_SHAFT_FREQUENCIES_HZ)],
            fault=faults[index % len(faults)],
            onset=rng.uniform(0.78, 0.88),
            resonance_frequency=rng.uniform(0.14, 0.22),
            drift_frequency=rng.uniform(0.03, 0.1),
            amplitude=rng.uniform(0.27, 0.33),
        )

    def _simulate_snapshot(self, bearing: _Bearing, snapshot_index: int) -> np.ndarray:
        rng = np.random.default_rng([self.seed, bearing.index, snapshot_index])
        life_fraction = snapshot_index / self.snapshots
        indices = np.arange(self.samples)
        # The unit of angle is the rotation during one sample at the stated speed.
        angles = indices + self.speed_ramp / 2 * indices * (indices / self.samples - 1)
        revolutions = bearing.shaft_hz * (angles / self.sample_rate) + rng.random()
        shaft_harmonics = sum(
            0.3 / order * np.sin(2 * np.pi * order * revolutions) for order in (1, 2, 3)
        )
        signal = self._simulate_noise(bearing, life_fraction, rng) + shaft_harmonics
        damage = bearing.compute_damage(life_fraction)
        if damage:
            impacts = self._simulate_impacts(bearing, angles, revolutions, rng) * _CHANNEL_GAINS
            final_power = (1 + self.fault_rise) ** 2 - 1
            signal += impacts * damage * np.sqrt(final_power / np.mean(impacts**2))
        signal *= bearing.amplitude
        if not self.pulses_per_revolution:
            return signal
        is_pulse_high = (revolutions * self.pulses_per_revolution) % 1 < 0.5
        return np.vstack([signal, 5.0 * is_pulse_high])

    def _simulate_noise(
        self, bearing: _Bearing, life_fraction: float, rng: np.random.Generator
    ) -> np.ndarray:
        """Return coloured noise that decays during run-in, while one structural mode rises."""
        frequencies = np.fft.rfftfreq(self.samples)
        mode = np.abs(_compute_mode_response(frequencies, bearing.drift_frequency, 0.15))
        gain = 1 + mode * (0.5 + 2 * self.drift * life_fraction)
        gain /= np.sqrt(np.mean((1 + 0.5 * mode) ** 2))
        white_noise = rng.normal(size=(2, self.samples))
        noise = np.fft.irfft(np.fft.rfft(white_noise) * gain, self.samples)
        noise *= (1 + self.run_in * np.exp(-life_fraction / 0.05)) * rng.lognormal(0, 0.02)
        return noise

    def _simulate_impacts(
        self,
        bearing: _Bearing,
        angles: np.ndarray,
        revolutions: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        fault_order = FAULT_ORDERS_6205[_ORDER_NAME_BY_FAULT[bearing.fault]]
        period = self.sample_rate / (bearing.shaft_hz * fault_order)
        impact_count = int(self.samples / period) + 2
        intervals = period * (1 + _RELATIVE_JITTER * rng.normal(size=impact_count))
        first_angle = rng.uniform(0, min(period, self.samples))
        impact_angles = np.cumsum(intervals) - intervals[0] + first_angle
        indices = angles.searchsorted(impact_angles[impact_angles < self.samples], "right") - 1
        force = np.zeros(self.samples)
        force[indices] = rng.lognormal(0, 0.15, len(indices))
        if bearing.fault == "inner-race":  # the defect rotates through the load zone
            force *= 1 + 0.6 * np.cos(2 * np.pi * revolutions)
        frequencies = np.fft.rfftfreq(self.samples)
        spectrum = np.fft.rfft(force) * _compute_mode_response(
            frequencies, bearing.resonance_frequency, _DAMPING_RATIO
        )
        return np.fft.irfft(spectrum, self.samples)


def _classify_damage(damage: float) -> bb.Label:
    if damage == 0:
        return "healthy"
    return "unclear" if damage < 0.5 else "faulty"


def _compute_mode_response(
    frequencies: np.ndarray, natural_frequency: float, damping_ratio: float
) -> np.ndarray:
    """Return the band-pass frequency response of one damped mode, which is 1 at its peak."""
    ratio = frequencies / natural_frequency
    return np.asarray(2j * damping_ratio * ratio / (1 - ratio**2 + 2j * damping_ratio * ratio))
