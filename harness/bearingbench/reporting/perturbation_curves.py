"""`perturbed.csv`, averaged over seeds and then units, as the leaderboards are."""

from collections import defaultdict
from collections.abc import Iterable

from bearingbench.evaluation.ranking import RankingEntry, compute_nanmean
from bearingbench.reporting.pairwise import PairwiseComparison
from bearingbench.store.rows import CurveRow


class PerturbationCurves:
    """The results of a run at each level of each perturbation.

    Args:
        rows: The rows of `perturbed.csv`.
        percentile: The run's ranking percentile, the only one for which curves are stored.
    """

    def __init__(self, rows: Iterable[CurveRow], percentile: float) -> None:
        self._percentile = percentile
        self._rows: defaultdict[tuple[str, ...], list[CurveRow]] = defaultdict(list)
        for row in rows:
            entry = row.preprocessor, row.detector, row.rule, row.threshold
            self._rows[row.dataset, row.split, *entry, row.perturbation].append(row)

    def compute_curve(
        self, comparison: PairwiseComparison, entry: RankingEntry, perturbation: str, column: str
    ) -> dict[float, float]:
        """Return the mean of `column` by level of `perturbation`, in ascending order of level.

        The mean is for `entry`, over the units of `comparison`. At any percentile other than the
        stored one, the curve is empty.
        """
        if comparison.percentile != self._percentile:
            return {}
        units, leaderboard = set(comparison.units), comparison.leaderboard
        values_by_level: dict[float, dict[str, list[float]]] = {}
        key = leaderboard.dataset, leaderboard.split, *entry, perturbation
        for row in self._rows.get(key, ()):
            if row.unit in units:
                values_by_unit = values_by_level.setdefault(row.level, {})
                values_by_unit.setdefault(row.unit, []).append(getattr(row, column))
        return {
            level: compute_nanmean(map(compute_nanmean, values_by_level[level].values()))
            for level in sorted(values_by_level)
        }

    def compute_nuisance_rates(
        self, comparison: PairwiseComparison, entry: RankingEntry
    ) -> dict[str, float]:
        """Return the false alarm rate of `entry` in `comparison` by nuisance, over its levels."""
        rates = {}
        for name, perturbation in comparison.info.perturbations.items():
            if perturbation.role == "nuisance":
                curve = self.compute_curve(comparison, entry, name, "false_alarms")
                rates[name] = compute_nanmean(curve.values())
        return rates
