"""The descriptor of a plugin."""

import inspect
from collections.abc import Callable
from typing import Any, Literal

from bearingbench.api import tags
from bearingbench.api.errors import InputError

type Kind = Literal[
    "dataset", "preprocessor", "detector", "metric", "threshold", "perturbation", "split"
]
_TAG_CLASSES: dict[Kind, Callable[..., Any]] = {
    "dataset": tags.DatasetTags,
    "preprocessor": tags.PreprocessorTags,
    "detector": tags.DetectorTags,
    "metric": tags.MetricTags,
    "threshold": tags.ThresholdTags,
    "perturbation": tags.PerturbationTags,
    "split": tags.SplitTags,
}
KINDS = tuple(_TAG_CLASSES)
PLUGIN_ATTRIBUTE = "__bearingbench_plugin__"


class Plugin[Tags]:
    """The metadata of a plugin, which is available without running it.

    The decorators build these. Build one directly to return a family of plugins from a hook.

    Args:
        kind: `"dataset"`, `"preprocessor"`, `"detector"`, `"metric"`, `"threshold"`,
            `"perturbation"` or `"split"`.
        name: Its name in benchmark files.
        factory: The class, or for a metric the function.
        summary: One line for `bearingbench list`.
        cacheable: Whether later runs may reuse its output; see `detector`.
        imports: Libraries to load before it runs; see `detector`.
        signature: Returns the plugin's signature, if that of `factory` lacks its parameters.
        unavailable: The reason why it cannot be used, or an empty string.
        tags: The other keywords of that kind's decorator, with `needs` as a tuple.
    """

    def __init__(
        self,
        kind: Kind,
        name: str,
        factory: Callable[..., Any],
        summary: str = "",
        *,
        cacheable: bool = False,
        imports: tuple[str, ...] = (),
        signature: Callable[[], inspect.Signature] | None = None,
        unavailable: str = "",
        **tags: Any,
    ) -> None:
        self.kind = kind
        self.name = name
        self.factory = factory
        self.summary = summary
        self.cacheable = cacheable
        self.imports = tuple(imports)
        self.signature = signature
        self.unavailable = unavailable
        self.tags: Tags = _TAG_CLASSES[kind](**tags)

    def __repr__(self) -> str:
        return f"<{self.kind} {self.name!r}>"


def get_plugin(value: Any) -> Plugin[Any] | None:
    """Return the plugin that `value` is or was decorated as, or None if it is no plugin.

    Raises:
        InputError: If `value` only inherits a plugin, which would run instead of it.
    """
    plugin = getattr(value, PLUGIN_ATTRIBUTE, value)
    if not isinstance(plugin, Plugin):
        return None
    if plugin is value or PLUGIN_ATTRIBUTE in getattr(value, "__dict__", ()):
        return plugin
    if isinstance(value, type):
        raise InputError(
            f"{value.__name__} inherits from the {plugin.kind} {plugin.name!r} and is not a plugin "
            f'itself. Decorate it: @bb.{plugin.kind}("another-name").'
        )
    class_name = type(value).__name__
    raise InputError(
        f"the {plugin.kind} {plugin.name!r} was given as an instance of {class_name}, but each "
        f'cell constructs its own. Give the class and its parameters: {{"use": {class_name}, ...}}.'
    )
