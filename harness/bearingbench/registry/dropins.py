"""Drop-in plugin files, imported from a snapshot of their source.

The snapshot is what the cache key covers and what workers receive, so an edit during a run
cannot be stored under the old key, and cluster workers need no copy of the files.
"""

import importlib
import importlib.abc
import importlib.util
import linecache
import os
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import CodeType, ModuleType

from bearingbench.api.errors import InputError
from bearingbench.cache.keys import compute_key
from bearingbench.cache.sources import SourceFile, collect_imports, find_source_file

DROPIN_PREFIX = "bearingbench_dropin_"


def restore_modules(previous_modules: Mapping[str, ModuleType | None]) -> None:
    """Put `previous_modules` back into `sys.modules`, and remove the names that map to None."""
    for name, module in previous_modules.items():
        sys.modules.pop(name, None)
        if module:
            sys.modules[name] = module


@lru_cache(maxsize=64)
def _compile_source(code: bytes, path: str) -> CodeType:
    return compile(code, path, "exec", dont_inherit=True)


class SourceSnapshot(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """An import hook that loads drop-in files and their local imports from memory.

    Attributes:
        sources: The source of each module, by name.
        directories: The directories that `install_hook` adds to `sys.path`.
    """

    def __init__(self) -> None:
        self.sources: dict[str, SourceFile] = {}
        self.directories: list[str] = []
        self._previous_modules: dict[str, ModuleType | None] = {}
        self._loaded_modules: dict[str, ModuleType] = {}  # as they were at `remove_hook`
        self._added_paths: list[str] = []
        self._stub_directory: tempfile.TemporaryDirectory[str] | None = None

    def __getstate__(self) -> dict[str, object]:
        modules: dict[str, object] = {"_previous_modules": {}, "_loaded_modules": {}}
        return vars(self) | modules | {"_added_paths": [], "_stub_directory": None}

    def add_directory(self, directory: Path) -> None:
        """Let plugins, and detectors named by import path, import from `directory`."""
        if str(directory) not in self.directories:
            self.directories.append(str(directory))
        self.install_hook()

    def load_file(self, file: Path) -> ModuleType:
        """Add the drop-in `file`, an absolute path, to the snapshot, and import it."""
        if not file.is_file():
            raise InputError(f"{file}: no such plugin file")
        name = DROPIN_PREFIX + compute_key(str(file))[:12]
        importlib.invalidate_caches()
        self.add_module(name, SourceFile.read_file(str(file)), str(file.parent))
        self._write_stub(name)
        self.add_directory(file.parent)
        return importlib.import_module(name)

    def add_module(self, module: str, module_source: SourceFile, directory: str) -> None:
        """Add `module`, with `module_source`, and all that it imports from `directory`."""
        sources, _ = collect_imports({module: module_source}, partial(find_source_file, directory))
        for name, source in sources.items():
            existing = self.sources.get(name)
            if existing and existing.code != source.code:
                raise InputError(
                    f"{source.path} and {existing.path} are both imported as {name!r}. Rename one."
                )
            if not existing and (name == module or source.path.endswith(".py")):
                self.sources[name] = source
                # The caller may have imported an older version of this file.
                self._previous_modules[name] = sys.modules.pop(name, None)

    def install_hook(self) -> None:
        """Make this the only snapshot in `sys.meta_path`, and extend `sys.path`."""
        finders = [finder for finder in sys.meta_path if not isinstance(finder, SourceSnapshot)]
        sys.meta_path[:] = [self, *finders]
        new_paths = [directory for directory in self.directories if directory not in sys.path]
        sys.path.extend(new_paths)
        self._added_paths += new_paths

    def remove_hook(self) -> None:
        """Restore `sys.meta_path`, `sys.path` and `sys.modules`."""
        sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not self]
        sys.path[:] = [path for path in sys.path if path not in self._added_paths]
        loaded_names = self.sources.keys() & sys.modules.keys()
        self._loaded_modules = {name: sys.modules[name] for name in loaded_names}
        restore_modules(self._previous_modules)
        if self._stub_directory:
            self._stub_directory.cleanup()

    @contextmanager
    def use_hook(self) -> Iterator[None]:
        """Install the hook for a block, in which plugins run after their registry has exited."""
        if self in sys.meta_path:
            yield
            return
        self._previous_modules = {name: sys.modules.pop(name, None) for name in self.sources}
        sys.modules.update(self._loaded_modules)
        self._added_paths = []
        self.install_hook()
        try:
            yield
        finally:
            self.remove_hook()

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """Return the spec of the module `fullname`; `path` and `target` are as in `importlib`."""
        source = self.sources.get(fullname)
        if source:
            search_locations = [os.path.dirname(source.path)] if source.is_package else None
            return importlib.util.spec_from_file_location(
                fullname, source.path, loader=self, submodule_search_locations=search_locations
            )
        is_namespace_package = any(name.startswith(f"{fullname}.") for name in self.sources)
        if not is_namespace_package:
            return None
        return PathFinder.find_spec(fullname, path) or ModuleSpec(fullname, None, is_package=True)

    def exec_module(self, module: ModuleType) -> None:
        """Execute the snapshot's source of `module`, and make it available to tracebacks."""
        path, code = self.sources[module.__name__]
        lines = code.decode(errors="replace").splitlines(keepends=True)
        linecache.cache[path] = (len(code), None, lines, path)
        exec(_compile_source(code, path), vars(module))

    def _write_stub(self, name: str) -> None:
        """Make the module `name` importable in a process that a plugin starts.

        Such a process inherits `sys.path`, but not this finder.
        """
        if self._stub_directory is None:
            self._stub_directory = tempfile.TemporaryDirectory(prefix="bearingbench-")
            sys.path.append(self._stub_directory.name)
            self._added_paths.append(self._stub_directory.name)
        path, code = self.sources[name]
        stub = f"__file__ = {path!a}\nexec(compile({code!r}, __file__, 'exec'))\n"
        Path(self._stub_directory.name, f"{name}.py").write_text(stub, "ascii")
