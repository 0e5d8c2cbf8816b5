"""`--set KEY=VALUE` and `--seeds`: changing a benchmark without editing its file."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from msgspec import structs

from bearingbench.api.errors import InputError, suggestion
from bearingbench.api.plugin import KINDS, Kind, Plugin
from bearingbench.config.benchmark import Overrides
from bearingbench.config.file import BenchmarkFile, PluginEntry, to_list
from bearingbench.config.limits import convert_to_plain
from bearingbench.config.parameters import resolve_path_parameter
from bearingbench.registry.registry import Registry

_PROTOCOL_PREFIX = "protocol."
_SEEDS_KEY = "protocol.seeds"


class Assignments:
    """The values in `overrides.set` and `overrides.seeds`.

    A key is a top-level key of the file, `protocol.KEY`, or `[LIST.]ENTRY.KEY`. The last form is
    applied after `--plugin` and `--only`, so that it reaches the entries that those add.
    """

    def __init__(self, overrides: Overrides) -> None:
        values = overrides.set
        if not isinstance(values, Mapping) or not all(isinstance(key, str) for key in values):
            raise InputError(f'set must be a dict like {{"pyod-knn.leaf_size": 9}}, not {values!r}')
        self._values: dict[str, Any] = convert_to_plain(values)
        self._has_seeds_option = overrides.seeds is not None
        if self._has_seeds_option:
            if _SEEDS_KEY in self._values:
                raise InputError(f"pass either --seeds or --set {_SEEDS_KEY}, not both")
            self._values[_SEEDS_KEY] = to_list(overrides.seeds)

    @property
    def name_suffixes(self) -> list[str]:
        """What distinguishes the run's name from that of the unchanged benchmark."""
        if "name" in self._values:
            return []
        return [
            f"{key.removeprefix(_PROTOCOL_PREFIX)}={_format_value(value)}"
            for key, value in self._values.items()
        ]

    def apply_to_file(self, file: BenchmarkFile) -> BenchmarkFile:
        """Return `file` with the top-level and `protocol.` keys replaced."""
        for key, value in self._values.items():
            if not _is_file_key(key):
                continue
            table = _to_table(file) | {"protocol": _to_table(file.protocol)}
            with self._name_option_in_errors(key):
                if key in table["protocol"]:
                    raise InputError(f"write {_PROTOCOL_PREFIX}{key}")
                table = _replace_nested(table, key.split("."), value)
                file = _remap_detector_seeds(BenchmarkFile.from_table(table), file.protocol.seeds)
        return file

    def apply_to_entries(
        self, entries: Mapping[Kind, Sequence[PluginEntry]], registry: Registry
    ) -> None:
        """Change the `entries` that the remaining keys name. `registry` has their plugins."""
        for key, value in self._values.items():
            if _is_file_key(key):
                continue
            with self._name_option_in_errors(key):
                kind, label, path = _parse_entry_key(key, entries)
                for entry in entries[kind]:
                    if entry.label == label:
                        _assign_value(entry, path, value, registry.find_plugin(kind, entry.use))

    @contextmanager
    def _name_option_in_errors(self, key: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            option = "--seeds" if key == _SEEDS_KEY and self._has_seeds_option else f"--set {key}"
            raise InputError(f"{option}: {error}") from error


def _is_file_key(key: str) -> bool:
    return "." not in key or key.startswith(_PROTOCOL_PREFIX)


def _to_table(model: Any) -> dict[str, Any]:
    return {field.encode_name: getattr(model, field.name) for field in structs.fields(model)}


def _format_value(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ",".join(map(_format_value, value))
    if isinstance(value, Mapping):
        return ",".join(f"{key}={_format_value(item)}" for key, item in value.items())
    return json.dumps(value) if isinstance(value, bool) else getattr(value, "__name__", str(value))


def _remap_detector_seeds(file: BenchmarkFile, old_seeds: tuple[int, ...]) -> BenchmarkFile:
    """Give each detector that ran with the first of `old_seeds` as many of the seeds of `file`."""
    detectors = []
    for entry in file.detectors:
        seeds = to_list(entry.get("seeds", [])) if isinstance(entry, Mapping) else []
        if seeds and tuple(seeds) == old_seeds[: len(seeds)]:
            entry = {**entry, "seeds": file.protocol.seeds[: len(seeds)]}
        detectors.append(entry)
    return structs.replace(file, detectors=tuple(detectors))


def _parse_entry_key(
    key: str, entries: Mapping[Kind, Sequence[PluginEntry]]
) -> tuple[Kind, str, list[str]]:
    """Return the kind and label of the entry that `key` names, and the keys within that entry."""
    kinds: Sequence[Kind] = KINDS
    for kind in KINDS:
        if key.startswith(f"{kind}s."):
            kinds, key = [kind], key.removeprefix(f"{kind}s.")
            break
    names = [(kind, entry.label) for kind in kinds for entry in entries[kind]]
    # A label may contain dots, as an import path does, so the longest one applies.
    labels = {label for _, label in names}
    label = max((label for label in labels if key.startswith(f"{label}.")), key=len, default="")
    if not label:
        if key in labels:
            raise InputError(f"name a parameter of {key}, as in {key}.PARAMETER=VALUE")
        name = key.rpartition(".")[0] or key
        hint = suggestion(name, {*labels, "protocol"})
        raise InputError(f"this run has no entry {name!r}. {hint}")
    matching_kinds = [kind for kind in kinds if (kind, label) in names]
    if len(matching_kinds) > 1:
        choices = " or ".join(f"{kind}s.{key}" for kind in matching_kinds)
        raise InputError(f"several kinds of entry have the name {label!r}. Write {choices}.")
    return matching_kinds[0], label, key.removeprefix(f"{label}.").split(".")


def _assign_value(entry: PluginEntry, path: list[str], value: Any, plugin: Plugin[Any]) -> None:
    """Set `path` in the `entry` of `plugin`. A single `value` replaces its grid or search."""
    if len(path) == 1:
        value = resolve_path_parameter(plugin, path[0], value, Path.cwd())
    table = {"use": entry.use, "as": entry.alias, "grid": entry.grid, **entry.parameters}
    table["grid"] = {name: values for name, values in entry.grid.items() if name != path[0]}
    if isinstance(table.get("search"), Mapping) and path[0] in table["search"]:
        search = {name: values for name, values in table.pop("search").items() if name != path[0]}
        table |= {"search": search} if search else {}
    changed_entry = PluginEntry.from_value(_replace_nested(table, path, value))
    for name in entry.__struct_fields__:
        setattr(entry, name, getattr(changed_entry, name))


def _replace_nested(table: Mapping[str, Any], path: list[str], value: Any) -> dict[str, Any]:
    """Return a copy of `table` with `value` under the nested keys `path`."""
    key, *remaining_path = path
    if remaining_path:
        subtable = table.get(key, {})
        if not isinstance(subtable, Mapping):
            raise InputError(f"{key}={subtable!r} is no table, so it has no {remaining_path[0]!r}")
        value = _replace_nested(subtable, remaining_path, value)
    return {**table, key: value}
