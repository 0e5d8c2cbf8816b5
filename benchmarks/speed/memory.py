"""Measure the peak memory on the largest inputs. Usage: memory.py

The script writes 12 GB to the temporary directory.
"""

from pathlib import Path

import numpy as np
import polars as pl
from timing import BEARINGBENCH, measure_time_and_memory, print_table, use_temporary_directory

XJTU_SY_FILE_COUNTS = [123, 161, 158, 122, 52, 491, 161, 533, 42, 339, 2538, 2496, 371, 1515, 114]
XJTU_SY_BENCHMARK = """
datasets = [{ use = "xjtu-sy", path = "xjtu" }]
preprocessors = ["time-stats"]
detectors = ["rms", "pyod-pca"]
protocol = { splits = ["forward", "grouped"] }
"""
AADI_BENCHMARK = """
datasets = ["sim-sliding"]
preprocessors = [["emi-filter", "stft"]]
detectors = [{ use = "aadi-ad", epochs = 1 }]
protocol = { splits = ["shuffled"] }
"""


def write_xjtu_sy_layout() -> float:
    """Write noise files with the number and size of XJTU-SY's, and return their total GB."""
    rng = np.random.default_rng(0)
    total_bytes = 0
    for index, file_count in enumerate(XJTU_SY_FILE_COUNTS):
        directory = Path(f"xjtu/Bearing{index // 5 + 1}_{index % 5 + 1}")
        directory.mkdir(parents=True)
        for number in range(1, file_count + 1):
            path = directory / f"{number}.csv"
            # Files that share samples would be excluded as duplicates.
            pl.DataFrame(rng.normal(size=(32_768, 2)), schema=["h", "v"]).write_csv(path)
            total_bytes += path.stat().st_size
    return total_bytes / 1e9


def measure_benchmark(job: str, benchmark: str) -> tuple[str, int, int]:
    """Run the TOML text `benchmark`, and return `job` with the seconds and the peak MB."""
    Path("bench.toml").write_text(benchmark)
    seconds, peak_mb = measure_time_and_memory(BEARINGBENCH, "run", "bench.toml", "--no-report")
    return job, round(seconds), round(peak_mb)


def main() -> None:
    rows = []
    with use_temporary_directory():
        job = f"{write_xjtu_sy_layout():.1f} GB of CSV, forward and grouped"
        rows.append(measure_benchmark(job, XJTU_SY_BENCHMARK))
    with use_temporary_directory():
        rows.append(measure_benchmark("aadi-ad at full size, one epoch", AADI_BENCHMARK))
    print_table(["job", "s", "peak MB of any process"], rows)


if __name__ == "__main__":
    main()
