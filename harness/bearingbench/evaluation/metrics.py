"""Computing the metrics of one cell, under every rule, threshold and percentile."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import isnan, nan
from typing import NamedTuple

import numpy as np

from bearingbench.api.outcome import Curve, Evidence, Life, Outcome
from bearingbench.config.benchmark import ConfiguredMetric, ConfiguredThreshold
from bearingbench.evaluation.candidates import format_candidate
from bearingbench.evaluation.curves import PerturbationLayout, compute_refit_point
from bearingbench.evaluation.ground_truth import GroundTruth, make_read_only
from bearingbench.evaluation.thresholding import Decision, apply_threshold, is_thresholded
from bearingbench.protocol.rules import RuleOutput, apply_rules, select_ranked_rules, smooth_trend
from bearingbench.store.info import RunInfo
from bearingbench.store.scores import CellScores

_MIN_TREND_WINDOWS = 4
_THRESHOLD_FREE_NEEDS = ("scores", "trend", "life", "lives")
# By `needs`: the attribute of `Outcome` that is None where the metric is undefined.
_REQUIRED_ATTRIBUTES = {"trend": "trend", "events": "timeline", "life": "life", "lives": "lives"}
_PERTURBATION_ROLE_BY_NEEDS = {"faults": "fault", "nuisances": "nuisance"}
PERTURBATION_NEEDS = (*_PERTURBATION_ROLE_BY_NEEDS, "evidence")

# A fault state or perturbation ("" for the overall value), its value, and an error message or "".
type _StateValue = tuple[str, float, str]
# By percentile: the decision, or the error message of a threshold that failed.
type _Decisions = dict[float, Decision | str]


class MetricValue(NamedTuple):
    rule: str
    threshold: str
    percentile: float
    metric: str
    state: str
    value: float
    error: str = ""


class PerturbationCurve(NamedTuple):
    rule: str
    threshold: str
    percentile: float
    perturbation: str
    curve: Curve


@dataclass
class CellEvaluation:
    """Everything that is computed from one cell's scores. `CellRow` describes the last three."""

    values: list[MetricValue] = field(default_factory=list)
    curves: list[PerturbationCurve] = field(default_factory=list)
    # By threshold and rule, the limit at each percentile.
    limits: dict[str, dict[str, list[float | None]]] = field(default_factory=dict)
    lives: dict[str, Life] = field(default_factory=dict)  # by rule, if a metric needs lives
    unclear_as_faulty: float = nan
    saturated: bool = False
    own_threshold: bool = False


class _RuleContext(NamedTuple):
    """What all thresholds share under one rule of one cell."""

    pipeline: str
    rule: str
    scores: CellScores
    layout: PerturbationLayout
    outcome: Outcome  # without alarms
    threshold_free_values: dict[str, list[_StateValue]]  # by metric


