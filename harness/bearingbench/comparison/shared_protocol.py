"""Finding the percentiles, thresholds, metrics and perturbations that all runs share."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from msgspec import structs

from bearingbench.api.errors import InputError
from bearingbench.comparison.omissions import Omissions
from bearingbench.comparison.shared_units import get_source_datasets
from bearingbench.comparison.sources import SourceRun
from bearingbench.protocol.settings import ProtocolSettings
from bearingbench.store.info import DatasetInfo, RunInfo


def build_shared_info(sources: Sequence[SourceRun], omissions: Omissions) -> RunInfo:
    """Return the first of `sources`' info, reduced to what all share. `omissions` gets the rest."""
    infos = [source.info for source in sources]
    first_source = sources[0]
    first_info = first_source.info
    metrics = _select_shared("metrics", list(map(_get_metric_definitions, infos)), omissions)
    thresholds = _select_shared("thresholds", [info.threshold_tables for info in infos], omissions)
    percentiles = _select_shared("percentiles", list(map(_get_percentiles, infos)), omissions)
    if not thresholds:
        raise omissions.build_error("threshold")
    if not percentiles:
        raise omissions.build_error("percentile")
    ranking_info = next((info for info in infos if info.ranking.metric in metrics), None)
    if ranking_info is None or first_info.ranking.false_alarms not in metrics:
        raise omissions.build_error("metric to rank by")

    perturbations = {
        name: first_info.perturbations[name] for name in _select_perturbations(infos, omissions)
    }
    selection_metric = first_info.ranking.selection_metric
    if any(info.perturbations.keys() != perturbations.keys() for info in infos):
        # It combines all of a run's perturbations, so it has no value for a subset of them.
        if selection_metric == ranking_info.ranking.metric:
            raise omissions.build_error("metric to rank by")
        if selection_metric and metrics.pop(selection_metric, None):
            omissions.add_names("metrics", [selection_metric], "the runs differ in perturbations")
    injected_fault_metric = first_info.ranking.injected_fault_metric
    has_injected_faults = any(entry.role == "fault" for entry in perturbations.values())
    if not has_injected_faults or injected_fault_metric not in metrics:
        injected_fault_metric = None
    settings = structs.replace(
        _merge_settings(sources),
        rank_by=ranking_info.settings.rank_by,
        percentiles=tuple(percentiles.values()),
        thresholds=tuple(thresholds.values()),
    )
    perturbation_tables = dict(
        zip(first_info.perturbations, first_info.benchmark.perturbations, strict=True)
    )
    used_datasets = {dataset for dataset, _, _ in first_source.unit_map}
    return structs.replace(
        first_info,
        benchmark=structs.replace(
            first_info.benchmark,
            metrics=tuple(table for table, _ in metrics.values()),
            perturbations=tuple(perturbation_tables[name] for name in perturbations),
            protocol=settings,
        ),
        ranking=structs.replace(
            first_info.ranking,
            metric=ranking_info.ranking.metric,
            percentile=settings.ranking_percentile,
            injected_fault_metric=injected_fault_metric,
            selection_metric=selection_metric if selection_metric in metrics else None,
        ),
        metrics={name: first_info.metrics[name] for name in metrics},
        trials=[],
        threshold_names=list(thresholds),
        perturbations=perturbations,
        datasets={
            name: _merge_dataset_info(sources, name)
            for name in first_info.datasets
            if name in used_datasets
        },
        units=[
            unit for names, unit in first_source.units.items() if names in first_source.unit_map
        ],
    )


def merge_unique[Item](groups: Iterable[Iterable[Item]]) -> list[Item]:
    """Return each distinct item of `groups`, in order of first appearance."""
    return list(dict.fromkeys(item for group in groups for item in group))


def _get_metric_definitions(info: RunInfo) -> dict[str, tuple[Any, bool]]:
    return {
        name: (table, info.metrics[name].higher_is_better)
        for name, table in info.metric_tables.items()
    }


def _get_percentiles(info: RunInfo) -> dict[str, float]:
    return {f"{percentile:g}": percentile for percentile in info.settings.percentiles}


def _select_shared[Definition](
    kind: str, definitions_by_run: Sequence[Mapping[str, Definition]], omissions: Omissions
) -> dict[str, Definition]:
    """Return the names that every run has with an equal definition, and that definition."""
    shared = {}
    first_definitions = definitions_by_run[0]
    for name in merge_unique(definitions_by_run):
        if not all(name in definitions for definitions in definitions_by_run):
            omissions.add_names(kind, [name])
        elif any(
            definitions[name] != first_definitions[name] for definitions in definitions_by_run
        ):
            omissions.add_names(kind, [name], "the runs give them other parameters")
        else:
            shared[name] = first_definitions[name]
    return shared


def _select_perturbations(infos: Sequence[RunInfo], omissions: Omissions) -> list[str]:
    definitions_by_run = [
        {
            name: (entry.hash, entry.levels, entry.profile)
            for name, entry in info.perturbations.items()
        }
        for info in infos
    ]
    names = list(_select_shared("perturbations", definitions_by_run, omissions))
    if len({info.settings.split_seed for info in infos}) > 1:  # it also seeds the perturbations
        omissions.add_names("perturbations", names, "the runs differ in split_seed")
        return []
    return names


def _merge_settings(sources: Sequence[SourceRun]) -> ProtocolSettings:
    """Return the first run's settings with the shared splits, and all seeds, rules and `tune_on`.

    A unit on which any run was tuned is a biased test, so it is a tuning unit for all runs.
    """
    shared_units = sources[0].unit_map
    all_settings = [source.info.settings for source in sources]
    tune_on = merge_unique(
        [_rename_tuning_data(name, source) for name in source.info.settings.tune_on]
        for source in sources
    )
    if all(
        {dataset, unit, f"{dataset}/{unit}"} & set(tune_on) for dataset, unit, _ in shared_units
    ):
        raise InputError(
            f"the runs share only units of tune_on={tune_on}, and none for the leaderboard"
        )
    first_settings = all_settings[0]
    used_splits = {split for _, _, split in shared_units}
    splits = zip(first_settings.splits, first_settings.all_splits, strict=True)
    return structs.replace(
        first_settings,
        splits=tuple(entry for entry, split in splits if split.name in used_splits),
        seeds=tuple(merge_unique(settings.seeds for settings in all_settings)),
        rules=tuple(merge_unique(settings.rules for settings in all_settings)),
        tune_on=tuple(tune_on),
    )


def _rename_tuning_data(name: str, source: SourceRun) -> str:
    """Return `name`, an item of the `tune_on` of `source`, with the merged name of its dataset."""
    if name in source.dataset_map:
        return source.dataset_map[name]
    dataset, separator, bearing = name.partition("/")
    return source.dataset_map.get(dataset, dataset) + separator + bearing


def _merge_dataset_info(sources: Sequence[SourceRun], name: str) -> DatasetInfo:
    """Return the description with the fewest windows, since unshared units are omitted."""
    datasets = get_source_datasets(sources, name)
    return structs.replace(
        min(datasets, key=lambda dataset: dataset.windows),
        notes=merge_unique(dataset.notes for dataset in datasets),
        simulated=any(dataset.simulated for dataset in datasets),
        labels_from_rule=any(dataset.labels_from_rule for dataset in datasets),
    )
