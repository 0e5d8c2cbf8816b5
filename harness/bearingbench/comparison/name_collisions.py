"""Detectors with one name in several runs: merged if their results are equal, else renamed."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from math import isclose, isnan
from typing import Any

from bearingbench.comparison.publishing import STATE_VALUE_DECIMALS
from bearingbench.comparison.shared_protocol import merge_unique
from bearingbench.comparison.sources import SourceRun
from bearingbench.config.file import PluginEntry
from bearingbench.evaluation.ranking import compute_nanmean
from bearingbench.evaluation.reevaluation import is_result_in_run
from bearingbench.protocol.rules import select_ranked_rules
from bearingbench.store.info import RunInfo
from bearingbench.store.rows import PUBLISHED
from bearingbench.store.scores import PipelineNames

# The mean over seeds, by rule, state, threshold, percentile, metric, dataset, unit and split.
type _SeedMeans = dict[tuple[str, ...], float]

_TOLERANCE = 1e-12
_STATE_TOLERANCE = 10.0**-STATE_VALUE_DECIMALS  # a published run rounds these values


@dataclass
class _SourceResults:
    """The results of one source on the shared units."""

    source: SourceRun
    pipelines_by_family: dict[str, list[PipelineNames]]
    means_by_pipeline: dict[PipelineNames, _SeedMeans]
    has_published_cells: bool


def assign_detector_names(sources: Sequence[SourceRun], info: RunInfo) -> list[str]:
    """Fill the `family_map` and `detector_map` of `sources`, and return a note per collision.

    `info` describes the merged run, and determines which results are compared.
    """
    all_results = [
        _SourceResults(
            source=source,
            pipelines_by_family=_group_pipelines(source),
            means_by_pipeline=_compute_seed_means(source, info) if len(sources) > 1 else {},
            has_published_cells=any(cell.source == PUBLISHED for cell in source.stored_run.cells),
        )
        for source in sources
    ]
    families = merge_unique(results.pipelines_by_family for results in all_results)
    used_names = set(families)
    notes = []
    for family in families:
        groups = _group_equal_results(family, all_results)
        if len(groups) == 1:
            _assign_family_name(family, family, groups[0])
            continue
        names = [
            _make_unique_name(f"{family}@{group[0].source.name}", used_names) for group in groups
        ]
        for name, group in zip(names, groups, strict=True):
            _assign_family_name(family, name, group)
        notes.append(
            f"{family} is not the same in all runs, so each keeps its run's name: "
            f"{', '.join(names)}."
        )
    return notes


def _group_equal_results(
    family: str, all_results: Sequence[_SourceResults]
) -> list[list[_SourceResults]]:
    """Partition the sources that have `family` into groups in which it is the same detector."""
    groups: list[list[_SourceResults]] = []
    for results in all_results:
        if family not in results.pipelines_by_family:
            continue
        for group in groups:
            if all(_is_same_detector(family, member, results) for member in group):
                group.append(results)
                break
        else:
            groups.append([results])
    return groups


def _assign_family_name(family: str, merged_name: str, group: Sequence[_SourceResults]) -> None:
    """Take each pipeline of `family` from one source of `group`, preferably one with scores."""
    assigned_pipelines = set()
    for results in sorted(group, key=lambda member: member.has_published_cells):
        results.source.family_map[family] = merged_name
        for pipeline in results.pipelines_by_family[family]:
            if pipeline not in assigned_pipelines:
                grid_suffix = pipeline[1].removeprefix(family)
                results.source.detector_map[pipeline] = merged_name + grid_suffix
                assigned_pipelines.add(pipeline)


def _make_unique_name(name: str, used_names: set[str]) -> str:
    while name in used_names:
        name += "-again"
    used_names.add(name)
    return name


def _group_pipelines(source: SourceRun) -> dict[str, list[PipelineNames]]:
    """Return the pipelines of `source` on the shared units, by detector family."""
    pipelines = dict.fromkeys(
        (cell.preprocessor, cell.detector)
        for cell in source.stored_run.cells
        if (cell.dataset, cell.unit, cell.split) in source.unit_map
    )
    pipelines_by_family: dict[str, list[PipelineNames]] = {}
    for preprocessor, detector in pipelines:
        family = source.info.detectors[detector].family
        pipelines_by_family.setdefault(family, []).append((preprocessor, detector))
    return pipelines_by_family


def _compute_seed_means(source: SourceRun, info: RunInfo) -> dict[PipelineNames, _SeedMeans]:
    """Return the values that the merged ranking tables would take from each pipeline."""
    seed_values: defaultdict[PipelineNames, defaultdict[tuple[str, ...], list[float]]]
    seed_values = defaultdict(lambda: defaultdict(list))
    for row in source.stored_run.results:
        unit_names = source.unit_map.get((row.dataset, row.unit, row.split))
        if not unit_names or isnan(row.value) or not is_result_in_run(row, info):
            continue
        if info.metrics[row.metric].uses_perturbations:
            # Its overall mean may include unshared perturbations, so compare the individual ones.
            is_compared = row.state in info.perturbations
        else:
            is_compared = not row.state
        if is_compared:
            key = row.rule, row.state, row.threshold, str(row.percentile), row.metric, *unit_names
            seed_values[row.preprocessor, row.detector][key].append(row.value)

    means_by_pipeline = {}
    for pipeline, values_by_key in seed_values.items():
        rules = select_ranked_rules({key[0] for key in values_by_key}, info.settings.rules)
        means_by_pipeline[pipeline] = {
            key: compute_nanmean(values) for key, values in values_by_key.items() if key[0] in rules
        }
    return means_by_pipeline


def _is_same_detector(family: str, first: _SourceResults, second: _SourceResults) -> bool:
    """Compare the results of the shared pipelines or, if there are none, the definitions."""
    pipelines = set(first.pipelines_by_family[family]) & set(second.pipelines_by_family[family])
    if not pipelines:
        first_definition = _get_definition(first.source.info, family)
        return bool(first_definition == _get_definition(second.source.info, family))
    return all(
        _has_equal_means(
            first.means_by_pipeline.get(pipeline, {}), second.means_by_pipeline.get(pipeline, {})
        )
        for pipeline in pipelines
    )


def _has_equal_means(first: _SeedMeans, second: _SeedMeans) -> bool:
    if first.keys() != second.keys():
        return False
    for key, value in first.items():
        state = key[1]
        if not isclose(value, second[key], abs_tol=_STATE_TOLERANCE if state else _TOLERANCE):
            return False
    return True


def _get_definition(info: RunInfo, family: str) -> tuple[Any, ...]:
    """Return the plugin name, the parameters and the code hash of the detector `family`."""
    entries = map(PluginEntry.from_value, info.benchmark.detectors)
    entry = next(entry for entry in entries if entry.label == family)
    parameters = {
        name: value
        for name, value in entry.parameters.items()
        if name not in ("seeds", "preprocessors")
    }
    return entry.use, parameters, info.plugin_hashes.get(f"detector {entry.use}")
