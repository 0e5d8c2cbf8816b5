"""Measure how many times faster than real time a detector scores. Usage: real_time.py [DETECTOR]

The default is `spectral-fusion`. The snapshots are noise, with the shape and the metadata of each
development dataset. Times are the CPU times of `score` on one core, the best of several rounds.
"""

import sys
import time
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits
from timing import print_table

import bearingbench as bb
from bearingbench.registry.registry import Registry

SNAPSHOT_COUNT = 80
ROUND_COUNT = 15
FAULT_ORDERS = {"bpfo": 5.6, "bpfi": 7.4, "bsf": 3.6}


class SnapshotFormat(NamedTuple):
    sample_rate: float
    channel_count: int
    sample_count: int
    condition_count: int = 1


FORMATS = {
    "PRONOSTIA": SnapshotFormat(25_600, 2, 2560),
    "XJTU-SY": SnapshotFormat(25_600, 2, 32_768),
    "IMS": SnapshotFormat(20_000, 1, 20_480),
    "UESTC": SnapshotFormat(20_000, 1, 20_000, condition_count=4),
    "ADI": SnapshotFormat(20_000, 3, 4000, condition_count=10),
    "PHM 2009": SnapshotFormat(200_000 / 3, 2, 26_624, condition_count=20),
}


def generate_snapshots(snapshot_format: SnapshotFormat, has_speed: bool) -> bb.Windows:
    sample_rate, channel_count, sample_count, condition_count = snapshot_format
    shape = SNAPSHOT_COUNT, channel_count, sample_count
    condition = np.arange(SNAPSHOT_COUNT) * condition_count // SNAPSHOT_COUNT
    return bb.Windows(
        sample_rate,
        signal=np.random.default_rng(0).standard_normal(shape, np.float32),
        shaft_hz=30.0 + 5 * (condition % 5) if has_speed else None,
        fault_orders=FAULT_ORDERS,
        condition=condition,
    )


def measure_cpu_seconds(detector: Any, calls: list[bb.Windows]) -> float:
    """Return the lowest CPU time in which `detector` scores all of `calls`."""
    durations = []
    for _ in range(ROUND_COUNT):
        start = time.process_time()
        for windows in calls:
            detector.score(windows)
        durations.append(time.process_time() - start)
    return min(durations)


def main() -> None:
    plugin = Registry().find_plugin("detector", sys.argv[1] if sys.argv[1:] else "spectral-fusion")
    rows = []
    for name, snapshot_format in FORMATS.items():
        signal_seconds = SNAPSHOT_COUNT * snapshot_format.sample_count / snapshot_format.sample_rate
        factors = []
        for has_speed in (True, False):
            snapshots = generate_snapshots(snapshot_format, has_speed)
            detector = plugin.factory()
            if plugin.tags.trained:
                detector.fit(snapshots)
            single_snapshots = [snapshots[index : index + 1] for index in range(SNAPSHOT_COUNT)]
            for calls in ([snapshots], single_snapshots):
                factors.append(round(signal_seconds / measure_cpu_seconds(detector, calls)))
        rows.append((name, *factors))
    headers = ["snapshots", "batch", "one per call", "batch, no speed", "one per call, no speed"]
    print_table(headers, rows)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
