"""Selecting the leaderboard, rows and units that the arguments of a method of `Run` name."""

from collections.abc import Sequence
from dataclasses import replace
from math import isnan

from bearingbench.api.errors import InputError, suggestion
from bearingbench.evaluation.baseline_tests import has_detector_name
from bearingbench.evaluation.ranking import RankingRow, RankingTable
from bearingbench.refitting.fit_selection import FitRequest
from bearingbench.reporting.overall import get_main_leaderboard
from bearingbench.reporting.pairwise import PairwiseComparison
from bearingbench.store.info import RunInfo

type Names = str | Sequence[str] | None

DEFAULT_ROW_COUNT = 4


def list_names(names: Names) -> list[str]:
    """Return the distinct `names`: one name, several, or None for none."""
    if names is None:
        return []
    return [names] if isinstance(names, str) else list(dict.fromkeys(names))


def resolve_name(parameter: str, name: str | None, choices: Sequence[str]) -> str:
    """Return `name`, the value of `parameter`, if it is in `choices`. None is the only choice."""
    choices = list(dict.fromkeys(choices))
    if name is None and len(choices) == 1:
        return choices[0]
    if name is None:
        raise InputError(f"{parameter} is required. {suggestion('', choices)}")
    if name not in choices:
        raise InputError(
            f"{parameter}={name!r} is not in these results. {suggestion(name, choices)}"
        )
    return name


def select_leaderboard(
    leaderboards: list[RankingTable],
    info: RunInfo,
    dataset: str | None,
    split: str | None,
    units: Sequence[str],
) -> RankingTable:
    """Return the one of `leaderboards`, of the run `info`, for `dataset` and `split`.

    Without `dataset`, only one dataset may have the `units`. The default split is the main one.
    """
    units_by_table: dict[tuple[str, str], set[str]] = {}
    for unit in info.units:
        units_by_table.setdefault((unit.dataset, unit.split), set()).add(unit.unit)

    def filter_by_units(tables: list[RankingTable]) -> list[RankingTable]:
        """Return those of `tables` that have all `units`, or all of them if none has."""
        matches = [
            table for table in tables if units_by_table[table.dataset, table.split] >= set(units)
        ]
        return matches or tables

    if dataset is None:
        leaderboards = filter_by_units(leaderboards)
    dataset = resolve_name("dataset", dataset, [table.dataset for table in leaderboards])
    tables = [table for table in leaderboards if table.dataset == dataset]
    if split is None:
        return get_main_leaderboard(filter_by_units(tables), info, dataset)
    by_split = {table.split: table for table in tables}
    return by_split[resolve_name("split", split, list(by_split))]


def resolve_fit_request(
    request: FitRequest, leaderboards: list[RankingTable], info: RunInfo
) -> FitRequest:
    """Return `request` with its dataset, split and unit in the `leaderboards` of the run `info`."""
    table = select_leaderboard(
        leaderboards, info, request.dataset, request.split, list_names(request.unit)
    )
    if request.detector is not None:
        resolve_name("detector", request.detector, _list_detector_names(table, info))
    units = [
        unit.unit
        for unit in info.units
        if (unit.dataset, unit.split) == (table.dataset, table.split)
    ]
    unit = resolve_name("unit", request.unit, units)
    return replace(request, dataset=table.dataset, split=table.split, unit=unit)


def select_comparison(
    leaderboard: RankingTable, info: RunInfo, detectors: Names, units: Names, allow_unranked: bool
) -> PairwiseComparison:
    """Return the comparison of `detectors` over `units`, with both in the given order.

    Args:
        leaderboard: Their leaderboard.
        info: The description of its run.
        detectors: Each stands for its best row. The default is the top rows and the baseline.
        units: The default is all units of `leaderboard`.
        allow_unranked: Whether a detector may have failed in some cells.
    """
    rows = _select_rows(PairwiseComparison(leaderboard, info), detectors, allow_unranked)
    by_name = {unit.unit: unit for unit in leaderboard.units}
    for name in list_names(units):
        if info.settings.is_tuning_data(leaderboard.dataset, name) and name not in by_name:
            raise InputError(f"unit={name!r} is in tune_on, and so is not in the leaderboard")
    unit_names = [resolve_name("unit", name, list(by_name)) for name in list_names(units)]
    unit_names = unit_names or list(by_name)
    # A comparison uses only rows that have a rank. It is their position here, and is never shown.
    rows = [
        replace(row.select_units(set(unit_names)), rank=position)
        for position, row in enumerate(rows, start=1)
    ]
    selected_units = [by_name[name] for name in unit_names]
    return PairwiseComparison(replace(leaderboard, rows=rows, units=selected_units), info)


def _select_rows(
    comparison: PairwiseComparison, detectors: Names, allow_unranked: bool
) -> list[RankingRow]:
    info, names = comparison.info, list_names(detectors)
    if not names:
        if not comparison.ranked_rows:
            raise InputError(f"no detector finished every cell of {comparison.scope}")
        indices = comparison.get_top_indices(DEFAULT_ROW_COUNT)
        return [comparison.ranked_rows[index] for index in indices]
    rows = comparison.leaderboard.rows
    choices = _list_detector_names(comparison.leaderboard, info)
    selected_rows = {}
    for name in names:
        resolve_name("detector", name, choices)
        matches = [row for row in rows if has_detector_name(row, name, info) and row.entry.rule]
        if not matches or (isnan(matches[0].rank) and not allow_unranked):
            raise InputError(
                f"detector={name!r} has no result in some units of {comparison.scope}. "
                "`Run.cells` has the reasons."
            )
        selected_rows[matches[0].entry] = matches[0]
    return list(selected_rows.values())


def _list_detector_names(table: RankingTable, info: RunInfo) -> list[str]:
    """Return the names of the detectors of `table`, and of their grids."""
    labels = [row.entry.detector for row in table.rows]
    return [*labels, *(info.detectors[label].family for label in labels)]
