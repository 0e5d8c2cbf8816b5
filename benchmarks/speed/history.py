"""Measure how `score --history` scales. Usage: history.py [HISTORY_LENGTH]

The first table times one more file, with an empty history and with a long one (by default 100,000
files). The second times 300 and 3,000 new files of each verdict. All times are CPU seconds.
"""

import os
import resource
import shutil
import sys
import time
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
from timing import BEARINGBENCH, measure_command, print_table, use_temporary_directory

import bearingbench as bb
from bearingbench.monitoring import scoring

SAMPLE_RATE = 2000
WINDOW_LENGTH = 200
FILES_PER_CALL = 5000
# Each channel's RMS, the options of `score`, and the verdict that they give.
CASES = {
    "healthy": ((0.8, 0.8), {}, "ok"),
    "faulty": ((0.8, 3), {}, "alarm"),
    "dead sensors": ((0, 0), {}, "bad-signal"),
    "one dead sensor, and a fault": ((0, 3), {}, "alarm"),
    "another speed": ((0.8, 0.8), {"rpm": 900}, "unknown-regime"),
    "other channels": ((0.8, 0.8, 0.8), {}, "unreadable"),
}
rng = np.random.default_rng(0)
file_numbers = count()


def write_recordings(directory: str, file_count: int, rms: tuple[float, ...], windows: int) -> None:
    """Replace `directory` by `file_count` files of noise, with `rms` per channel and `windows`."""
    shutil.rmtree(directory, ignore_errors=True)
    Path(directory).mkdir(parents=True)
    for _ in range(file_count):
        samples = rng.normal(0, rms, (windows * WINDOW_LENGTH, len(rms))).astype(np.float32)
        np.save(f"{directory}/{next(file_numbers)}.npy", samples)


def export_models(thresholds: list[str]) -> None:
    """Write `<threshold>.model`, which holds `rms`, for each of `thresholds`."""
    write_recordings("rig/healthy", 4, (1, 1), windows=100)
    write_recordings("rig/faulty", 1, (2, 2), windows=10)
    dataset = {"use": "recordings", "path": "rig", "sample_rate": SAMPLE_RATE, "rpm": 600}
    dataset["window"] = WINDOW_LENGTH
    benchmark = {"datasets": [dataset], "detectors": ["rms"], "protocol": {"splits": ["forward"]}}
    bb.run(benchmark, out="run", report=False, progress=False)
    for threshold in thresholds:
        bb.export("run", f"{threshold}.model", threshold=threshold)


def measure_cpu_seconds(function: Callable[[], object]) -> float:
    """Return the CPU seconds of `function`, with those of the processes that it waits for."""

    def get_cpu_seconds() -> float:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    start = get_cpu_seconds()
    function()
    return get_cpu_seconds() - start


def measure_one_more_file(model: str, history: str) -> list[float]:
    """Return the best seconds of the command, and of `bb.score` less its writing of the CSV."""
    write_history = scoring.write_history
    csv_seconds = []

    def write_and_measure(*arguments: object) -> None:
        csv_seconds.append(measure_cpu_seconds(partial(write_history, *arguments)))

    command = partial(measure_command, BEARINGBENCH, "score", model, "inbox", "--history", history)
    call = partial(bb.score, model, "inbox", history=history)
    rounds = []
    scoring.write_history = write_and_measure
    for _ in range(5):
        write_recordings("inbox", 1, (0.8, 0.8), windows=10)
        command_seconds = measure_cpu_seconds(command)
        write_recordings("inbox", 1, (0.8, 0.8), windows=10)
        rounds.append([command_seconds, measure_cpu_seconds(call) - csv_seconds[-1]])
    scoring.write_history = write_history
    return np.min(rounds, axis=0).tolist()


def print_history_scaling(thresholds: list[str], history_length: int) -> None:
    """Print the cost of one more file after `history_length` files, under each of `thresholds`."""
    for start in range(0, history_length, FILES_PER_CALL):
        write_recordings(
            "inbox", min(FILES_PER_CALL, history_length - start), (0.8, 0.8), windows=2
        )
        for threshold in thresholds:
            bb.score(f"{threshold}.model", "inbox", history=f"long-{threshold}.csv")
    rows = []
    for threshold in thresholds:
        empty = measure_one_more_file(f"{threshold}.model", f"empty-{threshold}.csv")
        long = measure_one_more_file(f"{threshold}.model", f"long-{threshold}.csv")
        jobs = "the command, with the CSV", "bb.score, without the CSV"
        for job, empty_seconds, long_seconds in zip(jobs, empty, long, strict=True):
            rows.append([threshold, job, empty_seconds, long_seconds, long_seconds / empty_seconds])
    print_table(["threshold", "job", "empty s", f"{history_length:,} files s", "ratio"], rows)
    print(f"The state has {os.path.getsize(f'long-{thresholds[0]}.csv.sqlite') / 1e6:.0f} MB.\n")


def print_file_scaling(model: str) -> None:
    """Print the time per new file for each of `CASES`, scored with `model`."""
    rows = []
    for name, (rms, options, verdict) in CASES.items():
        milliseconds = []
        for file_count in (300, 3000):
            write_recordings("inbox", file_count, rms, windows=10)
            history = f"{name} {file_count}.csv"
            call = partial(bb.score, model, "inbox", history=history, **options)
            milliseconds.append(1000 * measure_cpu_seconds(call) / file_count)
            assert bb.status(history).machines[0]["latest"]["verdict"] == verdict
        rows.append([name, verdict, *milliseconds])
    print_table(["files", "verdict", "ms per file of 300", "ms per file of 3,000"], rows)


def main() -> None:
    history_length = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000
    thresholds = ["percentile", "tracking"]
    with use_temporary_directory():
        export_models(thresholds)
        print_history_scaling(thresholds, history_length)
        print_file_scaling("tracking.model")


if __name__ == "__main__":
    main()
