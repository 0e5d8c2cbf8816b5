"""The pluggy registry: built-ins and installed plugins by entry point, and drop-in files."""

import os
import sys
import tomllib
import traceback
from collections.abc import Iterator
from functools import cached_property
from importlib import metadata
from pathlib import Path
from pickle import PicklingError
from types import ModuleType
from typing import Any, NamedTuple, Self

import cloudpickle
import pluggy

from bearingbench.api import hookspecs
from bearingbench.api.errors import InputError, suggestion
from bearingbench.api.plugin import KINDS, PLUGIN_ATTRIBUTE, Kind, Plugin, get_plugin
from bearingbench.api.readers import Reader, Readers
from bearingbench.cache.fingerprint import Fingerprint, Fingerprinter
from bearingbench.cache.keys import compute_key
from bearingbench.cache.serialization import compute_key_and_imports
from bearingbench.cache.sources import find_source_file, get_module_name, get_top_level_name
from bearingbench.registry.dropins import SourceSnapshot


class _Registration(NamedTuple):
    plugin: Plugin[Any]
    module: ModuleType | None  # the module that provides it; None for an object passed from Python


class Registry:
    """All available plugins. Add plugins inside a `with` block, whose exit undoes their imports.

    Attributes:
        run_token: A random value in the cache key of each plugin that is not cacheable.
        snapshot: The source of the drop-in files.
        fingerprinter: Computes the fingerprints of plugin code.
        load_errors: The error of each entry point that failed to load, by its name.
        plugin_files: The drop-in files that were added.
        distributions: The distribution of each entry point's module, by the module's name.
    """

    def __init__(self) -> None:
        self.run_token = os.urandom(16).hex()
        self.snapshot = SourceSnapshot()
        self.fingerprinter = Fingerprinter(self.snapshot.sources)
        self.load_errors: dict[str, str] = {}
        self.plugin_files: list[Path] = []
        self.distributions: dict[str, metadata.Distribution | None] = {}
        self._manager = pluggy.PluginManager("bearingbench")
        self._manager.add_hookspecs(hookspecs)
        self._registrations: dict[tuple[Kind, str], list[_Registration]] = {}
        self._modules_pickled_by_value: list[ModuleType] = []
        self._fingerprints: dict[Plugin[Any], Fingerprint] = {}
        for entry_point in metadata.entry_points(group="bearingbench"):
            self._load_entry_point(entry_point)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.snapshot.remove_hook()
        for module in self._modules_pickled_by_value:
            cloudpickle.unregister_pickle_by_value(module)

    @property
    def hook(self) -> pluggy.HookRelay:
        return self._manager.hook

    @cached_property
    def readers(self) -> Readers:
        """All file readers. For each suffix, the last one registered takes precedence."""

        def iterate_readers() -> Iterator[Reader]:
            for readers in reversed(self.hook.bearingbench_readers()):
                yield from readers

        return Readers(iterate_readers())

    @cached_property
    def benchmarks(self) -> dict[str, Path]:
        """The files of the built-in and installed benchmarks, by name."""
        results = reversed(self.hook.bearingbench_benchmarks())
        return {path.stem: path for paths in results for path in sorted(paths)}

    @property
    def published_runs(self) -> dict[str, Path]:
        """The files of the published runs, by name."""
        results = reversed(self.hook.bearingbench_published_runs())
        return {path.stem: path for paths in results for path in paths}

    @property
    def plugin_objects(self) -> list[Plugin[Any]]:
        """The plugins that were added as Python objects."""
        entries = (entry for entries in self._registrations.values() for entry in entries)
        return [plugin for plugin, module in entries if module is None]

    @cached_property
    def defaults(self) -> dict[str, Any]:
        """The merged defaults files. For each key, the last one registered takes precedence."""
        defaults: dict[str, Any] = {}
        for file in reversed(self.hook.bearingbench_defaults()):
            defaults |= tomllib.loads(file.read_text("utf-8"))
        return defaults

    def add_plugin(self, source: Any) -> list[Plugin[Any]]:
        """Register `source`, a drop-in file or a decorated object, and return its plugins."""
        if isinstance(source, str | Path):
            return self._add_file(Path(source).resolve())
        plugin = get_plugin(source)
        if plugin is None:
            raise InputError(f"{source!r} is neither a file nor a decorated plugin")
        registrations = self._registrations.setdefault((plugin.kind, plugin.name), [])
        if all(registration.plugin is not plugin for registration in registrations):
            registrations.append(_Registration(plugin, module=None))
        return [plugin]

    def list_plugins(self, kind: Kind) -> list[Plugin[Any]]:
        """Return the plugins of this `kind`, sorted by name, including unavailable ones."""
        keys = sorted(key for key in self._registrations if key[0] == kind)
        return [self._registrations[key][0].plugin for key in keys]

    def has_plugin(self, kind: Kind, name: str) -> bool:
        """Return whether a plugin of this `kind` and `name` is registered. Nothing is imported."""
        return (kind, name) in self._registrations

    def is_local(self, plugin: Plugin[Any]) -> bool:
        """Return whether the registered `plugin` is from a local file or a Python object."""
        module = self._registrations[plugin.kind, plugin.name][0].module
        return module is None or module.__name__ in self.snapshot.sources

    def find_plugin(self, kind: Kind, name: str) -> Plugin[Any]:
        """Return the plugin of this `kind` and `name`. A detector's name may be an import path.

        Raises:
            InputError: If the plugin is unknown or unavailable.
        """
        if kind == "detector" and "." in name and not self.has_plugin(kind, name):
            self._add_import_path(name)
        if not self.has_plugin(kind, name):
            hint = suggestion(name, (plugin.name for plugin in self.list_plugins(kind)))
            raise InputError(f"unknown {kind} {name!r}. {hint}")
        plugin = self._registrations[kind, name][0].plugin
        if plugin.unavailable:
            raise InputError(f"the {kind} {name!r} is not offered: {plugin.unavailable}")
        return plugin

    def validate_unique_names(self) -> None:
        """Raise `InputError` if two plugins of one kind have the same name."""
        for (kind, name), registrations in self._registrations.items():
            if len(registrations) > 1:
                origins = " and ".join(
                    getattr(module, "__file__", "Python code") for _, module in registrations
                )
                raise InputError(f"two {kind}s are named {name!r}, in {origins}. Rename one.")

    def get_fingerprint(self, plugin: Plugin[Any]) -> Fingerprint:
        """Return the fingerprint of the code of the registered `plugin`."""
        if plugin not in self._fingerprints:
            provider = self._registrations[plugin.kind, plugin.name][0].module
            modules = [get_module_name(plugin.factory)]
            if provider:
                modules.append(provider.__name__)
            fingerprint = self.fingerprinter.compute_fingerprint(tuple(modules), plugin.imports)
            if not provider:
                fingerprint = self._compute_object_fingerprint(plugin, fingerprint.modules)
            self._fingerprints[plugin] = fingerprint
        return self._fingerprints[plugin]

    def _compute_object_fingerprint(
        self, plugin: Plugin[Any], module_names: tuple[str, ...]
    ) -> Fingerprint:
        """Return the fingerprint of a plugin that was passed from Python.

        It must run with the state that it has in the caller's process, so it is pickled by value
        with its local modules. If those hold an unpicklable object, such as an open file, workers
        import them from their files instead.
        """
        installed = self.fingerprinter.plugin_packages
        names = {name for name in module_names if get_top_level_name(name) not in installed}
        names = (names & sys.modules.keys()) - cloudpickle.list_registry_pickle_by_value()
        modules = [sys.modules[name] for name in names]
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        try:
            state_key, imports = compute_key_and_imports(plugin)
            self._modules_pickled_by_value += modules
        except TypeError, ValueError, PicklingError:
            for module in modules:
                cloudpickle.unregister_pickle_by_value(module)
            state_key, imports = compute_key_and_imports(plugin)
        fingerprint = self.fingerprinter.compute_fingerprint((), (*imports, *plugin.imports))
        return fingerprint._replace(key=compute_key(fingerprint.key, state_key))

    def _load_entry_point(self, entry_point: metadata.EntryPoint) -> None:
        try:
            self._register_module(entry_point.load())
            self.distributions[entry_point.module] = entry_point.dist
            self.fingerprinter.plugin_packages.add(get_top_level_name(entry_point.module))
        except (Exception, SystemExit) as error:  # a failing plugin must not disable the others
            name = entry_point.name
            message = f"{type(error).__name__}: {error}"
            self.load_errors[name] = message
            print(f"warning: the plugin {name!r} did not load: {message}", file=sys.stderr)

    def _add_file(self, file: Path) -> list[Plugin[Any]]:
        if file in self.plugin_files:
            return []
        self.plugin_files.append(file)
        try:
            return self._register_module(self.snapshot.load_file(file))
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            line_numbers = [frame.lineno for frame in frames if frame.filename == str(file)]
            location = f"{file}, line {line_numbers[-1]}" if line_numbers else file
            raise InputError(f"{location}: {type(error).__name__}: {error}") from error

    def _add_import_path(self, path: str) -> None:
        module_name = path.rpartition(".")[0]
        for directory in self.snapshot.directories:
            source = find_source_file(directory, module_name)
            if source:
                self.snapshot.add_module(module_name, source, directory)
        plugin = self.hook.bearingbench_detector_by_path(path=path)
        if plugin:
            provider = sys.modules[get_module_name(plugin.factory)]
            self._registrations["detector", path] = [_Registration(plugin, provider)]

    def _register_module(self, module: ModuleType) -> list[Plugin[Any]]:
        generated_hooks = _build_hooks(module)
        self._manager.register(module, f"{module.__name__}:hooks")
        self._manager.register(generated_hooks, f"{module.__name__}:decorated")
        # Only this module's hooks are called, so that each plugin and failure is attributed to it.
        plugins = []
        for kind in KINDS:
            for hookimpl in getattr(self.hook, f"bearingbench_{kind}s").get_hookimpls():
                if hookimpl.plugin in (module, generated_hooks):
                    plugins += [get_plugin(item) or item for item in hookimpl.function() or ()]
        for plugin in plugins:
            registrations = self._registrations.setdefault((plugin.kind, plugin.name), [])
            registrations.append(_Registration(plugin, module))
        return plugins


def _build_hooks(module: ModuleType) -> ModuleType:
    """Return a module whose hook of each kind returns the decorated plugins of `module`."""
    plugins = list(dict.fromkeys(_iterate_decorated_plugins(module)))

    def make_hookimpl(kind: Kind) -> object:
        return hookspecs.hookimpl(lambda: [plugin for plugin in plugins if plugin.kind == kind])

    hooks = ModuleType(module.__name__)
    for kind in {plugin.kind for plugin in plugins}:
        setattr(hooks, f"bearingbench_{kind}s", make_hookimpl(kind))
    return hooks


def _iterate_decorated_plugins(module: ModuleType) -> Iterator[Plugin[Any]]:
    for value in vars(module).values():
        plugin = getattr(value, "__dict__", {}).get(PLUGIN_ATTRIBUTE)
        # A package may re-export its own plugins. Plugins imported from elsewhere are skipped.
        if plugin and f"{value.__module__}.".startswith(f"{module.__name__}."):
            yield plugin
