"""Time our readers against each library's plain read of the same files. Usage: reading.py"""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow.csv
import soundfile
from timing import measure_best_times, measure_call, print_table, use_temporary_directory

from bearingbench.registry.registry import Registry

SMALL_FILE_COUNT = 25_000
LARGE_FILE_BYTES = 2**30
CSV_LIBRARIES = {"polars": pl.read_csv, "pyarrow": pyarrow.csv.read_csv, "pandas": pd.read_csv}

rng = np.random.default_rng(0)


def _measure_reading(
    read_files: Callable[[list[str]], Iterable[object]], paths: list[str]
) -> float:
    def consume_files() -> None:
        for _ in read_files(paths):
            pass

    return measure_call(consume_files)


def compare_readers(
    job: str, paths: list[str], libraries: dict[str, Callable[[str], object]]
) -> tuple[object, ...]:
    """Return the table row for `job`: our time on `paths`, against the fastest of `libraries`."""
    readers = [partial(map, read_file) for read_file in libraries.values()]
    readers.append(Registry().readers.read)
    timers = [partial(_measure_reading, read_files, paths) for read_files in readers]
    *library_seconds, our_seconds = measure_best_times(*timers, rounds=2)
    best_seconds, best_library = min(zip(library_seconds, libraries, strict=True))
    return job, best_library, best_seconds, our_seconds, best_seconds / our_seconds


def _compare_small_csv_files() -> tuple[object, ...]:
    paths = [f"{index}.csv" for index in range(SMALL_FILE_COUNT)]
    texts = [pl.DataFrame(rng.normal(size=(2560, 2)).round(3)).write_csv() for _ in range(50)]
    for index, path in enumerate(paths):
        Path(path).write_text(texts[index % len(texts)])
    libraries = CSV_LIBRARIES | {"numpy": partial(np.loadtxt, delimiter=",", skiprows=1)}
    return compare_readers(f"{SMALL_FILE_COUNT:,} CSVs of 2,560 rows", paths, libraries)


def _compare_large_csv_file() -> tuple[object, ...]:
    block = pl.DataFrame(rng.normal(size=(1_000_000, 2)).round(6)).write_csv(include_header=False)
    Path("large.csv").write_text("a,b\n" + block * (LARGE_FILE_BYTES // len(block) + 1))
    return compare_readers("1 GB CSV", ["large.csv"], CSV_LIBRARIES)


def _compare_large_wav_file() -> tuple[object, ...]:
    soundfile.write("large.wav", rng.random(LARGE_FILE_BYTES // 4, np.float32), 48_000, "FLOAT")
    libraries = {"soundfile": partial(soundfile.read, dtype="float32")}
    return compare_readers("1 GB WAV", ["large.wav"], libraries)


def main() -> None:
    with use_temporary_directory():
        rows = [_compare_small_csv_files(), _compare_large_csv_file(), _compare_large_wav_file()]
    print_table(["files", "fastest library", "baseline s", "ours s", "ratio"], rows)


if __name__ == "__main__":
    main()
