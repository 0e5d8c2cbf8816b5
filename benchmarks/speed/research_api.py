"""The timings of everything.py for the functions that have no command, in CPU seconds."""

import io
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial

import psutil
from timing import print_table

import bearingbench as bb

# The number of bearings and of snapshots: the small size, and each of them ten-fold.
SIZES = {"small": (8, 100), "10 x snapshots": (8, 1000), "10 x bearings": (80, 100)}


@bb.detector("smoothed", needs="signal", sequential=True)
class Smoothed:
    """A sequential detector that reports a loss for each training window."""

    def fit(self, train: bb.Windows) -> None:
        self.level = 0.0
        bb.report_parameter_count(1)
        for step, level in enumerate(train.signal.std(axis=(1, 2)), start=1):
            bb.report_losses(step=step, training=level)

    def score(self, windows: bb.Windows) -> list[float]:
        self.level = 0.5 * (self.level + windows.signal.std())
        return [self.level] * len(windows)


def _get_cpu_seconds() -> float:
    times = psutil.Process().cpu_times()
    return time.process_time() + times.children_user + times.children_system


def _measure_cpu(function: Callable[[], object]) -> float:
    """Return the lower CPU time of two calls of `function`, which excludes its imports."""
    seconds = []
    for _ in range(2):
        start = _get_cpu_seconds()
        function()
        seconds.append(_get_cpu_seconds() - start)
    return min(seconds)


def _build_jobs(bearing_count: int, snapshot_count: int) -> dict[str, Callable[[], object]]:
    dataset = {"use": "sim-rolling", "samples": 1024, "window": "record", "channels": [0]}
    dataset |= {"bearings": bearing_count, "snapshots": snapshot_count}
    benchmark = {
        "datasets": [dataset],
        "preprocessors": ["time-stats"],
        "detectors": ["rms", {"use": "feature", "name": "kurtosis"}, Smoothed],
        "perturbations": [{"use": "impacts", "levels": [-12, 0]}],
    }
    run = bb.run(benchmark, report=False, debug=True)
    windows, _ = bb.load_windows(dataset, unit="sim1")
    pipeline = run.fit_pipeline("feature", "sim1")
    jobs = {
        "load_windows": lambda: bb.load_windows(dataset, unit="sim1")[0].signal,
        "fit_pipeline": partial(run.fit_pipeline, "feature", "sim1"),
        "score": partial(pipeline.score, windows),
        "score, sequential": partial(run.fit_pipeline("smoothed", "sim1").score, windows),
        "score, of an array": partial(
            pipeline.score, bb.Windows(windows.sample_rate, signal=windows.signal)
        ),
        "transform": partial(pipeline.transform, windows),
        "parameter_counts": lambda: bb.Run(run.stored).parameter_counts,
        "training_curves": lambda: bb.Run(run.stored).training_curves,
        "format_latex_table": run.format_latex_table,
        "format_bibtex": partial(bb.format_bibtex, run),
        "report": partial(bb.report, run),
        "plot_scores": lambda: run.plot_scores("sim1").savefig(io.BytesIO()),
    }
    for name in dir(run):
        if name.startswith("plot_"):
            jobs.setdefault(name, lambda name=name: getattr(run, name)().savefig(io.BytesIO()))
    return jobs


def measure_research_api() -> None:
    """Print a table with the CPU time of each function at each size, with a warm cache."""
    times = defaultdict(list)
    for size in SIZES.values():
        for job, function in _build_jobs(*size).items():
            times[job].append(_measure_cpu(function))
    headers = ["function", *(f"{name}, CPU s" for name in SIZES)]
    print_table(headers, [(job, *seconds) for job, seconds in times.items()])
    print(f'load("reference"): {_measure_cpu(partial(bb.load, "reference")):.2f} CPU s')
