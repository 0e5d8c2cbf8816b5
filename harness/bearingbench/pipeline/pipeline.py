"""Preprocessors and a detector, fitted together."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bearingbench.api.context import enter_stage, get_work_time
from bearingbench.api.errors import Unsuitable
from bearingbench.api.tags import METADATA_FIELDS
from bearingbench.api.windows import LazyView, Windows
from bearingbench.config.benchmark import (
    ConfiguredDetector,
    ConfiguredPreprocessor,
    PreprocessorChain,
)
from bearingbench.data.windows.dependencies import count_filters, should_append_features
from bearingbench.data.windows.filtering import filter_windows
from bearingbench.data.windows.folds import WindowSelection
from bearingbench.data.windows.transform import (
    ContractError,
    transform_windows,
    validate_batch_invariance,
)
from bearingbench.data.windows.views import AnyShard, ViewSet, assemble_views
from bearingbench.registry.generators import seed_everything


class Pipeline:
    """The `preprocessors` and the `detector` of one cell, with its `seed` and torch `device`.

    Attributes:
        fitted_preprocessors: After `fit`, the instances that belong to this cell, by their index.
            The output of the other preprocessors is shared between cells.
        fitted_detector: After `fit`, the detector's instance.
        fit_seconds: The time that pretraining and fitting the detector took.
    """

    def __init__(
        self, preprocessors: PreprocessorChain, detector: ConfiguredDetector, seed: int, device: str
    ) -> None:
        self.preprocessors = preprocessors
        self.detector = detector
        self.seed = seed
        self.device = device
        self.fitted_preprocessors: dict[int, Any] = {}
        self.fitted_detector: Any = None
        self.fit_seconds = 0.0

    @property
    def needs(self) -> tuple[str, ...]:
        """The views and metadata fields that the detector reads."""
        return self.detector.tags.needs

    @property
    def boundary(self) -> float | None:
        """The fitted detector's own threshold, if it has one."""
        boundary = getattr(self.fitted_detector, "boundary", None)
        if boundary is None:
            return None
        if not np.isfinite(boundary):
            raise ContractError(f"boundary must be a finite number, not {boundary}")
        return float(boundary)

    def fit(
        self, train: WindowSelection, faults: WindowSelection, others: WindowSelection | None = None
    ) -> ViewSet:
        """Fit the preprocessors and the detector, and return the views of `train.shards`.

        Args:
            train: The healthy training windows.
            faults: The faulty training windows, for a detector that declares `uses_faults`.
            others: The healthy windows of other bearings, for `pretrain`.
        """
        enter_stage("preprocess")
        views = assemble_views(
            train.shards,
            self.preprocessors,
            self.seed,
            lambda index, inputs: self._fit_preprocessor(index, inputs, train),
        )
        for name in METADATA_FIELDS:
            if name in self.needs and getattr(views, name) is None:
                raise Unsuitable(f"it needs one known {name}, which these records do not share")
        pretraining_windows = None
        if others:
            # With a training shard among them, a different sample rate is refused.
            pretraining_views = self.get_views([*others.shards, train.shards[0]])
            pretraining_windows = _select_windows(pretraining_views, others, self.needs)

        enter_stage("fit")
        seed_everything(self.seed)
        start_time = get_work_time()
        self.fitted_detector = self.detector.create_instance(seed=self.seed, device=self.device)
        if pretraining_windows is not None:
            self.fitted_detector.pretrain(pretraining_windows)
        if hasattr(self.fitted_detector, "fit"):
            selections = (train, faults) if self.detector.tags.uses_faults else (train,)
            windows = [_select_windows(views, selection, self.needs) for selection in selections]
            self.fitted_detector.fit(*windows)
        self.fit_seconds = get_work_time() - start_time
        return views

    def get_views(self, shards: Sequence[AnyShard]) -> ViewSet:
        """Return the views of any `shards`, through the fitted preprocessors."""
        return assemble_views(
            shards, self.preprocessors, self.seed, lambda index, _: self.fitted_preprocessors[index]
        )

    def preprocess_windows(self, windows: Windows) -> ViewSet:
        """Return the views of raw `windows` that are in no shard. Each is filtered alone."""
        seed_everything(self.seed)
        instances = [
            self.fitted_preprocessors[index]
            if index in self.fitted_preprocessors
            else preprocessor.create_instance(seed=self.seed)
            for index, preprocessor in enumerate(self.preprocessors)
        ]
        filter_count = count_filters(self.preprocessors)
        signal, sample_rate = np.asarray(windows.signal, np.float32), windows.sample_rate
        shaft_hz = windows.shaft_hz
        if filter_count:
            filters = self.preprocessors[:filter_count]
            signal, sample_rate, shaft_hz = filter_windows(
                filters, instances[:filter_count], windows
            )
        by_name = {"signal": LazyView.from_array(signal)}
        views = ViewSet(sample_rate, shaft_hz, windows.fault_orders, by_name)
        rows = np.arange(len(windows))
        for index in range(filter_count, len(instances)):
            views = apply_preprocessor(self.preprocessors[index], instances[index], views, rows)
        return views

    def _fit_preprocessor(self, index: int, inputs: ViewSet, train: WindowSelection) -> Any:
        preprocessor = self.preprocessors[index]
        needs = preprocessor.tags.needs
        windows = _select_windows(inputs, train, needs)
        seed_everything(self.seed)
        instance = preprocessor.create_instance(seed=self.seed)
        self.fitted_preprocessors[index] = instance
        if preprocessor.tags.learns:
            instance.fit(windows)
        # `transform` gets windows without `run`, as it does when scoring.
        validate_batch_invariance(
            preprocessor, instance, inputs.select_windows(train.window_indices, needs)
        )
        return instance


def apply_preprocessor(
    preprocessor: ConfiguredPreprocessor, instance: Any, views: ViewSet, rows: np.ndarray
) -> ViewSet:
    """Return `views` with the output for all `rows` of the `instance` of `preprocessor`."""
    windows = views.select_windows(rows, preprocessor.tags.needs)
    values, feature_names = transform_windows(preprocessor, instance, windows)
    if should_append_features(preprocessor) and "features" in views.by_name:
        values = np.hstack([views.by_name["features"].load_rows(rows), values])
        feature_names = views.feature_names + feature_names
    by_name = views.by_name | {preprocessor.tags.gives: LazyView.from_array(values)}
    return replace(views, by_name=by_name, feature_names=feature_names or views.feature_names)


def _select_windows(views: ViewSet, selection: WindowSelection, needs: Sequence[str]) -> Windows:
    return views.select_windows(selection.window_indices, needs, selection.run, selection.condition)
