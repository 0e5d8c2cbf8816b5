"""Converting the jobs' replies to what is stored: cell rows, scores, exhibits and the log."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from math import nan
from typing import Any

import numpy as np

from bearingbench.planning.plan import Cell, CellInputs, Plan, Unit
from bearingbench.runner.cell import CellOutput
from bearingbench.runner.execution import CACHED_STAGE
from bearingbench.store.exhibits import TRAINING_LOG_KEY
from bearingbench.store.rows import CellRow, get_cell_names
from bearingbench.store.scores import CellScores, PerturbedScores, UnitScores
from bearingbench.workers.tasks import Reply


@dataclass
class RunOutput:
    """The outputs of all cells, in the order of the plan."""

    cells: list[CellRow] = field(default_factory=list)
    units: list[UnitScores] = field(default_factory=list)
    exhibits: list[dict[str, Any]] = field(default_factory=list)
    log: list[str] = field(default_factory=list)
    library_defaults: dict[str, dict[str, Any]] = field(default_factory=dict)  # by plugin name


def collect_outputs(plan: Plan, replies: Iterable[tuple[str, Reply]]) -> RunOutput:
    """Return the outputs of `plan`. `replies` has the key and reply of each job, in plan order."""
    run_output = RunOutput()
    seen_keys = set()
    reply_iterator = iter(replies)
    for unit in plan.units:
        unit_scores = UnitScores(unit.names, cells={})
        run_output.units.append(unit_scores)
        for cell in unit.cells:
            key, reply = next(reply_iterator)
            refit_replies = [next(reply_iterator)[1] for _ in cell.inputs.perturbations.refits]
            source = _get_source(reply, is_duplicate=key in seen_keys)
            seen_keys.add(key)
            row = _build_cell_row(unit, cell, reply, refit_replies, source)
            run_output.cells.append(row)
            if source == "computed":
                heading = " / ".join(map(str, get_cell_names(row)))
                run_output.log += [job.format_log(heading) for job in (reply, *refit_replies)]
            if reply.status != "ok":
                continue

            output: CellOutput = reply.value
            scores = _split_scores(cell.inputs, output, refit_replies)
            unit_scores.cells[row.preprocessor, row.detector, row.seed] = scores
            plugin_name = cell.pipeline_spec.detector.plugin.name
            if output.library_defaults:
                run_output.library_defaults[plugin_name] = output.library_defaults
            names = dict(zip(CellRow.__struct_fields__, get_cell_names(row), strict=False))
            if output.exhibit and cell.seed == plan.benchmark.settings.seeds[0]:
                run_output.exhibits.append(names | {"plugin": plugin_name} | output.exhibit)
            if output.training_log:
                run_output.exhibits.append(names | {TRAINING_LOG_KEY: output.training_log})
    return run_output


def _get_source(reply: Reply, is_duplicate: bool) -> str:
    if reply.stage == CACHED_STAGE:
        return "cache"
    return "shared" if is_duplicate else "computed"


def _build_cell_row(
    unit: Unit, cell: Cell, reply: Reply, refit_replies: list[Reply], source: str
) -> CellRow:
    row = CellRow(
        *unit.names,
        *cell.pipeline_spec.names,
        seed=cell.seed,
        status=reply.status,
        stage="",
        source=source,
        total_seconds=round(reply.seconds, 6),
        peak_memory_mb=round(reply.added_bytes / 2**20, 1),
    )
    if reply.status != "ok":
        row.stage = reply.stage
        row.message = reply.message
        row.fit_seconds = round(reply.stage_seconds.get("fit", nan), 6)
        return row
    output: CellOutput = reply.value
    notes = [output.note, *_iterate_refit_errors(cell.inputs, refit_replies)]
    row.message = "; ".join(filter(None, notes))
    row.fit_seconds = round(output.fit_seconds, 6)
    row.score_seconds_per_window = float(f"{output.score_seconds / output.values.shape[1]:.4g}")
    has_training_faults = unit.fold.faults.window_count > 0
    row.used_faults = cell.pipeline_spec.detector.tags.uses_faults and has_training_faults
    return row


def _split_scores(inputs: CellInputs, output: CellOutput, refit_replies: list[Reply]) -> CellScores:
    """Split `output.values` into the unperturbed scores and those of each perturbation level."""
    levels = inputs.perturbations.levels
    ends = np.cumsum([len(inputs.fold.window_indices), *(len(level.rows) for level in levels)])
    unperturbed_values, *level_values = np.hsplit(output.values, ends[:-1])
    perturbed = [
        PerturbedScores(*level, values, output.boundary)
        for level, values in zip(levels, level_values, strict=True)
        if not np.isnan(values[0, 0])
    ]
    for (level, _), reply in zip(inputs.perturbations.refits, refit_replies, strict=True):
        if reply.status == "ok":
            perturbed.append(PerturbedScores(*level, reply.value.values, reply.value.boundary))
    return CellScores(
        inputs.windows, output.indicators, unperturbed_values, output.boundary, perturbed
    )


def _iterate_refit_errors(inputs: CellInputs, refit_replies: list[Reply]) -> Iterator[str]:
    for (level, _), reply in zip(inputs.perturbations.refits, refit_replies, strict=True):
        if reply.status != "ok":
            yield f"no result under {level.perturbation} at {level.level:g} ({reply.message})"
