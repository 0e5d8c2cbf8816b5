"""The `search` key of a detector's entry: the parameter ranges that Optuna draws from."""

from collections.abc import Mapping
from math import isfinite
from typing import Any

from msgspec import Struct

from bearingbench.api.errors import InputError
from bearingbench.config.file import convert_table


class Range(Struct, frozen=True):
    """The numbers from `low` to `high`, inclusive: integers if both bounds are integers."""

    low: int | float
    high: int | float
    log: bool = False

    @property
    def is_integer(self) -> bool:
        return type(self.low) is int and type(self.high) is int


# By parameter: a range, or a list of choices.
type SearchSpace = dict[str, Range | list[Any]]


def parse_search_space(value: Any, label: str) -> SearchSpace:
    """Validate and convert `value`, the `search` of the entry called `label`."""
    example = "{ k = { low = 1, high = 50 }, method = ['mean', 'median'] }"
    if not isinstance(value, Mapping) or not value:
        raise InputError(f"{label}: search must be a table like {example}, not {value!r:.80}")
    space: SearchSpace = {}
    for name, values in value.items():
        key = f"{label}.search.{name}"
        if isinstance(values, Mapping):
            space[name] = _parse_range(values, key)
        elif isinstance(values, list | tuple) and values:
            space[name] = list(values)
        else:
            raise InputError(f"{key} must be a range or a list, as in {example}, not {values!r}")
    return space


def list_boundary_points(space: SearchSpace) -> list[dict[str, Any]]:
    """Return points of `space` that together contain each of its bounds and choices."""
    values_by_name = {
        name: [values.low, values.high] if isinstance(values, Range) else values
        for name, values in space.items()
    }
    return [
        {name: values[index % len(values)] for name, values in values_by_name.items()}
        for index in range(max(map(len, values_by_name.values())))
    ]


def _parse_range(table: Mapping[str, Any], key: str) -> Range:
    bounds = convert_table(table, Range, key)
    if not (isfinite(bounds.high - bounds.low) and bounds.low < bounds.high):
        raise InputError(f"{key}: low={bounds.low} must be below high={bounds.high}, and finite")
    if bounds.log and bounds.low <= 0:
        raise InputError(f"{key}: low={bounds.low} must be above 0 with log = true")
    return bounds if bounds.is_integer else Range(float(bounds.low), float(bounds.high), bounds.log)
