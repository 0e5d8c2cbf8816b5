"""Validation of the parameters of thresholds."""

import math

import bearingbench as bb


def validate_range(name: str, value: float, minimum: float, maximum: float = math.inf) -> None:
    """Raise an `InputError` for `name` unless `value` is finite and from `minimum` to `maximum`."""
    if not (math.isfinite(value) and minimum <= value <= maximum):
        allowed = f"{minimum:g} or more" if maximum == math.inf else f"{minimum:g} to {maximum:g}"
        raise bb.InputError(f"{name} must be {allowed}, not {value:g}")
