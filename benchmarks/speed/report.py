"""Measure the size, build time and load time of a report. Usage: report.py RUN

RUN is a run directory, such as that of `bearingbench run pronostia`. The measurements are repeated
with ten times as many detectors.
"""

import shutil
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from msgspec import structs
from playwright.sync_api import Browser, sync_playwright
from timing import BEARINGBENCH, measure_command, print_table, use_temporary_directory

from bearingbench.evaluation.loading import load_stored_run
from bearingbench.registry.registry import Registry
from bearingbench.reporting.page import write_report
from bearingbench.reporting.run import Run
from bearingbench.store.scores import UnitScores
from bearingbench.store.stored_run import StoredRun


@dataclass
class ReplicatedRun(StoredRun):
    """A stored run in which each detector appears `copy_count` times, under numbered names."""

    copy_count: int = 1

    def read_unit_scores(self, perturbed: bool = True, **where: str) -> Iterator[UnitScores]:
        # Each copy is read separately, so that the reading time grows as it would in a real run.
        readers = [super().read_unit_scores(perturbed, **where) for _ in range(self.copy_count)]
        for copies in zip(*readers, strict=True):
            cells = {}
            for copy_index, unit_scores in enumerate(copies):
                for (preprocessor, detector, seed), scores in unit_scores.cells.items():
                    values = _shuffle_locally(scores.values, copy_index)
                    key = preprocessor, f"{detector} {copy_index}", seed
                    cells[key] = replace(scores, values=values)
            yield replace(copies[0], cells=cells)


def _shuffle_locally(values: np.ndarray, copy_index: int) -> np.ndarray:
    """Swap nearby windows in all copies but the first, so that the copies do not compress away."""
    window_count = values.shape[1]
    max_shift = 10 if copy_index else 0
    shifts = np.random.default_rng(copy_index).uniform(0, max_shift, window_count)
    return values[:, np.argsort(np.arange(window_count) + shifts)]


def _replicate_rows[Row](rows: list[Row], copy_count: int) -> list[Row]:
    return [
        structs.replace(row, detector=f"{row.detector} {copy_index}")
        for copy_index in range(copy_count)
        for row in rows
    ]


def load_replicated_run(directory: Path, copy_count: int) -> Run:
    """Load the run in `directory`, with `copy_count` copies of each detector."""
    stored = load_stored_run(directory)
    info = stored.info
    info.detectors = {
        f"{name} {copy_index}": structs.replace(detector, family=f"{detector.family} {copy_index}")
        for copy_index in range(copy_count)
        for name, detector in info.detectors.items()
    }
    info.thresholds = _replicate_rows(info.thresholds, copy_count)
    replicated = ReplicatedRun(
        directory=directory,
        info=info,
        cells=_replicate_rows(stored.cells, copy_count),
        results=_replicate_rows(stored.results, copy_count),
        curves=_replicate_rows(stored.curves, copy_count),
        copy_count=copy_count,
    )
    return Run(replicated)


def _measure_page_load(browser: Browser, path: Path) -> tuple[float, float]:
    """Return the wall-clock and CPU seconds until the report at `path` shows its first chart."""
    with browser.new_page(viewport={"width": 1300, "height": 900}) as page:
        devtools = page.context.new_cdp_session(page)
        devtools.send("Performance.enable", {"timeDomain": "threadTicks"})
        start = time.perf_counter()
        page.goto(path.absolute().as_uri())
        page.wait_for_selector("main[aria-busy=false]")
        page.evaluate("document.querySelector('#timeline').scrollIntoView()")
        page.wait_for_selector("#timeline .plot[aria-busy=false]")
        metrics = devtools.send("Performance.getMetrics")["metrics"]
        cpu_seconds = next(metric["value"] for metric in metrics if metric["name"] == "ThreadTime")
        return time.perf_counter() - start, cpu_seconds


def measure_report(run: Run, registry: Registry) -> tuple[float, ...]:
    """Write the report of `run` with the plugins of `registry`, and return its table row."""
    wall_start, cpu_start = time.perf_counter(), time.process_time()
    path = write_report(run, registry)
    build_times = time.perf_counter() - wall_start, time.process_time() - cpu_start
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        load_times = min(_measure_page_load(browser, path) for _ in range(3))
    pipeline_count = len({(cell.preprocessor, cell.detector) for cell in run.stored.cells})
    return pipeline_count, path.stat().st_size / 1e6, *build_times, *load_times


def main() -> None:
    source = Path(sys.argv[1]).absolute()
    with use_temporary_directory() as directory:
        run_directory = shutil.copytree(source, directory / "run")
        seconds = measure_command(BEARINGBENCH, "report", run_directory)
        print_table(["job", "s"], [("bearingbench report", seconds)])
        with Registry() as registry:
            write_report(load_replicated_run(run_directory, 1), registry)  # Warms up the imports.
            rows = [
                measure_report(load_replicated_run(run_directory, copy_count), registry)
                for copy_count in (1, 10)
            ]
    print_table(["pipelines", "MB", "build s", "build CPU s", "load s", "load CPU s"], rows)


if __name__ == "__main__":
    main()
