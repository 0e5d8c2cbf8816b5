"""A leaderboard with its significance tests: the source of every claimed difference."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from math import isnan, nan

import numpy as np
from msgspec import structs

from bearingbench.evaluation import significance
from bearingbench.evaluation.paired import get_paired_values
from bearingbench.evaluation.ranking import (
    RankingEntry,
    RankingRow,
    RankingTable,
    build_ranking_tables,
)
from bearingbench.evaluation.significance import SignificanceResult
from bearingbench.reporting.leaderboard import format_dataset_title
from bearingbench.store.info import RunInfo
from bearingbench.store.stored_run import StoredRun

_MAX_ROWS_FOR_ALL_PAIRS = 10


@dataclass
class PairwiseComparison:
    """The paired tests among the ranked rows of a leaderboard.

    A row index counts among `ranked_rows`, so 0 is the best row.

    Attributes:
        leaderboard: One dataset under one split.
        info: The description of the run, with this leaderboard's percentile as the ranking one.
        threshold: If set, the leaderboard has only the rows of this threshold.
    """

    leaderboard: RankingTable
    info: RunInfo
    threshold: str = ""

    @property
    def title(self) -> str:
        return format_dataset_title(self.info, self.leaderboard.dataset)

    @property
    def scope(self) -> str:
        """The dataset and the split, for the title of a figure."""
        return f"{self.title}, {self.info.settings.format_split(self.leaderboard.split)}"

    @property
    def percentile(self) -> float:
        return self.info.ranking.percentile

    @property
    def nominal_rate(self) -> float:
        """The false alarm rate that the percentile aims at, from 0 to 1."""
        return 1 - self.percentile / 100

    @property
    def unit_noun(self) -> str:
        """The word for a unit of this dataset."""
        return "bearing" if self.info.datasets[self.leaderboard.dataset].run_to_failure else "unit"

    @property
    def sign(self) -> int:
        """1 if a higher ranking metric is better, else -1."""
        return 1 if self.info.metrics[self.leaderboard.metric].higher_is_better else -1

    @property
    def main_metrics(self) -> list[str]:
        """The ranking metric and the false alarm metric."""
        return list(dict.fromkeys([self.leaderboard.metric, self.info.ranking.false_alarms]))

    @cached_property
    def ranked_rows(self) -> list[RankingRow]:
        """The rows that have a rank, best first."""
        return [row for row in self.leaderboard.rows if not isnan(row.rank)]

    @cached_property
    def names(self) -> list[str]:
        """The display name of each ranked row."""
        return [format_entry_name(row.entry) for row in self.ranked_rows]

    @cached_property
    def units(self) -> list[str]:
        return [unit.unit for unit in self.leaderboard.units]

    @cached_property
    def paired_values(self) -> np.ndarray:
        """The ranking metric, shape (ranked rows, units in which every row has a value)."""
        return get_paired_values(self.leaderboard, self.info).values

    @property
    def paired_unit_count(self) -> int:
        return self.paired_values.shape[1]

    @cached_property
    def baseline_index(self) -> int | None:
        """The index of the baseline detector's best row, on the raw signal if it ran on that."""
        entries = [row.entry for row in self.ranked_rows]
        baseline = self.info.ranking.baseline
        indices = [index for index, entry in enumerate(entries) if entry.detector == baseline]
        return min(indices, key=lambda index: entries[index].preprocessor != "none", default=None)

    @cached_property
    def tests_against_first(self) -> SignificanceResult | None:
        """The tests of the first row against each other row, or None if there are too few units."""
        return significance.compare_with_first(self.paired_values)

    @cached_property
    def outcomes(self) -> list[int]:
        """For each row: 1 if the first row is significantly better, -1 if worse, else 0.

        The direction is that of the test statistic: one large gain can raise the mean of a row
        that loses in most units.
        """
        return list(map(self._compute_outcome, range(len(self.ranked_rows))))

    @cached_property
    def groups(self) -> list[list[int]]:
        """The maximal sets of top rows within which no pair differs significantly.

        They cover as many top rows as the units suffice to test. Any two rows that do not differ
        share a set.
        """
        top_rows = self._compare_top_rows()
        return find_groups(*top_rows) if top_rows else []

    def get_unit_values(self, column: str) -> np.ndarray:
        """Return the metric `column`, shape (ranked rows, units), with NaN where it is missing."""
        values = [
            [row.by_unit.get(unit, {}).get(column, nan) for unit in self.units]
            for row in self.ranked_rows
        ]
        return np.array(values, float).reshape(len(values), len(self.units))

    def get_top_indices(self, count: int) -> list[int]:
        """Return the indices of the first `count` rows and of the baseline, in ascending order."""
        indices = set(range(min(count, len(self.ranked_rows))))
        if self.baseline_index is not None:
            indices.add(self.baseline_index)
        return sorted(indices)

    def select_threshold(self, threshold: str) -> PairwiseComparison:
        """Return the comparison among the rows of `threshold`, with their ranks renumbered."""
        rows = [row for row in self.leaderboard.rows if row.entry.threshold == threshold]
        ranks = [row.rank for row in rows]
        rows = [
            row if isnan(row.rank) else replace(row, rank=ranks.index(row.rank) + 1) for row in rows
        ]
        info = structs.replace(self.info, threshold_names=[threshold])
        return PairwiseComparison(replace(self.leaderboard, rows=rows), info, threshold)

    def _compute_outcome(self, index: int) -> int:
        tests = self.tests_against_first
        if index == 0 or not tests or not tests.is_significant(0, index):
            return 0
        difference = (self.sign * (self.paired_values[0] - self.paired_values[index])).round(12)
        return 1 if significance.compute_rank_biserial(difference) > 0 else -1

    def _compare_top_rows(self) -> tuple[list[int], SignificanceResult] | None:
        """Return the most top rows whose pairs can all be tested, and the tests by row index."""
        first_tests = self.tests_against_first
        if not first_tests:
            return None
        for count in range(_MAX_ROWS_FOR_ALL_PAIRS - 1, 0, -1):
            indices = self.get_top_indices(count)
            if len(indices) < 3:
                return None
            tests = significance.compare_all_pairs(self.paired_values[indices])
            if tests:
                p_values = {
                    (indices[first], indices[second]): p_value
                    for (first, second), p_value in tests.p_values.items()
                }
                # Pairs with the first row keep the verdict's p-values, so the two cannot disagree.
                return indices, replace(first_tests, p_values=p_values | first_tests.p_values)
        return None


