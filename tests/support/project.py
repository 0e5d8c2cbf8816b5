"""A temporary project directory in which tests act as a user would."""

import io
import os
import subprocess
import sys
import textwrap
import time
import zlib
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bearingbench as bb
from bearingbench.cli.main import main

COMMAND = [sys.executable, "-m", "bearingbench"]
ROOT = Path(__file__).parents[2]
SMALL_DATASET = (
    '{ use = "sim-rolling", bearings = 2, snapshots = 100, samples = 512, window = "record" }'
)
CACHEABLE = "cacheable=True"
MANY_SEEDS = f"[protocol]\nseeds = {list(range(20))}"
POSIX = os.name == "posix"
# A sitecustomize.py that removes the functions that Windows lacks.
WITHOUT_FORK = """
import os, signal, sys
import psutil
for module, name in ((os, "fork"), (os, "killpg"), (signal, "SIGKILL")):
    vars(module).pop(name, None)
psutil.Process.kill = lambda self: os.kill(self.pid, 9)
sys.modules["resource"] = None
"""


class Project:
    """A project in `directory`. Without `workers`, `run_benchmark` runs cells in this process.

    Attributes:
        env: Environment variables. If any is set, commands run in a subprocess.
        stderr: The standard error of the last `run_cli`.
    """

    def __init__(self, directory, workers=True):
        self.directory = directory
        self.workers = workers
        self.output_directory = directory / "out"
        self.env = {}
        self.stderr = ""

    def write_file(self, name, text):
        """Write `text`, dedented, to the relative path `name`, and return the absolute path."""
        path = self.directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text), "utf-8")
        return path

    def write_plugin(self, code, name="plugin.py"):
        """Write `code` to the file `name`, after imports of `os`, `time`, `np` and `bb`."""
        header = "import os, time\nimport numpy as np\nimport bearingbench as bb\n"
        return self.write_file(name, header + textwrap.dedent(code))

    def write_benchmark(self, detectors, dataset=SMALL_DATASET, chains='["time-stats"]', more=""):
        """Write bench.toml with every plugin*.py.

        `detectors` is a list of names or TOML text. `dataset`, `chains` and the trailing lines
        `more` are TOML text.
        """
        plugins = [path.name for path in self.directory.glob("plugin*.py")]
        if not isinstance(detectors, str):
            detectors = str(list(detectors))
        lines = [
            f"plugins = {plugins}",
            f"datasets = [{dataset}]",
            f"preprocessors = {chains}",
            f"detectors = {detectors}",
            textwrap.dedent(more),
        ]
        return self.write_file("bench.toml", "\n".join(lines))

    def start_process(self, *arguments, **options):
        """Start the command line with `arguments`. `options` are passed to `Popen`."""
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        return subprocess.Popen(
            [*COMMAND, *map(str, arguments)],
            cwd=self.directory,
            env=os.environ | {"BEARINGBENCH_CACHE": str(self.directory / "cache")} | self.env,
            text=True,
            encoding="utf-8",
            **options,
        )

    def run_cli(self, *arguments, status=0, **options):
        """Run the command line with `arguments`, and assert the exit `status`.

        It runs in this process, unless `env` or the `Popen` `options` require a subprocess.
        Returns the standard output, followed by the standard error if `status` is not 0.
        """
        if self.env or options:
            process = self.start_process(*arguments, **options)
            stdout, stderr = process.communicate(timeout=280)
            actual_status = process.returncode
        else:
            actual_status, stdout, stderr = self._call_main(arguments)
        assert actual_status == status, stdout + stderr
        assert "Traceback" not in stderr
        self.stderr = stderr
        return stdout + stderr if status else stdout

    def run_benchmark(self, *arguments, status=0, benchmark="bench.toml"):
        """Run `benchmark` with `arguments` and no report, and assert the exit `status`.

        Cells run in this process, which is much faster, unless the test needs workers.
        Returns the run, or the output if `status` is 2.
        """
        has_worker_option = not {"--jobs", "--timeout"}.isdisjoint(arguments)
        if not (self.workers or self.env or status or has_worker_option):
            arguments = (*arguments, "--debug")
        output = self.run_cli(
            "run", benchmark, "--out", "out", "--no-report", *arguments, status=status
        )
        return output if status == 2 else bb.load(self.output_directory)

    def _call_main(self, arguments):
        stdout, stderr = io.StringIO(), io.StringIO()
        with (
            redirect_stdout(stdout),
            redirect_stderr(stderr),
            pytest.MonkeyPatch.context() as patch,
        ):
            patch.chdir(self.directory)
            patch.setenv("BEARINGBENCH_CACHE", str(self.directory / "cache"))
            try:
                status = main(list(map(str, arguments)))
            except SystemExit as error:  # from argparse
                status = error.code
        return status, stdout.getvalue(), stderr.getvalue()


# A `fit` and a `score` for random scores that depend on the seed, but not on the batch.
DRAW_PHASE = "self.phase = np.random.rand()"
NOISE_SCORE = "((1e4 * windows.features[:, 1] + self.phase) * 997 % 1)"


def make_detector_source(name, score="windows.features[:, 0]", fit="pass", tags=""):
    """Return the source of a detector `name`; `score`, `fit` and `tags` are Python source."""
    return f"""
@bb.detector({name!r}, {tags})
class D{zlib.crc32(name.encode())}:
    def fit(self, train):
        {fit}
    def score(self, windows):
        return {score}
"""


SLOW_DETECTOR = make_detector_source(
    "slow", NOISE_SCORE, f"{DRAW_PHASE}; time.sleep(0.04)", CACHEABLE
)


def find_recomputed_detectors(project, *arguments):
    """Run `project` with `arguments`, and return the detectors that have a computed cell."""
    return {name for name, _ in get_computed_cells(project.run_benchmark(*arguments))}


def get_computed_cells(run):
    """Return the detector and unit of each cell that `run` did not take from the cache."""
    cells = run.cells[run.cells["source"] == "computed"]
    return set(zip(cells["detector"], cells["unit"], strict=True))


def save_signals(directory, healthy=3, faulty=2, samples=20_000, seed=0):
    """Write labelled noise recordings to `directory`, and return their TOML entry at 2,000 Hz.

    `healthy` and `faulty` count the files, `samples` is their length, and `seed` the random seed.
    """
    rng = np.random.default_rng(seed)
    for label, count, level in (("healthy", healthy, 1), ("faulty", faulty, 1.3)):
        for number in range(count):
            (directory / label).mkdir(parents=True, exist_ok=True)
            np.save(directory / label / f"{number}.npy", level * rng.normal(size=samples))
    return f"{{ use = 'recordings', path = '{directory}', sample_rate = 2000 }}"


def assert_same_scores(first, second):
    """Assert that the score tables `first` and `second` are identical, in any row order."""
    keys = ["unit", "split", "preprocessor", "detector", "seed", "indicator", "record", "window"]
    first, second = (frame.sort_values(keys, ignore_index=True) for frame in (first, second))
    pd.testing.assert_frame_equal(first, second, check_exact=True)


def wait_until(condition, timeout=60):
    """Poll `condition` until it is true, and fail after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"the condition was still false after {timeout} s"
        time.sleep(0.01)
