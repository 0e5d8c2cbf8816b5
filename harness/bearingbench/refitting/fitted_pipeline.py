"""`Run.fit_pipeline`: one fit of a stored run, as an object that preprocesses and scores."""

import copy
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from bearingbench.api.errors import InputError
from bearingbench.api.records import is_same_rate
from bearingbench.api.windows import Windows
from bearingbench.data.windows.folds import Fold
from bearingbench.data.windows.views import ViewSet
from bearingbench.pipeline.pipeline import Pipeline
from bearingbench.pipeline.scoring import Scorer
from bearingbench.planning.reframing import DURATION_TOLERANCE
from bearingbench.protocol import CALIBRATION
from bearingbench.refitting.fit_selection import FitRequest, SelectedFit, select_fit
from bearingbench.refitting.fold_windows import FoldWindows
from bearingbench.refitting.inline_fit import CHANGED_FIT_MESSAGE, emulate_worker, prepare_refit
from bearingbench.refitting.refit_plan import DataChangedError, RefitPlan
from bearingbench.refitting.unit_windows import open_unit_windows
from bearingbench.registry.dropins import SourceSnapshot
from bearingbench.registry.generators import preserve_random_states
from bearingbench.registry.registry import Registry
from bearingbench.store.stored_run import StoredRun
from bearingbench.workers.inline import use_single_thread

if TYPE_CHECKING:
    import pandas as pd

_CELL_KEYS = ("dataset", "unit", "split", "preprocessor", "detector", "seed")
_SCORE_TOLERANCE = 1e-4  # relative to an indicator's largest score


