"""`bb.run`: loading a benchmark, executing its cells and saving the run."""

import json
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from bearingbench.api.errors import InputError
from bearingbench.cache import entries
from bearingbench.config.benchmark import Benchmark, Overrides
from bearingbench.config.loading import BenchmarkSource, find_benchmark, load_benchmark
from bearingbench.evaluation.results import update_results
from bearingbench.planning.device import resolve_device
from bearingbench.planning.plan import build_pipeline_specs, build_plan
from bearingbench.planning.reading import build_dataset_indexes
from bearingbench.registry.registry import Registry
from bearingbench.reporting.run import Run
from bearingbench.runner import output_directory
from bearingbench.runner.baseline import add_baseline_notes
from bearingbench.runner.collecting import collect_outputs
from bearingbench.runner.execution import execute_jobs
from bearingbench.runner.jobs import build_jobs
from bearingbench.runner.provenance import build_run_info
from bearingbench.runner.resume import ResumeState
from bearingbench.runner.search import TrialRunner, describe_searches, search_parameters
from bearingbench.runner.signal_previews import build_signal_previews
from bearingbench.store.info import TrialInfo
from bearingbench.store.rows import CellRow
from bearingbench.store.stored_run import StoredRun, write_text
from bearingbench.workers.session import Resources, Session

type PathLike = str | os.PathLike[str]


class RunRequest(NamedTuple):
    """The arguments of `run`, from Python or from the command line."""

    benchmark: BenchmarkSource
    overrides: Overrides
    resources: Resources
    out: PathLike | None = None
    report: bool = True
    force: bool = False
    resume: bool = False


def run(
    benchmark: PathLike | Mapping[str, Any],
    *,
    out: PathLike | None = None,
    data: Mapping[str, PathLike] | None = None,
    plugins: Sequence[Any] = (),
    only: Sequence[Any] = (),
    seeds: Sequence[int] | None = None,
    set: Mapping[str, Any] | None = None,
    jobs: int | None = None,
    timeout: float | None = None,
    memory: str | int | None = None,
    scheduler: Any = None,
    device: str = "auto",
    sample_rate: float | None = None,
    channels: Sequence[str | int] | None = None,
    window: int | str | None = None,
    snapshot: int | str | None = None,
    rpm: float | None = None,
    fault_orders: Mapping[str, float] | None = None,
    geometry: Mapping[str, float] | None = None,
    download: bool = False,
    force: bool = False,
    resume: bool = False,
    debug: bool = False,
    report: bool = True,
    progress: bool = True,
) -> Run:
    """Run a benchmark, and store it.

    Args:
        benchmark: A built-in name, a TOML file, a directory of recordings, or a dict with the keys
            of a benchmark file. In a dict, a decorated class is accepted instead of a name.
        out: The run directory. The default is `runs/<name>`, or for a dict with no `name` the
            first unused one of `runs/benchmark`, `runs/benchmark-2` and so on.
        data: The `path` of each dataset, by its name.
        plugins: Plugin files or decorated objects to add to the benchmark.
        only: The detectors to run instead of the benchmark's. Its other settings are unchanged,
            so `compare` can merge the run with a full one.
        seeds: The random seeds to run, instead of `protocol.seeds`.
        set: Values that replace the benchmark's, by keys such as `"protocol.splits"` or
            `"pyod-knn.n_neighbors"`. The run's name is extended by them and by `seeds`.
        jobs: The number of worker processes. The default is the number of cores.
        timeout: The time limit of a cell, in seconds.
        memory: The limit on the memory that a cell adds: bytes, or text such as `"2GB"`.
        scheduler: The address of a Dask scheduler, or a `distributed.Client`.
        device: The device for torch detectors: `auto`, `cpu`, `mps`, `cuda` or `cuda:N`.
        sample_rate: The sample rate in Hz, for recordings that state none.
        channels: The channels to use, by name or by index from 0.
        window: The window length: samples, or text such as `"0.5s"` or `"8rev"`.
        snapshot: Likewise, the length of the pieces of a long recording, under snapshot decisions.
        rpm: The shaft speed in revolutions per minute, for recordings that state none.
        fault_orders: Fault frequencies divided by the shaft frequency, such as `{"bpfo": 3.58}`.
        geometry: Gives the fault orders: such as `{"elements": 9, "ratio": 0.2, "angle": 0}`.
        download: Whether public datasets may be downloaded.
        force: Whether to recompute everything instead of reading the cache.
        resume: Whether to reuse the finished cells of an interrupted run of this benchmark.
        debug: Whether to run cells in this process, which shows prints and tracebacks and allows
            `breakpoint()`.
        report: Whether to write `report.html`.
        progress: Whether to show progress bars.
    """
    overrides = Overrides(
        data=data or {},
        plugins=plugins,
        sample_rate=sample_rate,
        download=download,
        channels=channels,
        window=window,
        snapshot=snapshot,
        rpm=rpm,
        fault_orders=fault_orders,
        geometry=geometry,
        only=only,
        seeds=seeds,
        set=set or {},
    )
    resources = Resources(
        jobs=jobs,
        timeout=timeout,
        memory=memory,
        scheduler=scheduler,
        device=device,
        progress=progress,
        debug=debug,
    )
    request = RunRequest(
        benchmark, overrides, resources, out=out, report=report, force=force, resume=resume
    )
    saved_run, _ = execute_request(request)
    return saved_run


