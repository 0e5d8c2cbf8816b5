"""Executing jobs: outputs are read from the cache where possible, else computed by workers."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from itertools import groupby

from bearingbench.api.context import enter_stage
from bearingbench.cache import entries
from bearingbench.cache.keys import compute_key
from bearingbench.cache.serialization import SerializedArgument
from bearingbench.config.benchmark import PreprocessorChain
from bearingbench.config.configured import PluginCode
from bearingbench.data.windows.dependencies import format_preprocessor_names, get_preprocessor_keys
from bearingbench.data.windows.views import AnyShard, load_cached_view
from bearingbench.runner.cell import CellOutput, run_cell
from bearingbench.runner.jobs import Job, SharedView
from bearingbench.workers.session import Session
from bearingbench.workers.tasks import Reply, Task

CACHED_STAGE = "cached"  # the `stage` of a reply that was read from the cache
_LONG_JOB_SECONDS = 0.5
_SLOW_SECONDS_PER_WINDOW = 1e-2  # assumed for a detector tagged `slow` until it has been timed
_TIMINGS_KEY = compute_key("seconds per window, by detector")


def execute_jobs(
    jobs: Sequence[Job], perturbation_code: tuple[PluginCode, ...], device: str, session: Session
) -> list[tuple[str, Reply]]:
    """Return the cache key and the reply of each job. Jobs with equal keys are computed once.

    Args:
        jobs: The jobs, in the order of the result.
        perturbation_code: The code of all perturbations, which each task may need.
        device: The torch device.
        session: The workers.
    """
    content_keyed_views = _collect_views(jobs, content_keyed_only=True)
    content_keys = _compute_views(
        content_keyed_views, perturbation_code, session, hash_content=True
    )
    keys = [job.compute_key(device, content_keys) for job in jobs]

    replies = {}
    pending_jobs = {}
    for key, job in dict(zip(keys, jobs, strict=True)).items():
        cached_reply = _read_cached_reply(key)
        if cached_reply:
            replies[key] = cached_reply
        else:
            pending_jobs[key] = job
    missing_views = {
        key: view
        for key, view in _collect_views(pending_jobs.values()).items()
        if not entries.has_entry("views", key)
    }
    _compute_views(missing_views, perturbation_code, session)

    queue = _sort_longest_first(pending_jobs)
    tasks = [_build_task(pending_jobs[key], perturbation_code, device) for key in queue]
    timings: dict[str, float] = {}
    for index, reply in session.run_tasks("cells", tasks, preload="bearingbench.store.parquet"):
        key = queue[index]
        replies[key] = reply
        if reply.status in ("ok", "skipped"):
            _write_cached_reply(key, reply)
            job = pending_jobs[key]
            timings[job.cell.pipeline_spec.detector.plugin.name] = reply.seconds / job.window_count
    if timings:
        entries.write_entry("indexes", _TIMINGS_KEY, _read_timings() | timings)
    return [(key, replies[key]) for key in keys]


def _build_task(job: Job, perturbation_code: tuple[PluginCode, ...], device: str) -> Task:
    spec, seed, pretraining_windows, _ = job.cell
    arguments = spec.serialized, job.fold, job.perturbed, pretraining_windows, seed, device
    return Task(run_cell, arguments, (*spec.code, *perturbation_code))


def _read_timings() -> dict[str, float]:
    """Return the latest measured seconds per window, by detector plugin."""
    entry = entries.read_entry("indexes", _TIMINGS_KEY)
    return entry.metadata if entry else {}


def _sort_longest_first(jobs: Mapping[str, Job]) -> list[str]:
    """Return the keys of `jobs` by descending expected duration, rounded to a power of two.

    The rounding keeps a plugin's jobs of similar duration adjacent, so that they share a fork.
    """
    timings = _read_timings() if jobs else {}

    def get_sort_key(key: str) -> tuple[int, list[object]]:
        spec = jobs[key].cell.pipeline_spec
        default_timing = _SLOW_SECONDS_PER_WINDOW if spec.detector.tags.slow else 0
        seconds = timings.get(spec.detector.plugin.name, default_timing) * jobs[key].window_count
        magnitude = int(seconds / _LONG_JOB_SECONDS).bit_length()
        return -magnitude, [(code.libraries, code.modules) for code in spec.code]

    return sorted(jobs, key=get_sort_key)


def _collect_views(jobs: Iterable[Job], content_keyed_only: bool = False) -> dict[str, SharedView]:
    """Return, by key, the views that `jobs` share and the perturbed signals that those read."""
    jobs_by_input = {}  # jobs that differ only in their detector have the same views
    for job in jobs:
        spec, seed, pretraining_windows, _ = job.cell
        jobs_by_input[job.fold.key, spec.names[0], seed, id(pretraining_windows)] = job

    preprocessed_views: dict[str, SharedView] = {}
    signal_views = {}
    for job in jobs_by_input.values():
        job_views = list(job.iterate_views(content_keyed_only))
        preprocessed_views |= {view.key: view for view in job_views}
        preprocessors = job.cell.pipeline_spec.preprocessors
        has_record_filter = bool(preprocessors) and preprocessors[0].tags.on_records
        if not has_record_filter and (job_views or not content_keyed_only):
            for shard in job.perturbed.shards:
                view = SharedView(shard, preprocessors=(), seed=0)
                signal_views[view.key] = view
    return preprocessed_views | signal_views


def _compute_views(
    views: Mapping[str, SharedView],
    perturbation_code: tuple[PluginCode, ...],
    session: Session,
    hash_content: bool = False,
) -> dict[str, str]:
    """Store `views` in the cache. With `hash_content`, the result has each one's content key.

    Shorter lineages are computed first, because longer ones read them. A failure is not reported
    here, since it recurs in the cells that need the view.
    """

    def get_length(key: str) -> int:
        return len(views[key].preprocessors)

    names = {key: format_preprocessor_names(view.preprocessors) for key, view in views.items()}
    serialized_chains = {
        get_preprocessor_keys(view.preprocessors): SerializedArgument(view.preprocessors)
        for view in views.values()
    }
    sorted_keys = sorted(views, key=lambda key: (get_length(key), names[key]))
    content_keys = {}
    for length, key_group in groupby(sorted_keys, get_length):
        keys = list(key_group)
        tasks = []
        for shard, preprocessors, seed in map(views.__getitem__, keys):
            serialized = serialized_chains[get_preprocessor_keys(preprocessors)]
            code = (*(preprocessor.code for preprocessor in preprocessors), *perturbation_code)
            tasks.append(Task(_store_view, (shard, serialized, seed, hash_content), code))
        for index, reply in session.run_tasks("preprocessing" if length else "perturbing", tasks):
            key = keys[index]
            session.log_reply(names[key] if length else "perturbing", reply)
            content_keys[key] = reply.value or key
    return content_keys


def _store_view(
    shard: AnyShard, preprocessors: PreprocessorChain, seed: int, hash_content: bool
) -> str:
    """Compute a view in a worker, and return its content key if `hash_content` is set."""
    enter_stage("preprocess")
    entry = load_cached_view(shard, preprocessors, seed)
    return compute_key(entry.array, entry.metadata | {"seconds": None}) if hash_content else ""


def _write_cached_reply(key: str, reply: Reply) -> None:
    if reply.status == "skipped":
        entries.write_entry("scores", key, {"skipped": reply.message})
        return
    output: CellOutput = reply.value
    metadata = {field.name: getattr(output, field.name) for field in fields(output)}
    values = metadata.pop("values")
    metadata["cost"] = [reply.seconds, reply.added_bytes]
    entries.write_entry("scores", key, metadata, [values])


def _read_cached_reply(key: str) -> Reply | None:
    entry = entries.read_entry("scores", key)
    if not entry:
        return None
    metadata = entry.metadata
    if "skipped" in metadata:
        return Reply("skipped", message=metadata["skipped"], stage=CACHED_STAGE)
    seconds, added_bytes = metadata.pop("cost")
    values = entry.array.reshape(len(metadata["indicators"]), -1).copy()
    output = CellOutput(values=values, **metadata)
    return Reply("ok", output, stage=CACHED_STAGE, seconds=seconds, added_bytes=added_bytes)
