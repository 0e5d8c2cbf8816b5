"""Validating the parameters that a benchmark file passes to a plugin."""

import inspect
import os
import typing
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

from bearingbench.api.errors import InputError, suggestion
from bearingbench.api.plugin import Plugin
from bearingbench.config.annotations import get_signature, iterate_alternatives

# The constructor keywords that the harness supplies, by kind of plugin.
_SUPPLIED_PARAMETERS = {
    "detector": ("seed", "device"),
    "dataset": ("readers", "download", "scratch"),
}
# In an entry these keys address the harness, or replace a value that it supplies.
_RESERVED_KEYS = frozenset(
    "use as grid seed seeds preprocessors pretrain_on levels channels window overlap optional "
    "fallback".split()
)
_VARIADIC_KINDS = (inspect.Parameter.VAR_KEYWORD, inspect.Parameter.VAR_POSITIONAL)
_PATH_TYPES = (Path, os.PathLike)
_LIST_TYPES = (Sequence, list, tuple)
_TABLE_TYPES = (Mapping, dict)
_SCALAR_DESCRIPTIONS = {
    int: "an integer",
    float: "a number",
    bool: "true or false",
    str: "a string",
}


def get_parameters(plugin: Plugin[Any], deep: bool = True) -> dict[str, inspect.Parameter]:
    """Return the parameters of `plugin` that a benchmark file may set, by name.

    With `deep`, they include those of a wrapped library class, which is slow to import.
    """
    signature = plugin.signature() if plugin.signature and deep else get_signature(plugin.factory)
    parameters = list(signature.parameters.values())
    if plugin.kind == "metric":
        parameters = parameters[1:]  # the first is the outcome
    supplied = _SUPPLIED_PARAMETERS.get(plugin.kind, ())
    return {parameter.name: parameter for parameter in parameters if parameter.name not in supplied}


def get_defaults(plugin: Plugin[Any], deep: bool = True) -> dict[str, Any]:
    """Return the defaults of `plugin` that TOML can hold. `deep` is as in `get_parameters`."""
    defaults = {}
    for name, parameter in get_parameters(plugin, deep).items():
        literal = _to_toml_literal(parameter.default)
        if literal is not None and name not in _RESERVED_KEYS:
            defaults[name] = literal
    return defaults


def validate_parameters(
    plugin: Plugin[Any], values: Mapping[str, Any], base_directory: Path
) -> dict[str, Any]:
    """Return the `values` for `plugin` that are not defaults, with paths from `base_directory`.

    Raises:
        InputError: If a parameter is unknown, missing or of the wrong type.
    """
    parameters = get_parameters(plugin, deep=bool(values))
    named = {name: item for name, item in parameters.items() if item.kind not in _VARIADIC_KINDS}
    is_variadic = len(named) < len(parameters)
    for name, parameter in named.items():
        if parameter.default is parameter.empty and name not in values:
            hint = f" (or --data {plugin.name}=DIR)" if name == "path" else ""
            raise InputError(f"{plugin.name} needs the parameter {name!r}{hint}")
    defaults = get_defaults(plugin) if values else {}
    validated = {}
    for name, value in values.items():
        # `rerun.toml` lists every default. Omitting them gives it the cache keys of the first run.
        if name in defaults and repr(_to_toml_literal(value)) == repr(defaults[name]):
            continue
        if name in _SUPPLIED_PARAMETERS.get(plugin.kind, ()):
            raise InputError(
                f"{plugin.name}: {name}={value!r} is not allowed, "
                f"since {name} is set for the whole run, not per entry"
            )
        if name in named:
            label = f"{plugin.name}: {name}"
            value = _convert_value(value, named[name].annotation, label, base_directory)
        elif not is_variadic:
            raise InputError(f"{plugin.name} has no parameter {name!r}. {suggestion(name, named)}")
        if name == "path" and isinstance(value, str):
            value = str(resolve_path(value, base_directory))
        validated[name] = value
    return validated


def resolve_path_parameter(plugin: Plugin[Any], name: str, value: Any, base_directory: Path) -> Any:
    """Return `value` for the parameter `name` of `plugin`, with paths from `base_directory`."""
    parameter = get_parameters(plugin, deep=False).get(name)
    if name == "path" and isinstance(value, str):
        return str(resolve_path(value, base_directory))
    if parameter is None:
        return value
    return _convert_value(value, parameter.annotation, f"{plugin.name}: {name}", base_directory)


def resolve_path(path: str | os.PathLike[str], base_directory: Path) -> Path:
    """Return `path`, which may use `~` or backslashes, resolved against `base_directory`."""
    normalized = Path(os.fspath(path).replace("\\", "/")).expanduser()
    return (base_directory / normalized).resolve()


def _to_toml_literal(value: Any) -> Any:
    """Return `value` as TOML holds it, or None if TOML cannot."""
    if type(value) in (list, tuple):
        items = [_to_toml_literal(item) for item in value]
        return None if None in items else items
    if type(value) is dict and all(type(key) is str for key in value):
        table = {key: _to_toml_literal(item) for key, item in value.items()}
        return None if None in table.values() else table
    return value if type(value) in _SCALAR_DESCRIPTIONS else None


def _convert_value(value: Any, annotation: Any, label: str, base_directory: Path) -> Any:
    """Return `value` as the first type in `annotation` that accepts it. Errors name `label`."""
    is_text = type(value) is str and value != ""
    if is_text and _has_path_type([annotation]) and os.path.exists(base_directory / value):
        # Also under `str | Path`, so that the file's content is in the cache key.
        return resolve_path(value, base_directory)
    convert_item = partial(_convert_value, label=label, base_directory=base_directory)
    expected: list[str] = []
    for option in iterate_alternatives(annotation):
        origin = typing.get_origin(option) or option
        arguments = typing.get_args(option)
        if origin in _LIST_TYPES and isinstance(value, np.ndarray):
            return value.tolist()
        if origin in _PATH_TYPES and isinstance(value, str | os.PathLike):
            return resolve_path(value, base_directory)
        if origin in _LIST_TYPES and isinstance(value, list | tuple) and _has_path_type(arguments):
            is_fixed = origin is tuple and len(arguments) == len(value) and ... not in arguments
            item_types = arguments if is_fixed else arguments[:1] * len(value)
            return list(map(convert_item, value, item_types, strict=True))
        if origin in _TABLE_TYPES and isinstance(value, dict) and _has_path_type(arguments[1:]):
            return {key: convert_item(item, arguments[1]) for key, item in value.items()}
        if origin is Literal and value not in arguments:
            expected += map(repr, arguments)
        elif origin in _LIST_TYPES and not isinstance(value, list | tuple):
            expected.append("a list")
        elif origin in _TABLE_TYPES and not isinstance(value, dict):
            expected.append("a table")
        elif option in _SCALAR_DESCRIPTIONS and not _has_scalar_type(value, option):
            expected.append(_SCALAR_DESCRIPTIONS[option])
        elif origin in _PATH_TYPES:
            expected.append("a path")
        elif option is not type(None) or value is None:
            return value
    raise InputError(f"{label} must be {' or '.join(expected)}, not {value!r}")


def _has_scalar_type(value: Any, scalar_type: type) -> bool:
    """Return whether `value` has exactly this type. An int also counts as a float."""
    return type(value) is scalar_type or (scalar_type is float and type(value) is int)


def _has_path_type(annotations: Sequence[Any]) -> bool:
    """Return whether any of `annotations` accepts a path."""
    options = (option for annotation in annotations for option in iterate_alternatives(annotation))
    return any((typing.get_origin(option) or option) in _PATH_TYPES for option in options)
