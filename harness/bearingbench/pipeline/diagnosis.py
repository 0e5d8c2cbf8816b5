"""Fault diagnosis: which fault frequency stands out in a recording's envelope spectra."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bearingbench.pipeline.spectra import Spectra, Spectrum

HARMONIC_COUNT = 3
SPEED_SEARCH_RANGE = 0.03  # relative to the stated speed
MIN_PROMINENCE_DB = 11.0  # healthy recordings reach 8 to 10 dB in their best band and speed
_MIN_BASELINE_PROMINENCE_DB = 14.0  # the averaged spectra of healthy bearings reach 11 dB
_MIN_LEAD_DB = 3.0  # over the second most prominent fault
_SPEED_RATIOS = 1 + np.linspace(-SPEED_SEARCH_RANGE, SPEED_SEARCH_RANGE, 61)
_FLOOR_LINE_COUNT = 12  # resolved lines on each side of a harmonic
_PART_NAMES = {"bpfo": "outer race", "bpfi": "inner race", "bsf": "rolling element", "ftf": "cage"}


class FaultFrequency(NamedTuple):
    """One fault frequency, measured in the channel, band and speed where it is most prominent.

    Attributes:
        part: The damaged part, such as "outer race".
        frequency_hz: The rate of its impacts at `shaft_hz`.
        shaft_hz: The shaft frequency that the search found.
        prominence_db: The mean height of its harmonics over their floor, less that of the baseline.
        channel_index: An index into the channels.
        band_index: An index into `DEMODULATION_BANDS`.
    """

    part: str
    frequency_hz: float
    shaft_hz: float
    prominence_db: float
    channel_index: int
    band_index: int


def measure_fault_frequencies(
    spectra: Spectra, baseline: Spectra | None, fault_orders: Mapping[str, float] | None
) -> list[FaultFrequency]:
    """Return each fault frequency that `spectra` can resolve, the most prominent first.

    Args:
        spectra: Those of the recording. Without a shaft frequency the result is empty.
        baseline: Those of the healthy machine, whose own peaks are discounted.
        fault_orders: Fault frequencies divided by the shaft frequency, by name.
    """
    if not (fault_orders and spectra.shaft_hz):
        return []
    envelope = spectra.envelope
    measurements = []
    for name, order in fault_orders.items():
        if name.lower() == "bsf":
            order *= 2  # a damaged ball strikes both races in one spin
        nominal_hz = order * spectra.shaft_hz
        max_hz = envelope.frequencies_hz[-1] / HARMONIC_COUNT
        if not 3 * envelope.resolution_hz <= nominal_hz <= max_hz:
            continue
        prominence_db = _measure_harmonics(envelope, nominal_hz)
        if baseline:
            baseline_hz = order * (baseline.shaft_hz or spectra.shaft_hz)
            prominence_db -= np.maximum(_measure_harmonics(baseline.envelope, baseline_hz), 0)
        channel, band, speed = np.unravel_index(prominence_db.argmax(), prominence_db.shape)
        speed_ratio = float(_SPEED_RATIOS[speed])
        measurements.append(
            FaultFrequency(
                part=_PART_NAMES.get(name.lower(), name),
                frequency_hz=nominal_hz * speed_ratio,
                shaft_hz=spectra.shaft_hz * speed_ratio,
                prominence_db=float(prominence_db.max()),
                channel_index=int(channel),
                band_index=int(band),
            )
        )
    return sorted(measurements, key=lambda measurement: -measurement.prominence_db)


def select_fault(measurements: Sequence[FaultFrequency]) -> FaultFrequency | None:
    """Return the first of the sorted `measurements` if it stands out from noise and the rest."""
    if not measurements or measurements[0].prominence_db < MIN_PROMINENCE_DB:
        return None
    best, *others = measurements
    if others and best.prominence_db - others[0].prominence_db < _MIN_LEAD_DB:
        return None
    return best


def describe_baseline_fault(
    baseline: Sequence[Spectra], fault_orders: Mapping[str, float] | None
) -> str:
    """Return a warning if one of `fault_orders` stands out in any spectra of `baseline`, or ""."""
    measurements = [
        measurement
        for spectra in baseline
        for measurement in measure_fault_frequencies(spectra, None, fault_orders)
    ]
    fault = max(measurements, key=lambda measurement: measurement.prominence_db, default=None)
    if fault is None or fault.prominence_db < _MIN_BASELINE_PROMINENCE_DB:
        return ""
    return (
        f"The fault frequency of the {fault.part} stands out in the baseline, by "
        f"{fault.prominence_db:.0f} dB at {fault.frequency_hz:.1f} Hz. The recordings that count "
        "as healthy may already hold a fault."
    )


def _measure_harmonics(envelope: Spectrum, nominal_hz: float) -> np.ndarray:
    """Return the harmonics' mean height over their floor in dB, shape (channels, bands, speeds)."""
    power = envelope.power + 1e-30
    margin = round(_FLOOR_LINE_COUNT * envelope.resolution_hz / envelope.step_hz)
    heights = []
    for harmonic in range(1, HARMONIC_COUNT + 1):
        lines = np.rint(harmonic * nominal_hz * _SPEED_RATIOS / envelope.step_hz).astype(int)
        lines = np.minimum(lines, power.shape[-1] - 1)
        neighbourhood = power[..., max(0, lines[0] - margin) : lines[-1] + margin + 1]
        heights.append(power[..., lines] / np.median(neighbourhood, axis=-1, keepdims=True))
    return np.asarray(10 * np.log10(heights).mean(axis=0))
