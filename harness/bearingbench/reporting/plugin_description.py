"""The text of `bearingbench list NAME`: one plugin, with its parameters and sources."""

import inspect
import json
import re
import textwrap
from typing import Any

from tabulate import tabulate

from bearingbench.api.plugin import Plugin
from bearingbench.config.annotations import iterate_alternatives
from bearingbench.config.parameters import get_parameters
from bearingbench.registry.registry import Registry
from bearingbench.reporting.citations import collect_citations

_LINE_WIDTH = 100


def describe_plugin(plugin: Plugin[Any], registry: Registry) -> str:
    """Return the docstring, tags and parameters of `plugin`, and its citations in `registry`."""
    title = f"{plugin.name} ({plugin.kind})"
    if plugin.unavailable:
        return f"{title}\n\n{textwrap.fill(f'Not offered: {plugin.unavailable}.', _LINE_WIDTH)}"
    docstring = inspect.cleandoc(plugin.factory.__doc__ or "")
    sections = [
        title,
        # A family of plugins shares one factory, whose docstring describes none of them.
        docstring if docstring.startswith(plugin.summary) else plugin.summary,
        _format_tags(plugin),
        _format_parameters(plugin),
        *collect_citations(registry, plugin.kind, plugin.name, parameters={}),
    ]
    return "\n\n".join(filter(None, sections))


def _format_tags(plugin: Plugin[Any]) -> str:
    """Return a line for each tag of `plugin` that has a value, and one with the true flags."""
    tags = vars(plugin.tags) | {"cacheable": plugin.cacheable}
    if tags.pop("higher_is_better", None) is not None:
        tags["better"] = "higher" if plugin.tags.higher_is_better else "lower"
    tags["properties"] = tuple(name for name, value in tags.items() if value is True)
    lines = []
    for name, value in tags.items():
        if not isinstance(value, bool) and value not in (None, "", ()):
            text = ", ".join(map(str, value)) if isinstance(value, tuple) else value
            lines.append(textwrap.fill(f"{name.capitalize()}: {text}", _LINE_WIDTH))
    return "\n".join(lines)


def _format_parameters(plugin: Plugin[Any]) -> str:
    rows = [
        (parameter.name, _format_default(parameter), _format_type(parameter))
        for parameter in get_parameters(plugin).values()
        if parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
    ]
    if not rows:
        return "It has no parameters."
    headers = ["parameter", "default", "type"]
    if not any(type_name for _, _, type_name in rows):
        headers.pop()
    rows_shown = [row[: len(headers)] for row in rows]
    return tabulate(
        rows_shown, headers, disable_numparse=True, maxcolwidths=[None, 32, 44][: len(headers)]
    )


def _format_default(parameter: inspect.Parameter) -> str:
    """Return the default of `parameter` as a benchmark file would give it."""
    if parameter.default is parameter.empty:
        return "(required)"
    if parameter.default is None:
        return "(not set)"
    return json.dumps(parameter.default, default=str, ensure_ascii=False, skipkeys=True)


def _format_type(parameter: inspect.Parameter) -> str:
    if parameter.annotation is parameter.empty:
        return ""
    options = iterate_alternatives(parameter.annotation)
    names = (inspect.formatannotation(option) for option in options if option is not type(None))
    return re.sub(r"\b(?:[a-z_]\w*\.)+(?=[A-Z])", "", " | ".join(names))  # without module names
