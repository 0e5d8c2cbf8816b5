"""One ranking across datasets, by mean rank."""

from collections.abc import Iterator, Sequence
from math import isnan

from bearingbench.evaluation.ranking import RankingEntry, RankingTable, compute_nanmean
from bearingbench.reporting.display import Table
from bearingbench.reporting.leaderboard import (
    format_dataset_title,
    format_metric_heading,
    get_key_columns,
)
from bearingbench.store.info import RunInfo


def build_overall_tables(leaderboards: Sequence[RankingTable], info: RunInfo) -> list[Table]:
    """Return the mean-rank table, or no table unless two datasets have two rows in common.

    Args:
        leaderboards: Those of a run. The main one of each dataset counts.
        info: The description of that run.
    """
    included, excluded_datasets = [], []
    for dataset in dict.fromkeys(leaderboard.dataset for leaderboard in leaderboards):
        leaderboard = get_main_leaderboard(leaderboards, info, dataset)
        if _is_ranked_by_detection(leaderboard, info) and _get_ranks(leaderboard):
            included.append(leaderboard)
        else:
            excluded_datasets.append(dataset)
    if len(included) < 2:
        return []
    ranks_by_dataset = list(map(_get_ranks, included))
    entries = [
        entry for entry in ranks_by_dataset[0] if all(entry in ranks for ranks in ranks_by_dataset)
    ]
    if len(entries) < 2:
        return []

    key_columns = get_key_columns(info)
    titles = [format_dataset_title(info, leaderboard.dataset) for leaderboard in included]
    sources = "; ".join(
        f"{leaderboard.dataset} by {format_metric_heading(info, leaderboard.metric)} "
        f"under {info.settings.format_split(leaderboard.split, '')}"
        for leaderboard in included
    )
    table = Table(
        title="Across datasets: mean rank",
        columns=["rank", *key_columns, "mean rank", *(f"rank on {title}" for title in titles)],
        rows=_build_rows(entries, ranks_by_dataset, len(key_columns)),
        caption=(
            f"Each dataset counts once, with the order of its leaderboard: {sources}. Tied rows "
            "share the mean of their ranks. No test is made, so this order claims no difference."
        ),
        notes=list(_describe_limits(included, excluded_datasets, set(entries), info)),
    )
    return [table]


def get_main_leaderboard(
    leaderboards: Sequence[RankingTable], info: RunInfo, dataset: str
) -> RankingTable:
    """Return the first of `leaderboards` for `dataset` that is leak-free by `info`.

    If all of its splits leak, return its first leaderboard.
    """
    candidates = (leaderboard for leaderboard in leaderboards if leaderboard.dataset == dataset)
    return min(candidates, key=lambda candidate: not info.settings.is_leak_free(candidate.split))


def _is_ranked_by_detection(leaderboard: RankingTable, info: RunInfo) -> bool:
    return leaderboard.metric in (info.ranking.metric, *info.ranking.label_free_metrics)


def _get_ranks(leaderboard: RankingTable) -> dict[RankingEntry, float]:
    return {row.entry: row.rank for row in leaderboard.rows if not isnan(row.rank)}


def _build_rows(
    entries: list[RankingEntry],
    ranks_by_dataset: list[dict[RankingEntry, float]],
    key_column_count: int,
) -> list[list[object]]:
    rank_columns = [
        compute_fractional_ranks([ranks[entry] for entry in entries]) for ranks in ranks_by_dataset
    ]
    ranks_by_entry = dict(zip(entries, zip(*rank_columns, strict=True), strict=True))
    rank_sums = {entry: sum(ranks) for entry, ranks in ranks_by_entry.items()}
    sorted_sums = sorted(rank_sums.values())
    rows: list[list[object]] = []
    for entry in sorted(entries, key=rank_sums.__getitem__):
        overall_rank = float(sorted_sums.index(rank_sums[entry]) + 1)
        ranks = ranks_by_entry[entry]
        rows.append([overall_rank, *entry[:key_column_count], compute_nanmean(ranks), *ranks])
    return rows


def compute_fractional_ranks(values: Sequence[float]) -> list[float]:
    """Rank `values` from 1, lowest first. Ties share the mean of their ranks.

    This is `scipy.stats.rankdata`, whose import would double the time of a small report.
    """
    ranks_by_value: dict[float, list[int]] = {}
    for rank, value in enumerate(sorted(values), start=1):
        ranks_by_value.setdefault(value, []).append(rank)
    return [(ranks_by_value[value][0] + ranks_by_value[value][-1]) / 2 for value in values]


def _describe_limits(
    included: list[RankingTable],
    excluded_datasets: list[str],
    common_entries: set[RankingEntry],
    info: RunInfo,
) -> Iterator[str]:
    entries = (row.entry for leaderboard in included for row in leaderboard.rows)
    omitted = dict.fromkeys(entry.detector for entry in entries if entry not in common_entries)
    if omitted:
        yield f"Omitted, since some dataset gives them no rank: rows of {', '.join(omitted)}."
    if excluded_datasets:
        names = ", ".join(excluded_datasets)
        yield f"Omitted, since nothing there is ranked by fault detection: {names}."
    leaky_datasets = [
        leaderboard.dataset
        for leaderboard in included
        if not info.settings.is_leak_free(leaderboard.split)
    ]
    if leaky_datasets:
        yield f"The split leaks on {', '.join(leaky_datasets)}."