def find_groups(indices: Sequence[int], tests: SignificanceResult) -> list[list[int]]:
    """Return the maximal subsets of the row `indices` within which `tests` find no difference."""
    groups = {frozenset(indices)}
    for pair in combinations(indices, 2):
        if tests.is_significant(*pair):
            groups = _split_groups(groups, pair)
    return sorted(map(sorted, groups))


def _split_groups(groups: set[frozenset[int]], pair: tuple[int, int]) -> set[frozenset[int]]:
    """Return the maximal subsets of `groups` that do not contain both indices of `pair`."""
    subsets = {
        group - {index} if group.issuperset(pair) else group for group in groups for index in pair
    }
    return {subset for subset in subsets if not any(subset < other for other in subsets)}


def iterate_comparisons(stored: StoredRun) -> Iterator[PairwiseComparison]:
    """Yield a comparison for each percentile, dataset, split and threshold of the run `stored`.

    The first of each dataset is its main one: at the ranking percentile, and leak-free if any is.
    """
    info, settings = stored.info, stored.info.settings
    percentiles = sorted(settings.percentiles, key=lambda value: value != info.ranking.percentile)
    for percentile in percentiles:
        ranking = structs.replace(info.ranking, percentile=percentile)
        percentile_info = structs.replace(info, ranking=ranking)
        leaderboards = build_ranking_tables(stored, percentile)
        leaderboards.sort(key=lambda leaderboard: not settings.is_leak_free(leaderboard.split))
        for leaderboard in leaderboards:
            comparison = PairwiseComparison(leaderboard, percentile_info)
            yield comparison
            used_thresholds = {row.entry.threshold for row in leaderboard.rows}
            thresholds = [name for name in info.threshold_names if name in used_thresholds]
            if len(thresholds) > 1 and not settings.tune_on:
                yield from map(comparison.select_threshold, thresholds)


def format_entry_name(entry: RankingEntry) -> str:
    """Return a name for `entry` without its default parts, such as "svdd on stft under ewma"."""
    name = entry.detector
    if entry.preprocessor != "none":
        name += f" on {entry.preprocessor}"
    if entry.rule not in ("", "single", "or"):
        name += f" ({entry.rule})"
    if entry.threshold not in ("", "percentile"):
        name += f" under {entry.threshold}"
    return name
