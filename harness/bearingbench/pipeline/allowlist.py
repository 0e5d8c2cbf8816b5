"""The classes that a model file may name. A module is imported only after its name is allowed."""

from collections.abc import Iterable
from functools import reduce
from importlib import import_module
from pathlib import Path
from typing import Any

from bearingbench.api.plugin import KINDS, Plugin
from bearingbench.cache.sources import get_module_name, get_top_level_name
from bearingbench.registry.dropins import DROPIN_PREFIX
from bearingbench.registry.registry import Registry

# (location, qualified name). The location is a module, or a plugin such as "detector rms". With a
# plugin, the qualified name is "" for the plugin's class, and else that of a class in its module.
type ClassName = tuple[str, str]

# These constructors only store their arguments, so deserialization may call them.
SAFE_CONSTRUCTORS = {
    *(("builtins", name) for name in "list dict int float set frozenset complex slice".split()),
    *(("collections", name) for name in ("OrderedDict", "defaultdict", "deque", "Counter")),
    ("types", "SimpleNamespace"),
    ("random", "Random"),
    ("torch", "Size"),
    ("sklearn.tree._tree", "Tree"),
}
_ESTIMATOR_COMPONENTS = {
    ("sklearn.neighbors._kd_tree", "KDTree"),
    ("sklearn.neighbors._ball_tree", "BallTree"),
}
_LIBRARY_PREFIXES = (
    "sklearn.",
    "pyod.models.",
    "pyod.utils.torch_utility",
    "torch.nn.modules.",
    "torch.optim.",
)
_EXCLUDED_SUBMODULES = {"tests", "conftest", "externals", "_build_utils", "__main__"}
_LIBRARY_BASE_CLASSES = {
    "sklearn.base.BaseEstimator",
    "sklearn.metrics._dist_metrics.DistanceMetric64",
    "sklearn.metrics._dist_metrics.DistanceMetric32",
    "pyod.models.base.BaseDetector",
    "torch.nn.modules.module.Module",
    "torch.optim.optimizer.Optimizer",
}


class SerializationError(Exception):
    """A value or a class name that a model file may not hold."""


class ClassAllowlist:
    """Allows plain containers, estimators, torch modules, and the classes of a model's plugins.

    Args:
        registry: The installed and drop-in plugins.
        plugin_names: The kind and the name of each plugin of the model.

    Raises:
        SerializationError: If `registry` lacks one of those plugins.
    """

    def __init__(self, registry: Registry, plugin_names: Iterable[tuple[Any, str]]) -> None:
        self.registry = registry
        self._factories: dict[str, Any] = {}
        plugin_modules: list[str] = []
        for kind, name in plugin_names:
            is_import_path = kind == "detector" and "." in name
            if is_import_path:
                hooks = registry.hook.bearingbench_detector_by_path.get_hookimpls()
                plugin_modules += [hook.function.__module__ for hook in hooks]
            if registry.has_plugin(kind, name):
                plugin: Plugin[Any] = registry.find_plugin(kind, name)
                self._factories[f"{kind} {name}"] = plugin.factory
                plugin_modules.append(get_module_name(plugin.factory))
            elif not is_import_path:  # looking up an import path would import whatever it names
                raise SerializationError(
                    f"it needs the {kind} {name!r}. Install the package that offers it, or name "
                    "its file with --plugin"
                )
        self._classes = _find_state_classes(registry)
        for location, factory in self._factories.items():
            if isinstance(factory, type):
                self._classes[location] = factory
        self._packages = set(map(get_top_level_name, plugin_modules))
        self._dropin_modules = {
            Path(source.path).stem if module.startswith(DROPIN_PREFIX) else module: module
            for module, source in registry.snapshot.sources.items()
        }

    def get_class_name(self, cls: type) -> ClassName:
        """Return a name for `cls` that does not depend on where its plugin file is."""
        for location, registered_class in self._classes.items():
            if registered_class is cls:
                return location, ""
        name = cls.__module__, cls.__qualname__
        if cls.__module__.startswith((DROPIN_PREFIX, "__main__")):
            # The name of such a module differs between machines. Use its plugin or its file's stem.
            modules = {key: get_module_name(factory) for key, factory in self._factories.items()}
            for location, module_name in (modules | self._dropin_modules).items():
                if module_name == cls.__module__:
                    name = location, cls.__qualname__
                    break
        if "<locals>" in cls.__qualname__ or self.find_class(name) is not cls:
            raise SerializationError(
                f"the class {cls.__qualname__} is not defined at the top level of its module"
            )
        return name

    def find_class(self, name: ClassName) -> type:
        """Return the class called `name`. Raise `SerializationError` if it is not allowed."""
        location, qualified_name = name
        if not qualified_name:
            if location not in self._classes:
                raise SerializationError(f"it needs the {location}, which no plugin here offers")
            return self._classes[location]
        if location in self._factories:
            return _import_class(get_module_name(self._factories[location]), qualified_name)
        if name in SAFE_CONSTRUCTORS or name in _ESTIMATOR_COMPONENTS:
            return _import_class(location, qualified_name)
        if _EXCLUDED_SUBMODULES.isdisjoint(location.split(".")[1:]):
            if location in self._dropin_modules or get_top_level_name(location) in self._packages:
                return _import_class(self._dropin_modules.get(location, location), qualified_name)
            if location.startswith(_LIBRARY_PREFIXES):
                cls = _import_class(location, qualified_name)
                base_names = {f"{base.__module__}.{base.__name__}" for base in cls.__mro__}
                if base_names & _LIBRARY_BASE_CLASSES:
                    return cls
        raise SerializationError(f"the type {location}.{qualified_name} is not trusted")


def has_explicit_state(cls: Any) -> bool:
    """Return whether `cls` implements `Stateful`.

    An inherited `state_version` does not count: the inherited `get_state` would omit whatever the
    subclass adds.
    """
    return isinstance(cls, type) and "state_version" in vars(cls)


def _find_state_classes(registry: Registry) -> dict[str, type]:
    """Return the registered classes that have explicit state, by their location in a file."""
    classes: dict[str, Any] = {}
    for named_classes in registry.hook.bearingbench_state_classes():
        classes |= {f"class {name}": cls for name, cls in named_classes.items()}
    for kind in KINDS:
        for plugin in registry.list_plugins(kind):
            if has_explicit_state(plugin.factory) and not plugin.unavailable:
                classes[f"{kind} {plugin.name}"] = plugin.factory
    return classes


def _import_class(module_name: str, qualified_name: str) -> type:
    """Return a class that the module defines. One that it only imports is refused."""
    full_name = f"{module_name}.{qualified_name}"
    try:
        cls = reduce(getattr, qualified_name.split("."), import_module(module_name))
    except (ImportError, AttributeError) as error:
        raise SerializationError(f"the type {full_name} is not found here: {error}") from error
    if not isinstance(cls, type):
        raise SerializationError(f"the type {full_name} is not trusted")
    if (cls.__module__, cls.__qualname__) != (module_name, qualified_name):
        raise SerializationError(f"the type {full_name} is not trusted")
    return cls
