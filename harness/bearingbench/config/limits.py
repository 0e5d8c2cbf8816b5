"""The limits on the size of a benchmark file, and its conversion to plain Python values."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bearingbench.api.errors import InputError

MAX_FILE_BYTES = 16 << 20
MAX_DEPTH = 32
MAX_GRID_SIZE = 100_000
MAX_LEVEL_COUNT = 1_000


def convert_to_plain(value: Any, depth: int = 0) -> Any:
    """Return `value` with each NumPy scalar as a Python one, and each `range` as a list.

    `depth` is the nesting depth of `value` in the benchmark.

    Raises:
        InputError: If lists and tables are nested more than `MAX_DEPTH` deep.
    """
    if depth > MAX_DEPTH:
        raise make_depth_error()
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, range):
        if value[MAX_GRID_SIZE:]:
            raise InputError(f"{value!r} is over the limit of {MAX_GRID_SIZE:,} values")
        return list(value)
    if type(value) in (list, tuple):
        return type(value)(convert_to_plain(item, depth + 1) for item in value)
    if type(value) is dict or (depth == 0 and isinstance(value, Mapping)):
        return {key: convert_to_plain(item, depth + 1) for key, item in value.items()}
    return value


def make_depth_error() -> InputError:
    """Return the error for values that are nested deeper than `MAX_DEPTH`."""
    return InputError(f"lists and tables are nested deeper than the limit of {MAX_DEPTH} levels")
