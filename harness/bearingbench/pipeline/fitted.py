"""A model that is ready to score new recordings, refitted from a run or loaded from a file."""

import copy
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bearingbench.api.attribution import Attribution
from bearingbench.api.errors import InputError
from bearingbench.api.records import Signal, is_same_rate
from bearingbench.api.windows import LazyView
from bearingbench.cache.keys import compute_key, derive_seed
from bearingbench.config.benchmark import ConfiguredPreprocessor
from bearingbench.config.framing import MIN_WINDOW_SAMPLES
from bearingbench.data.windows.dependencies import list_required_fields
from bearingbench.data.windows.filtering import WindowBlock, filter_record
from bearingbench.data.windows.views import ViewSet
from bearingbench.pipeline.metadata import ModelMetadata
from bearingbench.pipeline.pipeline import apply_preprocessor
from bearingbench.pipeline.scoring import Scorer
from bearingbench.pipeline.spectra import Spectra
from bearingbench.registry.generators import seed_everything


class ModelInput(NamedTuple):
    """A recording to score.

    Attributes:
        name: Its name in error messages.
        samples: An array of (channels, samples).
        sample_rate: In Hz.
        shaft_hz: The shaft speed, if known.
        digest: The hash of its samples.
        tachometer: The tachometer's signal, of shape (samples,), if there is one.
    """

    name: str
    samples: np.ndarray
    sample_rate: float
    shaft_hz: float | None
    digest: str
    tachometer: np.ndarray | None = None

    def truncate(self, sample_count: int) -> ModelInput:
        """Return a copy of the first `sample_count` samples, without a name or a digest."""
        samples = self.samples[:, :sample_count].copy()
        tachometer = None if self.tachometer is None else self.tachometer[:sample_count].copy()
        return self._replace(name="", samples=samples, digest="", tachometer=tachometer)


@dataclass
class PipelineState:
    """The running state, which carries over from one recording to the next.

    Attributes:
        detector: The fitted detector. A sequential one changes as it scores.
        scores: The scores that a running threshold has seen, of shape (indicators, windows).
    """

    detector: Any
    scores: np.ndarray


