"""The descriptions of a plugin's parameters, from a docstring in Google style."""

import inspect
import re
from functools import partial
from typing import Any

from bearingbench.api.plugin import Plugin

_SECTION = re.compile(r"^(?:Args|Attributes):\n((?: +.*\n?)+)", re.MULTILINE)
_ITEM = re.compile(r"^( +)(\w+)(?: \(.*?\))?: (.*(?:\n\1 +.*)*)", re.MULTILINE)


def get_parameter_descriptions(plugin: Plugin[Any]) -> dict[str, str]:
    """Return by name the text under "Args:" or "Attributes:" for `plugin` and its base classes."""
    factory = plugin.factory.func if isinstance(plugin.factory, partial) else plugin.factory
    documented: list[Any] = [factory]
    if isinstance(factory, type):
        classes = reversed(factory.__mro__)
        documented = [item for base in classes for item in (base, vars(base).get("__init__"))]
    descriptions = {}
    for item in documented:
        for section in _SECTION.findall(inspect.cleandoc(item.__doc__ or "")):
            for _, name, text in _ITEM.findall(section):
                descriptions[name] = " ".join(text.split())
    return descriptions
