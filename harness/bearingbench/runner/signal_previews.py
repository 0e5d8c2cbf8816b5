"""One window of each dataset before and after each chain's record filters, for the report."""

from typing import Any

import numpy as np

from bearingbench.api.context import enter_stage
from bearingbench.cache import entries
from bearingbench.cache.keys import compute_key
from bearingbench.cache.serialization import SerializedArgument
from bearingbench.config.benchmark import PreprocessorChain
from bearingbench.data.windows.dependencies import format_preprocessor_names
from bearingbench.data.windows.shards import Shard
from bearingbench.data.windows.views import assemble_views
from bearingbench.planning.plan import Plan
from bearingbench.runner.jobs import SharedView
from bearingbench.workers.session import Session
from bearingbench.workers.tasks import Task

_MAX_PREVIEW_SAMPLES = 16_384


def build_signal_previews(plan: Plan, session: Session) -> list[dict[str, Any]]:
    """Return an exhibit per dataset and record filters of `plan`, computed in `session`."""
    views = _select_views(plan)
    keys = {names: compute_key("exhibit", view.key) for names, view in views.items()}
    uncached_names = [names for names in views if not entries.read_entry("indexes", keys[names])]
    tasks = []
    for shard, filters, seed in map(views.__getitem__, uncached_names):
        code = tuple(record_filter.code for record_filter in filters)
        tasks.append(Task(_compute_preview, (shard, SerializedArgument(filters), seed), code))
    for index, reply in session.run_tasks("examples", tasks):
        entries.write_entry("indexes", keys[uncached_names[index]], reply.value or {})

    previews = []
    for (dataset, preprocessor), key in keys.items():
        entry = entries.read_entry("indexes", key)
        if entry and entry.metadata:
            previews.append({"dataset": dataset, "preprocessor": preprocessor, **entry.metadata})
    return previews


def _select_views(plan: Plan) -> dict[tuple[str, str], SharedView]:
    """Return one filtered shard for each dataset and distinct sequence of record filters."""
    views: dict[tuple[str, str], SharedView] = {}
    seed = plan.benchmark.settings.seeds[0]
    for unit in plan.units:
        for spec, fold in {cell.pipeline_spec: cell.inputs.fold for cell in unit.cells}.items():
            filters = tuple(plugin for plugin in spec.preprocessors if plugin.tags.on_records)
            if filters:
                names = unit.names[0], format_preprocessor_names(filters)
                views.setdefault(names, SharedView(fold.shards[-1], filters, seed))
    return views


def _compute_preview(shard: Shard, filters: PreprocessorChain, seed: int) -> dict[str, Any]:
    """Return the first channel of the last window of `shard`, before and after `filters`."""
    enter_stage("preprocess")
    preview: dict[str, Any] = {"record": shard.record_names[-1]}
    last_window = np.array([shard.window_count - 1])
    for name, preprocessors in (("before", ()), ("after", filters)):
        views = assemble_views([shard], preprocessors, seed)
        samples = views.select_windows(last_window, ["signal"]).signal[0, 0, :_MAX_PREVIEW_SAMPLES]
        preview[name] = [float(f"{value:.5g}") for value in samples]
        preview[f"rate_{name}"] = views.sample_rate
    return preview