@dataclass
class FittedModel:
    """Fitted preprocessors, a detector and a threshold.

    Attributes:
        metadata: How it was trained, and what input it takes.
        preprocessors: The fitted preprocessors, in order.
        initial_state: The running state after calibration.
        threshold: The threshold plugin's instance.
        dataset: The dataset plugin's instance if it reads its own files, and else None.
        calibration_scores: An array of (indicators, windows).
        healthy_spectra: The mean training spectra at each speed.
        healthy_windows: A window of each of a few training recordings. Format 1 has just one.
    """

    metadata: ModelMetadata
    preprocessors: list[Any]
    initial_state: PipelineState
    threshold: Any
    dataset: Any
    calibration_scores: np.ndarray
    healthy_spectra: list[Spectra]
    healthy_windows: list[ModelInput]
    _configured_preprocessors: tuple[ConfiguredPreprocessor, ...] = field(init=False)

    def __post_init__(self) -> None:
        self._configured_preprocessors = tuple(
            preprocessor.to_configured() for preprocessor in self.metadata.chain
        )

    @property
    def model_id(self) -> str:
        """A short hash of the fit, the rule and the threshold. Histories store it."""
        metadata = self.metadata
        names = metadata.label, metadata.rule, metadata.threshold_label
        return "m" + compute_key(*names, metadata.regimes[0].levels, self.calibration_scores)[:8]

    @property
    def has_running_threshold(self) -> bool:
        """Whether an alarm depends on earlier scores."""
        return self.metadata.rule != "own" and hasattr(self.threshold, "statistic")

    @property
    def required_fields(self) -> list[str]:
        """The `Record` fields, such as `shaft_hz`, that a recording must have."""
        return list_required_fields(self._configured_preprocessors, self.metadata.needs)

    def get_window_and_hop(self, sample_rate: float) -> tuple[int, int]:
        """Return the window length and the hop length in samples, at `sample_rate` Hz."""
        window_length = max(MIN_WINDOW_SAMPLES, round(sample_rate * self.metadata.window_seconds))
        return window_length, max(1, round(window_length * (1 - self.metadata.overlap)))

    def score_windows(
        self, recording: ModelInput, rows: np.ndarray, detector: Any
    ) -> tuple[np.ndarray, Any]:
        """Return the scores as (indicators, windows), and the detector's state after them.

        Args:
            recording: The signal to cut into windows.
            rows: The indices of the windows to score.
            detector: The fitted detector. It is not modified, so it survives a failure.
        """
        scorer = Scorer()
        scorer.indicators = self.metadata.indicators
        windows = self._preprocess_recording(recording).select_windows(rows, self.metadata.needs)
        if not self.metadata.sequential:
            return scorer.score_in_batches(detector, windows), detector
        detector = copy.deepcopy(detector)
        steps = np.zeros(len(rows), int) if self.metadata.snapshots else rows
        return scorer.score_sequentially(detector, windows, steps), detector

    def explain_window(self, recording: ModelInput, row: int) -> list[Attribution]:
        """Return the detector's `explain_score` for the window at index `row` of `recording`."""
        views = self._preprocess_recording(recording)
        window = views.select_windows(np.array([row]), self.metadata.needs)
        return list(self.initial_state.detector.explain_score(window.detached()))

    def _preprocess_recording(self, recording: ModelInput) -> ViewSet:
        configured, instances = self._configured_preprocessors, self.preprocessors
        if not all(preprocessor.tags.deterministic for preprocessor in configured):
            # The random draws depend on this recording alone, and not on earlier ones.
            seed_everything(derive_seed(recording.digest))
            instances = copy.deepcopy(instances)
        filter_count = sum(preprocessor.tags.on_records for preprocessor in configured)
        if "shaft_hz" in self.required_fields and recording.shaft_hz is None:
            raise InputError(f"{self.metadata.label} needs the shaft speed: give it with --rpm")
        filters = instances[:filter_count]
        signal, sample_rate, shaft_hz = self._split_into_windows(recording, filters)
        self._validate_rate(recording, sample_rate)

        if shaft_hz is None and recording.shaft_hz:
            shaft_hz = np.full(len(signal), recording.shaft_hz)
        signal_view = LazyView(lambda rows: np.ascontiguousarray(signal[rows]), signal[:1].nbytes)
        views = ViewSet(sample_rate, shaft_hz, self.metadata.fault_orders, {"signal": signal_view})
        rows = np.arange(len(signal))
        for index in range(filter_count, len(configured)):
            views = apply_preprocessor(configured[index], instances[index], views, rows)
        return views

    def _split_into_windows(self, recording: ModelInput, filters: list[Any]) -> WindowBlock:
        """Return the windows of `recording` after the record `filters`."""
        window_length, hop_length = self.get_window_and_hop(recording.sample_rate)
        if not filters:
            windows = sliding_window_view(recording.samples, window_length, axis=1)
            return WindowBlock(windows.swapaxes(0, 1)[::hop_length], recording.sample_rate)
        record = Signal(
            samples=recording.samples,
            sample_rate=recording.sample_rate,
            window=window_length,
            shaft_hz=recording.shaft_hz or None,
            fault_orders=self.metadata.fault_orders,
            tachometer=recording.tachometer,
            pulses_per_revolution=self.metadata.sensors.pulses_per_revolution,
        )
        return filter_record(
            self._configured_preprocessors[: len(filters)],
            filters,
            record,
            np.arange(0, recording.samples.shape[1] - window_length + 1, hop_length),
            self.metadata.cuts.get(recording.digest, ()),
        )

    def _validate_rate(self, recording: ModelInput, sample_rate: float) -> None:
        """`sample_rate` is that of `recording` after the record filters."""
        metadata = self.metadata
        if not is_same_rate(sample_rate, metadata.fitted_rate):
            raise InputError(
                f"{recording.name} is at {sample_rate:g} Hz, but the detector was fitted at "
                f"{metadata.fitted_rate:g} Hz. Only a model that resamples takes other rates."
            )
