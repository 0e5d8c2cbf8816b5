"""`bearingbench list`."""

from argparse import ArgumentParser
from typing import TYPE_CHECKING, Any

from bearingbench.api.errors import InputError, suggestion
from bearingbench.cli.options import PLUGIN_KINDS, add_plugin_option

if TYPE_CHECKING:
    from bearingbench.api.plugin import Plugin
    from bearingbench.registry.registry import Registry

SUMMARY = "list plugins and built-in benchmarks, or describe one"

type _Row = tuple[str, str, str]  # name, input or output, description


def add_arguments(parser: ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    kinds = f"{'s, '.join(PLUGIN_KINDS)}s or benchmarks"
    parser.add_argument("name", nargs="?", help=f"a plugin to describe; or a kind to list: {kinds}")
    add_plugin_option(parser, "list the plugins of this file too")


def run_command(name: str | None, plugins: list[str]) -> int:
    """Describe the plugin `name`, or list the kind `name`, by default every kind.

    `plugins` are plugin files to load first.
    """
    from bearingbench.registry.registry import Registry

    with Registry() as registry:
        for plugin_file in plugins:
            registry.add_plugin(plugin_file)
        sections = _build_sections(registry)
        title = (name or "").lower().removesuffix("s") + "s"
        if not name:
            blocks = _format_sections(sections, registry)
        elif title in sections:
            blocks = _format_sections({title: sections[title]}, registry)
        else:
            blocks = _describe_name(name, sections, registry)
    print("\n\n".join(blocks))
    return 0


def _format_sections(sections: dict[str, list[_Row]], registry: Registry) -> list[str]:
    from tabulate import tabulate

    if registry.load_errors:
        error_rows = [(name, "", reason) for name, reason in registry.load_errors.items()]
        sections = sections | {"did not load": error_rows}
    return [
        f"{title.upper()}\n{tabulate(rows, tablefmt='plain', maxcolwidths=[None, 24, 64])}"
        for title, rows in sections.items()
    ]


def _describe_name(name: str, sections: dict[str, list[_Row]], registry: Registry) -> list[str]:
    """Return a description of each plugin, built-in split or benchmark that is called `name`."""
    import textwrap

    from bearingbench.api.plugin import KINDS
    from bearingbench.protocol.settings import SPLITS
    from bearingbench.reporting.plugin_description import describe_plugin

    plugins = [plugin for kind in KINDS for plugin in registry.list_plugins(kind)]
    matches = [plugin for plugin in plugins if plugin.name == name]
    if not matches and "." in name:
        matches = [registry.find_plugin("detector", name)]
    blocks = [describe_plugin(plugin, registry) for plugin in matches]
    if name in SPLITS:
        blocks.append(f"{name} (split)\n\n{textwrap.fill(SPLITS[name], 100)}")
    if name in registry.benchmarks:
        benchmark_text = registry.benchmarks[name].read_text("utf-8").rstrip()
        blocks.append(f"{name} (benchmark)\n\n{benchmark_text}")
    if not blocks:
        names = [*sections, *(row[0] for rows in sections.values() for row in rows)]
        raise InputError(f"there is no plugin or plugin kind {name!r}. {suggestion(name, names)}")
    return blocks


def _build_sections(registry: Registry) -> dict[str, list[_Row]]:
    import tomllib

    from bearingbench.api.plugin import KINDS
    from bearingbench.protocol.settings import SPLITS

    sections = {f"{kind}s": list(map(_build_row, registry.list_plugins(kind))) for kind in KINDS}
    sections["splits"][:0] = [(name, "built in", summary) for name, summary in SPLITS.items()]
    sections["benchmarks"] = [
        (name, "", tomllib.loads(path.read_text("utf-8")).get("description", ""))
        for name, path in registry.benchmarks.items()
    ]
    return sections


def _build_row(plugin: Plugin[Any]) -> _Row:
    from bearingbench.config.parameters import get_parameters

    if plugin.unavailable:
        return plugin.name, "not offered", plugin.unavailable
    tags = vars(plugin.tags)
    if "gives" in tags:
        data_flow = f"gives {tags['gives']}"
    else:
        data_flow = tags.get("role") or ", ".join(tags.get("needs", ()))
    parameter_names = ", ".join(
        parameter.name
        for parameter in get_parameters(plugin, deep=False).values()
        if parameter.kind != parameter.VAR_KEYWORD
    )
    description = f"{plugin.summary} [{parameter_names}]" if parameter_names else plugin.summary
    return plugin.name, data_flow, description