class FittedPipeline:
    """The preprocessors and the detector of one cell, as `Run.fit_pipeline` returns them.

    Attributes:
        detector: The fitted instance of the detector's class. `score` does not change its state.
        preprocessors: The fitted instance of each preprocessor that learns, by its name.
        cell: The names of the cell, for `run.scores_of(**cell)` and `run.thresholds_of(**cell)`.
    """

    def __init__(self, plan: RefitPlan, fit: SelectedFit, snapshot: SourceSnapshot) -> None:
        spec = plan.pipeline_spec
        self._plan = plan
        self._snapshot = snapshot
        self._pipeline = Pipeline(spec.preprocessors, spec.detector, fit.seed, plan.device)
        views = self._pipeline.fit(plan.fold.train, plan.fold.faults, plan.pretraining_windows)
        self._fitted_rate = views.sample_rate
        self._fold_views = plan.fold, views  # those of the latest fold, which calls often repeat
        self.detector = self._pipeline.fitted_detector
        self.preprocessors = {
            spec.preprocessors[index].label: instance
            for index, instance in self._pipeline.fitted_preprocessors.items()
            if spec.preprocessors[index].tags.learns
        }
        self.cell = {key: getattr(fit, key) for key in _CELL_KEYS}

    def load_windows(self) -> tuple[Windows, pd.DataFrame]:
        """Return what `bb.load_windows` gives for this cell's dataset, unit, split and window."""
        return open_unit_windows(self._plan.parts, self._snapshot)

    def transform(self, windows: Windows) -> Windows:
        """Return the detector's input, such as `features`, for raw `windows`.

        Args:
            windows: As in `score`.
        """
        with self._use_plugins():
            views, window_indices = self._preprocess_windows(windows)
            return views.select_windows(window_indices, self._pipeline.needs).detached()

    def score(self, windows: Windows) -> np.ndarray | dict[str, np.ndarray]:
        """Return the scores of `windows`, shape (windows,), or a dict of them by indicator.

        Windows from `load_windows` get the run's scores, in any selection and order: filters see
        the whole record, and a sequential detector first sees the preceding windows. Others, such
        as `bb.Windows(rate, signal=array)`, are filtered separately and are one sequence in time.

        Args:
            windows: Raw windows with the channels and the duration of the training windows.
        """
        scorer = Scorer()
        with self._use_plugins():
            views, window_indices = self._preprocess_windows(windows)
            if isinstance(windows, FoldWindows):
                scores = self._score_fold_rows(scorer, windows.signals.fold, windows.fold_rows)
            else:
                inputs = views.select_windows(window_indices, self._pipeline.needs)
                scores = self._score_sequence(scorer, inputs, time_steps=window_indices)
        if scorer.indicators == ["score"]:
            return np.asarray(scores[0])
        return dict(zip(scorer.indicators, scores, strict=True))

    def __repr__(self) -> str:
        return f"<FittedPipeline {', '.join(f'{key}={name}' for key, name in self.cell.items())}>"

    @contextmanager
    def _use_plugins(self) -> Iterator[None]:
        with self._snapshot.use_hook(), preserve_random_states(), use_single_thread():
            yield

    def _preprocess_windows(self, windows: Windows) -> tuple[ViewSet, np.ndarray]:
        """Return views that contain `windows`, and the index of each window in them."""
        self._validate_shape(windows)
        if isinstance(windows, FoldWindows):
            views = self._get_fold_views(windows.signals.fold)
            window_indices = windows.signals.fold.window_indices[windows.fold_rows]
        else:
            for name in self._plan.pipeline_spec.required_metadata:
                if getattr(windows, name, None) is None:  # raw windows have no tachometer
                    raise InputError(f"windows.{name} is None, and this pipeline needs it")
            views = self._pipeline.preprocess_windows(windows)
            window_indices = np.arange(len(windows))
        if not is_same_rate(views.sample_rate, self._fitted_rate):
            raise InputError(
                f"the windows are at {views.sample_rate:g} Hz, but the detector was fitted at "
                f"{self._fitted_rate:g} Hz. Only a pipeline that resamples takes other rates."
            )
        return views, window_indices

    def _validate_shape(self, windows: Windows) -> None:
        if not isinstance(windows, Windows):
            raise InputError(
                f"windows is a {type(windows).__name__}, and must come from `load_windows` or be "
                "`bb.Windows(sample_rate, signal=array)`"
            )
        if not len(windows):
            raise InputError("windows is empty, and must have at least one row")
        shard = self._plan.fold.shards[0]
        channel_count = int(shard.channel_counts[0])
        seconds = float(shard.window_lengths[0] / shard.sample_rates[0])
        first_window = windows[:1]
        shape, sample_rate = first_window.signal.shape[1:], first_window.sample_rate
        duration_error = abs(shape[-1] / sample_rate / seconds - 1) if shape else 1
        if shape[:-1] != (channel_count,) or duration_error > DURATION_TOLERANCE:
            raise InputError(
                f"a window has the shape {shape} at {sample_rate:g} Hz, but the detector "
                f"was fitted on ({channel_count}, {shard.window_lengths[0]}) at "
                f"{shard.sample_rates[0]:g} Hz. `pipeline.load_windows()` gives such windows."
            )

    def _get_fold_views(self, fold: Fold) -> ViewSet:
        if self._fold_views[0] is not fold:
            self._fold_views = fold, self._pipeline.get_views(fold.shards)
        return self._fold_views[1]

    def _score_fold_rows(self, scorer: Scorer, fold: Fold, rows: np.ndarray) -> np.ndarray:
        """Return the scores of the `rows` of `fold`, shape (indicators, rows)."""
        is_selected = np.zeros(len(fold.roles), bool)
        is_selected[rows] = True
        sequences = [np.flatnonzero(is_selected)]
        if self._pipeline.detector.tags.sequential:
            sequences = []
            for history in fold.list_histories():
                # The detector receives whole time steps, up to the last one with a selected row.
                time_steps = fold.time_step[history]
                last_step = time_steps[is_selected[history]].max(initial=-1)
                if last_step >= 0:
                    sequences.append(history[time_steps <= last_step])
        views = self._get_fold_views(fold)
        score_blocks = []
        for sequence in sequences:
            inputs = views.select_windows(fold.window_indices[sequence], self._pipeline.needs)
            score_blocks.append(self._score_sequence(scorer, inputs, fold.time_step[sequence]))
        scored_rows = np.concatenate(sequences)
        columns = np.zeros(len(fold.roles), int)
        columns[scored_rows] = np.arange(len(scored_rows))
        return np.hstack(score_blocks)[:, columns[rows]]

    def _score_sequence(
        self, scorer: Scorer, inputs: Windows, time_steps: np.ndarray
    ) -> np.ndarray:
        if self._pipeline.detector.tags.sequential:
            return scorer.score_sequentially(copy.deepcopy(self.detector), inputs, time_steps)
        return scorer.score_in_batches(self.detector, inputs)

    def _has_stored_scores(self, run: StoredRun) -> bool:
        """Return whether this fit reproduces the calibration scores that `run` stored."""
        dataset, unit, split, *cell = self.cell.values()
        (unit_scores,) = run.read_unit_scores(False, dataset=dataset, unit=unit, split=split)
        stored = unit_scores.cells[tuple(cell)]
        expected = stored.values[:, stored.windows.role == CALIBRATION]
        fold = self._plan.fold
        actual = self._score_fold_rows(Scorer(), fold, np.flatnonzero(fold.roles == CALIBRATION))
        tolerance = _SCORE_TOLERANCE * np.abs(expected).max(axis=1, keepdims=True)
        return actual.shape == expected.shape and bool((abs(actual - expected) <= tolerance).all())


def refit_pipeline(
    run: StoredRun, request: FitRequest, plugins: Sequence[Any], device: str | None
) -> FittedPipeline:
    """Repeat the fit of `run` that `request` selects, and warn if its scores differ from the run's.

    `plugins` and `device` are as in `Run.fit_pipeline`.
    """
    fit = select_fit(run, request)
    device = device or ("cpu" if run.info.device == "cpu" else "auto")
    with Registry() as registry, preserve_random_states():
        plan = prepare_refit(run, fit, plugins, registry, device)
        with emulate_worker(fit):
            pipeline = FittedPipeline(plan, fit, registry.snapshot)
            is_reproduced = pipeline._has_stored_scores(run)
    if not is_reproduced:
        if not plan.is_hash_verified:
            raise DataChangedError(run, fit)
        message = f"{fit.detector}: {CHANGED_FIT_MESSAGE}"
        if {plan.device, run.info.device} - {"cpu", "auto"}:
            message += f" Training on a GPU can also differ: device={plan.device!r}."
        warnings.warn(message, stacklevel=3)
    return pipeline
