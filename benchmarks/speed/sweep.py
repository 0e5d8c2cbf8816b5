"""Time a sweep over fault levels against a separate run per level. Usage: sweep.py

The script also measures how the memory grows with the number of levels.
"""

from collections.abc import Sequence
from pathlib import Path

from timing import (
    BEARINGBENCH,
    clear_cache,
    measure_best_times,
    measure_cold_command,
    measure_command,
    measure_time_and_memory,
    print_ratios,
    print_table,
    use_temporary_directory,
)

import bearingbench as bb

LEVELS_DB = list(range(-24, 7, 3))
LEVEL_COUNTS = (1, 11, 55, 110)
BENCHMARK_TEMPLATE = """
datasets = ["sim-rolling"]
preprocessors = ["statistics"]
detectors = ["rms", "envelope-peaks", "mahalanobis", "pyod-knn"]
perturbations = [{{ use = "impacts", levels = {levels} }}, {{ use = "wear", levels = {levels} }}]
"""


def write_benchmark(levels_db: Sequence[float]) -> list[str]:
    """Write a benchmark with the fault levels `levels_db`, and return the arguments that run it."""
    Path("sweep.toml").write_text(BENCHMARK_TEMPLATE.format(levels=list(levels_db)))
    return ["run", "sweep.toml", "--out", "out", "--no-report"]


def measure_separate_runs() -> float:
    """Return the seconds of one run per level. The runs share cached signals and features."""
    clear_cache()
    return sum(measure_command(BEARINGBENCH, *write_benchmark([level])) for level in LEVELS_DB)


def measure_sweep() -> float:
    """Return the seconds of one cold run with all levels."""
    return measure_cold_command(*write_benchmark(LEVELS_DB))


def measure_memory(level_count: int) -> tuple[float, float]:
    """Return the peak MB of any process, and the most MB of any cell, with `level_count` levels."""
    clear_cache()
    levels_db = [-24 + 30 * index / level_count for index in range(level_count)]
    _, peak_mb = measure_time_and_memory(BEARINGBENCH, *write_benchmark(levels_db))
    return peak_mb, bb.load("out").cells.peak_memory_mb.max()


def main() -> None:
    with use_temporary_directory():
        times = measure_best_times(measure_separate_runs, measure_sweep, rounds=2)
        print_ratios([(f"{len(LEVELS_DB)} levels of two faults", *times)])
        rows = [(level_count, *measure_memory(level_count)) for level_count in LEVEL_COUNTS]
        print_table(["levels", "peak MB of any process", "MB added by any cell"], rows)


if __name__ == "__main__":
    main()
