"""Paired tests of one detector against baselines, with effect sizes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from math import isnan, nan
from typing import NamedTuple

import numpy as np

from bearingbench.api.errors import InputError, suggestion
from bearingbench.evaluation import significance
from bearingbench.evaluation.paired import get_paired_values
from bearingbench.evaluation.ranking import RankingRow, RankingTable
from bearingbench.store.info import RunInfo

UNTESTED = "untested"
NO_DIFFERENCE = "no clear difference"


class BaselineTest(NamedTuple):
    """The comparison with one baseline. An effect is positive where the detector is better.

    Attributes:
        wins: The number of units in which the detector is better.
        ties: The number of units in which both are equal.
        losses: The number of units in which the baseline is better.
        lead: The mean difference over units.
        lead_low: The lower bound of the 95% bootstrap interval of `lead`, or NaN.
        lead_high: Its upper bound, or NaN.
        rank_biserial: The matched-pairs rank-biserial correlation, from -1 to 1.
        p_value: Wilcoxon's p-value with Holm's correction, or NaN if the units are too few.
        friedman_p_value: Of the detector and all tested baselines, or NaN.
        finding: "better", "worse", `NO_DIFFERENCE` or `UNTESTED`.
    """

    wins: int = 0
    ties: int = 0
    losses: int = 0
    lead: float = nan
    lead_low: float = nan
    lead_high: float = nan
    rank_biserial: float = nan
    p_value: float = nan
    friedman_p_value: float = nan
    finding: str = UNTESTED


@dataclass
class BaselineComparison:
    """The tests of one detector in one ranking table.

    Attributes:
        detector_rows: Its ranked rows, best first. The first one is tested.
        baseline_rows: The rows that it is tested against.
        unranked_baselines: The requested baselines that have no ranked row in this table.
        values: The metric, shape (1 + baseline rows, units in which all have a value).
        tests: One for each of `baseline_rows`, or none if `values` is empty.
    """

    detector_rows: list[RankingRow]
    baseline_rows: list[RankingRow]
    unranked_baselines: list[str]
    values: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))
    tests: list[BaselineTest] = field(default_factory=list)


def parse_baselines(
    detector: str | None, against: str | Sequence[str] | None, info: RunInfo
) -> list[str]:
    """Return the distinct names in `against`, after validating them and `detector`.

    Raises:
        InputError: If `info` has no such detector or grid, or `against` cannot be tested.
    """
    baselines = [against] if isinstance(against, str) else list(dict.fromkeys(against or ()))
    if baselines and not detector:
        raise InputError("--against needs --focus DETECTOR, the detector to test against them")
    known_names = {*info.detectors, *(entry.family for entry in info.detectors.values())}
    for name in [detector, *baselines] if detector else []:
        if name not in known_names:
            role = "the detector to test" if name == detector else "the baseline"
            hint = suggestion(str(name), known_names)
            raise InputError(f"{role} {name!r}: no such detector in the results. {hint}")
    for name in baselines:
        if detector == name or (name in info.detectors and detector == info.detectors[name].family):
            raise InputError(f"the baseline {name!r} is the detector to test, {detector!r}")
    return baselines


def has_detector_name(row: RankingRow, name: str, info: RunInfo) -> bool:
    """Return whether `name` is the detector of `row`, or its grid according to `info`."""
    return name in (row.entry.detector, info.detectors[row.entry.detector].family)


def compare_with_baselines(
    table: RankingTable, info: RunInfo, detector: str, against: Sequence[str], metric: str = ""
) -> BaselineComparison:
    """Test the best row of `detector`, with a correction for the tested baselines alone.

    Args:
        table: The ranking table.
        info: The description of its run.
        detector: The name of a detector, or of a grid.
        against: Such names, each of which stands for its best row. If empty, every other row.
        metric: The metric to test. The default is the one that ranks `table`.
    """
    detector_rows: list[RankingRow] = []
    other_rows: list[RankingRow] = []
    for row in table.rows:
        if not isnan(row.rank):
            rows = detector_rows if has_detector_name(row, detector, info) else other_rows
            rows.append(row)
    best_rows = {
        name: next((row for row in other_rows if has_detector_name(row, name, info)), None)
        for name in against
    }
    if against:
        other_rows = list({row.entry: row for row in best_rows.values() if row}.values())
    unranked_baselines = [name for name, row in best_rows.items() if row is None]
    comparison = BaselineComparison(detector_rows, other_rows, unranked_baselines)
    if detector_rows and other_rows:
        subtable = replace(
            table, rows=[detector_rows[0], *other_rows], metric=metric or table.metric
        )
        _, comparison.values, sign = get_paired_values(subtable, info)
        if comparison.values.size:
            comparison.tests = list(_iterate_tests(comparison.values, sign))
    return comparison


def _iterate_tests(values: np.ndarray, sign: int) -> Iterator[BaselineTest]:
    """Test row 0 of `values` against each other row. `sign` is 1 if higher is better, else -1."""
    differences = (sign * (values[0] - values[1:])).round(12)
    result = significance.compare_with_first(values)
    intervals = [[nan, nan]] * len(differences)
    if values.shape[1] >= significance.MIN_UNITS_FOR_INTERVAL:
        intervals = significance.compute_bootstrap_intervals(differences).T.tolist()
    for index, (difference, (low, high)) in enumerate(zip(differences, intervals, strict=True), 1):
        test = BaselineTest(
            wins=int((difference > 0).sum()),
            ties=int((difference == 0).sum()),
            losses=int((difference < 0).sum()),
            lead=float(difference.mean()),
            lead_low=low,
            lead_high=high,
            rank_biserial=significance.compute_rank_biserial(difference),
        )
        if result:
            # One outlying unit can reverse the sign of the mean, so the ranks give the direction.
            direction = "better" if test.rank_biserial > 0 else "worse"
            friedman_p_value = result.friedman_p_value
            test = test._replace(
                p_value=result.p_values[0, index],
                friedman_p_value=nan if friedman_p_value is None else friedman_p_value,
                finding=direction if result.is_significant(0, index) else NO_DIFFERENCE,
            )
        yield test
