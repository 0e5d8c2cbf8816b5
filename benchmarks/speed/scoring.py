"""Time `score` with a model file. Usage: scoring.py

The baselines are a plain script, and `score` with a run directory, which repeats the fit. All times
are of whole processes.
"""

import os
import shutil
import sys
from functools import partial
from pathlib import Path

import numpy as np
from timing import (
    BEARINGBENCH,
    measure_best_times,
    measure_command,
    print_table,
    use_temporary_directory,
)

SAMPLE_RATE = 25_600
FILE_COUNT = 1000
HISTORY = "history/pump.csv"
BENCHMARK_TEMPLATE = """
datasets = [{{ use = "recordings", path = "rig", sample_rate = 25600 }}]
preprocessors = ["stft"]
detectors = ["{detector}"]
protocol.splits = ["forward"]
"""
# The minimal script: our readers and our detector, without validation or verdicts.
PLAIN_SCRIPT = """
import glob, sys
import numpy as np
import bearingbench as bb
from bearingbench_plugins.detectors.drift_guard import DriftGuard
from bearingbench_plugins.readers.formats import bearingbench_readers

def split_windows(recording):
    signal = np.array(list(recording.channels.values()), np.float32)
    return bb.Windows(25600, signal=signal.reshape(-1, 1, 2560))

readers = bb.Readers(bearingbench_readers())
detector = DriftGuard()
detector.fit(split_windows(next(readers.read(["rig/healthy/0.csv"]))))
for recording in readers.read(glob.glob(sys.argv[1] + "/*")):
    detector.score(split_windows(recording))
"""


def write_recordings(directory: str, file_count: int, seconds: float, rms: float = 1) -> None:
    """Write `file_count` CSV files into `directory`, each with `seconds` of noise at `rms`."""
    Path(directory).mkdir(parents=True)
    rng = np.random.default_rng(list(directory.encode()))
    for index in range(file_count):
        samples = rng.normal(0, rms, round(seconds * SAMPLE_RATE)).round(3)
        Path(directory, f"{index}.csv").write_text("\n".join(map(str, samples.tolist())))


def export_model(detector: str) -> str:
    """Run `detector` into a directory of that name, and return the name of its model file."""
    Path("bench.toml").write_text(BENCHMARK_TEMPLATE.format(detector=detector))
    measure_command(BEARINGBENCH, "run", "bench.toml", "--out", detector, "--no-report")
    measure_command(BEARINGBENCH, "export", detector, "--out", f"{detector}.model")
    return f"{detector}.model"


def _get_children_cpu_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


def _measure_command_and_cpu(command: list[str], cpu_times: list[float]) -> float:
    """Return the wall-clock seconds of `command`, and append its CPU seconds to `cpu_times`."""
    shutil.rmtree(Path(HISTORY).parent, ignore_errors=True)
    cpu_start = _get_children_cpu_seconds()
    seconds = measure_command(*command)
    cpu_times.append(_get_children_cpu_seconds() - cpu_start)
    return seconds


def compare_commands(job: str, baseline: list[str], ours: list[str]) -> tuple[object, ...]:
    """Return the table row for `job`, with the times of the commands `baseline` and `ours`."""
    baseline_cpu: list[float] = []
    our_cpu: list[float] = []
    baseline_seconds, our_seconds = measure_best_times(
        partial(_measure_command_and_cpu, baseline, baseline_cpu),
        partial(_measure_command_and_cpu, ours, our_cpu),
        rounds=3,
    )
    ratio = baseline_seconds / our_seconds
    return job, baseline_seconds, our_seconds, ratio, min(baseline_cpu), min(our_cpu)


def _compare_with_plain_script(model: str, seconds: float) -> list[tuple[object, ...]]:
    directory = f"inbox-{seconds}"
    write_recordings(directory, FILE_COUNT, seconds)
    job = f"drift-guard, {FILE_COUNT:,} files of {seconds} s, against a plain script"
    baseline = [sys.executable, "-c", PLAIN_SCRIPT, directory]
    command = [BEARINGBENCH, "score", model, directory]
    return [
        compare_commands(job, baseline, [*command, "--out", "windows.csv"]),
        compare_commands(
            "the same, into a new history", baseline, [*command, "--history", HISTORY]
        ),
    ]


def _compare_with_refit(detector: str) -> tuple[object, ...]:
    write_recordings("inbox", file_count=1, seconds=1)
    model = export_model(detector)
    return compare_commands(
        f"{detector}, one file of 1 s, against a run directory",
        baseline=[BEARINGBENCH, "score", detector, "inbox"],
        ours=[BEARINGBENCH, "score", model, "inbox"],
    )


def main() -> None:
    with use_temporary_directory():
        write_recordings("rig/healthy", file_count=6, seconds=10)
        write_recordings("rig/faulty", file_count=1, seconds=10, rms=2)
        model = export_model("drift-guard")
        rows = [row for seconds in (0.1, 1) for row in _compare_with_plain_script(model, seconds)]
        rows.append(_compare_with_refit("aadi-ad"))
    print_table(["job", "baseline s", "ours s", "ratio", "baseline CPU s", "our CPU s"], rows)


if __name__ == "__main__":
    main()