def execute_request(request: RunRequest) -> tuple[Run, list[str]]:
    """Run `request`, and return the run and the names of its plugins that are not cacheable."""
    with (
        _load_request(request) as (registry, resume_state, benchmark),
        output_directory.reserve_directory(request.out, benchmark) as directory,
    ):
        output_directory.validate_writable(
            directory, has_report=request.report, has_perturbations=bool(benchmark.perturbations)
        )
        specs = build_pipeline_specs(benchmark)
        with Session(registry.snapshot, request.resources) as session:
            dataset_indexes = build_dataset_indexes(benchmark, registry, session)
            output_directory.validate_no_recordings(directory, dataset_indexes)
            plan = build_plan(benchmark, specs, dataset_indexes)
            device = resolve_device(benchmark, registry, session)
            resume_state.write_checkpoint()
            trials: list[TrialInfo] = []
            if benchmark.searches:
                runner = TrialRunner(dataset_indexes, registry, session, device, directory)
                benchmark, trials = search_parameters(benchmark, runner)
                specs = build_pipeline_specs(benchmark)
                plan = build_plan(benchmark, specs, dataset_indexes)
            perturbation_code = tuple(entry.configured.code for entry in benchmark.perturbations)
            replies = execute_jobs(build_jobs(plan), perturbation_code, device, session)
            output = collect_outputs(plan, replies)
            _validate_not_all_skipped(output.cells)
            exhibits = build_signal_previews(plan, session) + output.exhibits
            add_baseline_notes(plan)  # it may cache signals, so it precedes the trimming

        info = build_run_info(plan, specs, registry, device, directory, output.library_defaults)
        info.trials = trials
        info.notes += describe_searches(benchmark)
        stored_run = StoredRun(directory, info, output.cells, results=[], curves=[])
        update_results(stored_run, output.units, benchmark.metrics, benchmark.thresholds)

        def write_outputs(staging_directory: Path) -> None:
            from bearingbench.store.parquet import write_scores

            write_scores(staging_directory, output.units, benchmark.settings.has_snapshots)
            write_text(staging_directory / "exhibits.json", json.dumps(exhibits))
            write_text(staging_directory / "cells.log", "".join(session.log + output.log))

        report_registry = registry if request.report else None
        saved_run = output_directory.save_run(stored_run, write_outputs, report_registry)
        saved_run.plugin_objects = registry.plugin_objects
        if saved_run.ok:
            resume_state.remove_checkpoint()
    return saved_run, _list_uncacheable_plugins(benchmark)


def describe_plan(request: RunRequest) -> str:
    """Return a table of the cells of `request`. It reads uncached recordings, and fits nothing."""
    from tabulate import tabulate

    with _load_request(request) as (registry, _, benchmark):
        specs = build_pipeline_specs(benchmark)
        with Session(registry.snapshot, request.resources) as session:
            plan = build_plan(benchmark, specs, build_dataset_indexes(benchmark, registry, session))
            device = resolve_device(benchmark, registry, session)
        keys = {job.compute_key(device, content_keys={}) for job in build_jobs(plan)}
        cached_count = sum(entries.has_entry("scores", key) for key in keys)

    cell_counts: Counter[tuple[str, ...]] = Counter()
    for unit in plan.units:
        dataset, _unit_name, split = unit.names
        cell_counts.update((dataset, split, *cell.pipeline_spec.names) for cell in unit.cells)
    headers = "dataset", "split", "preprocessor", "detector", "cells"
    rows = [(*names, cell_count) for names, cell_count in cell_counts.items()]
    table = tabulate(rows, headers, disable_numparse=True)
    summary = (
        f"{cell_counts.total()} cells: {len(keys)} distinct fits, {cached_count} of them cached."
    )
    return "\n".join([table, "", *plan.format_notes(), *describe_searches(benchmark), summary])


@contextmanager
def _load_request(request: RunRequest) -> Iterator[tuple[Registry, ResumeState, Benchmark]]:
    with Registry() as registry:
        source = find_benchmark(request.benchmark, registry, request.overrides)
        data_paths = sorted(map(os.path.abspath, source.overrides.data.values()))
        output_path = os.path.abspath(request.out or ".")
        identity = output_path, source.file.name, source.directory, data_paths
        with ResumeState(identity, request.force, request.resume) as resume_state:
            registry.run_token = resume_state.token
            yield registry, resume_state, load_benchmark(source, registry)


def _validate_not_all_skipped(cells: list[CellRow]) -> None:
    if all(cell.status == "skipped" for cell in cells):
        reasons = dict.fromkeys(cell.message for cell in cells)
        raise InputError("\n".join(["every cell was skipped.", *reasons]))


def _list_uncacheable_plugins(benchmark: Benchmark) -> list[str]:
    plugins = (entry.plugin for entry in benchmark.scoring_plugins)
    names = (plugin.name for plugin in plugins if plugin.kind != "dataset" and not plugin.cacheable)
    return list(dict.fromkeys(names))
