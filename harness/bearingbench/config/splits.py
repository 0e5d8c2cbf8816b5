"""Configuring the splits of a benchmark that are plugins."""

from collections.abc import Iterable

from bearingbench.api.errors import InputError, suggestion
from bearingbench.config.benchmark import ConfiguredSplit
from bearingbench.config.file import PluginEntry
from bearingbench.config.resolver import Resolver
from bearingbench.protocol.settings import SPLITS, ProtocolSettings, Split


def list_split_entries(settings: ProtocolSettings) -> list[PluginEntry]:
    """Return an entry for each split of `settings` that is a plugin."""
    return [
        PluginEntry(split.use, split.alias, parameters=dict(split.parameters))
        for split in settings.all_splits
        if split.is_plugin
    ]


def configure_splits(entries: list[PluginEntry], resolver: Resolver) -> dict[str, ConfiguredSplit]:
    """Return the plugin of each of `entries`, by its name in results, through `resolver`."""
    plugin_names = [plugin.name for plugin in resolver.registry.list_plugins("split")]
    for name in (*plugin_names, *(entry.label for entry in entries)):
        if name in SPLITS:
            raise InputError(f"{name!r} is a built-in split. Give the plugin another name.")
    for entry in entries:
        if entry.use not in plugin_names:
            hint = suggestion(entry.use, [*SPLITS, *plugin_names])
            raise InputError(f"unknown split {entry.use!r}. {hint}")
        if entry.grid:
            raise InputError(f"{entry.label}: a split takes no grid. List it again, with `as`.")
    splits = {split.label: split for split in resolver.expand_entries("split", entries)}
    for split in splits.values():
        split.create_instance()  # its constructor may reject a parameter
    return splits


def expand_splits(
    settings: ProtocolSettings, plugins: Iterable[ConfiguredSplit], resolver: Resolver
) -> tuple[str | Split, ...]:
    """Return the splits of `settings`, updated and extended by the configured `plugins`."""
    names = (split.name for split in settings.all_splits)
    splits = dict(zip(names, settings.splits, strict=True))
    for configured in plugins:
        name = configured.plugin.name
        splits[configured.label] = Split(
            use=name,
            alias="" if configured.label == name else configured.label,
            parameters=resolver.to_toml_value(configured.parameters),
            time_ordered=configured.tags.time_ordered,
        )
    return tuple(splits.values())
