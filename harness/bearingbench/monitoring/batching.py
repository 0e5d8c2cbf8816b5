"""Scoring many small files in one call of the detector."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from bearingbench.monitoring.signal_check import CheckedSignal
from bearingbench.pipeline.fitted import FittedModel

_MAX_WINDOW_COUNT = 4  # a longer file gains little
_BATCH_BYTES = 1 << 20  # so that the detector's arrays stay in the CPU's cache


def score_small_files(signals: Iterable[CheckedSignal | str], model: FittedModel) -> None:
    """Set the `scores` of those `signals` that `model` can score as one recording.

    A detector's scores do not depend on their batch, except by rounding.
    """
    metadata = model.metadata
    if metadata.sequential or metadata.overlap:
        return
    if any(step.tags.on_records or not step.tags.deterministic for step in metadata.chain):
        return
    groups = defaultdict(list)
    for signal in signals:
        if isinstance(signal, str) or not signal.is_comparable:
            continue
        if len(signal.window_indices) <= _MAX_WINDOW_COUNT:
            groups[signal.input.sample_rate, signal.input.shaft_hz].append(signal)
    for group in groups.values():
        size = max(1, _BATCH_BYTES // group[0].input.samples.nbytes)
        for start in range(0, len(group), size):
            with suppress(Exception, SystemExit):  # scored alone, only the bad file fails
                _score_together(group[start : start + size], model)


def _score_together(signals: list[CheckedSignal], model: FittedModel) -> None:
    window_length, _ = model.get_window_and_hop(signals[0].input.sample_rate)
    windows = [
        signal.input.samples[:, index * window_length : (index + 1) * window_length]
        for signal in signals
        for index in signal.window_indices.tolist()
    ]
    joined = signals[0].input._replace(samples=np.hstack(windows), digest="")
    scores, _ = model.score_windows(joined, np.arange(len(windows)), model.initial_state.detector)
    start = 0
    for signal in signals:
        end = start + len(signal.window_indices)
        signal.scores = scores[:, start:end]
        start = end
