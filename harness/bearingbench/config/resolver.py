"""Converting the entries of a benchmark file to configured plugins, and back."""

import os
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from bearingbench.api.errors import InputError
from bearingbench.api.plugin import Kind, get_plugin
from bearingbench.config.configured import ConfiguredPlugin, configure_plugin
from bearingbench.config.file import PluginEntry
from bearingbench.config.limits import MAX_GRID_SIZE, convert_to_plain
from bearingbench.config.parameters import resolve_path
from bearingbench.registry.registry import Registry


@dataclass
class Resolver:
    """Converts between entries and configured plugins.

    Attributes:
        registry: The registry in which plugins are looked up.
        base_directory: The directory against which the paths in entries are resolved.
        project_directory: The directory to which written paths are relative.
    """

    registry: Registry
    base_directory: Path
    project_directory: Path
    _was_absolute: dict[Path, bool] = field(default_factory=dict)  # as the user gave each path

    def parse_entry(self, value: Any) -> PluginEntry:
        """Parse `value`, a name or a table. A plugin or an estimator class may replace the name."""
        value = convert_to_plain(value)
        use = value.get("use") if isinstance(value, Mapping) else value
        if get_plugin(use):
            use = self.registry.add_plugin(use)[0].name
        elif isinstance(use, type):
            use = f"{use.__module__}.{use.__qualname__}"
        return PluginEntry.from_value({**value, "use": use} if isinstance(value, Mapping) else use)

    def expand_grid(
        self, kind: Kind, entry: PluginEntry, scope_keys: Container[str] = ()
    ) -> Iterator[ConfiguredPlugin[Any]]:
        """Yield the plugin of this `kind` that `entry` names, once for each grid point or once.

        The `scope_keys` of the grid are part of each grid point, but not of the parameters.
        """
        plugin = self.registry.find_plugin(kind, entry.use)
        point_count = prod(map(len, entry.grid.values()))
        if point_count > MAX_GRID_SIZE:
            raise InputError(
                f"{plugin.name}: the grid has {point_count:,} points, "
                f"over the limit of {MAX_GRID_SIZE:,} points"
            )
        for value in (*entry.parameters.values(), *entry.grid.values()):
            for item in value if isinstance(value, list | tuple) else [value]:
                if type(item) is str or isinstance(item, Path):
                    self._record_if_absolute(item)
        for values in product(*entry.grid.values()):
            grid_point = dict(zip(entry.grid, values, strict=True))
            point_label = ", ".join(f"{name}={value}" for name, value in grid_point.items())
            label = f"{entry.label}({point_label})" if grid_point else entry.label
            parameters = {
                name: value for name, value in grid_point.items() if name not in scope_keys
            }
            configured = configure_plugin(
                self.registry, plugin, entry.parameters | parameters, label, self.base_directory
            )
            yield replace(configured, family=entry.label, grid_point=grid_point)

    def expand_entries(
        self, kind: Kind, entries: Iterable[PluginEntry]
    ) -> list[ConfiguredPlugin[Any]]:
        """Return the grid points of all `entries` of this `kind`, whose labels must be unique."""
        plugins = [configured for entry in entries for configured in self.expand_grid(kind, entry)]
        validate_unique_labels(kind, (configured.label for configured in plugins))
        return plugins

    def locate_path(self, path: str | os.PathLike[str], base_directory: Path | None = None) -> Path:
        """Resolve `path` against `base_directory`, by default the resolver's."""
        self._record_if_absolute(path)
        resolved = resolve_path(path, base_directory or self.base_directory)
        if not _is_absolute(path):
            self._was_absolute[resolved] = False
        return resolved

    def to_table(
        self, configured: ConfiguredPlugin[Any], extra_keys: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        """Return the entry that reproduces `configured`, with `extra_keys` added.

        A grid point is written as a grid of one point, so that `tune_on` still applies to it.
        """
        table: dict[str, Any] = {"use": configured.plugin.name, "as": configured.family}
        for name, value in configured.parameters.items():
            if name not in configured.grid_point:
                table[name] = value
        for name, value in (extra_keys or {}).items():
            if name not in configured.grid_point:
                table[name] = value
        if configured.grid_point:
            table["grid"] = {name: [value] for name, value in configured.grid_point.items()}
        return dict(self.to_toml_value(table))

    def to_toml_value(self, value: Any, is_path: bool = False) -> Any:
        """Return `value` as a benchmark file holds it. With `is_path`, a string is a path.

        A path is written relative to the project, so that the project can move, unless it is
        outside the project and was given as an absolute path.
        """
        if isinstance(value, Path) or (is_path and isinstance(value, str)):
            path = Path(value)
            if path.is_relative_to(self.project_directory) or not self._was_absolute.get(path):
                with suppress(ValueError):  # the path is on another drive
                    path = Path(os.path.relpath(path, self.project_directory))
            return path.as_posix()
        if isinstance(value, Mapping):
            return {
                str(key): self.to_toml_value(item, is_path=key == "path")
                for key, item in value.items()
            }
        if isinstance(value, list | tuple):
            return [self.to_toml_value(item) for item in value]
        if hasattr(value, "tolist"):
            return value.tolist()
        return value if isinstance(value, bool | int | float | str | None) else repr(value)

    def _record_if_absolute(self, path: str | os.PathLike[str]) -> None:
        if _is_absolute(path):
            self._was_absolute.setdefault(resolve_path(path, self.base_directory), True)


def validate_unique_labels(kind: str, labels: Iterable[str]) -> None:
    """Raise `InputError` if the `labels` of the plugins of this `kind` contain a duplicate."""
    seen = set()
    for label in labels:
        if label in seen:
            raise InputError(
                f"the {kind} {label!r} is listed twice. Remove one, or rename it with `as`."
            )
        seen.add(label)


def _is_absolute(path: str | os.PathLike[str]) -> bool:
    return os.path.isabs(os.path.expanduser(path))
