"""Checks of preprocessors, and those that detectors share with them."""

import copy
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bearingbench.api.tags import VIEWS
from bearingbench.api.windows import Windows
from bearingbench.config.configured import ConfiguredPlugin
from bearingbench.data.windows.filtering import filter_record
from bearingbench.data.windows.transform import validate_output
from bearingbench.pipeline.scoring import validate_scores
from bearingbench.registry.generators import seed_everything
from bearingbench.testing.check_context import WORKER_ADVICE, Check, CheckContext, is_close
from bearingbench.testing.samples import (
    EVALUATION_ROWS,
    HEALTHY_ROWS,
    OTHER_MACHINE_ROWS,
    TRAIN_ROWS,
    create_record,
)

SEED = 1


class TrainingData(NamedTuple):
    """The windows for `fit`, and those for `pretrain` if the plugin has that method."""

    train: Windows
    pretrain: Windows | None


class FitResult(NamedTuple):
    """The windows that a plugin was given, and its output for `evaluation`."""

    training_data: TrainingData
    evaluation: Windows
    output: np.ndarray


class WindowCheckContext(CheckContext):
    """A preprocessor or detector under test, with the fits that several checks share."""

    @cached_property
    def fitted(self) -> FittedPlugin:
        return FittedPlugin(self.configured, self.create_training_data())

    @cached_property
    def output(self) -> np.ndarray:
        """The output of `fitted` for `EVALUATION_ROWS`."""
        return self.fitted.compute_output(self.create_windows(EVALUATION_ROWS))

    @cached_property
    def second_fit(self) -> FitResult:
        """A repetition of `fitted` and `output`, with the same seed."""
        training_data = self.create_training_data()
        windows = self.create_windows(EVALUATION_ROWS)
        output = _fit_and_apply(self.configured, training_data, windows)
        return FitResult(training_data, windows, output)

    @property
    def is_sequential(self) -> bool:
        return getattr(self.configured.tags, "sequential", False)

    def create_windows(self, rows: np.ndarray, is_training: bool = False) -> Windows:
        """Return the sample windows at the indices `rows`, with a `run` if `is_training`."""
        return self.sample_data.create_windows(rows, self.configured.tags.needs, is_training)

    def create_training_data(
        self, train_rows: np.ndarray = TRAIN_ROWS, pretrain_rows: np.ndarray = OTHER_MACHINE_ROWS
    ) -> TrainingData:
        """Return the sample windows at the indices `train_rows` and `pretrain_rows`."""
        train = self.create_windows(train_rows, is_training=True)
        if not hasattr(self.configured.plugin.factory, "pretrain"):
            return TrainingData(train, None)
        return TrainingData(train, self.create_windows(pretrain_rows, is_training=True))

    def is_output_reproduced(self, training_data: TrainingData, seed: int = SEED) -> bool:
        """Return whether a new fit on `training_data` with `seed` gives `output` again."""
        windows = self.create_windows(EVALUATION_ROWS)
        return is_close(self.output, _fit_and_apply(self.configured, training_data, windows, seed))


class FittedPlugin:
    """An instance of `configured`, fitted on `training_data` with `seed`."""

    def __init__(
        self, configured: ConfiguredPlugin[Any], training_data: TrainingData, seed: int = SEED
    ) -> None:
        seed_everything(seed)
        self._configured = configured
        self.instance = configured.create_instance(seed=seed, device="cpu")
        train = training_data.train
        if training_data.pretrain is not None:
            self.instance.pretrain(training_data.pretrain)
        if hasattr(self.instance, "fit"):
            uses_faults = getattr(configured.tags, "uses_faults", False)
            arguments = (train, train[:0]) if uses_faults else (train,)
            self.instance.fit(*arguments)

    def compute_output(self, windows: Windows, snapshot_size: int = 1) -> np.ndarray:
        """Return the output for `windows`, shape (windows, ...).

        A sequential detector starts from a copy, and gets `snapshot_size` windows per call.
        """
        configured = self._configured
        if configured.plugin.kind == "preprocessor":
            if configured.tags.on_records:
                return np.concatenate(list(map(self._filter_record, windows.signal)))
            view, _ = validate_output(configured, self.instance.transform(windows), len(windows))
            return view
        if not configured.tags.sequential:
            return _compute_scores(self.instance, windows)
        detector = copy.deepcopy(self.instance)
        starts = range(0, len(windows), snapshot_size)
        snapshots = (windows[start : start + snapshot_size] for start in starts)
        return np.vstack([_compute_scores(detector, snapshot) for snapshot in snapshots])

    def _filter_record(self, samples: np.ndarray) -> np.ndarray:
        """Filter `samples`, shape (channels, samples), as a record of one window.

        The result is one row: the window's samples, then its speed if the plugin gives one.
        """
        record, starts = create_record(samples), np.zeros(1, int)
        block = filter_record((self._configured,), [self.instance], record, starts, cuts=[])
        return np.append(block.samples, [] if block.shaft_hz is None else block.shaft_hz)[None]


