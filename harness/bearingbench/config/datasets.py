"""Selecting and configuring the datasets of a benchmark, with the command line's overrides."""

from pathlib import Path
from typing import Any

from bearingbench.api.errors import InputError, suggestion
from bearingbench.api.geometry import resolve_fault_orders
from bearingbench.config.benchmark import DatasetEntry, Overrides
from bearingbench.config.configured import ConfiguredPlugin
from bearingbench.config.file import DatasetSelection, PluginEntry, to_list
from bearingbench.config.framing import Framing
from bearingbench.config.limits import convert_to_plain
from bearingbench.config.parameters import get_parameters
from bearingbench.config.resolver import Resolver
from bearingbench.registry.registry import Registry


def configure_datasets(
    entries: list[PluginEntry], overrides: Overrides, resolver: Resolver, has_snapshots: bool
) -> list[DatasetEntry]:
    """Apply `overrides` to the dataset `entries` that are used, and configure them by `resolver`.

    `has_snapshots` tells whether the protocol decides by snapshot.

    Raises:
        InputError: If an override applies to no dataset.
    """
    names = {name for entry in entries for name in (entry.use, entry.label)}
    for name in overrides.data:
        if name not in names:
            raise InputError(f"--data {name}: no such dataset here. {suggestion(name, names)}")
    channels = None if overrides.channels is None else to_list(overrides.channels)
    framing_options = _collect_options(
        channels=channels, window=overrides.window, snapshot=overrides.snapshot
    )
    fault_orders = resolve_fault_orders(overrides.fault_orders, overrides.geometry)
    metadata_options = _collect_options(
        sample_rate=overrides.sample_rate, rpm=overrides.rpm, fault_orders=fault_orders
    )
    unused_options = set(metadata_options)
    datasets = []
    for entry in _select_datasets(entries, overrides, resolver.registry):
        accepted = get_parameters(resolver.registry.find_plugin("dataset", entry.use))
        data_path = overrides.data.get(entry.label, overrides.data.get(entry.use))
        if data_path:
            entry.parameters["path"] = str(resolver.locate_path(data_path, Path()))
        for name, value in metadata_options.items():
            if name in accepted:
                entry.parameters[name] = value
                unused_options.discard(name)
        entry.parameters |= framing_options
        framing = Framing.pop_from_entry(entry.parameters, accepted, has_snapshots)
        for configured in resolver.expand_grid("dataset", entry):
            datasets.append(DatasetEntry(configured, framing))
    if unused_options:
        name = min(unused_options)
        option = f"--{name.replace('_', '-')} {metadata_options[name]}"
        raise InputError(f"{option}: no dataset here has the parameter {name!r}")
    return datasets


def _collect_options(**options: Any) -> dict[str, Any]:
    """Return the `options` that are set, as plain values."""
    return {name: convert_to_plain(value) for name, value in options.items() if value is not None}


def _select_datasets(
    entries: list[PluginEntry], overrides: Overrides, registry: Registry
) -> list[PluginEntry]:
    """Drop each `optional` dataset that has no data, and each `fallback` if any other remains."""
    selected = []
    fallbacks = []
    for entry in entries:
        selection = entry.pop_fields(DatasetSelection)
        plugin = registry.find_plugin("dataset", entry.use)
        can_download = overrides.download and ConfiguredPlugin(plugin).has_parameter("download")
        has_data = entry.use in overrides.data or entry.label in overrides.data
        if selection.optional and not (can_download or has_data):
            continue
        if selection.fallback:
            fallbacks.append(entry)
        else:
            selected.append(entry)
    if entries and not (selected or fallbacks):
        names = ", ".join(entry.label for entry in entries)
        raise InputError(
            f"no dataset has data. Pass --data NAME=DIR for any of {names}; or --download"
        )
    return selected or fallbacks