class UnitEvaluator:
    """Evaluates those cells of one unit that have the same windows.

    Thresholds apply to windows. Under snapshot decisions, metrics then receive snapshots.

    Args:
        ground_truth: The unit's ground truth.
        info: The run's description, which has the percentiles, rules and perturbations.
        metrics: The metrics to compute.
        thresholds: The thresholds to apply. Running ones are skipped without time order.
    """

    def __init__(
        self,
        ground_truth: GroundTruth,
        info: RunInfo,
        metrics: Sequence[ConfiguredMetric],
        thresholds: Sequence[ConfiguredThreshold],
    ) -> None:
        self._ground_truth = ground_truth
        self._decision_truth = ground_truth.by_decision
        self._groups = ground_truth.windows.decision_groups
        self._info = info
        self._metrics = metrics
        self._roles = {name: entry.role for name, entry in info.perturbations.items()}
        self._thresholds = {
            threshold.label: threshold.create_instance()
            for threshold in thresholds
            if ground_truth.is_time_ordered or not threshold.tags.running
        }
        self._needs = {metric.tags.needs[0] for metric in metrics}
        self._has_unclear = any(unit.unclear for unit in info.units)
        self._layouts: dict[tuple[tuple[str, float], ...], PerturbationLayout] = {}

    def evaluate_cell(self, scores: CellScores, pipeline: str) -> CellEvaluation:
        """Return the metrics, curves and limits of the cell that has `scores`.

        `pipeline` is from `format_pipeline`, if a metric needs evidence.
        """
        layout, values = self._concatenate_scores(scores)
        calibration_rows = self._ground_truth.calibration_rows
        rule_outputs = apply_rules(scores.indicators, values, calibration_rows, scores.boundary)
        ranked_rules = select_ranked_rules(list(rule_outputs), self._info.settings.rules)

        evaluation = CellEvaluation()
        evaluation.own_threshold = any(
            is_thresholded(indicator, calibration_rows, self._info.ranking.percentile)
            for rule in ranked_rules
            if rule != "own"
            for indicator in rule_outputs[rule].indicators
        )
        for rule, rule_output in rule_outputs.items():
            outcome = self._build_score_outcome(self._decision_truth, rule_output)
            if "lives" in self._needs and outcome.life:
                evaluation.lives[rule] = outcome.life
            threshold_free_values = {
                metric.label: list(self._iterate_state_values(metric, outcome, curves={}))
                for metric in self._metrics
                if metric.tags.needs[0] in _THRESHOLD_FREE_NEEDS
            }
            context = _RuleContext(pipeline, rule, scores, layout, outcome, threshold_free_values)
            for index, threshold_name in enumerate([""] if rule == "own" else self._thresholds):
                decisions = self._apply_at_percentiles(rule_output, threshold_name, layout)
                self._add_threshold_results(evaluation, context, threshold_name, decisions)
                if rule == ranked_rules[0] and index == 0:
                    self._add_diagnostics(evaluation, rule_output, decisions)
        return evaluation

    def _concatenate_scores(self, scores: CellScores) -> tuple[PerturbationLayout, np.ndarray]:
        """Return the layout and the values of all scores of the cell's unperturbed fit."""
        levels = [
            level for level in scores.perturbed if self._roles[level.perturbation] != "training"
        ]
        key = tuple((level.perturbation, level.level) for level in levels)
        if key not in self._layouts:
            self._layouts[key] = PerturbationLayout(
                self._ground_truth, levels, self._info.perturbations
            )
        return self._layouts[key], np.hstack([scores.values, *(level.values for level in levels)])

    def _apply_at_percentiles(
        self, rule_output: RuleOutput, threshold_name: str, layout: PerturbationLayout
    ) -> _Decisions:
        """Apply a threshold at each percentile. The rule `own` has the name "" and NaN only."""
        threshold = self._thresholds.get(threshold_name)
        sequences = layout.sequences if hasattr(threshold, "statistic") else ()
        percentiles = self._info.settings.percentiles if threshold_name else (nan,)
        calibration_rows = self._ground_truth.calibration_rows
        decisions: _Decisions = {}
        for percentile in percentiles:
            try:
                decisions[percentile] = apply_threshold(
                    rule_output, threshold, percentile, calibration_rows, sequences
                )
            except Exception as error:  # a failing plugin must not abort the run
                cause = f"{type(error).__name__}: {error}"
                decisions[percentile] = f"the threshold {threshold_name}: {cause}"
        return decisions

    def _add_threshold_results(
        self,
        evaluation: CellEvaluation,
        context: _RuleContext,
        threshold_name: str,
        decisions: _Decisions,
    ) -> None:
        """Add the metric values, curves and limits of one threshold to `evaluation`."""
        rule = context.rule
        outcomes = {}
        curves = {}
        limits: dict[float, float | None] = dict.fromkeys(decisions)
        for percentile, decision in decisions.items():
            if isinstance(decision, Decision):
                outcomes[percentile] = self._add_alarms(
                    self._decision_truth, context.outcome, decision
                )
                curves[percentile] = context.layout.compute_curves(decision.alarm)
                limits[percentile] = float(decision.limits[0])
                if "evidence" in self._needs:
                    candidate = format_candidate(
                        self._info, context.pipeline, rule, threshold_name, percentile
                    )
                    evidence = self._build_evidence(candidate, curves[percentile])
                    outcomes[percentile].evidence = evidence

        for metric in self._metrics:
            is_threshold_free = metric.label in context.threshold_free_values
            for percentile in (nan,) if is_threshold_free else decisions:
                if is_threshold_free:
                    state_values = context.threshold_free_values[metric.label]
                elif percentile in outcomes:
                    state_values = list(
                        self._iterate_state_values(metric, outcomes[percentile], curves[percentile])
                    )
                else:
                    state_values = [("", nan, str(decisions[percentile]))]
                evaluation.values += [
                    MetricValue(rule, threshold_name, percentile, metric.label, *state_value)
                    for state_value in state_values
                ]

        for percentile in filter(self._is_ranking_percentile, curves):
            refit_points = self._iterate_refit_points(context, threshold_name, percentile)
            evaluation.curves += [
                PerturbationCurve(rule, threshold_name, percentile, perturbation, curve)
                for perturbation, curve in (*curves[percentile].items(), *refit_points)
            ]

        if rule != "or":  # its limits are those of the individual indicators
            # The limit of the rule `own` is stored with the first threshold.
            stored_name = threshold_name or self._info.threshold_names[0]
            evaluation.limits.setdefault(stored_name, {})[rule] = list(limits.values())

    def _build_evidence(self, candidate: str, curves: Mapping[str, Curve]) -> Evidence:
        evidence = Evidence(candidate, faults=[], nuisances=[])
        for name, curve in curves.items():
            perturbation = self._info.perturbations[name]
            if perturbation.role == "nuisance":
                evidence.nuisances.append(curve)
            elif not perturbation.needs_faults:
                evidence.faults.append(curve)
        return evidence

    def _iterate_refit_points(
        self, context: _RuleContext, threshold_name: str, percentile: float
    ) -> Iterator[tuple[str, Curve]]:
        """Yield the label and the one-point curve of each level of each training perturbation."""
        threshold = self._thresholds.get(threshold_name)
        indicators = context.scores.indicators
        for refit in context.scores.perturbed:
            if self._roles[refit.perturbation] != "training":
                continue
            try:
                point = compute_refit_point(
                    self._ground_truth, indicators, refit, context.rule, threshold, percentile
                )
            except Exception:  # a failing plugin must not abort the run
                point = Curve(np.array([refit.level]), np.array([nan]), np.array([nan]))
            yield refit.perturbation, point

    def _add_diagnostics(
        self, evaluation: CellEvaluation, rule_output: RuleOutput, decisions: _Decisions
    ) -> None:
        """Set `saturated` and `unclear_as_faulty` from the decision at the ranking percentile."""
        decision = decisions[next(filter(self._is_ranking_percentile, decisions))]
        if isinstance(decision, str):
            return
        statistic = decision.statistic[:, self._ground_truth.evaluated_rows]
        peaks_at_limit = statistic.max(axis=1) == decision.limits
        varies = statistic.min(axis=1) < decision.limits
        has_faults = self._ground_truth.is_faulty.any()
        evaluation.saturated = bool((peaks_at_limit & varies).all() and has_faults)

        if not self._has_unclear:
            return
        for metric in self._metrics:
            uses_perturbations = metric.tags.needs[0] in PERTURBATION_NEEDS
            if metric.label == self._info.ranking.metric and not uses_perturbations:
                ground_truth = self._decision_truth.with_unclear_as_faulty
                outcome = self._build_score_outcome(ground_truth, rule_output)
                outcome = self._add_alarms(ground_truth, outcome, decision)
                evaluation.unclear_as_faulty, _ = call_metric(metric, outcome)

    def _is_ranking_percentile(self, percentile: float) -> bool:
        return percentile == self._info.ranking.percentile or isnan(percentile)

    def _build_score_outcome(self, ground_truth: GroundTruth, rule_output: RuleOutput) -> Outcome:
        """Return the outcome for metrics that need no threshold."""
        score = self._groups.reduce_scores(rule_output.score[: self._groups.window_count])
        outcome = Outcome(
            ground_truth.is_faulty, make_read_only(score[ground_truth.evaluated_rows])
        )
        if "trend" in self._needs and len(ground_truth.trend_rows) >= _MIN_TREND_WINDOWS:
            outcome.trend = make_read_only(smooth_trend(score[ground_truth.trend_rows]))
        if self._needs & {"life", "lives"} and ground_truth.dataset.run_to_failure:
            outcome.life = ground_truth.build_life(score)
        return outcome

    def _add_alarms(
        self, ground_truth: GroundTruth, score_outcome: Outcome, decision: Decision
    ) -> Outcome:
        """Return a copy of `score_outcome` with the alarms and the timeline of `decision`."""
        alarm = self._groups.reduce_alarms(decision.alarm[: self._groups.window_count])
        evaluated_alarm = make_read_only(alarm[ground_truth.evaluated_rows])
        outcome = replace(score_outcome, alarm=evaluated_alarm)
        if "confounders" in self._needs:
            outcome.confounder_alarm = make_read_only(alarm[ground_truth.confounder_rows])
        if "events" in self._needs and ground_truth.dataset.run_to_failure:
            outcome.timeline = ground_truth.build_timeline(alarm)
        return outcome

    def _iterate_state_values(
        self, metric: ConfiguredMetric, outcome: Outcome, curves: Mapping[str, Curve]
    ) -> Iterator[_StateValue]:
        """Yield the overall value of `metric`, then its value per fault state or perturbation."""
        role = _PERTURBATION_ROLE_BY_NEEDS.get(metric.tags.needs[0])
        if role:
            state_values = [
                (name, *call_metric(metric, Outcome(outcome.faulty, outcome.score, curve=curve)))
                for name, curve in curves.items()
                if self._roles[name] == role
            ]
            total = sum(value for _, value, _ in state_values)
            yield "", total / len(state_values) if state_values else nan, ""
            yield from state_values
            return

        yield "", *call_metric(metric, outcome)
        if metric.tags.per_state and metric.tags.needs[0] == "confounders":
            for state, mask in self._decision_truth.confounder_state_masks.items():
                state_outcome = replace(outcome, confounder_alarm=outcome.confounder_alarm[mask])
                yield state, *call_metric(metric, state_outcome)
        elif metric.tags.per_state:
            for state, mask in self._decision_truth.state_masks.items():
                state_outcome = Outcome(outcome.faulty[mask], outcome.score[mask])
                if outcome.alarm is not None:
                    state_outcome.alarm = outcome.alarm[mask]
                yield state, *call_metric(metric, state_outcome)


def call_metric(metric: ConfiguredMetric, outcome: Outcome) -> tuple[float, str]:
    """Return the value of `metric`, or NaN if it is undefined, and an error message or ""."""
    if getattr(outcome, _REQUIRED_ATTRIBUTES.get(metric.tags.needs[0], "score")) is None:
        return nan, ""
    try:
        value = metric.plugin.factory(outcome, **metric.parameters)
        return (nan if value is None else float(value)), ""
    except Exception as error:  # a failing plugin must not abort the run
        return nan, f"{type(error).__name__}: {error}"
