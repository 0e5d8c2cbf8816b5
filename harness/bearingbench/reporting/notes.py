"""The notes below a leaderboard: the limits of what it shows."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from math import isnan

from bearingbench.evaluation.ranking import RankingRow, RankingTable
from bearingbench.protocol.rules import estimate_false_alarm_rate
from bearingbench.reporting.display import format_range
from bearingbench.store.info import RunInfo
from bearingbench.store.stored_run import StoredRun
from bearingbench.store.text import format_count, format_ordinal


def build_dataset_notes(stored: StoredRun, dataset: str) -> list[str]:
    """Return the notes that `stored` has on `dataset`, and one for each reason to skip cells."""
    detectors_by_reason: dict[str, list[str]] = {}
    for cell in stored.cells:
        if cell.dataset == dataset and cell.status == "skipped":
            detectors_by_reason.setdefault(cell.message, []).append(cell.detector)
    return stored.info.datasets[dataset].notes + [
        f"Skipped {_join_unique(names)}: {reason}" for reason, names in detectors_by_reason.items()
    ]


def build_leaderboard_notes(
    leaderboard: RankingTable, info: RunInfo, rows: Sequence[RankingRow] | None = None
) -> list[str]:
    """Return the notes on `leaderboard`, a table of the run that `info` describes.

    Notes on single detectors are limited to `rows`, if that is given.
    """
    shown_leaderboard = leaderboard if rows is None else replace(leaderboard, rows=list(rows))
    return [
        *_describe_ranking(leaderboard, info),
        *_describe_tuning(leaderboard, info),
        *_describe_calibration(leaderboard, info),
        *_describe_detectors(shown_leaderboard, info),
    ]


def _describe_ranking(leaderboard: RankingTable, info: RunInfo) -> Iterator[str]:
    ranking, rows = info.ranking, leaderboard.rows
    has_faults = any(unit.faulty for unit in leaderboard.units)
    if leaderboard.metric in ranking.label_free_metrics and leaderboard.metric != ranking.metric:
        reason = (
            "the labels are derived from the signal level"
            if has_faults
            else "there are no faulty recordings"
        )
        yield f"Injected faults rank this leaderboard, because {reason}."
    elif leaderboard.metric != ranking.metric and any(not isnan(row.rank) for row in rows):
        reason = "is undefined here" if has_faults else "needs faulty recordings too"
        yield (
            f"Only false alarms are ranked, because {ranking.metric} {reason}. A detector that "
            "never alarms would come first, so this order says nothing about fault detection."
        )
    injected_metrics = [name for name, metric in info.metrics.items() if metric.uses_perturbations]
    if any(row.get_values(name) for name in injected_metrics for row in rows):
        yield (
            "Injected columns come from faults and nuisances that were added to the recordings, "
            "and not from real damage. A level is in dB against the machine's own vibration."
        )
    if any(isnan(row.rank) for row in rows):
        yield "Rows without a rank did not finish every cell; their means cover the rest."
    thresholds = {row.entry.threshold for row in rows}
    missing = [name for name in info.threshold_names if name not in thresholds]
    if missing and not info.settings.is_leak_free(leaderboard.split) and not leaderboard.tuned_on:
        yield f"This split has no order in time, so it leaves out {', '.join(missing)}."


def _describe_tuning(leaderboard: RankingTable, info: RunInfo) -> Iterator[str]:
    if leaderboard.tuned_on:
        yield (
            "Each method's grid point and threshold were chosen on "
            f"{_join_unique(leaderboard.tuned_on)}, and are evaluated here on the other units."
        )
        if leaderboard.untuned_detectors:
            names = _join_unique(leaderboard.untuned_detectors)
            yield f"{names}: no setting has a result on those units, so the first is shown."
    elif info.settings.tune_on:
        yield "No unit of tune_on ran under this split, so each method has its first setting."
    point_counts: Counter[tuple[str, str]] = Counter()
    for chain, detector in {row.entry[:2] for row in leaderboard.rows}:
        chain_family = info.chains[chain].family if chain in info.chains else chain
        point_counts[chain_family, info.detectors[detector].family] += 1
    families = sorted({family for (_, family), count in point_counts.items() if count > 1})
    if families:
        yield (
            f"The best grid point of {', '.join(families)} is chosen on evaluation data, so its "
            "result is optimistic. Set tune_on to choose on other units."
        )


def _describe_calibration(leaderboard: RankingTable, info: RunInfo) -> Iterator[str]:
    percentile, scope = info.ranking.percentile, ""
    if info.settings.has_snapshots:
        # Only with one window per snapshot do the counts of snapshots give the false alarm rate.
        dataset = info.datasets[leaderboard.dataset]
        windows = {info.detectors[row.entry.detector].window for row in leaderboard.rows}
        if dataset.windows > dataset.snapshots and "record" not in windows:
            return
        scope = " for a detector that scores whole snapshots"
    window_counts = [unit.calibration for unit in leaderboard.units]
    estimates = (estimate_false_alarm_rate(count, percentile) for count in window_counts)
    rates = [rate for rate in estimates if rate is not None]
    if rates:
        yield (
            f"In {len(rates)} of {format_count(len(window_counts), 'unit')}, the calibration "
            f"{info.settings.decision}s (as few as {min(window_counts)}) cannot resolve the "
            f"{format_ordinal(percentile)} percentile{scope}: expect "
            f"{format_range(rates, '.1%')} false alarms there, not {100 - percentile:g}%."
        )


def _describe_detectors(leaderboard: RankingTable, info: RunInfo) -> Iterator[str]:
    cells = [cell for row in leaderboard.rows for cell in row.cells if cell.status == "ok"]
    if any(cell.used_faults for cell in cells):
        yield "† also trained on faulty windows."
    detectors = (info.detectors[name] for name in dict.fromkeys(cell.detector for cell in cells))
    by_family = {detector.family: detector for detector in detectors}
    seed_counts = {
        family: len(detector.seeds or info.settings.seeds) for family, detector in by_family.items()
    }
    for count in sorted(set(seed_counts.values()))[:-1]:
        families = ", ".join(family for family in seed_counts if seed_counts[family] == count)
        yield f"{families} ran under {format_count(count, 'seed')} only."
    for family, detector in by_family.items():
        if detector.altered:
            yield f"‡ {family} is altered: {detector.altered}."
    if any(row.has_own_threshold for row in leaderboard.rows):
        yield (
            "§ sets its own threshold: in some units its scores take at most two values, or nearly "
            "all its calibration scores are equal. The protocol's threshold does not control its "
            "false alarms there, so it is not compared on equal terms."
        )
    saturated = [cell.detector for cell in cells if cell.saturated]
    if saturated:
        yield (
            f"{_join_unique(saturated)}: in some units its scores go no higher than its threshold, "
            "so it cannot alarm there. A detector that returns labels, such as 0 and 1, needs a "
            'continuous score, or a `boundary` and rules = ["own"].'
        )
    first_messages = {cell.detector: cell.message for cell in reversed(cells) if cell.message}
    for message in dict.fromkeys(first_messages.values()):
        names = ", ".join(name for name in first_messages if first_messages[name] == message)
        yield f"{names}: {message}."


def _join_unique(names: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(names))
