"""Validation of detectors' parameters and inputs."""

import bearingbench as bb


def require_positive(**parameters: float) -> None:
    """Raise an `InputError` for the first of `parameters` whose value is not above 0."""
    for name, value in parameters.items():
        if not value > 0:
            raise bb.InputError(f"{name} must be above 0, not {value:g}")


def require_non_negative(**parameters: float) -> None:
    """Raise an `InputError` for the first of `parameters` whose value is not 0 or more."""
    for name, value in parameters.items():
        if not value >= 0:
            raise bb.InputError(f"{name} must be 0 or more, not {value:g}")


def require_window_length(window_length: int, min_length: int) -> None:
    """Raise `Unsuitable` if `window_length` is below `min_length`. Both are in samples."""
    if window_length < min_length:
        raise bb.Unsuitable(
            f"it needs windows of {min_length} samples or more, and these have {window_length}"
        )
