"""Replacing channels by healthy samples, so that a multichannel detector can score the others."""

import math

import numpy as np

from bearingbench.api.records import is_same_rate
from bearingbench.monitoring.severity import SPEED_TOLERANCE
from bearingbench.pipeline.fitted import FittedModel, ModelInput


def list_healthy_windows(model: FittedModel, shaft_hz: float | None) -> list[ModelInput]:
    """Return the healthy windows of `model` at the speed nearest to `shaft_hz`, or all of them."""
    windows = model.healthy_windows
    if not (shaft_hz and model.metadata.speeds):
        return windows
    distances = [abs(math.log((window.shaft_hz or shaft_hz) / shaft_hz)) for window in windows]
    max_distance = min(distances) + math.log(SPEED_TOLERANCE)
    pairs = zip(windows, distances, strict=True)
    return [window for window, distance in pairs if distance <= max_distance]


def substitute_channels(
    recording: ModelInput, kept_indices: list[int], window: ModelInput
) -> ModelInput:
    """Return `recording` with `window` repeated in every channel but those at `kept_indices`."""
    length = recording.samples.shape[1]
    window_length = window.samples.shape[1] * recording.sample_rate / window.sample_rate
    samples = np.tile(window.samples, math.ceil(length / window_length) + 1)
    if not is_same_rate(window.sample_rate, recording.sample_rate):
        import soxr

        samples = soxr.resample(samples.T, window.sample_rate, recording.sample_rate).T
    samples = np.ascontiguousarray(samples[:, :length])
    samples[kept_indices] = recording.samples[kept_indices]
    return recording._replace(samples=samples)
