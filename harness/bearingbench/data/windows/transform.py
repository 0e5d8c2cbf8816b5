"""Calling one preprocessor, and validating its output."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bearingbench.api.windows import Windows
from bearingbench.config.benchmark import ConfiguredPreprocessor

_AXIS_COUNTS = {"features": 2, "signal": 3, "spectrogram": 4}


class ContractError(Exception):
    """A plugin returned a value that its contract forbids."""


def transform_windows(
    preprocessor: ConfiguredPreprocessor, instance: Any, windows: Windows
) -> tuple[np.ndarray, list[str]]:
    """Transform `windows` in batches with `instance`, an instance of `preprocessor`.

    Returns:
        The output, with one row per window, and its feature names if it holds features.
    """
    output = np.empty(0)
    feature_names: list[str] = []
    row_count = 0
    for batch in windows.batches():
        result = instance.transform(batch.detached())
        values, feature_names = validate_output(preprocessor, result, len(batch))
        if not row_count:
            output = np.empty((len(windows), *values.shape[1:]), values.dtype)
        elif values.shape[1:] != output.shape[1:]:
            raise ContractError(
                f"{preprocessor.label} gave rows of two shapes: {output.shape[1:]} and "
                f"{values.shape[1:]}"
            )
        output[row_count : row_count + len(batch)] = values
        row_count += len(batch)
    return output, feature_names


def validate_batch_invariance(
    preprocessor: ConfiguredPreprocessor, instance: Any, windows: Windows
) -> None:
    """Raise a `ContractError` if the output for a window depends on the others in its batch.

    `instance`, an instance of `preprocessor`, transforms the first of `windows` in two batches.
    This cannot test a preprocessor that draws random numbers.
    """

    def transform_first_row(rows: list[int]) -> np.ndarray:
        values, _ = transform_windows(preprocessor, instance, windows[np.array(rows)])
        return values[0]

    if len(windows) < 3:
        return
    last_row = len(windows) - 1
    expected = transform_first_row([0, 1])
    actual = transform_first_row([0, last_row, last_row // 2])
    if np.allclose(expected, actual, rtol=1e-4, atol=1e-5 * np.abs(expected).max()):
        return
    if np.array_equal(expected, transform_first_row([0, 1])):
        raise ContractError(
            f"{preprocessor.label} gave a window different values in a different batch. Compute "
            "means and scales in fit(), and not from the batch"
        )
    if preprocessor.tags.deterministic:
        raise ContractError(
            f"{preprocessor.label} gave two results for one input: it is not deterministic"
        )


def validate_output(
    preprocessor: ConfiguredPreprocessor, result: Any, row_count: int
) -> tuple[np.ndarray, list[str]]:
    """Validate the `result` of `preprocessor` for `row_count` windows.

    Returns:
        The result as an array, float64 for features and else float32, and any feature names.
    """
    label, view_name = preprocessor.label, preprocessor.tags.gives
    values, names = _stack_features(label, result) if view_name == "features" else (result, [])
    values = np.asarray(values, float if names else np.float32)
    axis_count = _AXIS_COUNTS[view_name]
    if values.ndim != axis_count or len(values) != row_count:
        raise ContractError(
            f"{label} gave shape {values.shape}; {view_name} for {row_count} windows "
            f"has {axis_count} axes, the first of length {row_count}"
        )
    if not np.isfinite(values).all():
        location = f" in {names[np.argwhere(~np.isfinite(values))[0, 1]]}" if names else ""
        raise ContractError(f"{label} gave NaN or infinity{location}")
    return values, names


def _stack_features(label: str, result: Any) -> tuple[np.ndarray, list[str]]:
    """Return an array or a mapping of arrays as one (windows, features) array, and its names."""
    is_mapping = isinstance(result, Mapping)
    arrays = result if is_mapping else {label: result}
    prefix = "ch" if is_mapping else ""
    blocks, names = [], []
    for name, array in arrays.items():
        block = np.asarray(array).reshape(len(array), -1)
        blocks.append(block)
        if block.shape[1] == 1:
            names.append(name)
        else:
            names += [f"{name}_{prefix}{index + 1}" for index in range(block.shape[1])]
    return np.hstack(blocks), names
