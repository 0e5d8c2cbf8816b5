"""Finding the signals among the variables of MAT, HDF5 and NPZ files."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

import bearingbench as bb
from bearingbench_plugins.readers.columns import TEXT, Column, split_array
from bearingbench_plugins.readers.names import parse_heading
from bearingbench_plugins.readers.recording import build_recording
from bearingbench_plugins.readers.timing import INVALID_RATE, is_rate_name, parse_rate

MIN_SIGNAL_LENGTH = 32  # samples
_CWRU_VARIABLE = re.compile(r"X(\d+)_(\w+_time)")


@dataclass(frozen=True)
class UnreadableVariable:
    """A placeholder for a variable that has no usable values, with the `reason`."""

    reason: str


def split_fields(array: np.ndarray) -> dict[str, np.ndarray]:
    """Return the fields of a structured `array` by name."""
    return {name: array[name] for name in array.dtype.names or ()}


def read_variables(path: str, variables: Mapping[str, Any]) -> bb.Recording:
    """Read the `variables` of the file at `path`, which may be nested in structs and cells.

    A text field `Name` names the only signal of its struct. A text field `unit` or `units` gives
    the unit of its parent.
    """
    arrays = dict(_flatten_variables(variables, ""))
    text_fields = {
        name.lower(): "".join(array.astype(str).flat).strip()
        for name, array in arrays.items()
        if array.dtype.kind == "U" and array.size <= 1
    }
    signals, rates, left_out = {}, [], {}
    for name, array in arrays.items():
        field = name.rpartition(".")[2]
        if array.size == 1 and array.dtype.kind in "iufU" and is_rate_name(field):
            rate = parse_rate(field, array.item())
            if rate:
                rates.append(rate)
            else:
                left_out[name] = INVALID_RATE
            continue
        reason = _find_exclusion_reason(array)
        if not reason:
            signals[name] = array
        elif field.lower() not in ("name", "unit", "units"):
            left_out[name] = reason
    if not signals:
        reasons = [f"{name}: {reason}" for name, reason in left_out.items()]
        raise bb.InputError(f"{path}: none of its variables is a signal. {'; '.join(reasons[:10])}")

    channel_names = _select_cwru_recording(path, list(signals))
    if not channel_names:
        channel_names = _get_channel_names(list(signals), text_fields)
    for variable in signals:
        if variable not in channel_names:
            left_out[variable] = "it is not of this recording"
    columns: list[Column] = []
    for variable, name in channel_names.items():
        columns += split_array(name, signals[variable], _find_unit(variable.lower(), text_fields))
    return build_recording(path, _strip_common_prefix(columns), rates, left_out)


def _flatten_variables(value: Any, name: str) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the dotted name and the array of each leaf of `value`."""
    if _is_struct_array(value):
        members = zip(*value.values(), strict=True)
        value = [dict(zip(value, member, strict=True)) for member in members]
    if isinstance(value, list) and not all(map(np.isscalar, value)):  # a cell or struct array
        value = dict(enumerate(value, start=1))
    if isinstance(value, Mapping):
        for key, child in value.items():
            if not str(key).startswith("__"):
                yield from _flatten_variables(child, f"{name}.{key}".strip("."))
    elif isinstance(value, bytes):
        yield name, np.asarray(value.decode(errors="replace"))
    else:
        yield name, np.asarray(value)


def _is_struct_array(value: Any) -> bool:
    """Return whether `value` is an array of named structs, given as one list per field."""
    return (
        isinstance(value, Mapping)
        and "name" in map(str.lower, value)
        and all(isinstance(field, list) for field in value.values())
        and len(set(map(len, value.values()))) == 1
    )


def _find_exclusion_reason(array: np.ndarray) -> str:
    """Return the reason why `array` is not a signal, or ""."""
    if array.shape == () and isinstance(array.item(), UnreadableVariable):
        return array.item().reason
    if array.dtype.kind not in "iuf":
        return TEXT if array.dtype.kind in "US" else f"it holds {array.dtype} values"
    if max(array.shape, default=0) < MIN_SIGNAL_LENGTH or not array.size:
        return f"it is shorter than {MIN_SIGNAL_LENGTH} samples"
    return f"it has the shape {array.shape}" if array.squeeze().ndim > 2 else ""


def _select_cwru_recording(path: str, variables: list[str]) -> dict[str, str]:
    """Return the channel name of each variable of a CWRU file, or {} for any other file.

    CWRU prefixes variables with a recording number, which is usually that of the file. Some files
    also contain variables of other recordings.
    """
    recordings: dict[int, dict[str, str]] = {}
    for match in filter(None, map(_CWRU_VARIABLE.fullmatch, variables)):
        recordings.setdefault(int(match[1]), {})[match[0]] = match[2]
    if len(recordings) < 2:
        return next(iter(recordings.values()), {})
    numbers = recordings.keys() & map(int, re.findall(r"\d+", os.path.basename(path)))
    if len(numbers) != 1:
        candidates = ", ".join(filter(_CWRU_VARIABLE.fullmatch, variables))
        raise bb.InputError(
            f"{path}: it holds several recordings: {candidates}. "
            "Put the number of the right one in the file's name."
        )
    return recordings[numbers.pop()]


def _get_channel_names(variables: list[str], text_fields: Mapping[str, str]) -> dict[str, str]:
    """Map the only signal of a struct array's member to its `Name`, and any other to itself."""
    parents = [variable.lower().rpartition(".")[0] for variable in variables]
    names = {}
    for variable, parent in zip(variables, parents, strict=True):
        is_array_member = parent.rpartition(".")[2].isdigit()
        if is_array_member and parents.count(parent) == 1:
            names[variable] = text_fields.get(f"{parent}.name", variable)
        else:
            names[variable] = variable
    return names


def _find_unit(variable: str, text_fields: Mapping[str, str]) -> str:
    """Return the unit of `variable` or, unless it is a time, that of its parent. Else return ""."""
    parent, _, field = variable.rpartition(".")
    owners = [variable] if parse_heading(field).is_time else [variable, parent]
    keys = (f"{owner}.{suffix}".lstrip(".") for owner in owners for suffix in ("unit", "units"))
    return next((text_fields[key] for key in keys if key in text_fields), "")


def _strip_common_prefix(columns: list[Column]) -> list[Column]:
    """Remove the structs or groups that all names share, which are often named after the file."""
    prefix_length = 0
    for parents in zip(*(column.name.split(".")[:-1] for column in columns), strict=False):
        if len(set(parents)) > 1:
            break
        prefix_length += len(parents[0]) + 1
    names = [column.name[prefix_length:] for column in columns]
    if not prefix_length or any(name[:1].isdigit() for name in names):
        return columns
    return [
        column._replace(name=name, full_name=column.name)
        for column, name in zip(columns, names, strict=True)
    ]
