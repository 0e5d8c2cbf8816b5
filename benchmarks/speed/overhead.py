"""Time the harness's overhead on trivial cells, against benchopt. Usage: overhead.py BENCHOPT

BENCHOPT is the path of the `benchopt` command, installed in a separate environment.
"""

import shutil
import sys
from functools import partial
from pathlib import Path

from timing import (
    BEARINGBENCH,
    measure_best_times,
    measure_cold_command,
    measure_command,
    print_ratios,
    print_table,
    use_temporary_directory,
)

PLUGIN_SOURCE = """
import numpy as np
import bearingbench as bb

@bb.dataset("noise")
class Noise:
    def records(self):
        rng = np.random.default_rng(0)
        for label, windows in (("healthy", 100), ("faulty", 20)):
            yield bb.Record(signal=rng.normal(size=8 * windows), sample_rate=80, label=label)

@bb.detector("trivial", needs="signal", cacheable=True)
class Trivial:
    def __init__(self, k=0):
        self.k = k
    def fit(self, train):
        self.mean = train.signal.mean()
    def score(self, windows):
        return np.abs(windows.signal - self.mean).mean(axis=(1, 2)) + self.k
"""
BENCHOPT_FILES = {
    "objective.py": """
from benchopt import BaseObjective

class Objective(BaseObjective):
    name = "auroc"
    def set_data(self, train, test, faulty):
        self.train, self.test, self.faulty = train, test, faulty
    def get_objective(self):
        return dict(train=self.train, test=self.test)
    def evaluate_result(self, scores):
        return dict(value=(scores[self.faulty, None] > scores[~self.faulty]).mean())
    def get_one_result(self):
        return dict(scores=self.test[:, 0])
""",
    "datasets/noise.py": """
import numpy as np
from benchopt import BaseDataset

class Dataset(BaseDataset):
    name = "noise"
    def get_data(self):
        rows = np.random.default_rng(0).normal(size=(120, 8))
        return dict(train=rows[:60], test=rows[60:], faulty=np.arange(60) >= 40)
""",
    "solvers/trivial.py": """
import numpy as np
from benchopt import BaseSolver

class Solver(BaseSolver):
    name = "trivial"
    sampling_strategy = "run_once"
    parameters = {"k": list(range(200))}
    def set_objective(self, train, test):
        self.train, self.test = train, test
    def run(self, _):
        self.scores = np.abs(self.test - self.train.mean()).mean(axis=1) + self.k
    def get_result(self):
        return dict(scores=self.scores)
""",
}


def write_benchmark(cell_count: int) -> tuple[str, ...]:
    """Write a benchmark of `cell_count` cells, and return the arguments that run it."""
    Path("trivial.py").write_text(PLUGIN_SOURCE)
    Path(f"{cell_count}.toml").write_text(
        'plugins = ["trivial.py"]\ndatasets = ["noise"]\n'
        f'detectors = [{{ use = "trivial", grid = {{ k = {list(range(cell_count))} }} }}]'
    )
    return "run", f"{cell_count}.toml", "--no-report"


def compare_with_benchopt(benchopt: Path) -> None:
    """Print the times of 200 cells and of `--help`, for the command `benchopt` and for ours."""
    for name, text in BENCHOPT_FILES.items():
        path = Path("baseline", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    arguments = write_benchmark(200)
    measure_benchopt = partial(measure_command, benchopt, "run", "baseline", "--no-plot")

    def measure_cold_benchopt() -> float:
        shutil.rmtree("baseline/__cache__", ignore_errors=True)
        return measure_benchopt()

    timers = {
        "200 cells, cold": (measure_cold_benchopt, partial(measure_cold_command, *arguments)),
        "200 cells, cached": (measure_benchopt, partial(measure_command, BEARINGBENCH, *arguments)),
        "--help": (
            partial(measure_command, benchopt, "--help"),
            partial(measure_command, BEARINGBENCH, "--help"),
        ),
    }
    print_ratios([(job, *measure_best_times(*pair, rounds=5)) for job, pair in timers.items()])


def measure_scaling() -> None:
    """Print the cold time per cell for two large benchmarks."""
    rows = []
    for cell_count in (2000, 20_000):
        seconds = measure_cold_command(*write_benchmark(cell_count))
        rows.append((cell_count, seconds, 1000 * seconds / cell_count))
    print_table(["cells", "cold s", "ms per cell"], rows)


def main() -> None:
    benchopt = Path(sys.argv[1]).absolute()
    with use_temporary_directory():
        compare_with_benchopt(benchopt)
        measure_scaling()


if __name__ == "__main__":
    main()
