"""False alarm rate and recall as functions of a perturbation's level."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from bearingbench.api.outcome import Curve
from bearingbench.evaluation.ground_truth import GroundTruth
from bearingbench.evaluation.thresholding import ScoreSequence, apply_threshold
from bearingbench.protocol import FAULTY, HEALTHY
from bearingbench.protocol.rules import apply_rules
from bearingbench.protocol.segments import compute_amplitudes
from bearingbench.protocol.snapshots import WindowGroups
from bearingbench.store.info import PerturbationInfo
from bearingbench.store.scores import PerturbedScores


class PerturbationLayout:
    """The positions of a unit's perturbed windows in a concatenated array of scores or alarms.

    That array has the unperturbed windows first, and then those of each level in order.

    Args:
        ground_truth: The unit's ground truth.
        levels: The levels of all injected faults and nuisances.
        perturbations: The settings of each perturbation, by label.
    """

    def __init__(
        self,
        ground_truth: GroundTruth,
        levels: Sequence[PerturbedScores],
        perturbations: Mapping[str, PerturbationInfo],
    ) -> None:
        self._ground_truth = ground_truth
        self._levels = levels
        self._perturbations = perturbations
        level_rows = [level.rows for level in levels]
        self._offsets = np.cumsum([len(ground_truth.windows.role), *map(len, level_rows)])
        # The rates count decisions: windows, or under snapshot decisions snapshots.
        decision_indices = ground_truth.windows.decision_groups.group_indices
        time_steps = ground_truth.by_decision.time_steps[decision_indices]
        label_masks = [np.zeros((2, 0), bool)]
        group_starts = [np.zeros(0, int)]
        self._level_indexes: dict[str, list[int]] = {}
        for index, level in enumerate(levels):
            starts = WindowGroups.from_keys(decision_indices[level.rows], level.segment).starts
            rows = level.rows[starts]
            profile = perturbations[level.perturbation].profile
            is_grown = compute_amplitudes(time_steps[rows], level.segment[starts], profile) == 1
            has_label = ground_truth.windows.label[rows] == np.array([[HEALTHY], [FAULTY]])
            label_masks.append(has_label & is_grown)
            group_starts.append(starts + self._offsets[index] - self._offsets[0])
            self._level_indexes.setdefault(level.perturbation, []).append(index)
        self._label_masks = np.hstack(label_masks)  # (2, perturbed decisions)
        self._level_starts = np.cumsum(list(map(len, group_starts)))[:-1]
        self._groups = WindowGroups(np.concatenate(group_starts), sum(map(len, level_rows)))

    @cached_property
    def sequences(self) -> list[ScoreSequence]:
        """A running threshold's input: each history, and each segment with what precedes it."""
        sequences = _get_unperturbed_sequences(self._ground_truth)
        for offset, level in zip(self._offsets, self._levels, strict=False):
            segments = self._ground_truth.split_segments(level.rows, level.segment)
            sequences += [(preceding_rows, offset + rows) for preceding_rows, rows in segments]
        return sequences

    def compute_curves(self, alarm: np.ndarray) -> dict[str, Curve]:
        """Return each perturbation's curve from `alarm`, shape (unperturbed + perturbed,)."""
        if not self._levels:
            return {}
        unperturbed_count = self._offsets[0]
        starts = self._level_starts
        alarm_masks = self._label_masks & self._groups.reduce_alarms(alarm[unperturbed_count:])
        alarm_counts = np.add.reduceat(alarm_masks, starts, axis=1, dtype=int)
        counts = np.add.reduceat(self._label_masks, starts, axis=1, dtype=int)
        healthy_rates, faulty_rates = alarm_counts / np.where(counts, counts, np.nan)
        unperturbed_rate, _ = _compute_alarm_rates(self._ground_truth, alarm[:unperturbed_count])

        curves = {}
        for name, indexes in self._level_indexes.items():
            levels = np.array([self._levels[index].level for index in indexes])
            if self._perturbations[name].role == "fault":  # injected into healthy signal
                false_alarms = np.full(len(indexes), unperturbed_rate)
                curves[name] = Curve(levels, false_alarms, recall=healthy_rates[indexes])
            else:
                curves[name] = Curve(levels, healthy_rates[indexes], recall=faulty_rates[indexes])
        return curves


def compute_refit_point(
    ground_truth: GroundTruth,
    indicators: list[str],
    refit: PerturbedScores,
    rule: str,
    threshold: Any,
    percentile: float,
) -> Curve:
    """Return the one-point curve of a training perturbation, whose fit is calibrated separately.

    Args:
        ground_truth: The unit's ground truth.
        indicators: The names of the detector's indicators.
        refit: The scores of the new fit.
        rule: The rule that combines the indicators.
        threshold: An instance of a threshold plugin, or None under the rule `own`.
        percentile: The percentile to pass to `threshold`, from 0 to 100.
    """
    ground_truth = replace(ground_truth, windows=ground_truth.windows.select_rows(refit.rows))
    calibration_rows = ground_truth.calibration_rows
    rule_output = apply_rules(indicators, refit.values, calibration_rows, refit.boundary)[rule]
    sequences = _get_unperturbed_sequences(ground_truth)
    decision = apply_threshold(rule_output, threshold, percentile, calibration_rows, sequences)
    false_alarm_rate, recall = _compute_alarm_rates(ground_truth, decision.alarm)
    return Curve(np.array([refit.level]), np.array([false_alarm_rate]), np.array([recall]))


def _get_unperturbed_sequences(ground_truth: GroundTruth) -> list[ScoreSequence]:
    return [(rows[:0], rows) for rows in ground_truth.history_rows]


def _compute_alarm_rates(ground_truth: GroundTruth, alarm: np.ndarray) -> tuple[float, float]:
    """Return the false alarm rate and the recall of `alarm`, shape (windows,)."""
    decision_truth = ground_truth.by_decision
    alarm = ground_truth.windows.decision_groups.reduce_alarms(alarm)[decision_truth.evaluated_rows]
    is_faulty = decision_truth.is_faulty
    return _compute_alarm_rate(alarm[~is_faulty]), _compute_alarm_rate(alarm[is_faulty])


def _compute_alarm_rate(alarm: np.ndarray) -> float:
    return alarm.mean() if len(alarm) else np.nan
