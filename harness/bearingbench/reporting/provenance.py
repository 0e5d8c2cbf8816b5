"""The tables that say what was run, so that a reader can repeat it."""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from bearingbench.reporting.display import Table
from bearingbench.store.info import DatasetInfo, RunInfo


def build_provenance_table(info: RunInfo) -> Table:
    """Return the versions, protocol, data and hardware that `info` records."""
    protocol = msgspec.to_builtins(info.settings)
    protocol = {key: value for key, value in protocol.items() if value not in ("", (), [])}
    rows = {
        "created": info.created,
        "bearingbench": f"{info.bearingbench_version}, protocol {info.protocol_version}",
        "protocol": _format_mapping(protocol),
        **{f"data: {name}": _describe_dataset(dataset) for name, dataset in info.datasets.items()},
        "device": info.device,
        "plugins": _format_mapping({name: key[:8] for name, key in info.plugin_hashes.items()}),
        "libraries": _format_mapping(info.libraries),
        "hardware": _format_mapping(info.hardware),
    }
    caption = "run.json holds the whole resolved benchmark."
    if "rerun.toml" in info.files:
        caption += " To repeat it: bearingbench run rerun.toml"
    return Table("Provenance", ["what", "value"], list(rows.items()), caption)


def build_parameter_table(info: RunInfo) -> Table:
    """Return the parameters that the benchmark in `info` gives each plugin."""
    rows = []
    for kind, name, entry in iterate_plugin_entries(info):
        parameters = {key: value for key, value in entry.items() if key not in ("use", "as")}
        rows.append((kind, name, entry["use"], _format_mapping(parameters)))
    return Table(
        title="Parameters",
        columns=["kind", "name", "plugin", "parameters"],
        rows=list(dict.fromkeys(rows)),
        caption="As the benchmark set them. Any other parameter has its plugin's default.",
    )


def iterate_plugin_entries(info: RunInfo) -> Iterator[tuple[str, str, Mapping[str, Any]]]:
    """Yield the kind, display name and TOML table of each plugin of the benchmark in `info`."""
    benchmark = info.benchmark
    preprocessors: list[Any] = []
    for chain in benchmark.preprocessors:
        preprocessors += chain if isinstance(chain, list) else [chain]
    values_by_kind = {
        "dataset": benchmark.datasets,
        "preprocessor": preprocessors,
        "detector": benchmark.detectors,
        "split": [split.to_table() for split in info.settings.all_splits if split.is_plugin],
        "threshold": info.settings.thresholds,
        "perturbation": benchmark.perturbations,
        "metric": benchmark.metrics,
    }
    for kind, values in values_by_kind.items():
        for value in values:
            entry: Mapping[str, Any] = value if isinstance(value, Mapping) else {"use": value}
            yield kind, entry.get("as", entry["use"]), entry


def _describe_dataset(dataset: DatasetInfo) -> str:
    sample_rates = ", ".join(f"{rate:,g}" for rate in dataset.sample_rates)
    seconds = dataset.window_seconds
    window_length = f"of {seconds:.4g} s" if seconds else "(length not stored)"
    if dataset.snapshots:
        window_length += f" in {dataset.snapshots:,} snapshots of {dataset.snapshot_seconds:.4g} s"
    description = (
        f"{dataset.records:,} records at {sample_rates} Hz; {dataset.windows:,} windows "
        f"{window_length}; channels {', '.join(dataset.channels)}; hash {dataset.hash:.12}"
    )
    return f"simulated; {description}" if dataset.simulated else description


def _format_mapping(mapping: Mapping[str, Any]) -> str:
    return ", ".join(f"{key} = {_format_value(value)}" for key, value in mapping.items())


def _format_value(value: Any) -> str:
    if isinstance(value, Mapping):
        return f"{{{_format_mapping(value)}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_format_value, value))}]"
    return str(value)
