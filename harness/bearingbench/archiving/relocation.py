"""Translating the paths of the author's machine to paths in an archive."""

import os
import re
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from msgspec import structs

import bearingbench
from bearingbench.api.errors import InputError
from bearingbench.config.configured import iterate_leaves
from bearingbench.config.file import BenchmarkFile
from bearingbench.protocol.settings import Split
from bearingbench.runner.output_directory import to_directory_name
from bearingbench.store.info import RunInputs

_NAME_KEYS = ("use", "as")


class PathMap:
    """The location in the archive of each input of a run.

    The archive's root stands for the project directory. Other directories become `external/1`,
    `external/2` and so on, and a dataset's recordings are expected in `data/<name>`.

    Args:
        project_directory: The directory to which the run's stored paths are relative.
        inputs: The run's inputs.
    """

    def __init__(self, project_directory: Path, inputs: RunInputs) -> None:
        self._project_directory = project_directory
        self._inputs = inputs
        self._external_roots: dict[Path, str] = {}
        self._data_locations: dict[str, str] = {}
        for root in sorted(map(self.resolve_path, inputs.import_roots)):
            self._relocate_file(root, root)

    def resolve_path(self, stored_path: str) -> Path:
        """Return the absolute path on this machine of `stored_path`."""
        return (self._project_directory / stored_path).resolve()

    def relocate_path(self, stored_path: str) -> str:
        """Return the location in the archive of `stored_path`, which holds no recordings."""
        path = Path(os.path.normpath(self._project_directory / stored_path))
        return self._relocate_file(path, path.parent)

    def relocate_benchmark(self, file: BenchmarkFile) -> BenchmarkFile:
        """Return `file` with the archive's paths."""

        def relocate_entries(entries: Iterable[Any]) -> tuple[Any, ...]:
            return tuple(map(self._relocate_entry, entries))

        entry_lists = {
            field: relocate_entries(getattr(file, field))
            for field in ("datasets", "detectors", "metrics", "perturbations")
        }
        return structs.replace(
            file,
            plugins=tuple(dict.fromkeys(map(self.relocate_path, file.plugins))),
            import_directories=tuple(map(self.relocate_path, self._inputs.import_roots)),
            preprocessors=tuple(list(relocate_entries(chain)) for chain in file.preprocessors),
            protocol=structs.replace(
                file.protocol,
                splits=tuple(map(self._relocate_split, file.protocol.splits)),
                thresholds=relocate_entries(file.protocol.thresholds),
            ),
            **entry_lists,
        )

    def relocate_inputs(self) -> RunInputs:
        """Return the run's inputs with the archive's paths. `relocate_benchmark` must precede."""
        inputs = self._inputs
        return structs.replace(
            inputs,
            sources={self.relocate_path(path): key for path, key in inputs.sources.items()},
            import_roots=list(map(self.relocate_path, inputs.import_roots)),
            files={self.relocate_path(path): key for path, key in inputs.files.items()},
            data=list(self._data_locations.values()),
        )

    def build_redactor(self) -> Redactor:
        """Return a redactor for the paths that were relocated, the installation and the home."""
        replacements = {
            Path.home(): "~",
            Path(sys.base_prefix): "<python>",
            Path(sys.prefix): "<python>",
            Path(bearingbench.__file__).parents[2]: "<python>",
            **{Path(path): "<python>" for path in sys.path if path.endswith("-packages")},
            self._project_directory: ".",
            **self._external_roots,
            **{self.resolve_path(path): name for path, name in self._data_locations.items()},
        }
        return Redactor(replacements)

    def _relocate_file(self, path: Path, new_root: Path) -> str:
        """Return the location of `path`. If it is under no known root, `new_root` becomes one."""
        for root, location in {self._project_directory: ".", **self._external_roots}.items():
            if path.is_relative_to(root):
                return Path(location, path.relative_to(root)).as_posix()
        self._external_roots[new_root] = f"external/{len(self._external_roots) + 1}"
        return self._relocate_file(path, new_root)

    def _relocate_entry(self, entry: Mapping[str, Any]) -> dict[str, Any]:
        label = entry.get("as", entry["use"])
        for value in iterate_leaves(entry.get("grid", {})):
            self._keep_grid_path(value, label)
        return {
            key: value if key in (*_NAME_KEYS, "grid") else self._relocate_value(value, label)
            for key, value in entry.items()
        }

    def _relocate_split(self, split: str | Split) -> str | Split:
        if isinstance(split, str):
            return split
        return structs.replace(split, parameters=self._relocate_value(split.parameters, split.name))

    def _keep_grid_path(self, value: Any, label: str) -> None:
        """A grid's values are part of its rows' names, so a path among them must stay as it is."""
        if type(value) is not str:
            return
        for stored_path in (*self._inputs.files, *self._inputs.data):
            if self.resolve_path(stored_path) != self.resolve_path(value):
                continue
            if Path(value).is_absolute() or ".." in Path(value).parts:
                raise InputError(
                    f"the grid of {label} has the path {value}, which the names of its rows "
                    "repeat. Give it as a relative path inside the project, and run again."
                )
            if stored_path in self._inputs.data:
                self._data_locations[stored_path] = stored_path

    def _relocate_value(self, value: Any, label: str) -> Any:
        if isinstance(value, Mapping):
            return {key: self._relocate_value(item, label) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._relocate_value(item, label) for item in value]
        if value in self._inputs.data:
            return self._relocate_data(value, label)
        return self.relocate_path(value) if value in self._inputs.files else value

    def _relocate_data(self, stored_path: str, label: str) -> str:
        if stored_path not in self._data_locations:
            location = f"data/{to_directory_name(label)}"
            path = self.resolve_path(stored_path)
            if path.is_file():
                location += f"/{path.name}"
            if location in self._data_locations.values():
                location = f"data/{len(self._data_locations) + 1}/{path.name}"
            self._data_locations[stored_path] = location
        return self._data_locations[stored_path]


class Redactor:
    """Replaces the absolute paths in `replacements` within text, the longest first."""

    def __init__(self, replacements: Mapping[Path, str]) -> None:
        self._replacements = {
            spelling: replacement
            for path, replacement in replacements.items()
            for spelling in (str(path), path.as_posix())
            if path.name  # the root directory is the start of every path
        }
        spellings = map(re.escape, sorted(self._replacements, key=len, reverse=True))
        self._pattern = re.compile(rf"(?<![\w.-])(?:{'|'.join(spellings)})(?![\w-])")

    def redact_text(self, text: str) -> str:
        """Return `text` without the paths."""
        return self._pattern.sub(lambda match: self._replacements[match.group()], text)
