"""The benchmark file as typed models, validated for structure but not yet against any plugin."""

import re
import tomllib
from collections.abc import Container, Mapping
from pathlib import Path
from typing import Any, get_origin

import msgspec
import numpy as np
from msgspec import Struct

from bearingbench.api.errors import InputError, suggestion
from bearingbench.api.plugin import get_plugin
from bearingbench.api.readers import decode
from bearingbench.config.limits import MAX_FILE_BYTES, convert_to_plain, make_depth_error
from bearingbench.protocol.segments import Profile
from bearingbench.protocol.settings import SPLITS, ProtocolSettings, Split


class BenchmarkFile(Struct, frozen=True):
    """The keys of a benchmark file.

    Each item of a list of plugins is a name, or a table with `use`; see `PluginEntry`. Paths are
    relative to `base`, which is relative to the file's directory.
    """

    name: str = ""
    description: str = ""
    base: str = ""
    plugins: tuple[Any, ...] = ()
    import_directories: tuple[str, ...] = msgspec.field(default=(), name="import_folders")
    datasets: tuple[Any, ...] = ()
    preprocessors: tuple[Any, ...] = ()
    detectors: tuple[Any, ...] = ()
    metrics: tuple[Any, ...] = ()
    perturbations: tuple[Any, ...] = ()
    protocol: ProtocolSettings = ProtocolSettings()

    @classmethod
    def from_table(cls, table: Mapping[str, Any]) -> BenchmarkFile:
        """Validate and convert `table`, the parsed TOML or a dict with the same keys."""
        table = convert_to_plain(table)
        protocol = table.get("protocol", {})
        if not isinstance(protocol, Mapping):
            raise InputError(f"protocol must be a table, [protocol], not {protocol!r}")
        values = to_list(protocol.get("splits", ProtocolSettings().splits))
        splits = list(map(_convert_split, values))
        settings = convert_table({**protocol, "splits": splits}, ProtocolSettings, "protocol")
        file = convert_table({**table, "protocol": settings}, cls)
        # A dict may hold a decorated class in place of a split's name.
        uses = (value.get("use") if isinstance(value, Mapping) else value for value in values)
        return msgspec.structs.replace(file, plugins=(*file.plugins, *filter(get_plugin, uses)))


class PluginEntry(Struct):
    """One item of a list of plugins.

    Attributes:
        use: The name of the plugin.
        alias: Its name in results, if that is not `use`.
        grid: The values of each swept parameter.
        parameters: Every other key of the item.
    """

    use: str
    alias: str = msgspec.field(default="", name="as")
    grid: dict[str, Any] = {}
    parameters: dict[str, Any] = {}

    @classmethod
    def from_value(cls, value: Any) -> PluginEntry:
        """Parse `value`: a plugin's name, or a table with the key `use`."""
        table = dict(value) if isinstance(value, Mapping) else {"use": value}
        use = table.pop("use", None)
        alias = table.pop("as", "")
        grid = table.pop("grid", {})
        if not isinstance(use, str) or not isinstance(alias, str):
            raise InputError(f'{value!r} must be a name, or a table like {{ use = "name" }}')
        if not isinstance(grid, Mapping) or not all(map(_is_non_empty_list, grid.values())):
            raise InputError(
                f"{use}: grid must be a table of lists, like {{ k = [1, 2] }}, not {grid!r:.80}"
            )
        if re.search(r"[\x00-\x1f]", str(table.get("path", ""))):
            raise InputError(
                f"path {table['path']!r} contains a control character: "
                "write it with / or in 'single quotes'"
            )
        grid = {name: to_list(values) for name, values in grid.items()}
        return cls(use=use, alias=alias, grid=grid, parameters=table)

    @property
    def label(self) -> str:
        return self.alias or self.use

    def pop_fields[Model: Struct](self, model: type[Model], keep: Container[str] = ()) -> Model:
        """Move the fields of `model`, but those in `keep`, from `parameters` to a new `model`."""
        names = [
            name for name in model.__struct_fields__ if name in self.parameters and name not in keep
        ]
        table = {name: self.parameters.pop(name) for name in names}
        return convert_table(table, model, self.label)


class DatasetSelection(Struct):
    """The keys of a dataset's entry that decide whether it is used.

    Attributes:
        optional: Use it only if the user supplies its data or allows the download.
        fallback: Use it only if no other dataset is used.
    """

    optional: bool = False
    fallback: bool = False


class DetectorScope(Struct, frozen=True, omit_defaults=True):
    """The keys of a detector's entry that are not parameters of the plugin."""

    seeds: tuple[int, ...] = ()
    preprocessors: tuple[str, ...] = ()
    pretrain_on: str = ""
    window: Any = None  # a length as in `WindowLength.parse`, or None for the dataset's


class PerturbationScope(Struct):
    """The keys of a perturbation's entry that are not parameters of the plugin."""

    levels: tuple[float, ...] = ()
    profile: Profile | None = None


def read_table(path: Path) -> dict[str, Any]:
    """Return the parsed content of the benchmark file at `path`."""
    size = path.stat().st_size
    if size > MAX_FILE_BYTES:
        raise InputError(f"its {size:,} bytes are over the limit of {MAX_FILE_BYTES >> 20} MB")
    raw = path.read_bytes()
    text = raw.decode() if raw.isascii() else decode(raw)
    try:
        return tomllib.loads(text)
    except RecursionError as error:
        raise make_depth_error() from error
    except ValueError as error:
        hint = " Write Windows paths with / or in 'single quotes'." if "\\" in text else ""
        raise InputError(f"not valid TOML: {error}.{hint}") from error


def convert_table[Model: Struct](
    table: Mapping[str, Any], model: type[Model], table_name: str = ""
) -> Model:
    """Convert `table` to a `model`. Errors name it as `table_name`.

    A single value is accepted for a list of one item.
    """
    field_types = {field.encode_name: field.type for field in msgspec.structs.fields(model)}
    values = {}
    for key, value in table.items():
        if key not in field_types:
            location = f" in [{table_name}]" if table_name else ""
            raise InputError(f"unknown key {key!r}{location}. {suggestion(str(key), field_types)}")
        values[key] = to_list(value) if get_origin(field_types[key]) is tuple else value
    try:
        return msgspec.convert(values, model)
    except msgspec.ValidationError as error:
        cause, _, field_path = str(error).replace("`", "").partition(" - at $")
        location = (table_name + field_path).lstrip(".")
        raise InputError(f"{location}: {cause[0].lower()}{cause[1:]}") from error


def to_list(value: Any) -> list[Any]:
    """Return `value` as a list of plain values. A single value gives a list of one item."""
    value = value.tolist() if isinstance(value, np.ndarray) else convert_to_plain(value)
    return list(value) if isinstance(value, list | tuple) else [value]


def _convert_split(value: Any) -> Any:
    """Return `value`, an item of `protocol.splits`, as a name or a `Split`."""
    if not isinstance(value, Mapping):
        return _get_split_name(value)
    table = {key: _get_split_name(item) if key == "use" else item for key, item in value.items()}
    if isinstance(table.get("use"), str) and table["use"] not in SPLITS:
        keys = [key for key in table if key not in ("use", "as")]
        table["parameters"] = {key: table.pop(key) for key in keys}
    return convert_table(table, Split, "protocol.splits")


def _get_split_name(value: Any) -> Any:
    plugin = get_plugin(value)
    return plugin.name if plugin else value


def _is_non_empty_list(value: Any) -> bool:
    return isinstance(value, list | tuple | np.ndarray) and len(to_list(value)) > 0