def _compute_scores(detector: Any, windows: Windows) -> np.ndarray:
    """Return the validated scores, shape (windows, indicators)."""
    indicators = validate_scores(detector.score(windows), len(windows))
    return np.column_stack(list(indicators.values()))


def _fit_and_apply(
    configured: ConfiguredPlugin[Any],
    training_data: TrainingData,
    windows: Windows,
    seed: int = SEED,
) -> np.ndarray:
    return FittedPlugin(configured, training_data, seed).compute_output(windows)


def has_valid_output(context: WindowCheckContext) -> bool:
    """Return whether the plugin of `context` gives a row per window. Invalid values raise."""
    return len(context.output) == len(EVALUATION_ROWS)


def _is_batch_invariant(context: WindowCheckContext) -> bool | None:
    if context.is_sequential:
        return None
    row_count = len(EVALUATION_ROWS)
    batches = np.split(np.random.default_rng(0).permutation(row_count), [2, 9, 30])
    batches += [np.arange(len(HEALTHY_ROWS)), np.arange(row_count)[::-1]]
    return _is_output_equal_in_batches(context, batches)


def _supports_single_row(context: WindowCheckContext) -> bool | None:
    if context.is_sequential:
        return None
    return _is_output_equal_in_batches(context, [np.array([0]), np.array([-1])])


def _is_output_equal_in_batches(context: WindowCheckContext, batches: list[np.ndarray]) -> bool:
    """Each of `batches` holds indices into `EVALUATION_ROWS`."""
    outputs = [
        context.fitted.compute_output(context.create_windows(EVALUATION_ROWS[batch]))
        for batch in batches
    ]
    return is_close(context.output[np.concatenate(batches)], np.concatenate(outputs))


def _is_deterministic(context: WindowCheckContext) -> bool | None:
    if not context.configured.tags.deterministic:
        return None
    return context.is_output_reproduced(context.create_training_data(), seed=SEED + 1)


def _has_unmodified_inputs(context: WindowCheckContext) -> bool:
    training_data, evaluation, _ = context.second_fit
    inputs = [
        (training_data.train, TRAIN_ROWS),
        (training_data.pretrain, OTHER_MACHINE_ROWS),
        (evaluation, EVALUATION_ROWS),
    ]
    return all(
        np.array_equal(getattr(windows, view), getattr(context.create_windows(rows), view))
        for windows, rows in inputs
        for view in context.configured.tags.needs
        if view in VIEWS and windows is not None
    )


def _supports_zero_signal(context: WindowCheckContext) -> bool | None:
    if "signal" not in context.configured.plugin.tags.needs:
        return None
    windows = context.create_windows(HEALTHY_ROWS)
    windows.signal[0] = 0
    with np.errstate(all="ignore"):
        return len(context.fitted.compute_output(windows)) == len(HEALTHY_ROWS)


def _is_equal_in_worker(context: WindowCheckContext) -> bool:
    training_data, windows = context.create_training_data(), context.create_windows(EVALUATION_ROWS)
    output = context.run_in_worker(_fit_and_apply, context.configured, training_data, windows)
    return is_close(context.output, output)


WINDOW_CHECKS = [
    Check(
        "independence of batch and order",
        _is_batch_invariant,
        "A row's result changed with the other rows. Compute means, ranks and scales in fit(), and "
        "draw no random numbers afterwards.",
    ),
    Check(
        "a single row",
        _supports_single_row,
        "One window alone must give the same result as in a batch. Avoid squeeze() and statistics "
        "across rows.",
        requires=("independence of batch and order",),
    ),
    Check(
        "repeatability",
        lambda context: is_close(context.output, context.second_fit.output),
        "The same seed gave two results. Take `seed` in the constructor and pass it to every "
        "generator, and keep the fitted state on self, not on the class or module.",
    ),
    Check(
        "untouched inputs",
        _has_unmodified_inputs,
        "The windows are read-only in a run. Copy before writing.",
    ),
    Check("travel to a worker", _is_equal_in_worker, WORKER_ADVICE, requires=("repeatability",)),
    Check(
        "claim of determinism",
        _is_deterministic,
        "Another seed gave another result. Remove deterministic=True.",
        requires=("repeatability",),
    ),
]

PREPROCESSOR_CHECKS = [
    Check(
        "shape and finiteness",
        has_valid_output,
        "transform() must return finite values, with one row per window.",
    ),
    Check(
        "a silent window",
        _supports_zero_signal,
        "A window of zeros must give finite values. Guard each division and logarithm against 0.",
    ),
    *WINDOW_CHECKS,
]
