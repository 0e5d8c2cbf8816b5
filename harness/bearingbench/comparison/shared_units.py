"""Finding the units that all runs share: those with equal samples, windows, labels and roles."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec import structs

from bearingbench.api.errors import InputError
from bearingbench.comparison.omissions import Omissions
from bearingbench.comparison.sources import SourceRun
from bearingbench.store.info import DatasetInfo, RunInfo
from bearingbench.store.scores import UnitNames

_MAX_LISTED_BEARINGS = 5


def match_units(sources: Sequence[SourceRun], omissions: Omissions) -> None:
    """Fill the `dataset_map` and `unit_map` of `sources`, and add what is left to `omissions`.

    The merged run uses the first source's names.
    """
    _match_datasets(sources, omissions)
    first_source = sources[0]
    # For each source, its own names of each unit, by the merged names.
    candidate_maps = [_map_merged_units(source, first_source.info, omissions) for source in sources]
    shared_splits = set.intersection(
        *({(dataset, split) for dataset, _, split in units} for units in candidate_maps)
    )
    for merged_names in dict.fromkeys(names for units in candidate_maps for names in units):
        dataset, unit, split = merged_names
        source_names = [units[merged_names] for units in candidate_maps if merged_names in units]
        if (dataset, split) not in shared_splits:
            omissions.add_names(f"splits of {dataset}", [split])
            continue
        if len(source_names) < len(sources):
            omissions.add_names(f"units of {dataset}", [unit])
            continue
        matches = list(zip(sources, source_names, strict=True))
        if len({source.units[names].hash for source, names in matches}) > 1:
            reason = _describe_fold_difference(sources, dataset)
            omissions.add_names(f"units of {dataset} under {split}", [unit], reason)
            continue
        for source, names in matches:
            source.unit_map[names] = merged_names
    if not first_source.unit_map:
        raise omissions.build_error("unit")


def get_source_datasets(sources: Sequence[SourceRun], merged_name: str) -> list[DatasetInfo]:
    """Return the description in each of `sources` of the dataset called `merged_name`."""
    return [
        source.info.datasets[source_name]
        for source in sources
        for source_name, name in source.dataset_map.items()
        if name == merged_name
    ]


def _match_datasets(sources: Sequence[SourceRun], omissions: Omissions) -> None:
    first_source = sources[0]
    for source in sources:
        _validate_same_protocol(first_source, source)
        source.dataset_map = _pair_datasets(first_source.info, source.info)
    shared_names = set.intersection(*(set(source.dataset_map.values()) for source in sources))
    for index, source in enumerate(sources):
        source.dataset_map = {
            source_name: name
            for source_name, name in source.dataset_map.items()
            if name in shared_names
        }
        unmatched = [name for name in source.info.datasets if name not in source.dataset_map]
        omissions.add_names("datasets", unmatched)
        for earlier_source in sources[:index]:
            _validate_same_data(earlier_source, source)


def _validate_same_protocol(first: SourceRun, second: SourceRun) -> None:
    if first.info.protocol_version != second.info.protocol_version:
        old, new = sorted((first, second), key=lambda source: source.info.protocol_version)
        raise InputError(
            f"the protocol version differs: {old.name} has {old.info.protocol_version} and "
            f"{new.name} has {new.info.protocol_version}. Run {old.name} again."
        )
    decisions = first.info.settings.decision, second.info.settings.decision
    if decisions[0] != decisions[1]:
        raise InputError(
            f"protocol.decision differs: {first.name} has {decisions[0]!r} and {second.name} has "
            f"{decisions[1]!r}. Run both with the same."
        )


def _pair_datasets(first: RunInfo, other: RunInfo) -> dict[str, str]:
    """Map dataset names of `other` to those of `first`.

    In order of priority, two datasets match by equal hash, by equal name or by a shared bearing.
    """
    similarities = {
        (other_name, first_name): (
            other_dataset.hash == first_dataset.hash,
            other_name == first_name,
            bool(_get_sample_hashes(other_dataset) & _get_sample_hashes(first_dataset)),
        )
        for other_name, other_dataset in other.datasets.items()
        for first_name, first_dataset in first.datasets.items()
    }
    pairs: dict[str, str] = {}
    for other_name, first_name in sorted(similarities, key=similarities.__getitem__, reverse=True):
        is_unpaired = other_name not in pairs and first_name not in pairs.values()
        if is_unpaired and any(similarities[other_name, first_name]):
            pairs[other_name] = first_name
    return pairs


def _get_sample_hashes(dataset: DatasetInfo) -> set[str]:
    return {hashes["samples"] for hashes in dataset.bearings.values()}


def _validate_same_data(first: SourceRun, second: SourceRun) -> None:
    for source_name, merged_name in second.dataset_map.items():
        (first_dataset,) = get_source_datasets([first], merged_name)
        difference = describe_data_difference(first_dataset, second.info.datasets[source_name])
        if difference:
            raise InputError(
                f"{merged_name}: {first.name} and {second.name} differ in {difference}. Run both "
                "on the same recordings, with the same channels, window and labels."
            )


def describe_data_difference(first: DatasetInfo, second: DatasetInfo) -> str:
    """Return what differs in the bearings that both datasets have, or "" if nothing does."""
    if not (first.bearings and second.bearings):  # only the hash of the whole dataset is known
        return "" if first.hash == second.hash else "the samples, windows or labels"
    bearings_by_aspect = defaultdict(list)
    for bearing, hashes in first.bearings.items():
        for aspect, aspect_hash in hashes.items():
            if bearing in second.bearings and second.bearings[bearing].get(aspect) != aspect_hash:
                bearings_by_aspect[aspect].append(bearing)

    details = {
        "samples": (", ".join(first.channels), ", ".join(second.channels)),
        "windows": (f"{first.window_seconds:g} s", f"{second.window_seconds:g} s"),
    }
    descriptions = []
    for aspect, bearings in bearings_by_aspect.items():
        description = f"the {aspect}"
        if any(bearings):  # a labelled dataset has the single name ""
            description += f" of {', '.join(bearings[:_MAX_LISTED_BEARINGS])}"
        if len(bearings) > _MAX_LISTED_BEARINGS:
            description += f" and {len(bearings) - _MAX_LISTED_BEARINGS} more"
        first_detail, second_detail = details.get(aspect, ("", ""))
        if first_detail != second_detail:
            description += f" ({first_detail} against {second_detail})"
        descriptions.append(description)
    return "; ".join(descriptions)


def _map_merged_units(
    source: SourceRun, first: RunInfo, omissions: Omissions
) -> dict[UnitNames, UnitNames]:
    """Return the unit names of `source`, by merged names. Splits match by parameters, not alias."""
    split_map = {}
    for split in source.info.settings.all_splits:
        matching_names = [
            first_split.name
            for first_split in first.settings.all_splits
            if structs.replace(first_split, alias=split.alias) == split
        ]
        if matching_names:
            split_map[split.name] = (
                split.name if split.name in matching_names else matching_names[0]
            )
        else:
            omissions.add_names("splits", [split.name])
    return {
        (source.dataset_map[dataset], unit, split_map[split]): (dataset, unit, split)
        for dataset, unit, split in source.units
        if dataset in source.dataset_map and split in split_map
    }


def _describe_fold_difference(sources: Sequence[SourceRun], dataset: str) -> str:
    """Return the probable reason why a unit of `dataset` has different folds in `sources`."""
    datasets = get_source_datasets(sources, dataset)
    values_by_cause: dict[str, set[object]] = {
        "split_seed": {source.info.settings.split_seed for source in sources},
        "tune_on": {frozenset(source.info.settings.tune_on) for source in sources},
        "the snapshot length": {info.snapshot_seconds for info in datasets},
        "the bearings to train on": {frozenset(info.bearings) for info in datasets},
    }
    causes = [cause for cause, values in values_by_cause.items() if len(values) > 1]
    return f"the runs differ in {' and '.join(causes) or 'the roles of their windows'}"
