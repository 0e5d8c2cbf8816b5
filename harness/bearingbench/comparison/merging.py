"""Merging the info and the tables of several runs, on the units and the protocol they share."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from msgspec import structs

from bearingbench import __version__
from bearingbench.comparison import rows
from bearingbench.comparison.name_collisions import assign_detector_names
from bearingbench.comparison.omissions import Omissions
from bearingbench.comparison.shared_protocol import build_shared_info, merge_unique
from bearingbench.comparison.shared_units import match_units
from bearingbench.comparison.sources import SourceRun
from bearingbench.config.file import PluginEntry
from bearingbench.evaluation.baseline_tests import parse_baselines
from bearingbench.store.info import RunInfo, format_current_time
from bearingbench.store.rows import AnyRow
from bearingbench.store.stored_run import StoredRun, get_relative_base
from bearingbench.store.text import format_ordinal

_EVALUATION_PLUGIN_PREFIXES = ("metric ", "threshold ", "perturbation ")


def format_title(sources: Sequence[SourceRun]) -> str:
    """Return the benchmark name of the comparison of `sources`."""
    names = [source.name for source in sources]
    return " vs ".join(names) if len(names) > 1 else f"{names[0]} compared"


def merge_runs(
    sources: Sequence[SourceRun],
    output_directory: Path,
    focus: str | None,
    against: str | Sequence[str] | None,
) -> StoredRun:
    """Return the merged run, without writing it.

    Args:
        sources: The runs to merge. Their name maps are filled.
        output_directory: The directory of the merged run.
        focus: The detector or detector family to test against baselines, if any.
        against: The names of those baselines. The default is every other row.
    """
    omissions = Omissions()
    match_units(sources, omissions)
    info = build_shared_info(sources, omissions)
    collision_notes = assign_detector_names(sources, info)
    _merge_pipelines(info, sources)
    _set_provenance(info, sources, output_directory)
    info.against = parse_baselines(focus, against, info)
    info.focus = focus or ""
    notes = [
        omissions.format_notes(),
        collision_notes,
        _iterate_difference_notes(sources, info),
        *(source.info.notes for source in sources),
    ]
    info.notes = [*_iterate_published_notes(sources), *merge_unique(notes)]

    unit_indexes = {names: index for index, names in enumerate(sources[0].units)}

    def merge_rows[Row: AnyRow](tables: Iterable[Iterable[Row]]) -> list[Row]:
        """Return the rows of all `tables` ordered by unit, as in a single run."""
        all_rows = (row for table in tables for row in table)
        return sorted(all_rows, key=lambda row: unit_indexes[row.dataset, row.unit, row.split])

    info.thresholds = merge_rows(rows.select_limits(source, info) for source in sources)
    return StoredRun(
        directory=output_directory,
        info=info,
        cells=merge_rows(rows.select_cells(source, info) for source in sources),
        results=merge_rows(rows.select_results(source, info) for source in sources),
        curves=merge_rows(rows.select_curves(source, info) for source in sources),
    )


def _merge_pipelines(info: RunInfo, sources: Sequence[SourceRun]) -> None:
    """Set the detectors, preprocessors and baseline of `info`, under their merged names."""
    detector_tables = {}
    preprocessor_chains: dict[str, Any] = {}
    baseline = None
    info.detectors = {}
    info.chains = {}
    for source in sources:
        source_info = source.info
        merged_labels = {label: merged for (_, label), merged in source.detector_map.items()}
        for label, table in zip(
            source_info.detectors, source_info.benchmark.detectors, strict=True
        ):
            merged_label = merged_labels.get(label)
            if not merged_label or merged_label in detector_tables:
                continue
            detector = source_info.detectors[label]
            family = source.family_map[detector.family]
            seeds = detector.seeds or source_info.settings.seeds
            if len(seeds) >= len(info.settings.seeds):
                seeds = ()
            info.detectors[merged_label] = structs.replace(detector, family=family, seeds=seeds)
            detector_tables[merged_label] = table | {"as": family}
        baseline = baseline or merged_labels.get(source_info.ranking.baseline or "")
        info.chains |= source_info.chains
        preprocessor_chains |= {repr(chain): chain for chain in source_info.benchmark.preprocessors}
    info.benchmark = structs.replace(
        info.benchmark,
        detectors=tuple(detector_tables.values()),
        preprocessors=tuple(preprocessor_chains.values()),
    )
    info.ranking = structs.replace(info.ranking, baseline=baseline)


def _set_provenance(info: RunInfo, sources: Sequence[SourceRun], output_directory: Path) -> None:
    """Describe the comparison in `info`. Without datasets and plugin files, it cannot be rerun."""
    project_directory = next(
        (source.stored_run.project_directory for source in sources if source.directory),
        output_directory.resolve(),
    )
    info.benchmark = structs.replace(
        info.benchmark,
        name=format_title(sources),
        description="",
        base=get_relative_base(output_directory, project_directory),
        plugins=(),
        import_directories=(),
        datasets=(),
    )
    info.bearingbench_version = __version__
    info.created = format_current_time()
    info.origin = []
    info.inputs = None
    info.compared = [source.name for source in sources]
    info.plugin_hashes = {}
    info.libraries = {}
    for source in reversed(sources):  # the first source has priority
        info.plugin_hashes |= source.info.plugin_hashes
        info.libraries |= source.info.libraries


def _iterate_published_notes(sources: Sequence[SourceRun]) -> Iterator[str]:
    for source in sources:
        if not source.directory:
            percentile = format_ordinal(source.info.ranking.percentile)
            yield (
                f"{source.name} is a published run. Its rows are means over seeds at the "
                f"{percentile} percentile, and have no scores or curves."
            )


def _iterate_difference_notes(sources: Sequence[SourceRun], info: RunInfo) -> Iterator[str]:
    """Yield a note on each difference that allows a comparison, but affects its interpretation."""
    source_infos = [source.info for source in sources]
    ranking = info.ranking
    if len({source_info.ranking.metric for source_info in source_infos}) > 1:
        yield f"The runs rank by different metrics; {ranking.metric} ranks here."
    names = [
        source.name for source in sources if source.info.ranking.percentile != ranking.percentile
    ]
    if names:
        yield (
            f"The tables are at the {format_ordinal(ranking.percentile)} percentile, which all "
            f"runs have. It is not that of {', '.join(names)}, whose curves by level are left out."
        )
    for key in ("tune_on", "rules"):
        if len({frozenset(getattr(source_info.settings, key)) for source_info in source_infos}) > 1:
            merged_value = ", ".join(getattr(info.settings, key))
            yield f"The runs differ in {key}. Here it is {merged_value} for all of them."
    preprocessors = _find_differing_preprocessors(source_infos)
    if preprocessors:
        yield f"Each run has its own parameters for {', '.join(preprocessors)}."
    plugins = _find_differing_evaluation_plugins(source_infos)
    if plugins:
        yield f"The code or its libraries differ between the runs for: {', '.join(plugins)}."
    if any(source_info.hardware != source_infos[0].hardware for source_info in source_infos):
        yield "Times and memory were measured on different machines."


def _find_differing_preprocessors(infos: Sequence[RunInfo]) -> list[str]:
    """Return the labels that stand for different plugins or parameters within `infos`."""
    definitions_by_label = defaultdict(list)
    for info in infos:
        for chain in info.benchmark.preprocessors:
            for entry in map(PluginEntry.from_value, chain):
                definitions_by_label[entry.label].append((entry.use, entry.parameters))
    return [
        label
        for label, definitions in definitions_by_label.items()
        if any(definition != definitions[0] for definition in definitions)
    ]


def _find_differing_evaluation_plugins(infos: Sequence[RunInfo]) -> list[str]:
    """Return the metrics, thresholds and perturbations whose code hash differs within `infos`."""
    hashes_by_plugin = defaultdict(set)
    for info in infos:
        for plugin, code_hash in info.plugin_hashes.items():
            hashes_by_plugin[plugin].add(code_hash)
    return [
        plugin
        for plugin, hashes in hashes_by_plugin.items()
        if plugin.startswith(_EVALUATION_PLUGIN_PREFIXES) and len(hashes) > 1
    ]
