"""A plugin with validated parameters, and the cache key of its output."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from bearingbench.api.errors import InputError
from bearingbench.api.plugin import Plugin
from bearingbench.cache.keys import compute_file_key, compute_key
from bearingbench.cache.serialization import compute_key_and_imports
from bearingbench.cache.sources import get_top_level_name
from bearingbench.config.annotations import get_signature
from bearingbench.config.parameters import validate_parameters

if TYPE_CHECKING:  # workers do not need the registry, and start faster without it
    from bearingbench.cache.fingerprint import Fingerprint
    from bearingbench.registry.registry import Registry

_SCALAR_TYPES = (type(None), bool, int, float, str)


class PluginCode(NamedTuple):
    """The code that a worker loads for a plugin.

    Attributes:
        libraries: The modules to import once per worker.
        modules: The plugin's modules, which are imported again for each task.
        cacheable: Whether the plugin declares that it depends on no hidden state.
        warm_up: A function to call once per worker, after importing `libraries`.
    """

    libraries: tuple[str, ...] = ()
    modules: tuple[str, ...] = ()
    cacheable: bool = False
    warm_up: Callable[[], object] | None = None

    def preload_libraries(self) -> None:
        """Import `libraries`, and call `warm_up`."""
        names = list(self.libraries)
        if "torch" in names:
            # torch imports its compiler with the first optimiser, which takes seconds per fork.
            names.append("torch._dynamo")
        for name in names:
            with suppress(Exception):  # the name may be a class, or an optional library
                import_module(name)
        if self.warm_up:
            self.warm_up()


@dataclass(frozen=True, eq=False)
class ConfiguredPlugin[Tags]:
    """A plugin with the parameters of one entry or grid point.

    Attributes:
        plugin: The plugin.
        parameters: The validated parameters that differ from their defaults.
        label: Its name in results.
        declared_key: The content key of all that a cacheable plugin may depend on.
        key: `declared_key` if the plugin is cacheable, else a key that is valid for one run only.
        code: The code that a worker loads for it.
        family: `label` without the grid point.
        grid_point: The parameters that come from the grid.
    """

    plugin: Plugin[Tags]
    parameters: dict[str, Any] = field(default_factory=dict)
    label: str = ""
    declared_key: str = ""
    key: str = ""
    code: PluginCode = field(default_factory=PluginCode)
    family: str = ""
    grid_point: dict[str, Any] = field(default_factory=dict)

    @property
    def tags(self) -> Tags:
        return self.plugin.tags

    def has_parameter(self, name: str) -> bool:
        """Return whether the plugin's constructor has a parameter with this `name`."""
        return name in get_signature(self.plugin.factory).parameters

    def create_instance(self, **supplied: Any) -> Any:
        """Call the constructor with `parameters`, and with those of `supplied` that it accepts."""
        accepted = {name: value for name, value in supplied.items() if self.has_parameter(name)}
        return self.plugin.factory(**accepted | self.parameters)

    def get_paths(self) -> list[Path]:
        """Return each `Path` in the parameters, including their defaults."""
        signature = get_signature(self.plugin.factory)
        defaults = {name: parameter.default for name, parameter in signature.parameters.items()}
        leaves = iterate_leaves(defaults | self.parameters)
        return [value for value in leaves if isinstance(value, Path)]


def configure_plugin[Tags](
    registry: Registry,
    plugin: Plugin[Tags],
    parameter_values: Mapping[str, Any],
    label: str = "",
    base_directory: Path | None = None,
) -> ConfiguredPlugin[Tags]:
    """Validate the parameters of a plugin, and compute its cache keys.

    Args:
        registry: The registry that has `plugin`.
        plugin: The plugin to configure.
        parameter_values: Its parameters, as the user gave them.
        label: Its name in results. The default is the plugin's name.
        base_directory: The base of relative paths. The default is the working directory.
    """
    parameters = validate_parameters(plugin, parameter_values, base_directory or Path.cwd())
    label = label or plugin.name
    configured = ConfiguredPlugin(plugin, parameters, label, family=label)
    if plugin.kind in ("metric", "threshold", "split"):  # they run here, and are never cached
        return configured
    try:
        fingerprints = [registry.get_fingerprint(plugin)]
        if all(map(_has_complete_repr, iterate_leaves(parameters))):
            parameter_key = repr(sorted(parameters.items()))
        else:
            parameter_key, imports = compute_key_and_imports(sorted(parameters.items()))
            fingerprints.append(registry.fingerprinter.compute_fingerprint((), imports))
    except (TypeError, ValueError) as error:
        raise InputError(f"{plugin.name} cannot be sent to a worker: {error}") from error
    declared_key = compute_key(
        plugin.name,
        [fingerprint.key for fingerprint in fingerprints],
        registry.fingerprinter.core_key,
        parameter_key,
        _compute_file_keys(configured),
    )
    key = declared_key if plugin.cacheable else compute_key(declared_key, registry.run_token)
    code = _build_plugin_code(plugin, fingerprints, registry.fingerprinter.plugin_packages)
    return replace(configured, declared_key=declared_key, key=key, code=code)


def _has_complete_repr(value: Any) -> bool:
    """Return whether `repr` identifies `value`. That of an array or an estimator does not."""
    return type(value) in _SCALAR_TYPES or isinstance(value, Path)


def _compute_file_keys(configured: ConfiguredPlugin[Any]) -> list[str]:
    paths: list[Path | str] = []
    for path in configured.get_paths():
        # A dataset's directory is keyed record by record, so that a change affects one bearing.
        if configured.plugin.kind != "dataset" or not path.is_dir():
            paths.append(path)
    for value in iterate_leaves(configured.parameters):
        # A path remains a string if its annotation cannot be evaluated.
        if type(value) is str and os.path.isfile(value):
            paths.append(value)
    return [compute_file_key(path) for path in paths]


def _build_plugin_code(
    plugin: Plugin[Any], fingerprints: list[Fingerprint], installed_packages: set[str]
) -> PluginCode:
    modules = tuple(name for fingerprint in fingerprints for name in fingerprint.modules)
    libraries = tuple(name for fingerprint in fingerprints for name in fingerprint.libraries)
    is_installed = any(get_top_level_name(name) in installed_packages for name in modules)
    warm_up = getattr(plugin.factory, "warm_up", None) if is_installed else None
    return PluginCode(
        libraries=libraries, modules=modules, cacheable=plugin.cacheable, warm_up=warm_up
    )


def iterate_leaves(value: Any) -> Iterator[Any]:
    """Yield each item of `value` that is no dict, list or tuple, at any depth."""
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from iterate_leaves(item)
    else:
        yield value
