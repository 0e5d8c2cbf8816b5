"""Executing one cell: preprocess, fit and score. Local and cluster workers run the same code."""

import copy
import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from bearingbench.api.context import enter_stage, get_work_time
from bearingbench.api.training import capture_training_log
from bearingbench.cache.keys import compute_key
from bearingbench.config.benchmark import ConfiguredDetector, PreprocessorChain
from bearingbench.config.parameters import get_defaults
from bearingbench.data.windows.folds import Fold, WindowSelection, get_shard_boundaries
from bearingbench.data.windows.perturbed import PerturbationSkippedError, PerturbedShard
from bearingbench.data.windows.perturbed_folds import PerturbedWindows
from bearingbench.data.windows.transform import ContractError
from bearingbench.data.windows.views import AnyShard, ViewSet
from bearingbench.pipeline.pipeline import Pipeline
from bearingbench.pipeline.scoring import Scorer
from bearingbench.protocol import CALIBRATION, EVALUATION, TRAIN
from bearingbench.protocol.segments import group_rows_by_segment

# Row indexes, among the fold's windows followed by the perturbed ones, and their scores.
type _ScoredRows = tuple[np.ndarray, np.ndarray]


@dataclass
class CellOutput:
    """What a worker returns for a successful cell.

    Attributes:
        indicators: The names of the detector's indicators.
        values: The scores, shape (indicators, windows): the fold's windows and then the perturbed
            ones. They are NaN for a perturbation that could not be applied.
        boundary: The detector's own limit, if it has one.
        note: The detector's note, and the reason for each skipped perturbation.
        fit_seconds: The duration of the fit.
        score_seconds: The duration of preprocessing and scoring all windows.
        exhibit: The detector's exhibit as JSON-compatible values, if it has one.
        library_defaults: The defaults of a wrapped estimator, which the parent does not import.
        training_log: The parameter count and the training curves, if the detector reported any.
    """

    indicators: list[str]
    values: np.ndarray
    boundary: float | None
    note: str
    fit_seconds: float
    score_seconds: float
    exhibit: dict[str, Any] | None
    library_defaults: dict[str, Any]
    training_log: dict[str, Any] | None


def run_cell(
    plugins: tuple[PreprocessorChain, ConfiguredDetector],
    fold: Fold,
    perturbed: PerturbedWindows,
    pretraining_windows: WindowSelection | None,
    seed: int,
    device: str,
) -> CellOutput:
    """Fit a pipeline, and score the unperturbed and the perturbed windows of a fold.

    Args:
        plugins: The preprocessors and the detector.
        fold: The windows to train on and to score.
        perturbed: The perturbed windows to score too.
        pretraining_windows: The argument of the detector's `pretrain`, if it has that method.
        seed: The cell's random seed.
        device: The torch device.
    """
    pipeline = Pipeline(*plugins, seed, device)
    with capture_training_log() as training_log:
        views = pipeline.fit(fold.train, fold.faults, pretraining_windows)
    preprocessing_seconds_per_window = views.seconds_per_window
    boundary = pipeline.boundary
    has_scores = np.ones(len(fold.window_indices), bool)
    skip_reasons: list[str] = []
    if perturbed.shards:
        enter_stage("preprocess")
        views, shards, skip_reasons = _build_perturbed_views(pipeline, fold, perturbed.shards)
        is_applied = perturbed.get_shard_mask(shards)
        perturbed = PerturbedWindows(
            shards, perturbed.rows[is_applied], perturbed.segment[is_applied]
        )
        has_scores = np.append(has_scores, is_applied)
    scorer = Scorer()
    fold_scorer = _FoldScorer(scorer, pipeline, views, fold, perturbed)

    enter_stage("score")
    start_time = get_work_time()
    is_sequential = pipeline.detector.tags.sequential
    scored_rows = fold_scorer.score_in_order() if is_sequential else fold_scorer.score_shuffled()
    values = np.full((len(scorer.indicators), len(has_scores)), np.nan)
    columns = np.flatnonzero(has_scores)
    for rows, scores in scored_rows:
        values[:, columns[rows]] = scores
    score_seconds = get_work_time() - start_time

    if not is_sequential:
        _, calibration_scores = scored_rows[0]
        scorer.check_batch_invariance(pipeline.fitted_detector, calibration_scores)
    if boundary is not None and len(values) > 1:
        raise ContractError(
            f"boundary needs a single indicator, and score() returned {scorer.indicators}"
        )
    exhibit = _get_exhibit(pipeline.fitted_detector)
    detector_note = str(getattr(pipeline.fitted_detector, "note", ""))
    plugin = pipeline.detector.plugin
    return CellOutput(
        indicators=scorer.indicators,
        values=values,
        boundary=boundary,
        note="; ".join(filter(None, [detector_note, *skip_reasons])),
        fit_seconds=pipeline.fit_seconds,
        score_seconds=score_seconds + preprocessing_seconds_per_window * values.shape[1],
        exhibit=exhibit,
        library_defaults=get_defaults(plugin) if plugin.signature else {},
        training_log=training_log.to_dict(),
    )


