"""Each detector's scores and alarms over time in each unit, as the evaluation computed them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bearingbench.api.errors import InputError
from bearingbench.config.file import PluginEntry
from bearingbench.config.resolver import Resolver
from bearingbench.evaluation.ground_truth import GroundTruth
from bearingbench.evaluation.ranking import RankingEntry
from bearingbench.evaluation.results import build_ground_truths
from bearingbench.evaluation.thresholding import Decision, apply_threshold
from bearingbench.protocol import FAULTY, UNCLEAR
from bearingbench.protocol.rules import RuleOutput, apply_rules
from bearingbench.protocol.snapshots import WindowGroups
from bearingbench.registry.registry import Registry
from bearingbench.store.scores import CellScores
from bearingbench.store.stored_run import StoredRun

type DatasetSplit = tuple[str, str]
type _Limits = Mapping[str, Sequence[float | None]]  # by rule or indicator, then by percentile

_SECONDS_PER_HOUR = 3600


@dataclass
class ScoreTimeline:
    """One row of a leaderboard in one unit, under its first seed.

    Attributes:
        output: The scores under the row's rule.
        indicators: The name of each row of `output.indicators`.
        is_running: Whether the threshold applies to a running statistic of the scores.
        decisions: By percentile. It lacks those whose threshold failed or is not installed.
    """

    output: RuleOutput
    indicators: list[str]
    is_running: bool
    decisions: dict[float, Decision] = field(default_factory=dict)

    def reduce_windows(self, groups: WindowGroups) -> ScoreTimeline:
        """Return a copy with one score and one alarm for each of `groups`."""
        output = self.output._replace(
            score=groups.reduce_scores(self.output.score),
            indicators=groups.reduce_scores(self.output.indicators),
        )
        decisions = {
            percentile: Decision(
                groups.reduce_scores(statistic), limits, groups.reduce_alarms(alarm)
            )
            for percentile, (statistic, limits, alarm) in self.decisions.items()
        }
        return replace(self, output=output, decisions=decisions)


class TimeAxis(NamedTuple):
    """An axis title, and the coordinate of each window, shape (windows,)."""

    title: str
    values: np.ndarray


@dataclass
class UnitTimelines:
    """The timelines of one unit under one split. Under snapshot decisions, a row is a snapshot."""

    dataset: str
    unit: str
    split: str
    ground_truth: GroundTruth
    timelines: dict[RankingEntry, ScoreTimeline] = field(default_factory=dict)

    @cached_property
    def time_axis(self) -> TimeAxis:
        dataset, time = self.ground_truth.dataset, self.ground_truth.windows.time
        is_tested_unit = self.ground_truth.is_tested_unit
        if not dataset.run_to_failure:
            has_snapshots = self.ground_truth.windows.snapshot is not None
            return TimeAxis("snapshot" if has_snapshots else "window", np.cumsum(is_tested_unit))
        if dataset.time_in_seconds:
            return TimeAxis("hours", (time - time[is_tested_unit].min()) / _SECONDS_PER_HOUR)
        return TimeAxis("time", time)

    @cached_property
    def onsets(self) -> dict[str, float]:
        """Where the unclear and the faulty stage begin on `time_axis`, for a run to failure."""
        ground_truth = self.ground_truth
        if not ground_truth.dataset.run_to_failure:
            return {}
        onsets = {}
        for stage, label in (("unclear", UNCLEAR), ("faulty", FAULTY)):
            is_in_stage = ground_truth.is_tested_unit & (ground_truth.windows.label == label)
            if is_in_stage.any():
                onsets[stage] = float(self.time_axis.values[is_in_stage].min())
        return onsets


class _StoredThreshold:
    """A threshold that returns the stored `limits` in turn, so that none is estimated again."""

    def __init__(self, limits: Sequence[float], running_threshold: Any) -> None:
        self._limits = iter(limits)
        if running_threshold:
            self.statistic = running_threshold.statistic

    def limit(self, scores: np.ndarray, percentile: float) -> float:
        """Return the next stored limit. `scores` and `percentile` are ignored."""
        return next(self._limits)


def iterate_unit_timelines(
    stored: StoredRun,
    registry: Registry,
    entries: Mapping[DatasetSplit, Iterable[RankingEntry]],
    **filters: str,
) -> Iterator[UnitTimelines]:
    """Yield the timelines of each unit that has scores.

    Args:
        stored: The run.
        registry: The source of the threshold plugins.
        entries: By dataset and split, the rows to read.
        filters: Required values of `dataset`, `unit` or `split`.
    """
    info = stored.info
    thresholds = _load_thresholds(stored, registry)
    limits_by_cell = {}
    for row in info.thresholds:
        cell_key = row.dataset, row.unit, row.split, row.preprocessor, row.detector, row.seed
        limits_by_cell[*cell_key, row.threshold] = row.thresholds
    for unit_scores in stored.read_unit_scores(perturbed=False, **filters):
        ground_truths = build_ground_truths(info, unit_scores)
        unit = UnitTimelines(
            *unit_scores.names, ground_truths[unit_scores.first_windows].by_decision
        )
        first_cells = {cell[:2]: cell for cell in reversed(unit_scores.cells)}
        for entry in entries.get((unit.dataset, unit.split), ()):
            cell = first_cells.get((entry.preprocessor, entry.detector))
            if cell is None:
                continue
            scores = unit_scores.cells[cell]
            timeline = _build_timeline(
                scores,
                entry,
                ground_truths[scores.windows],
                thresholds,
                limits=limits_by_cell.get((*unit_scores.names, *cell, entry.threshold), {}),
                percentiles=info.settings.percentiles,
            )
            if timeline:
                unit.timelines[entry] = timeline.reduce_windows(scores.windows.decision_groups)
        yield unit


def _build_timeline(
    scores: CellScores,
    entry: RankingEntry,
    ground_truth: GroundTruth,
    thresholds: Mapping[str, Any],
    limits: _Limits,
    percentiles: Sequence[float],
) -> ScoreTimeline | None:
    """Return the timeline of `entry`, or None if its rule does not apply to `scores`."""
    calibration_rows = ground_truth.calibration_rows
    outputs = apply_rules(scores.indicators, scores.values, calibration_rows, scores.boundary)
    if entry.rule not in outputs:
        return None
    names = scores.indicators if entry.rule == "or" else [entry.rule]
    running_threshold = thresholds.get(entry.threshold)
    timeline = ScoreTimeline(outputs[entry.rule], names, is_running=bool(running_threshold))
    history_rows = ground_truth.history_rows if running_threshold else []
    sequences = [(rows[:0], rows) for rows in history_rows]
    for index, percentile in enumerate(percentiles):
        values = _get_limits(limits, names, index)
        has_limits = entry.threshold in thresholds and len(values) == len(names)
        if has_limits or entry.rule == "own":
            with suppress(Exception):  # a failing threshold plugin must not fail the report
                threshold = _StoredThreshold(values, running_threshold)
                timeline.decisions[percentile] = apply_threshold(
                    timeline.output, threshold, percentile, calibration_rows, sequences
                )
    return timeline


def _get_limits(limits: _Limits, names: Sequence[str], percentile_index: int) -> list[float]:
    """Return the limit of each of `names` that has one at `percentile_index`."""
    values = []
    for name in names:
        by_percentile = limits.get(name, ())
        value = by_percentile[percentile_index] if percentile_index < len(by_percentile) else None
        if value is not None:
            values.append(value)
    return values


def _load_thresholds(stored: StoredRun, registry: Registry) -> dict[str, Any]:
    """Return each threshold whose plugin is installed: an instance if it is running, else None."""
    info = stored.info
    resolver = Resolver(registry, stored.project_directory, stored.project_directory)
    thresholds: dict[str, Any] = {}
    for name, value in zip(info.threshold_names, info.settings.thresholds, strict=False):
        with suppress(InputError):
            plugin = registry.find_plugin("threshold", PluginEntry.from_value(value).use)
            instance = None
            if plugin.tags.running:
                (configured,) = resolver.expand_grid("threshold", resolver.parse_entry(value))
                instance = configured.create_instance()
            thresholds[name] = instance
    return thresholds


def should_use_log_scale(values: np.ndarray) -> bool:
    """Return whether the finite `values` are positive and span more than a decade."""
    return bool(values.size and 0 < 10 * values.min() < values.max())
