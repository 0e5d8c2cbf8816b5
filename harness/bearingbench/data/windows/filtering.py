"""Applying the preprocessors that work on whole records, and cutting their result into windows."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bearingbench.api.records import Signal
from bearingbench.api.windows import Windows
from bearingbench.config.benchmark import ConfiguredPreprocessor, PreprocessorChain
from bearingbench.data.windows.transform import ContractError


class WindowBlock(NamedTuple):
    """Windows of one record.

    Attributes:
        samples: An array of shape (windows, channels, samples).
        sample_rate: In Hz.
        shaft_hz: The mean shaft frequency in each window, shape (windows,), if a preprocessor has
            replaced the stated one. Otherwise None.
    """

    samples: np.ndarray
    sample_rate: float
    shaft_hz: np.ndarray | None = None

    def select_rows(self, rows: np.ndarray) -> WindowBlock:
        """Return the windows at the indices `rows`."""
        shaft_hz = None if self.shaft_hz is None else self.shaft_hz[rows]
        return WindowBlock(self.samples[rows], self.sample_rate, shaft_hz)


def filter_record(
    filters: PreprocessorChain,
    instances: Sequence[Any],
    record: Signal,
    starts: np.ndarray,
    cuts: Sequence[int],
) -> WindowBlock:
    """Filter each segment of a record separately, and split it into windows.

    Args:
        filters: Preprocessors that work on whole records.
        instances: An instance of each of `filters`.
        record: The record, with its stated speed and its tachometer.
        starts: The index of the first sample of each window, before filtering.
        cuts: The indices of the windows that start a new segment.
    """
    gives_speed = any(preprocessor.tags.gives_speed for preprocessor in filters)
    blocks, speeds = [], []
    for first_window, end_window in pairwise([0, *cuts, len(starts)]):
        start = starts[first_window]
        span = slice(start, starts[end_window] if end_window < len(starts) else None)
        tachometer = None if record.tachometer is None else record.tachometer[span]
        segment = replace(record, samples=record.samples[:, span], tachometer=tachometer)
        for preprocessor, instance in zip(filters, instances, strict=True):
            segment = _apply_filter(preprocessor, instance, segment)
        rate_ratio = segment.sample_rate / record.sample_rate
        window_length = int(record.window * rate_ratio + 1e-6)
        samples = np.asarray(segment.samples, np.float32)
        candidates = sliding_window_view(samples, window_length, axis=1).swapaxes(0, 1)
        offsets = np.rint((starts[first_window:end_window] - start) * rate_ratio).astype(int)
        offsets = np.minimum(offsets, len(candidates) - 1)
        blocks.append(candidates[offsets])
        if gives_speed:
            speeds.append(_average_speed(segment, offsets, window_length))
    return WindowBlock(
        samples=np.concatenate(blocks) if cuts else blocks[0],
        sample_rate=segment.sample_rate,
        shaft_hz=np.concatenate(speeds) if gives_speed else None,
    )


def filter_windows(
    filters: PreprocessorChain, instances: Sequence[Any], windows: Windows
) -> WindowBlock:
    """Apply the `instances` of `filters` to each of the raw `windows`, as if it were a record.

    The result has the speeds of `windows`, unless a filter has replaced them.
    """
    blocks = []
    for index, samples in enumerate(np.asarray(windows.signal, np.float32)):
        record = Signal(
            samples=samples,
            sample_rate=windows.sample_rate,
            window=samples.shape[1],
            shaft_hz=None if windows.shaft_hz is None else float(windows.shaft_hz[index]),
            fault_orders=windows.fault_orders,
        )
        blocks.append(filter_record(filters, instances, record, np.zeros(1, int), ()))
    speeds = [block.shaft_hz for block in blocks if block.shaft_hz is not None]
    return WindowBlock(
        samples=np.concatenate([block.samples for block in blocks]),
        sample_rate=blocks[0].sample_rate,
        shaft_hz=np.concatenate(speeds) if speeds else windows.shaft_hz,
    )


def _apply_filter(preprocessor: ConfiguredPreprocessor, instance: Any, signal: Signal) -> Signal:
    """Return the validated result of `instance`, with the metadata of `signal` that still holds."""
    result = instance.transform(signal)
    _validate_samples(preprocessor.label, result)
    sample_count = np.shape(result.samples)[1]
    shaft_hz = signal.shaft_hz
    if preprocessor.tags.gives_speed:
        _validate_speed(preprocessor.label, result.shaft_hz, sample_count)
        shaft_hz = result.shaft_hz
    elif result.shaft_hz is not None and not np.array_equal(result.shaft_hz, np.asarray(shaft_hz)):
        raise ContractError(f'{preprocessor.label} changed shaft_hz: declare gives="shaft_hz"')
    elif isinstance(shaft_hz, np.ndarray) and shaft_hz.ndim and len(shaft_hz) != sample_count:
        positions = np.linspace(0, len(shaft_hz) - 1, sample_count)
        shaft_hz = np.interp(positions, np.arange(len(shaft_hz)), shaft_hz)
    tachometer = signal.tachometer if result.tachometer is None else result.tachometer
    if tachometer is not None and len(tachometer) != sample_count:
        tachometer = None
    return replace(
        signal,
        samples=result.samples,
        sample_rate=result.sample_rate,
        window=result.window,
        shaft_hz=shaft_hz,
        tachometer=tachometer,
    )


def _average_speed(signal: Signal, offsets: np.ndarray, window_length: int) -> np.ndarray:
    """Return the mean speed of `signal` in the window that starts at each of `offsets`."""
    shaft_hz = np.asarray(signal.shaft_hz, float)
    if not shaft_hz.ndim:
        return np.full(len(offsets), shaft_hz)
    sums = np.cumulative_sum(shaft_hz, include_initial=True)
    return (sums[offsets + window_length] - sums[offsets]) / window_length


def _validate_samples(label: str, result: Any) -> None:
    requirement = f"{label} must return a bb.Signal of (channels, samples)"
    if not isinstance(result, Signal):
        raise ContractError(f"{requirement}, not {type(result).__name__}")
    if np.ndim(result.samples) != 2:
        raise ContractError(f"{requirement}, not of shape {np.shape(result.samples)}")
    if not np.isfinite(result.samples).all():
        raise ContractError(f"{label} gave NaN or infinity")


def _validate_speed(label: str, shaft_hz: Any, sample_count: int) -> None:
    if np.shape(shaft_hz) not in ((), (sample_count,)):
        raise ContractError(
            f"{label} must give shaft_hz as a number or in shape ({sample_count},), not in shape "
            f"{np.shape(shaft_hz)}"
        )
    values = np.ravel(np.asarray(shaft_hz, float))
    invalid_values = values[~((values > 0) & (values < np.inf))]
    if len(invalid_values):
        value = None if shaft_hz is None else invalid_values[0]
        raise ContractError(f"{label} must give a finite shaft_hz above 0, not {value}")
