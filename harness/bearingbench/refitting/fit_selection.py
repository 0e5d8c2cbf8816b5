"""Selecting one fit of a stored run: its dataset, unit, pipeline, rule and threshold."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from bearingbench.api.errors import InputError, suggestion
from bearingbench.evaluation.ranking import RankingRow, RankingTable, build_ranking_tables
from bearingbench.evaluation.selection_evidence import (
    format_sample_size_caution,
    format_selection_explanation,
    misses_all_injected_faults,
)
from bearingbench.store.info import CellLimits, GridPoint
from bearingbench.store.stored_run import StoredRun

_LIMIT_KEYS = ("dataset", "unit", "split", "preprocessor", "detector", "seed", "threshold")


@dataclass(frozen=True)
class FitRequest:
    """The user's options. None leaves the selection to the ranking."""

    detector: str | None = None
    preprocessor: str | None = None
    dataset: str | None = None
    unit: str | None = None
    split: str | None = None
    seed: int | None = None


@dataclass(frozen=True, kw_only=True)
class SelectedFit:
    """A cell of a run, with the rule and the threshold under which it ranks best."""

    dataset: str
    unit: str
    split: str
    preprocessor: str
    detector: str
    seed: int
    rule: str
    threshold: str
    caveats: list[str]
    explanation: str  # of a selection from healthy recordings, or ""

    def find_limits(self, run: StoredRun) -> CellLimits | None:
        """Return the limits that `run` stored for this fit, or None if its cell did not finish."""
        for limits in run.info.thresholds:
            if all(getattr(limits, key) == getattr(self, key) for key in _LIMIT_KEYS):
                return limits
        return None


def select_fit(run: StoredRun, request: FitRequest) -> SelectedFit:
    """Return the best fit of `run` that matches `request`.

    By default it is the fit under the first leak-free split and the first seed.
    """
    info = run.info
    if info.compared:
        raise InputError(
            f"{run.directory} is a comparison, from which no fit can be repeated. "
            f"Use one of its runs: {', '.join(info.compared)}."
        )
    table = _select_table(run, request.dataset, request.split)
    units = [
        unit.unit
        for unit in info.units
        if unit.dataset == table.dataset and unit.split == table.split
    ]
    unit = _resolve_option("unit", request.unit, units)
    best_row, caveats = _select_row(run, table, request)
    explanation = ""
    if table.metric == info.ranking.selection_metric and best_row.rank >= 1:
        explanation = format_selection_explanation(table, best_row, info)
        caveats += filter(None, [format_sample_size_caution(table, info)])
    fit = SelectedFit(
        dataset=table.dataset,
        unit=unit,
        split=table.split,
        preprocessor=best_row.entry.preprocessor,
        detector=best_row.entry.detector,
        seed=info.settings.seeds[0] if request.seed is None else request.seed,
        rule=best_row.entry.rule,
        threshold=best_row.entry.threshold or info.threshold_names[0],
        caveats=caveats,
        explanation=explanation,
    )
    if not fit.find_limits(run):
        raise InputError(
            f"{run.directory}: detector {fit.detector} did not finish on unit {unit} with "
            f"seed={fit.seed}. The run's seeds are {list(info.settings.seeds)}."
        )
    return fit


def _select_table(run: StoredRun, dataset: str | None, split: str | None) -> RankingTable:
    tables = build_ranking_tables(run)
    dataset = _resolve_option("dataset", dataset, [table.dataset for table in tables])
    candidates = [table for table in tables if table.dataset == dataset]
    candidates = [table for table in candidates if split in (None, table.split)]
    return max(candidates, key=lambda table: run.info.settings.is_leak_free(table.split))


def _select_row(
    run: StoredRun, table: RankingTable, request: FitRequest
) -> tuple[RankingRow, list[str]]:
    """Apply the selection rule. Return the best row that matches `request`, and its caveats."""
    info = run.info
    rows = [row for row in table.rows if row.entry.rule]
    caveats = []
    for option, grid_points in (("detector", info.detectors), ("preprocessor", info.chains)):
        name = getattr(request, option)
        if not name:
            continue
        labels = _match_labels(option, name, rows, grid_points)
        rows = [row for row in rows if getattr(row.entry, option) in labels]
        if len(labels) > 1:
            caveats.append(
                f"It is the best of {len(labels)} grid points of {name}, by {table.metric}."
            )
    if not request.detector and not any(row.rank >= 1 for row in rows):
        raise InputError(
            f"{run.directory}: no detector finished every cell; name one with --detector"
        )
    if not request.detector and misses_all_injected_faults(rows[0], info):
        winner = rows[0].entry.detector
        advice = format_sample_size_caution(table, info) or "Add other detectors to the run."
        raise InputError(
            f"{run.directory}: the winner, {winner}, finds no injected fault reliably. {advice} To "
            f"use it anyway, pass --detector {winner}."
        )
    detector_count = len({row.entry.detector for row in rows})
    if detector_count > 1 and table.metric == info.ranking.false_alarms:
        caveats.append(
            f"This run ranks by false alarms only, so {rows[0].entry.detector} has the fewest and "
            "may be insensitive to faults. Inject faults with `perturbations`, or choose with "
            "--detector."
        )
    return rows[0], caveats


def _match_labels(
    option: str, name: str, rows: Sequence[RankingRow], grid_points: Mapping[str, GridPoint]
) -> set[str]:
    """Return the label `name` of a detector or preprocessor, or those of the grid `name`."""
    labels = [getattr(row.entry, option) for row in rows]
    families = {label: grid_points[label].family for label in labels if label in grid_points}
    _resolve_option(option, name, [*labels, *families.values()])
    if name in labels:
        return {name}
    return {label for label, family in families.items() if family == name}


def _resolve_option(option: str, value: str | None, choices: Iterable[str]) -> str:
    """Return `value` if it is among `choices`, or the only choice if `value` is None."""
    choices = list(dict.fromkeys(choices))
    if not choices:
        raise InputError("no detector finished in this run")
    if value is None and len(choices) > 1:
        raise InputError(f"the run has several: name one with --{option}: {', '.join(choices)}")
    if value is not None and value not in choices:
        raise InputError(f"--{option} {value}: not in this run. {suggestion(value, choices)}")
    return value or choices[0]
