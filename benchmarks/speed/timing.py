"""Timing utilities and Markdown output for the speed benchmarks."""

import compileall
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import chdir, contextmanager, suppress
from pathlib import Path

import psutil
from tabulate import tabulate

BEARINGBENCH = str(Path(sys.executable).with_name("bearingbench"))
ROOT = Path(__file__).absolute().parents[2]


def measure_call(function: Callable[[], object]) -> float:
    """Return the wall-clock seconds of one call of `function`."""
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def measure_command(*command: object, env: Mapping[str, str] | None = None) -> float:
    """Return the wall-clock seconds of `command`, run with the additional variables `env`."""
    arguments = [str(argument) for argument in command]
    start = time.perf_counter()
    result = subprocess.run(arguments, env={**os.environ, **(env or {})}, capture_output=True)
    seconds = time.perf_counter() - start
    if result.returncode:
        stderr = result.stderr.decode()[-2000:]
        sys.exit(f"{' '.join(arguments)} exited with status {result.returncode}:\n{stderr}")
    return seconds


def clear_cache() -> None:
    measure_command(BEARINGBENCH, "cache", "clear")


def measure_cold_command(*arguments: object) -> float:
    """Return the wall-clock seconds of `bearingbench` with `arguments` and an empty cache."""
    clear_cache()
    return measure_command(BEARINGBENCH, *arguments)


def measure_best_times(*timers: Callable[[], float], rounds: int = 3) -> list[float]:
    """Return the lowest of `rounds` results, in seconds, for each of `timers`.

    The timers are interleaved, so that background load affects them equally.
    """
    times = [[timer() for timer in timers] for _ in range(rounds)]
    return [min(column) for column in zip(*times, strict=True)]


def measure_time_and_memory(*command: object) -> tuple[float, float]:
    """Return the seconds of `command`, and the peak resident MB of it or any direct child."""
    arguments = [str(argument) for argument in command]
    start = time.perf_counter()
    peak_bytes = 0
    parent = psutil.Popen(arguments, stdout=subprocess.DEVNULL)
    while parent.poll() is None:
        with suppress(psutil.Error):  # A process can exit at any time.
            for process in (parent, *parent.children()):
                peak_bytes = max(peak_bytes, process.memory_info().rss)
        time.sleep(0.05)
    if parent.returncode:
        sys.exit(f"{' '.join(arguments)} exited with status {parent.returncode}")
    return time.perf_counter() - start, peak_bytes / 2**20


@contextmanager
def use_temporary_directory() -> Iterator[Path]:
    """Change into an empty temporary directory, with an empty cache, and yield its path."""
    # pip compiles installed baselines to bytecode. An editable install depends on a setting.
    for package_root in ("harness", "plugins"):
        compileall.compile_dir(ROOT / package_root, quiet=1)
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        os.environ["BEARINGBENCH_CACHE"] = os.path.join(directory, "cache")
        yield Path(directory)


def print_table(headers: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Print `rows` as a Markdown table with the column names `headers`."""
    print(tabulate(rows, headers, "pipe", floatfmt=".3g"), end="\n\n", flush=True)


def print_ratios(rows: Sequence[tuple[str, float, float]]) -> None:
    """Print `rows` of (job, baseline seconds, our seconds), each with the ratio of its times."""
    table = [(job, baseline, ours, baseline / ours) for job, baseline, ours in rows]
    print_table(["job", "baseline s", "ours s", "ratio"], table)
