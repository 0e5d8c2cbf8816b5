"""Test the speed preprocessors on real files. Usage: shaft_speed.py PHM09_DIRECTORY IMS_DIRECTORY

It prints the table of docs/methods/shaft-speed.md. Of IMS, it reads test 2 only.
"""

import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import fft
from scipy.signal import butter, hilbert, sosfiltfilt
from tabulate import tabulate

import bearingbench as bb
from bearingbench_plugins.datasets.phm09 import Phm09
from bearingbench_plugins.datasets.run_to_failure import Ims
from bearingbench_plugins.preprocessors.refine_speed import RefineSpeed
from bearingbench_plugins.preprocessors.tachometer import Tachometer

# The name of a ratio between two speeds, and its value in one file.
type Measurement = tuple[str, float]


def find_line(samples: np.ndarray, sample_rate: float, expected_hz: float) -> float:
    """Return the frequency of the largest line in `samples` from 0.9 to 1.05 of `expected_hz`."""
    length = fft.next_fast_len(16 * len(samples), real=True)
    tapered = (samples - samples.mean()) * np.hanning(len(samples))
    amplitudes = np.abs(fft.rfft(tapered, length))
    frequencies = fft.rfftfreq(length, 1 / sample_rate)
    is_in_range = (frequencies > 0.9 * expected_hz) & (frequencies < 1.05 * expected_hz)
    return frequencies[is_in_range][amplitudes[is_in_range].argmax()]


def load_signals(dataset: Phm09 | Ims) -> Iterator[tuple[bb.Record, bb.Signal]]:
    """Yield each record of `dataset`, and the signal that a preprocessor receives for it."""
    records = list(dataset.records())
    recordings = dataset.read([str(record.files[0]) for record in records])
    for record, recording in zip(records, recordings, strict=True):
        samples = np.array(list(recording.channels.values()), np.float32)
        signal = bb.Signal(
            samples=samples[record.channels or slice(None)],
            sample_rate=recording.sample_rate,
            window=samples.shape[1],
            shaft_hz=record.shaft_hz,
            fault_orders=record.fault_orders,
            tachometer=recording.spare.get(record.tachometer),
            pulses_per_revolution=record.pulses_per_revolution,
        )
        yield record, signal


def refine_speeds(signal: bb.Signal) -> Iterator[tuple[str, float]]:
    """Yield the refined speed of `signal` in Hz, with and without its fault orders."""
    yield "refined", RefineSpeed().transform(signal).shaft_hz
    without_orders = replace(signal, fault_orders=None)
    yield "refined without fault orders", RefineSpeed().transform(without_orders).shaft_hz


def measure_phm09(directory: Path) -> Iterator[Measurement]:
    """Compare the tachometer with the input accelerometer's shaft line, in every file."""
    for record, signal in load_signals(Phm09(directory)):
        tachometer_hz = Tachometer().transform(signal).shaft_hz.mean()
        line_hz = find_line(signal.samples[0], signal.sample_rate, record.shaft_hz)
        yield "PHM 2009: tachometer / shaft line", tachometer_hz / line_hz
        yield "PHM 2009: stated / tachometer", record.shaft_hz / tachometer_hz
        for name, refined_hz in refine_speeds(signal):
            yield f"PHM 2009: {name} / tachometer", refined_hz / tachometer_hz


def measure_ims(directory: Path) -> Iterator[Measurement]:
    """Compare the refined speed with the stated one, and with the outer-race envelope line."""
    high_pass = butter(4, 2000, "highpass", fs=Ims.sample_rate, output="sos")
    for record, signal in load_signals(Ims(directory, units=["test2-bearing1"])):
        speeds_hz = {"stated": record.shaft_hz, **dict(refine_speeds(signal))}
        if speeds_hz["refined"] != record.shaft_hz:
            yield "IMS: refined / stated, where it differs", speeds_hz["refined"] / record.shaft_hz
        if record.label != "faulty":
            continue
        order = record.fault_orders["bpfo"]
        envelope = np.abs(hilbert(sosfiltfilt(high_pass, signal.samples[0])))
        line_hz = find_line(envelope, signal.sample_rate, order * record.shaft_hz)
        for name, speed_hz in speeds_hz.items():
            yield f"IMS, faulty: {name} / outer-race line", speed_hz * order / line_hz


def main() -> None:
    phm09_directory, ims_directory = map(Path, sys.argv[1:])
    percentages_by_name = defaultdict(list)
    for name, ratio in (*measure_phm09(phm09_directory), *measure_ims(ims_directory)):
        percentages_by_name[name].append(100 * (ratio - 1))
    rows = [
        (name, len(values), np.median(values), *np.percentile(np.abs(values), [50, 95, 100]))
        for name, values in percentages_by_name.items()
    ]
    headers = ["Speeds compared", "Files", "Median, %", "Median size", "95th percentile", "Largest"]
    print(tabulate(rows, headers, "pipe", floatfmt=".2f"))


if __name__ == "__main__":
    main()
