"""Time a cold run on PRONOSTIA against a plain script. Usage: pronostia.py DIR [features]

With `features`, only the parsing and the feature extraction are timed.
"""

import sys
import time
from itertools import batched
from pathlib import Path

import numpy as np
from timing import (
    measure_best_times,
    measure_cold_command,
    measure_command,
    print_ratios,
    print_table,
    use_temporary_directory,
)

import bearingbench as bb
from bearingbench.workers.pool import count_available_cores
from bearingbench.workers.worker import WORKER_ENVIRONMENT
from bearingbench_plugins.datasets.run_to_failure import Pronostia
from bearingbench_plugins.preprocessors.bands import BandEnergy
from bearingbench_plugins.preprocessors.time_stats import TimeStats

THREAD_LIMITS = {name: value for name, value in WORKER_ENVIRONMENT.items() if "THREADS" in name}
PLAIN_SCRIPT = Path(__file__).with_name("plain_pronostia.py").absolute()
FEATURES_BENCHMARK = """
datasets = ["pronostia"]
preprocessors = [["time-stats", "band-energy"]]
detectors = [{ use = "feature", name = "rms" }]
"""


def _measure_plain_script(directory: Path, *options: str) -> float:
    return measure_command(sys.executable, PLAIN_SCRIPT, directory, *options, env=THREAD_LIMITS)


def _measure_benchmark(directory: Path, benchmark: str) -> float:
    return measure_cold_command("run", benchmark, "--no-report", "--data", f"pronostia={directory}")


def _measure_parsing_and_features(directory: Path) -> tuple[float, dict[str, float]]:
    """Return the total CPU seconds without the harness, and each preprocessor's per window."""
    dataset = Pronostia(directory)
    preprocessors = {"time-stats": TimeStats(), "band-energy": BandEnergy()}
    seconds_per_window = dict.fromkeys(preprocessors, 0.0)
    start = time.process_time()
    paths = [record.files[0] for record in dataset.records()]  # Each file is one window.
    for batch in batched(paths, 50, strict=False):
        channels = [list(recording.channels.values()) for recording in dataset.read(batch)]
        windows = bb.Windows(25_600, signal=np.array(channels, np.float32))
        for name, preprocessor in preprocessors.items():
            transform_start = time.process_time()
            preprocessor.transform(windows)
            seconds_per_window[name] += (time.process_time() - transform_start) / len(paths)
    return time.process_time() - start, seconds_per_window


def _sum_plugin_seconds(run: bb.Run, directory: Path) -> float:
    """Return the seconds that the parser, the preprocessors and the detectors of `run` need."""
    feature_seconds, seconds_per_window = _measure_parsing_and_features(directory)
    keys = ["unit", "split"]
    window_counts = run.scores.groupby(keys).size() / run.cells.groupby(keys).size()
    cells = run.cells.join(window_counts.rename("window_count"), on=keys)
    # Every cell's scoring time includes its preprocessor, but the run computes features only once.
    preprocessing = cells.preprocessor.map(seconds_per_window).fillna(0)
    scoring = (cells.score_seconds_per_window - preprocessing).clip(lower=0) * cells.window_count
    return feature_seconds + cells.fit_seconds.sum() + scoring.sum()


def compare_features(directory: Path) -> None:
    """Print the times of parsing and feature extraction for the dataset in `directory`."""
    Path("features.toml").write_text(FEATURES_BENCHMARK)
    times = measure_best_times(
        lambda: _measure_plain_script(directory, "--features-only"),
        lambda: _measure_benchmark(directory, "features.toml"),
        rounds=2,
    )
    print_ratios([("parsing and features", *times)])


def compare_benchmark(directory: Path) -> None:
    """Print the times of the whole benchmark on `directory`, and the harness's overhead."""
    baseline_seconds = _measure_plain_script(directory)
    our_seconds = _measure_benchmark(directory, "pronostia")
    print_ratios([("the whole benchmark", baseline_seconds, our_seconds)])

    plugin_seconds = _sum_plugin_seconds(bb.load("runs/pronostia"), directory)
    core_count = count_available_cores()
    core_seconds = our_seconds * core_count
    headers = ["s in plugins and the parser", f"s of the run on {core_count} cores", "overhead"]
    print_table(headers, [(plugin_seconds, core_seconds, core_seconds / plugin_seconds - 1)])


def main() -> None:
    directory = Path(sys.argv[1]).absolute()
    with use_temporary_directory():
        compare_features(directory)
        if "features" not in sys.argv[2:]:
            compare_benchmark(directory)


if __name__ == "__main__":
    main()
