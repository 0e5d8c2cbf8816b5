"""BibTeX for the data and methods that a run used."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from bearingbench.registry.registry import Registry
from bearingbench.reporting.provenance import iterate_plugin_entries
from bearingbench.reporting.run import Run, load
from bearingbench.store.info import RunInfo

BIBLIOGRAPHY_FILE_NAME = "references.bib"
_SOFTWARE_ENTRY = """\
@misc{{bearingbench,
  author = {{{{The bearingbench maintainers}}}},
  title = {{bearingbench}},
  note = {{Software, version {version}}},
}}"""


def format_bibtex(run: Run | str | os.PathLike[str], *, plugins: Sequence[Any] = ()) -> str:
    """Return BibTeX entries for bearingbench, and for the data and methods that a run used.

    A comment above each entry names the plugins that it is for. The last comment names the
    recorded datasets and the detectors that have no entry.

    Args:
        run: A run, or what `bb.load` takes.
        plugins: Plugin files that implement the hook `bearingbench_citations`.
    """
    stored_run = run.stored if isinstance(run, Run) else load(run).stored
    with Registry() as registry:
        for plugin in plugins:
            registry.add_plugin(plugin)
        return format_bibliography(stored_run.info, registry)


def format_bibliography(info: RunInfo, registry: Registry) -> str:
    """Return the text of `format_bibtex` for the run with `info`, from the hooks of `registry`."""
    plugin_entries = list(iterate_plugin_entries(info))
    if not info.benchmark.datasets:  # a comparison keeps only the names of its datasets
        plugin_entries[:0] = [("dataset", name, {"use": name}) for name in info.datasets]
    simulated_names = {name for name, dataset in info.datasets.items() if dataset.simulated}
    labels_by_entry: dict[str, dict[str, None]] = defaultdict(dict)
    uncited_labels: dict[str, None] = {}
    for kind, label, table in plugin_entries:
        grid = table.get("grid", {})  # a stored grid has one point
        parameters = {**table, **{name: values[0] for name, values in grid.items()}}
        entries = collect_citations(registry, kind, table["use"], parameters)
        for entry in entries:
            labels_by_entry[entry][label] = None
        needs_entry = kind == "detector" or (kind == "dataset" and label not in simulated_names)
        if needs_entry and not entries:
            uncited_labels[label] = None

    blocks = [_SOFTWARE_ENTRY.format(version=info.bearingbench_version)]
    for entry, labels in labels_by_entry.items():
        blocks.append(f"{_format_comment('For', [*labels])}\n{entry}")
    if uncited_labels:
        blocks.append(_format_comment("No publication is registered for", [*uncited_labels]))
    return "\n\n".join(blocks) + "\n"


def collect_citations(
    registry: Registry, kind: str, name: str, parameters: Mapping[str, Any]
) -> list[str]:
    """Return the BibTeX entries that `registry` has for a plugin's `kind`, `name`, `parameters`."""
    results = registry.hook.bearingbench_citations(kind=kind, name=name, parameters=parameters)
    return [
        entry.strip()
        for result in results
        for entry in ([result] if isinstance(result, str) else result)
    ]


def _format_comment(prefix: str, labels: Sequence[str]) -> str:
    """Return one comment line. BibTeX would start an entry at an `@`, even in a comment."""
    return " ".join(f"% {prefix} {', '.join(labels)}".replace("@", " at ").split())
