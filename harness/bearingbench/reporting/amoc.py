"""The AMOC curves of a leaderboard, as charts and as a table."""

from collections.abc import Iterator

import numpy as np

from bearingbench.evaluation.amoc import compute_amoc_curve
from bearingbench.evaluation.ranking import RankingEntry
from bearingbench.reporting.chart import Axis, Chart, make_series
from bearingbench.reporting.display import Table
from bearingbench.reporting.pairwise import PairwiseComparison
from bearingbench.reporting.timelines import UnitTimelines

_MAX_FALSE_EVENTS = np.array([0, 1, 2, 5, 10, 20, 50])  # per 1,000 healthy snapshots
_DELAY_UNITS = ("snapshots", "hours")
_TITLE = "AMOC curves"


class AmocCurves:
    """Collects each row's delays at `_MAX_FALSE_EVENTS` in each unit, and averages them."""

    def __init__(self) -> None:
        # By dataset, split and entry: an array of shape (delay units, limits) for each unit.
        self._delays: dict[tuple[str, str, RankingEntry], list[np.ndarray]] = {}

    def add_unit(self, unit: UnitTimelines) -> None:
        """Add the curve of each timeline of `unit`, if it is a bearing that fails."""
        for entry, timeline in unit.timelines.items():
            curve = compute_amoc_curve(timeline.output.score, unit.ground_truth)
            if curve:
                points = curve.find_operating_points(_MAX_FALSE_EVENTS)
                delays = np.array([curve.delay[points], curve.delay_hours[points]])
                self._delays.setdefault((unit.dataset, unit.split, entry), []).append(delays)

    def build_charts(self, comparison: PairwiseComparison) -> Iterator[Chart]:
        """Yield the curves of the ranked rows of `comparison`, in snapshots and in hours."""
        mean_delays = self._get_mean_delays(comparison)
        for unit_index, delay_unit in enumerate(_DELAY_UNITS):
            yield Chart(
                title=_TITLE,
                caption=_format_caption(comparison),
                x=Axis(
                    "false events per 1,000 healthy snapshots", list(map(str, _MAX_FALSE_EVENTS))
                ),
                y=Axis(f"detection delay, {delay_unit}"),
                series=[
                    make_series(
                        comparison.names[row],
                        range(delays.shape[1]),
                        delays[unit_index],
                        "line",
                        row,
                    )
                    for row, delays in mean_delays.items()
                ],
                variant=delay_unit,
            )

    def build_table(self, comparison: PairwiseComparison) -> Table | None:
        """Return the delays in snapshots of the ranked rows of `comparison`, if there are any."""
        mean_delays = self._get_mean_delays(comparison)
        if not mean_delays:
            return None
        title = f"{comparison.title}: detection delay in snapshots, by false events"
        return Table(
            title=comparison.info.settings.mark_title(title, comparison.leaderboard.split),
            columns=["method", *(f"{count} per 1,000" for count in _MAX_FALSE_EVENTS)],
            rows=[
                [comparison.names[row], *delays[0].tolist()] for row, delays in mean_delays.items()
            ],
            caption=_format_caption(comparison),
        )

    def _get_mean_delays(self, comparison: PairwiseComparison) -> dict[int, np.ndarray]:
        leaderboard = comparison.leaderboard
        keys = (
            (leaderboard.dataset, leaderboard.split, row.entry) for row in comparison.ranked_rows
        )
        return {
            index: np.mean(self._delays[key], axis=0)
            for index, key in enumerate(keys)
            if key in self._delays
        }


def _format_caption(comparison: PairwiseComparison) -> str:
    return (
        "The delay from the labelled onset to a confirmed event, with each bearing's threshold "
        "lowered in hindsight until it would exceed that rate of false events. Lower is better, "
        "and a missed fault counts as the whole evaluation period. Mean over "
        f"{comparison.unit_noun}s, for the first seed."
    )