def _build_perturbed_views(
    pipeline: Pipeline, fold: Fold, shards: Sequence[PerturbedShard]
) -> tuple[ViewSet, Sequence[PerturbedShard], list[str]]:
    """Return views of `fold` and the applicable `shards`, those shards, and why others are not."""
    skip_reasons = []
    while True:
        all_shards: list[AnyShard] = [*fold.shards, *shards]
        try:
            views = pipeline.get_views(all_shards)
            # Views are lazy, so load the first window of each perturbed shard.
            first_windows = get_shard_boundaries(all_shards)[len(fold.shards) : -1]
            views.select_windows(first_windows, pipeline.needs).detached()
        except PerturbationSkippedError as error:
            skip_reasons.append(str(error))
            shards = [shard for shard in shards if shard.label != error.label]
        else:
            return views, shards, skip_reasons


def _get_exhibit(detector: Any) -> dict[str, Any] | None:
    exhibit = detector.exhibit() if hasattr(detector, "exhibit") else None
    return exhibit and json.loads(json.dumps(exhibit, default=lambda array: array.tolist()))


class _FoldScorer:
    """Scores the windows of a fold and its perturbed windows, which follow them in row order."""

    def __init__(
        self,
        scorer: Scorer,
        pipeline: Pipeline,
        views: ViewSet,
        fold: Fold,
        perturbed: PerturbedWindows,
    ) -> None:
        self._scorer = scorer
        self._pipeline = pipeline
        self._views = views
        self._fold = fold
        self._perturbed = perturbed
        perturbed_indices = get_shard_boundaries(fold.shards)[-1] + np.arange(len(perturbed.rows))
        self._window_indices = np.append(fold.window_indices, perturbed_indices)

    def score_shuffled(self) -> list[_ScoredRows]:
        """Score each role in random order, calibration first.

        Perturbed windows are shuffled with the evaluation windows, so a detector cannot identify
        them by position.
        """
        roles = np.append(self._fold.roles, np.full(len(self._perturbed.rows), EVALUATION))
        scored_rows = []
        for role in (CALIBRATION, EVALUATION, TRAIN):
            rows = np.flatnonzero(roles == role)
            if not len(rows):
                continue
            rng = np.random.default_rng(int(compute_key(len(rows), self._fold.roles), 16))
            rows = rows[rng.permutation(len(rows))]
            windows = self._views.select_windows(self._window_indices[rows], self._pipeline.needs)
            detector = self._pipeline.fitted_detector
            scores = self._scorer.score_in_batches(detector, windows, role == EVALUATION)
            scored_rows.append((rows, scores))
        return scored_rows

    def score_in_order(self) -> list[_ScoredRows]:
        """Score each bearing or recording in time order, with a copy of the fitted detector.

        Where a perturbed segment starts, that copy is copied again to score the segment.
        """
        fold = self._fold
        perturbed = self._perturbed
        time_steps = np.append(fold.time_step, fold.time_step[perturbed.rows])
        scored_rows = []

        def score_rows(detector: Any, rows: np.ndarray) -> None:
            windows = self._views.select_windows(self._window_indices[rows], self._pipeline.needs)
            scores = self._scorer.score_sequentially(detector, windows, time_steps[rows])
            scored_rows.append((rows, scores))

        segments_by_start: dict[int, list[np.ndarray]] = {}
        for indexes in group_rows_by_segment(fold.run[perturbed.rows], perturbed.segment):
            start_row = int(perturbed.rows[indexes[0]])
            segments_by_start.setdefault(start_row, []).append(len(fold.window_indices) + indexes)
        for rows in fold.list_histories():
            detector = copy.deepcopy(self._pipeline.fitted_detector)
            segment_starts = np.flatnonzero(np.isin(rows, list(segments_by_start)))
            for start, stop in pairwise(np.union1d([0, len(rows)], segment_starts).tolist()):
                for segment_rows in segments_by_start.get(int(rows[start]), ()):
                    score_rows(copy.deepcopy(detector), segment_rows)
                score_rows(detector, rows[start:stop])
        return scored_rows
